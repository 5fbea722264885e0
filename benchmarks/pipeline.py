"""Text to predictions through a Pipeline with fixed settings: accuracy, memory and calibration."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import Pipeline

from benchmarks.common import Results, calibration_gap, data_folder, parser, peak_gigabytes, timed
from benchmarks.tasks import banking77, percent_scores, wiki_articles
from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs

WIKI_SETTINGS = {
    "n_components": 256,
    "temperature": 0.06,
    "learning_rate": 3.0,
    "batch_size": 4000,
    "max_epochs": 3,
    "validation_fraction": 0,
    "random_state": 0,
}


def wiki(folder):
    task = wiki_articles(folder)
    pipe = Pipeline([("embed", ContrastiveEmbedder(**WIKI_SETTINGS)), ("clf", MeanClassifier())])
    seconds = timed(pipe.fit, task.X, task.y_train, embed__groups=task.groups)[1]
    Z_test = pipe[:-1].transform(task.X_test)
    row = percent_scores(pipe[-1], Z_test, task.y_test, ["AVG-2", "TOP-10", "TOP-1"])
    five = np.arange(len(task.X)) % 140 < 5  # the lines of an article are in random order
    few = MeanClassifier().fit(pipe[:-1].transform(task.X[five]), task.y_train[five])
    row["mu-5 TOP-1"] = 100 * few.score(Z_test, task.y_test)
    return {**row, "fit seconds": seconds, "peak GB": peak_gigabytes()}


def calibration_error(classifier, X, y):
    probabilities = classifier.predict_proba(X)
    is_right = classifier.classes_[probabilities.argmax(axis=1)] == y
    return calibration_gap(probabilities.max(axis=1), is_right)


def calibration(folder):
    task = banking77(folder)
    pairs = SimilarPairs.from_groups(task.X, task.groups)
    transformers = {
        "embedder": ContrastiveEmbedder(random_state=0).fit(pairs),
        "TF-IDF": TfidfVectorizer().fit(task.X),
    }
    row = {}
    for name, transformer in transformers.items():
        Z, Z_test = transformer.transform(task.X), transformer.transform(task.X_test)
        draws = [MeanClassifier(n_shots=5, random_state=s).fit(Z, task.y_train) for s in range(5)]
        errors = [calibration_error(classifier, Z_test, task.y_test) for classifier in draws]
        row[f"calibration error, {name}"] = float(np.mean(errors))
    return row


def main(argv=None):
    args = parser(__doc__).parse_args(argv)
    folder, results = data_folder(args), Results(args, "pipeline")
    results.measure(lambda task: wiki(folder), task="wiki-articles")  # first, for its peak memory
    results.measure(lambda task: calibration(folder), task="banking77")
    print(results.frame().set_index("task").T.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
