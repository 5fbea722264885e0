"""Against CEBRA and NCA, on scikit-learn's digits.

Accuracy is the mean classifier's TOP-1 from 5 labels a class, averaged over 5 draws and over the
splits. A fifth of the training pairs is set aside to validate on. All sides get the same centred
pixels. The default embedder, which tunes itself without labels, is timed beside the searches.
"""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_curl import ContrastiveEmbedder

from .. import tasks
from ..common import Results, parser, timed
from .report import report
from .search import OURS, SearchTask, search

SEEDS = (0, 1, 2)
GRIDS = {  # the lengths, the names of the settings, and their values in each configuration
    OURS: (
        (0, 4, 8, 12, 16, 32),  # 0 is the start, which for the linear encoder is a closed form
        ("encoder", "n_components", "temperature", "learning_rate", "batch_size", "augment"),
        [
            ("linear", 10, 0.5, 0.01, 256, 0.1),
            ("mlp", 32, 0.5, 0.01, 256, 0.1),
            ("mlp", 32, 0.5, 0.02, 128, 0.1),
            ("mlp", 32, 0.35, 0.01, 256, 0.2),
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


def self_tuned(side, seed, settings):
    task = load(seed)
    embedder = ContrastiveEmbedder(**settings, device="cpu", random_state=seed)
    _, seconds = timed(embedder.fit, task.X, groups=task.groups)
    return {"seconds": seconds, **task.scores(embedder.transform)}


def main(argv=None):
    args = parser(__doc__).parse_args(argv)
    results, searches = Results(args, "peers-digits"), {}
    for side, (lengths, names, grid) in GRIDS.items():
        configurations = [dict(zip(names, values, strict=True)) for values in grid]
        searches[side] = (
            (lengths[:2], configurations[:1]) if args.quick else (lengths, configurations)
        )
    seeds, settings = (SEEDS[:1], {"max_epochs": 3}) if args.quick else (SEEDS, {})
    points = search(results, searches, load, centred, seeds=seeds)
    tuned = [
        results.measure(self_tuned, side="self-tuning", seed=s, settings=settings) for s in seeds
    ]
    tables = report(points)
    means = pd.DataFrame(tuned)[["seconds", "validation", "test"]].mean()
    print(f"\nThe self-tuning embedder\n{means.round(2).to_string()}")
    return tables


if __name__ == "__main__":
    main()
