"""Against CEBRA and NCA, on scikit-learn's digits.

Accuracy is the mean classifier's TOP-1 from 5 labels a class, averaged over 5 draws and over the
splits. A fifth of the training pairs is set aside to validate on. The peers get centred pixels.
The default embedder, which tunes itself without labels, is timed beside the searches.
"""

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from .. import tasks
from ..common import Results, parser
from .ours import default_fits
from .report import report
from .search import OURS, SearchTask, search

SEEDS = (0, 1, 2)
GRIDS = {  # the lengths, the names of the settings, and their values in each configuration
    OURS: (
        (0, 4, 6, 9, 14, 24),  # 0 is the start, which for the linear encoder is a closed form
        ("encoder", "encoder_params", "n_components", "temperature", "learning_rate", "augment"),
        [
            ("linear", None, 10, 0.5, 0.01, 0.1),
            ("mlp", {"widths": [256]}, 32, 0.5, 0.03, 0.1),
            ("mlp", {"widths": [256], "dropout": 0.0}, 16, 0.5, 0.05, 0.1),
            ("mlp", {"widths": [512], "dropout": 0.0}, 32, 0.5, 0.03, 0.1),
        ],
    ),
    "CEBRA": (
        (50, 100, 150, 200, 300, 400),
        ("num_hidden_units", "output_dimension", "temperature", "learning_rate", "batch_size"),
        [
            (64, 16, 1.0, 0.003, 256),
            (128, 16, 0.5, 0.003, 256),
            (128, 16, 1.0, 0.01, 256),
            (128, 32, 0.5, 0.002, 512),
        ],
    ),
    "NCA": (
        (1, 2, 3, 4, 8, 16),
        ("n_components", "init"),
        [(9, "lda"), (16, "lda"), (16, "pca"), (64, "identity")],
    ),
}


def load(seed):
    task = tasks.digits(seed=seed)
    held = task.groups % 5 == 0  # the ids are in random order
    X, y = task.X[~held], task.y_train[~held]
    groups = np.unique(task.groups[~held], return_inverse=True)[1]
    X_held = np.concatenate([task.X[held], task.X_test])
    y_held = np.concatenate([task.y_train[held], task.y_test])
    is_validation = np.arange(len(y_held)) < held.sum()
    return SearchTask(X, groups, X, y, X_held, y_held, is_validation, n_shots=5)


def centred(task):
    to_unit_range = FunctionTransformer(lambda X: X / 16)
    return task.through(make_pipeline(to_unit_range, StandardScaler(with_std=False)))


def main(argv=None):
    args = parser(__doc__).parse_args(argv)
    results, searches = Results(args, "peers-digits"), {}
    for side, (lengths, names, grid) in GRIDS.items():
        configurations = [dict(zip(names, values, strict=True)) for values in grid]
        searches[side] = (
            (lengths[:2], configurations[:1]) if args.quick else (lengths, configurations)
        )
    seeds = SEEDS[:1] if args.quick else SEEDS
    points = search(results, searches, load, centred, seeds=seeds)
    return report(points, default_fits(results, load, seeds))


if __name__ == "__main__":
    main()
