"""Scorers that compare a row with the mean of each class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._data.ids import one_hot
from ..._data.rows import Matrix, squared_norms, unit_length
from ..heads import Linear, Term
from ..sources import INPUT, LEARNED, PRETRAINED, WHOLE_TEXT
from ..threads import WINDOWS
from ..views import MAX_WHITENED, View, within_groups
from .base import Lesson, Scorer, Setting

# What decides with one label a class. It favours the input, which is what a user would fall back
# on, and gives nothing to the views that can be far worse.
PRIORS = {INPUT: 1.0, PRETRAINED: 3.0, LEARNED[INPUT]: 0.5, LEARNED[PRETRAINED]: 0.5}
PRIORS[WHOLE_TEXT] = 0.3
_WINDOW_PRIOR = 0.5
_SAMPLE_ROWS = 20_000  # enough to see what groups share


@dataclass
class ClassMeans(Scorer):
    """The cosine to each class's mean or, but for a constant, minus half the squared distance."""

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        for name, view in setting.views.items():
            yield cls(name, [view], PRIORS[name])
            if name == INPUT and (unscaled := _unscaled(setting)) is not None:
                yield cls(unscaled.name, [unscaled], 0)
        for plain in setting.dense_views() if setting.has_groups else ():
            for view in map(plain.through, WINDOWS):
                yield cls(view.name, [view], _WINDOW_PRIOR)

    def fit(self, lesson: Lesson) -> Linear:
        (view,) = self.views
        rows, classes = lesson.examples(view), lesson.Y.T.tocsr()
        sums, counts = classes @ rows, classes.sum(axis=1)
        if lesson.task.is_multilabel:
            return _against_the_rest(view, sums, counts, rows)
        if view.metric == "cosine":
            return by_cosine(view, sums)
        means = _shrunk_means(sums, counts, rows)
        return Linear.of(view, means.T.astype(np.float32), -squared_norms(means) / 2)


@dataclass
class MeansWithinGroups(ClassMeans):
    """Class means in a view that plays down what the rows of a group share."""

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        if not setting.has_groups:
            return
        threads = setting.corpus.threads
        groups = np.random.default_rng(0).permutation(np.flatnonzero(threads.sizes > 1))
        n_groups = max(2, np.searchsorted(threads.sizes[groups].cumsum(), _SAMPLE_ROWS))
        rows = np.flatnonzero(np.isin(threads.codes, groups[:n_groups]))
        membership = one_hot(threads.subset(rows).codes).T.tocsr()
        for name in [name for name in (INPUT, PRETRAINED) if name in setting.views]:
            X = setting.corpus[name]
            if sparse.issparse(X) or X.shape[1] <= MAX_WHITENED:
                view = within_groups(f"{name}, within groups", name, X[rows], membership)
                yield cls(view.name, [view], 0)

    @property
    def needs_groups(self) -> bool:
        return True


def by_cosine(view: View, sums: Matrix) -> Linear:
    means = unit_length(sums).T
    return Linear.of(view, means.tocsr() if sparse.issparse(means) else means)


def _unscaled(setting: Setting) -> View | None:
    """Columns are standardised one by one, which blows up noise if they share a unit."""
    scaler = setting.corpus.sources.input_reader.scaler
    if setting.views[INPUT].metric == "cosine" or scaler is None:
        return None
    if len(set(scaler.factor) - {0}) < 2:
        return None
    spreads = 1 / np.where(scaler.factor > 0, scaler.factor, np.inf)
    factors = (spreads / spreads.max()).astype(np.float32)
    return View(f"{INPUT}, unscaled", INPUT, "euclidean", factors=factors)


def _shrunk_means(sums: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pull each mean towards the middle, as far as it is noisier than the largest class's.

    Else a mean of one row would lie far from every other row, and its class would never win.
    """
    means, present = sums / counts.clip(min=1)[:, None].astype(np.float64), counts > 0
    middle = means[present].mean(axis=0)
    scatter = squared_norms(rows.astype(np.float64)).sum() - counts @ squared_norms(means)
    noise = max(0, scatter) / max(1, len(rows) - present.sum()) / counts.clip(min=1)
    spread = squared_norms(means[present] - middle).mean()
    signal = max(spread - noise[present].mean(), spread / 4, 1e-30)
    trust = present / (signal + noise)
    return middle + (trust / trust.max())[:, None] * (means - middle)


def _against_the_rest(view: View, sums: Matrix, counts: np.ndarray, rows: Matrix) -> Linear:
    """With several labels a row: how far a row lies from the middle, towards each class."""
    columns = None
    middle = np.asarray(rows.mean(axis=0)).ravel()
    if sparse.issparse(sums):
        columns = np.flatnonzero(middle).astype(np.int32)
        sums, middle = sums[:, columns].toarray(), middle[columns]
    directions = unit_length(sums - counts[:, None] * middle).astype(np.float32)
    return Linear({view.name: Term(view, directions.T, columns)}, -directions @ middle)
