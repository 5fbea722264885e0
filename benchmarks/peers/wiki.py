"""Against pytorch-metric-learning and sentence-transformers, on wiki-articles.

Accuracy is the mean classifier's TOP-1, from all training labels. Each side starts from raw text:
we with our own features, pytorch-metric-learning with scikit-learn's TF-IDF, and
sentence-transformers with its tokenizer.
"""

from functools import cache

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from .. import tasks
from ..common import Results, data_folder, parser
from .ours import default_fits
from .report import report
from .search import OURS, SearchTask, search

COLUMNS = ("n_components", "temperature", "learning_rate", "batch_size", "augment")
EPOCHS = (1, 2, 3)
GRIDS = {  # a batch counts rows; a StaticEmbedding has no dropout to set
    OURS: [(128, 0.06, 3, 2000, 0.1), (256, 0.055, 3, 2000, 0.1)],
    "pytorch-metric-learning": [(256, 0.07, 0.3, 1000, 0.1), (256, 0.05, 0.15, 1000, 0.1)],
    "sentence-transformers": [(256, 0.05, 0.2, 4096), (256, 0.07, 0.6, 4096)],
}
VALIDATION_STEP, TEST_STEP = 2, 4  # every second validation row, and every fourth test row


def load(folder):
    task, valid = (tasks.wiki_articles(folder, split=split) for split in ("test", "validation"))
    X = np.concatenate([valid.X_test[::VALIDATION_STEP], task.X_test[::TEST_STEP]])
    y = np.concatenate([valid.y_test[::VALIDATION_STEP], task.y_test[::TEST_STEP]])
    is_validation = np.arange(len(y)) < len(valid.y_test) / VALIDATION_STEP
    return SearchTask(task.X, task.groups, task.X, task.y_train, X, y, is_validation)


def tf_idf(task):
    return task.through(TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32))


def compare(args, name, grids, epochs, device="cpu"):
    folder, searches = data_folder(args), {}
    for side, grid in grids.items():
        configurations = [dict(zip(COLUMNS, values, strict=False)) for values in grid]
        small = configurations[0] | {"n_components": 16, "batch_size": 120}
        searches[side] = ((1, 2), [small]) if args.quick else (epochs, configurations)
    task = cache(lambda seed: load(folder))
    results = Results(args, name)
    points = search(results, searches, task, tf_idf, warm_up=load(None), device=device)
    return report(points, default_fits(results, task, [0], device))


def main(argv=None):
    return compare(parser(__doc__).parse_args(argv), "peers-wiki", GRIDS, EPOCHS)


if __name__ == "__main__":
    main()
