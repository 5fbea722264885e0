"""Few labels on groups that are simulated from the labels. No labelled row is an unlabeled one."""

import tempfile

import numpy as np
from sklearn.frozen import FrozenEstimator

from benchmarks.common import Results, data_folder, parser
from benchmarks.tasks import banking77, cifar100, wiki_articles
from sklearn_curl import (
    ContrastiveEmbedder,
    FewShotClassifier,
    MeanClassifier,
    Pretrained,
    SimilarPairs,
    suggest_rows,
)
from sklearn_curl.datasets import make_groups

DINOV2 = "facebook/dinov2-small"
PIXELS = 112  # a quarter of the work of the model's own 224


def draw(y, n_each, seed):
    """The numbers of so many random rows of each class."""
    order = np.random.default_rng(seed).permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")]
    return order[np.arange(len(y)) - np.searchsorted(y[order], y[order]) < n_each]


def compare(pairs, X, y, X_test, y_test, n_each, n_draws, cache, **parameters):
    """The few-shot classifier's accuracy, over draws of ``n_each`` labels a class."""
    classifier = FewShotClassifier(memory=cache, random_state=0, **parameters)
    scores = []
    for seed in range(n_draws):
        rows = draw(y, n_each, seed)
        scores.append(classifier.fit(X[rows], y[rows], pairs=pairs).score(X_test, y_test))
    return {"few-shot": 100 * float(np.mean(scores))}


def mean_classifier(Z, y, Z_test, y_test, draws):
    scores = [MeanClassifier("cosine").fit(Z[r], y[r]).score(Z_test, y_test) for r in draws]
    return 100 * float(np.mean(scores))


def banking(folder, cache, split):
    """2 labels a class from the even test rows; the odd ones are scored."""
    task = banking77(folder)
    pairs = SimilarPairs.from_groups(task.X, task.groups)
    X, y, X_test, y_test = (a[i::2] for i in (0, 1) for a in (task.X_test, task.y_test))
    embed = ContrastiveEmbedder(random_state=0, memory=cache).fit(pairs).transform
    alone = mean_classifier(embed(X), y, embed(X_test), y_test, [draw(y, 2, s) for s in range(5)])
    return {"embedding alone": alone, **compare(pairs, X, y, X_test, y_test, 2, 5, cache)}


def suggested(folder, cache, split):
    """Two labels for each class in all, of training rows that were chosen without any."""
    task = banking77(folder)
    embedder = ContrastiveEmbedder(random_state=0, memory=cache).fit(task.X, groups=task.groups)
    Z, n = embedder.transform(task.X), 2 * len(set(task.y_train))
    parts = Z, task.y_train, embedder.transform(task.X_test), task.y_test
    chosen = [suggest_rows(Z, n, groups=task.groups, random_state=seed) for seed in range(5)]
    random = [np.random.default_rng(seed).choice(len(Z), n, replace=False) for seed in range(5)]
    return {"suggested": mean_classifier(*parts, chosen), "random": mean_classifier(*parts, random)}


def wiki(folder, cache, split):
    """5 labels a class from lines 141-160. To validate, other lines of those are scored."""
    task, spare = wiki_articles(folder), wiki_articles(folder, split="valid")
    pairs, is_early = (
        SimilarPairs.from_groups(task.X, task.groups),
        np.arange(len(spare.y_test)) % 20 < 10,
    )
    X, y = spare.X_test[is_early], spare.y_test[is_early]
    test = (
        (task.X_test, task.y_test)
        if split == "test"
        else (spare.X_test[~is_early], spare.y_test[~is_early])
    )
    embedder = ContrastiveEmbedder(random_state=0, memory=cache).fit(pairs)
    Z, Z_test = embedder.transform(X), embedder.transform(test[0])
    alone = mean_classifier(Z, y, Z_test, test[1], [draw(y, 5, 0)])
    frozen = FrozenEstimator(embedder)
    return {"embedding alone": alone, **compare(pairs, X, y, *test, 5, 1, cache, embedder=frozen)}


def _smaller_dinov2(folder):
    from transformers import AutoImageProcessor, AutoModel

    sizes = {"size": {"shortest_edge": PIXELS}, "crop_size": {"height": PIXELS, "width": PIXELS}}
    AutoImageProcessor.from_pretrained(DINOV2, **sizes).save_pretrained(folder)
    AutoModel.from_pretrained(DINOV2).save_pretrained(folder)
    return Pretrained(folder)


def cifar(folder, cache, split):
    """40 unlabeled images a class in blocks of 10, 5 other ones with labels, and 20 test images."""
    task = cifar100(folder)
    rows = draw(task.y_train, 45, 0).reshape(len(set(task.y_train)), -1)
    unlabeled, labelled, test = rows[:, 5:].ravel(), rows[:, :5].ravel(), draw(task.y_test, 20, 0)
    groups = make_groups(task.y_train[unlabeled], 10, random_state=0)
    X, y = task.X[labelled], task.y_train[labelled]
    X_test, y_test = task.X_test[test], task.y_test[test]
    with tempfile.TemporaryDirectory() as saved:
        model = _smaller_dinov2(saved)
        Z, Z_test = model.transform(X), model.transform(X_test)
        pairs = SimilarPairs.from_groups(task.X[unlabeled], groups)
        ours = compare(pairs, X, y, X_test, y_test, 5, 1, cache, pretrained=model)
    return {"frozen": mean_classifier(Z, y, Z_test, y_test, [slice(None)]), **ours}


TASKS = {"banking77": banking, "suggest_rows": suggested, "wiki-articles": wiki, "cifar100": cifar}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--split", choices=["valid", "test"], default="test", help="of wiki")
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, f"simulated-{args.split}")
    cache = str(args.results / "cache")
    for name in args.tasks:
        results.measure(lambda task: TASKS[task](folder, cache, args.split), task=name)
    print(results.frame().set_index("task").round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
