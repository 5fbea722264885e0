"""What a good user would write in a few lines: a logistic regression, with or without the groups.

Each recipe takes a task, a draw of its labels and a frozen model, and predicts the test rows.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize


def regression(**given):
    return LogisticRegression(C=10, max_iter=1000, **given)


def features(task, model):
    """The model's vectors beside TF-IDF of words and pairs, for the training and test rows."""
    words = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2), min_df=2).fit(task.train.text)
    return [
        sparse.hstack([model.transform(part.text), words.transform(part.text)], "csr")
        for part in (task.train, task.test)
    ]


def rows(task, y, model):
    (train, test), known = features(task, model), y.notna().to_numpy()
    return regression().fit(train[known], y[known]).predict(test)


def copied(task, y, model):
    """Each label is copied to the unlabeled rows of its group."""
    return rows(task, y.fillna(y.groupby(task.train.group).transform("first")), model)


def spread(task, y, model):
    """Every group gets a label from its mean, and then the regression learns from all rows."""
    vectors, known = pd.DataFrame(model.transform(task.train.text)), y.notna().to_numpy()
    means = normalize(vectors.groupby(task.train.group.to_numpy()).transform("mean"))
    guessed = regression().fit(means[known], y[known]).predict(means)
    return rows(task, y.where(known, guessed), model)


def with_thread(task, y, model):
    """The row beside the mean of its thread so far."""

    def read(part):
        vectors = model.transform(part.text)
        so_far = pd.DataFrame(vectors).groupby(part.group.to_numpy()).cumsum()
        return np.hstack([vectors, normalize(so_far)])

    known = y.notna().to_numpy()
    return regression().fit(read(task.train)[known], y[known]).predict(read(task.test))


def nearest_name(task, y, model):
    """With no label: the class whose name is nearest by cosine."""
    names, phrases = zip(*task.descriptions.items(), strict=True)
    cosines = model.transform(task.test.text) @ model.transform(list(phrases)).T
    return np.array(names, object)[cosines.argmax(axis=1)]


SINGLE_ROWS = {"rows": rows, "copied": copied, "spread": spread}
RECIPES = {**SINGLE_ROWS, "with thread": with_thread, "nearest name": nearest_name}
