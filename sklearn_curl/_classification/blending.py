"""Fitting a blend of views to a few labels."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse

from .._data.ids import one_hot
from .._utils.progress import progress
from .refinement import refined_sums
from .stacking import PRIOR_SCALE, assign_folds, fit_weights
from .views import FittedView, Matrix, View

_MAX_HELD_OUT = 4000  # labels; more would not change the weights
_MAX_SCORES = 2**23  # of a view, for all held-out rows and classes
# An embedder has memorised the groups of its training rows, so cross-validation flatters it on
# those. Taking this much off the right class's score gained half a point on natural groups.
_FLATTERY = 0.2


@dataclass
class Labelled:
    """The labelled rows, and what ties them to the unlabeled groups."""

    y: np.ndarray  # the number of each row's class
    together: np.ndarray  # a code from 0 up, the same for rows that must share a fold
    in_groups: sparse.csr_array  # (rows, groups), with ones
    share_seen: float  # of the rows that the embedders were trained on


@dataclass
class Candidate:
    """A view, with the labelled rows as it projects them, and its share of the prior."""

    view: View
    rows: Matrix
    prior: float
    group_means: np.ndarray | None = None  # for a view that is refined


def fit_blend(
    candidates: list[Candidate], labelled: Labelled, rng: np.random.RandomState, verbose: int
) -> tuple[list[FittedView], np.ndarray, list[dict[str, Any]]]:
    """Return the views that have a weight, each class's intercept, and a report on all views."""
    y, n_classes = labelled.y, labelled.y.max() + 1
    everything = np.ones(len(y), dtype=bool)
    means = _class_means(candidates, labelled, everything)
    prior = np.array([candidate.prior for candidate in candidates])
    prior /= prior.sum()

    held, scores = _cross_validate(candidates, labelled, rng, verbose)
    classes, columns = np.unique(y[held], return_inverse=True)
    intercepts, accuracies = np.zeros(n_classes), np.full(len(candidates) + 1, np.nan)
    if len(classes) > 1:
        # A class with no held-out label is never the right answer here, so it takes no part.
        judged, spreads = _standardized(scores[:, :, classes])
        for part, candidate in zip(judged, candidates, strict=True):
            if candidate.view.learned:
                part[np.arange(len(held)), columns] -= _FLATTERY * labelled.share_seen
        prior = _earned(prior, np.mean(judged.argmax(axis=2) == columns, axis=1), len(classes))
        weights, intercepts[classes] = fit_weights(judged, columns, prior)
        weights = weights if weights.any() else 1e-3 * prior  # no view is better than chance
        blended = np.tensordot(weights / spreads, scores, 1) + intercepts
        accuracies[:] = [np.mean(part.argmax(axis=1) == y[held]) for part in (*scores, blended)]
    else:
        weights, spreads = PRIOR_SCALE * prior, _spreads_between_classes(candidates, means, y)

    views = [
        replace(fitted, weight=float(weight / spread))
        for fitted, weight, spread in zip(means, weights, spreads, strict=True)
        if weight > 0
    ]
    names = [*(candidate.view.name for candidate in candidates), "blend"]
    report = [
        {"name": name, "weight": float(weight), "accuracy": float(accuracy)}
        for name, weight, accuracy in zip(
            names, [*weights / weights.sum(), 1], accuracies, strict=True
        )
    ]
    return views, intercepts, report


def _earned(prior: np.ndarray, accuracies: np.ndarray, n_classes: int) -> np.ndarray:
    """Shrink the prior of a view that is nearer to chance than the others.

    Where the labels are all predicted correctly, the log loss would leave it as it is.
    """
    earned = prior * (accuracies - 1 / n_classes).clip(min=0.01) ** 2
    return earned / earned.sum()


def _class_means(
    candidates: list[Candidate], labelled: Labelled, used: np.ndarray
) -> list[FittedView]:
    """Each view's class means, from the ``used`` labels. The other labels' groups are left out."""
    classes = one_hot(np.where(used, labelled.y, -1), labelled.y.max() + 1).T.tocsr()
    own_groups, is_free = classes @ labelled.in_groups, labelled.in_groups.sum(axis=0) == 0
    refined: dict[str, list[np.ndarray]] = {}
    means = []
    for candidate in candidates:
        view, groups, sums = candidate.view, candidate.group_means, classes @ candidate.rows
        if groups is not None:
            if view.branch not in refined:  # views of one embedding share their rounds
                rounds = refined_sums(sums + own_groups @ groups, groups[is_free])
                refined[view.branch] = list(islice(rounds, max(c.view.rounds for c in candidates)))
            sums = refined[view.branch][view.rounds - 1]
        means.append(view.fit(sums, classes.sum(axis=1), candidate.rows[used]))
    return means


def _cross_validate(
    candidates: list[Candidate], labelled: Labelled, rng: np.random.RandomState, verbose: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that were held out, and their scores as (views, rows, classes)."""
    y, n_classes = labelled.y, labelled.y.max() + 1
    folds = assign_folds(y, labelled.together, rng)
    room = int(np.clip(_MAX_SCORES // n_classes, 1000, _MAX_HELD_OUT))
    held, scores = [np.zeros(0, int)], [np.zeros((len(candidates), 0, n_classes), np.float32)]
    for fold in progress(np.unique(folds), verbose, "folds of the labels"):
        used = folds != fold
        rows = np.flatnonzero(~used & np.isin(y, y[used]))
        rows = rng.permutation(rows)[: room - sum(map(len, held))]
        if len(rows):
            means = _class_means(candidates, labelled, used)
            parts = [m.scores(c.rows[rows]) for c, m in zip(candidates, means, strict=True)]
            held.append(rows)
            scores.append(np.stack(parts, dtype=np.float32))
    return np.concatenate(held), np.concatenate(scores, axis=1)


def _standardized(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centre each row's scores, and give each view a spread of 1. Also return the old spreads."""
    scores = scores - scores.mean(axis=2, keepdims=True)
    spreads = np.array([view.std() for view in scores])
    spreads[spreads < 1e-7] = np.inf  # a view that tells no classes apart
    return np.ascontiguousarray(scores / spreads[:, None, None]), spreads


def _spreads_between_classes(
    candidates: list[Candidate], means: list[FittedView], y: np.ndarray
) -> np.ndarray:
    """Estimate the spreads with no held-out label: a row's score for its own class is no guide."""
    rows = np.arange(0, len(y), 1 + len(y) // 1000)
    scores = np.stack([m.scores(c.rows[rows]) for c, m in zip(candidates, means, strict=True)])
    if scores.shape[2] > 3:
        is_other = y[rows, None] != np.arange(scores.shape[2])
        scores = scores[:, is_other].reshape(len(scores), len(rows), -1)
    return _standardized(scores)[1]
