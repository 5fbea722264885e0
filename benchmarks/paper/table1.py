"""Table 1: supervised and unsupervised representations, under the classifiers TR, mu and mu-5.

The unsupervised CIFAR-100 embeddings are those of benchmarks.paper.cifar100. Run that first,
so that its peak memory is its own. On text, the supervised encoder reads scikit-learn's TF-IDF of
words, and the unsupervised one the embedder's own, which also has two-word phrases.
"""

import numpy as np

from .. import tasks
from ..common import Results, data_folder, timed
from . import cifar100
from .shared import arguments, embedded, fitted, show, sized, thinned, vectorised
from .supervised import TrainedLinear, supervised_transform

# fmt: off
SETTINGS = {
    "cifar100": {
        "unsupervised": cifar100.SETTINGS,
        "supervised": {"n_components": 128, "temperature": 0.1, "learning_rate": 0.01,
                       "batch_size": 200, "max_epochs": 15, "augment": 0.0, "weight_decay": 0.1},
        "TR": {"temperature": 0.05, "learning_rate": 0.01, "batch_size": 500, "max_epochs": 20},
    },
    "wiki-articles": {
        "unsupervised": {"preprocessor": "words", "n_components": 256, "temperature": 0.06,
                         "learning_rate": 2, "batch_size": 4000, "max_epochs": 4, "augment": 0.2},
        "supervised": {"n_components": 256, "temperature": 0.06, "learning_rate": 0.01,
                       "batch_size": 4000, "max_epochs": 4, "augment": 0.2},
        "TR": {"temperature": 0.06, "learning_rate": 0.001, "batch_size": 2000, "max_epochs": 1},
    },
}
# fmt: on
TEST_STEP = {"cifar100": 1, "wiki-articles": 4}  # 4 scores every fourth test row
METRICS = {"cifar100": cifar100.METRICS, "wiki-articles": ["AVG-2", "AVG-10", "TOP-10", "TOP-1"]}


def embeddings(args, dataset, representation, settings):
    if (dataset, representation) == ("cifar100", "unsupervised"):
        with np.load(cifar100.trained(args)[1]) as saved:
            return list(saved.values())
    load = tasks.cifar100 if dataset == "cifar100" else tasks.wiki_articles
    task = thinned(load(data_folder(args)), TEST_STEP[dataset])
    if representation == "unsupervised":
        return embedded(task, fitted(task, settings).transform)
    if dataset == "wiki-articles":
        task = vectorised(task)
    return embedded(task, supervised_transform(task.X_train, task.y_train, **settings))


def scores(parts, metrics, linear_settings):
    Z, y, Z_test, y_test = parts
    linear = TrainedLinear(**linear_settings).fit(Z, y)
    linear_scores = tasks.percent_scores(linear, Z_test, y_test, metrics)
    return (
        {f"TR {name}": score for name, score in linear_scores.items()}
        | tasks.mean_scores(*parts, metrics)
        | tasks.mean_scores(*parts, metrics, n_shots=5)
    )


def main(argv=None):
    args = arguments(__doc__, argv, list(SETTINGS))
    results = Results(args, "table1")

    def run(dataset, representation, settings, test_step):
        parts, seconds = timed(embeddings, args, dataset, representation, settings["encoder"])
        return {"seconds to embed": seconds} | scores(parts, METRICS[dataset], settings["TR"])

    for dataset in args.dataset:
        table = {name: {"dataset": dataset, "metric": name} for name in METRICS[dataset]}
        for representation in ("unsupervised", "supervised"):
            encoder = sized(SETTINGS[dataset][representation], args)
            row = results.measure(
                run,
                dataset=dataset,
                representation=representation,
                settings={"encoder": encoder, "TR": SETTINGS[dataset]["TR"]},
                test_step=TEST_STEP[dataset],
            )
            for name, line in table.items():
                line |= {f"{representation} {c}": row[f"{c} {name}"] for c in ("TR", "mu", "mu-5")}
        show(list(table.values()))


if __name__ == "__main__":
    main()
