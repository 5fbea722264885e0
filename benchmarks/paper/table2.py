"""Table 2: the block loss against the all-pairs (Quick-Thoughts) loss, by block size.

Here b counts all rows of a block, the anchor too: it is the embedder's block_size + 1, and at
b = 2 the losses differ only in their negatives. The runs are short and the encoders small, so
compare these figures with each other, not with Table 1.
"""

from dataclasses import replace
from functools import cache
from itertools import product

from sklearn_curl.datasets import make_groups

from .. import tasks
from ..common import Results, data_folder, timed
from .shared import arguments, embedded, fitted, show, sized, thinned, vectorised

# fmt: off
SETTINGS = {
    "wiki-articles": {"n_components": 128, "temperature": 0.07, "learning_rate": 2,
                      "batch_size": 1000, "max_epochs": 2, "augment": 0.2},
    "imdb": {"n_components": 128, "temperature": 0.15, "learning_rate": 3,
             "batch_size": 1000, "max_epochs": 1, "augment": 0.1},
    "cifar100": {"n_components": 128, "temperature": 0.06, "learning_rate": 0.01,
                 "batch_size": 200, "max_epochs": 2, "augment": 0.0,
                 "encoder_params": {"widths": (16, 32, 64)}},
}
# fmt: on
BLOCK_ROWS = (2, 5, 10)
LOSSES = ("logistic", "all_pairs")
TEST_STEP = {"wiki-articles": 4, "imdb": 1, "cifar100": 1}  # 4 scores every fourth test row
LOADERS = {"wiki-articles": tasks.wiki_articles, "imdb": tasks.imdb, "cifar100": tasks.cifar100}


def main(argv=None):
    args = arguments(__doc__, argv, list(SETTINGS))
    results = Results(args, "table2")

    @cache
    def load(dataset):
        task = thinned(LOADERS[dataset](data_folder(args)), TEST_STEP[dataset])
        return task if dataset == "cifar100" else vectorised(task)

    def run(dataset, loss, b, settings, test_step):
        task = load(dataset)
        if dataset != "imdb":  # whose groups are the reviews, cut into blocks anew each epoch
            task = replace(task, groups=make_groups(task.y_train, b, random_state=0))
        embedder, seconds = timed(fitted, task, settings, loss=loss, block_size=b - 1)
        if dataset == "imdb":
            scores = tasks.score_sentiment(task, embedder.transform)
        else:
            scores = tasks.mean_scores(*embedded(task, embedder.transform), ["AVG-2", "TOP-1"])
        return {"fit seconds": seconds} | scores

    for dataset in args.dataset:
        key = {"settings": sized(SETTINGS[dataset], args), "test_step": TEST_STEP[dataset]}
        cells = product(LOSSES, BLOCK_ROWS)
        show([results.measure(run, dataset=dataset, loss=loss, b=b, **key) for loss, b in cells])


if __name__ == "__main__":
    main()
