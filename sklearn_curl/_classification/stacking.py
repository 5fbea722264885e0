"""Weighing views against each other, by their scores on labels that they did not see."""

import numpy as np
from scipy.optimize import minimize

from .._data.labels import places_in_class

N_FOLDS = 5
# With no evidence, the scores of all views together spread by this much over the classes: the best
# class leads clearly, and a few labels can still overturn it.
PRIOR_SCALE = 2.0
_RIDGE = 3.0  # pulls the weights towards a multiple of the prior; from 3 to 10 did as well
_SCALE_RIDGE = 0.05  # keeps that multiple finite when every label is predicted correctly
_INTERCEPT_RIDGE = 5.0  # so an intercept of 1 takes five labels that call for it


def assign_folds(y: np.ndarray, groups: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """Deal the rows into folds: each class evenly, and each group whole.

    A group is dealt as its rarest class. ``groups`` has a code from 0 up for every row.
    scikit-learn's StratifiedGroupKFold takes time in proportion to groups × classes.
    """
    order = rng.permutation(len(y))
    order = order[np.argsort(np.bincount(y)[y[order]], kind="stable")]
    leaders = order[np.sort(np.unique(groups[order], return_index=True)[1])]
    folds = np.zeros(groups.max() + 1, dtype=int)
    folds[groups[leaders]] = places_in_class(y[leaders]) % N_FOLDS
    return folds[groups]


def fit_weights(
    scores: np.ndarray, y: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the log loss of ``softmax(weights @ scores + intercepts)``, with weights >= 0.

    ``scores`` has the shape (views, rows, classes), and a spread of 1 in each view. ``prior`` sums
    to 1.
    """
    n_views, n_rows, n_classes = scores.shape
    flat, rows = scores.reshape(n_views, -1), np.arange(n_rows)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, scale, intercepts = point[:n_views], point[n_views], point[n_views + 1 :]
        logits = (weights.astype(flat.dtype) @ flat).reshape(n_rows, n_classes)
        logits += intercepts.astype(flat.dtype)
        logits -= logits.max(axis=1, keepdims=True)
        errors = np.exp(logits)
        totals = errors.sum(axis=1, keepdims=True)
        errors /= totals
        errors[rows, y] -= 1
        away = weights - scale * prior
        value = np.sum(np.log(totals[:, 0]) - logits[rows, y], dtype=np.float64)
        value += _RIDGE / 2 * away @ away
        value += _SCALE_RIDGE / 2 * scale**2 + _INTERCEPT_RIDGE / 2 * intercepts @ intercepts
        gradient = (
            flat @ errors.ravel() + _RIDGE * away,
            [_SCALE_RIDGE * scale - _RIDGE * away @ prior],
            errors.sum(axis=0) + _INTERCEPT_RIDGE * intercepts,
        )
        return value, np.concatenate(gradient)

    start = np.concatenate([PRIOR_SCALE * prior, [PRIOR_SCALE], np.zeros(n_classes)])
    bounds = [(0, None)] * (n_views + 1) + [(None, None)] * n_classes
    options = {"maxiter": 200, "ftol": 1e-7}
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return best[:n_views], best[n_views + 1 :]
