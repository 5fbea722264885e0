"""Fit the one scale that turns class scores into probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import brentq


def merge_copies(X: Any, codes: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Give the first of each set of equal rows of one class, and the set's total weight.

    A row whose copy stays in the mean has not been left out. Merging also makes a weight of 2
    the same as a repeated row.
    """
    # A sparse product adds in a fixed order, so equal rows get exactly equal fingerprints.
    fingerprints = sparse.csr_array(X) @ np.random.RandomState(0).uniform(1, 2, X.shape[1])
    keys = np.column_stack([codes, fingerprints])
    _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return first, np.bincount(inverse.ravel(), weights)


def fit_scale(
    scores: NDArray, true_columns: NDArray, weights: NDArray, prior: tuple[float, float]
) -> tuple[float, float]:
    """Find the positive scale with the least log loss for ``softmax(scale * scores)``.

    Returns the scale and its precision, the loss's second derivative there. Such a pair from
    earlier rows, as `prior`, stands in for their loss; a precision of 0 means that there were none.
    """
    old_scale, old_precision = prior
    scores = scores - scores.max(axis=1, keepdims=True)
    spread = np.average(scores.std(axis=1), weights=weights)
    if spread == 0:
        return prior

    targets = scores[np.arange(len(scores)), true_columns]
    if not old_precision:
        # Platt's smoothing, which keeps the scale finite when every row is classified correctly.
        targets += (scores.mean(axis=1) - targets) / (len(scores) + 2)

    def expected(values: NDArray, scale: float) -> NDArray:
        odds = np.exp(scale * scores)
        return np.einsum("ij,ij->i", odds, values) / odds.sum(axis=1)

    def slope(log_scale: float) -> float:
        scale = np.exp(log_scale)
        return weights @ (expected(scores, scale) - targets) + old_precision * (scale - old_scale)

    low, high = np.log([1e-3 / spread, 1e5 / spread])
    if old_precision:
        low, high = min(low, np.log(old_scale)), max(high, np.log(old_scale))
    if slope(low) >= 0:
        scale = np.exp(low)
    elif slope(high) <= 0:
        scale = np.exp(high)
    else:
        scale = np.exp(brentq(slope, low, high, xtol=1e-10))
    variances = expected(scores**2, scale) - expected(scores, scale) ** 2
    return float(scale), float(old_precision + weights @ variances.clip(min=0))
