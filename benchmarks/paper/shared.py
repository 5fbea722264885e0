"""What the paper's experiments share: arguments, fits with given settings, and parts of tasks."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from sklearn_curl import ContrastiveEmbedder

from ..common import parser


def arguments(description, argv, datasets=()):
    """Parse the command line. ``dataset`` lists the chosen data sets, or else all."""
    options = parser(description)
    if datasets:
        options.add_argument("--dataset", nargs="+", choices=datasets, default=datasets)
    return options.parse_args(argv)


def sized(settings, args):
    """The settings, cut down to suit the generated data in quick mode."""
    small = {"n_components": 16, "batch_size": 120, "max_epochs": 3}
    return settings | small if args.quick else settings


def fitted(task, settings, **more):
    """An embedder trained on all of the task's groups, with no tuning."""
    embedder = ContrastiveEmbedder(**settings | more, validation_fraction=0, random_state=0)
    return embedder.fit(task.X, groups=task.groups)


def embedded(task, transform):
    """The embeddings and labels of the training rows, then those of the test rows."""
    return transform(task.X_train), task.y_train, transform(task.X_test), task.y_test


def thinned(task, test_step):
    return replace(task, X_test=task.X_test[::test_step], y_test=task.y_test[::test_step])


def first_classes(task, n_classes):
    """The part of a task, whose unlabeled rows are its training rows, within some classes."""
    kept = np.unique(task.y_train)[:n_classes]
    train, test = np.isin(task.y_train, kept), np.isin(task.y_test, kept)
    X, y = task.X[train], task.y_train[train]
    return type(task)(X, task.groups[train], X, y, task.X_test[test], task.y_test[test])


def vectorised(task):
    """The task as the TF-IDF of its words, so that many fits read the text only once."""
    tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32)
    X = tfidf.fit_transform(task.X)
    X_train = X if task.X_train is task.X else tfidf.transform(task.X_train)
    return replace(task, X=X, X_train=X_train, X_test=tfidf.transform(task.X_test))


def show(rows, digits=1):
    """Print the rows as a table, without their settings."""
    table = pd.DataFrame(rows).drop(columns="settings", errors="ignore")
    print(f"\n{table.round(digits).to_string(index=False, na_rep='')}\n")
