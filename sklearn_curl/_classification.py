"""The arithmetic that classifiers share: ranking, cross-fitting, calibration and precision."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats
from scipy.optimize import brentq

from ._data.labels import places_in_class

# That the true precision is at least the wanted one. Asked for 90%, more than nine fits in ten then
# reach 88%; a higher level answers far fewer rows.
_CONFIDENCE = 0.8


def top_k(scores: NDArray, k: int) -> NDArray:
    """Give the first `k` columns of a stable descending argsort, without sorting whole rows."""
    kth_best = np.partition(scores, -k, axis=1)[:, [-k]]
    rows, columns = np.nonzero(scores >= kth_best)
    columns = columns[np.lexsort((-scores[rows, columns], rows))]
    return columns[np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(k)]


def stack_chunks(chunks: Iterator[NDArray], n_rows: int) -> NDArray:
    """Concatenate results for so many rows, without holding them all twice."""
    first = next(chunks)
    if len(first) == n_rows:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[: len(first)], start = first, len(first)
    for chunk in chunks:
        result[start : start + len(chunk)] = chunk
        start += len(chunk)
    return result


def group_folds(
    groups: np.ndarray, n_folds: int, rng: np.random.RandomState, y: np.ndarray | None = None
) -> np.ndarray:
    """Give each row the number of a fold. ``groups`` and the classes ``y`` are codes from 0 up.

    A group stays whole, and is dealt as its rarest class. scikit-learn's StratifiedGroupKFold takes
    time in proportion to groups × classes.
    """
    if y is None:
        y = np.zeros(len(groups), int)
    order = rng.permutation(len(y))
    order = order[np.argsort(np.bincount(y)[y[order]], kind="stable")]
    leaders = order[np.sort(np.unique(groups[order], return_index=True)[1])]
    folds = np.zeros(groups.max(initial=0) + 1, dtype=int)
    folds[groups[leaders]] = (places_in_class(y[leaders]) + y[leaders]) % n_folds
    return folds[groups]


def cross_fit(folds: np.ndarray, predict: Callable[[int], np.ndarray]) -> np.ndarray:
    """Gather out-of-fold predictions, in the order of the rows.

    ``predict(k)`` gives those of the rows where ``folds == k``, from a model fitted without them.
    """
    parts = [predict(fold) for fold in np.unique(folds).tolist()]
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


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


def surest_first(sureness: np.ndarray, is_right: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each distinct threshold, from the top: it, the rows that reach it, and the right ones."""
    order = np.argsort(-sureness, kind="stable")
    last = np.flatnonzero(np.diff(sureness[order], append=-np.inf))
    return sureness[order][last], last + 1, is_right[order].cumsum()[last]


def safe_threshold(sureness: np.ndarray, is_right: np.ndarray, precision: float) -> float:
    """The lowest threshold that the labels show to keep the precision, or infinity.

    Of many thresholds, one would pass by luck. So they are tested in a fixed sequence, from strict
    to lenient, up to the first that fails (Learn then Test; Angelopoulos et al., 2021). The
    ``sureness`` is a probability, so it says where to start without a look at what was right.
    """
    if not len(sureness):
        return np.inf
    thresholds, n_answered, n_right = surest_first(sureness, is_right)
    n_expected = surest_first(sureness, sureness)[2]
    start = lower_bound(n_expected, n_answered).argmax()  # where a pass is likeliest
    is_safe = lower_bound(n_right[start:], n_answered[start:]) >= precision
    if is_safe.all():
        return thresholds[-1] / 2  # Even the least sure row passed, so one somewhat below may.
    n_passed = is_safe.argmin()
    return float(thresholds[start + n_passed - 1]) if n_passed else np.inf


def labels_needed(sureness: np.ndarray, is_right: np.ndarray, precision: float) -> int:
    """How many labels would show the precision, if the surest kept up their share of right ones."""
    _, n_answered, n_right = surest_first(sureness, is_right)
    without_errors = int(np.ceil(np.log(1 - _CONFIDENCE) / np.log(precision)))
    for factor in (1.5, 2, 3, 5, 10, 20) if len(sureness) else ():
        if (lower_bound(factor * n_right, factor * n_answered) >= precision).any():
            return max(without_errors, int(factor * len(sureness)))
    return max(without_errors, 20 * len(sureness))


def lower_bound(n_right: np.ndarray, n_answered: np.ndarray) -> np.ndarray:
    return stats.beta.ppf(1 - _CONFIDENCE, np.maximum(n_right, 1e-3), n_answered - n_right + 1)
