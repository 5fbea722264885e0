"""Few labels on banking77, with groups that are simulated from the labels."""

import numpy as np

from benchmarks.common import Results, data_folder, parser
from benchmarks.tasks import banking77
from sklearn_curl import (
    ContrastiveEmbedder,
    FewShotClassifier,
    MeanClassifier,
    SimilarPairs,
    suggest_rows,
)


def draw(y, n_each, seed):
    """The numbers of so many random rows of each class."""
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    return order[np.arange(len(y)) - np.searchsorted(y[order], y[order]) < n_each]


def mean_classifier(Z, y, Z_test, y_test, draws):
    scores = [MeanClassifier("cosine").fit(Z[r], y[r]).score(Z_test, y_test) for r in draws]
    return 100 * float(np.mean(scores))


def banking(folder, cache):
    """2 labels a class from the even test rows; the odd ones are scored."""
    task = banking77(folder)
    pairs = SimilarPairs.from_groups(task.X, task.groups)
    X, y, X_test, y_test = (a[i::2] for i in (0, 1) for a in (task.X_test, task.y_test))
    embed = ContrastiveEmbedder(random_state=0, memory=cache).fit(pairs).transform
    draws = [draw(y, 2, seed) for seed in range(5)]
    alone = mean_classifier(embed(X), y, embed(X_test), y_test, draws)
    classifier = FewShotClassifier(memory=cache, random_state=0)
    scores = [classifier.fit(X[r], y[r], pairs=pairs).score(X_test, y_test) for r in draws]
    return {"embedding alone": alone, "few-shot": 100 * float(np.mean(scores))}


def suggested(folder, cache):
    """Two labels for each class in all, of training rows that were chosen without any."""
    task = banking77(folder)
    embedder = ContrastiveEmbedder(random_state=0, memory=cache).fit(task.X, groups=task.groups)
    Z, n = embedder.transform(task.X), 2 * len(set(task.y_train))
    parts = Z, task.y_train, embedder.transform(task.X_test), task.y_test
    chosen = [suggest_rows(Z, n, groups=task.groups, random_state=seed) for seed in range(5)]
    random = [np.random.default_rng(seed).choice(len(Z), n, replace=False) for seed in range(5)]
    return {"suggested": mean_classifier(*parts, chosen), "random": mean_classifier(*parts, random)}


TASKS = {"banking77": banking, "suggest_rows": suggested}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "simulated")
    cache = str(args.results / "cache")
    for name in args.tasks:
        results.measure(lambda task: TASKS[task](folder, cache), task=name)
    print(results.frame().set_index("task").round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
