"""The precision of the surest answers, and a threshold that keeps a wanted one."""

import numpy as np
from scipy import stats

# That the true precision is at least the wanted one. Asked for 90%, more than nine fits in ten then
# reach 88%; a higher level answers far fewer rows.
_CONFIDENCE = 0.8


def surest_first(sureness: np.ndarray, is_right: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each distinct threshold, from the top: it, the rows that reach it, and the right ones."""
    order = np.argsort(-sureness, kind="stable")
    last = np.flatnonzero(np.diff(sureness[order], append=-np.inf))
    return sureness[order][last], last + 1, is_right[order].cumsum()[last]


def safe_threshold(sureness: np.ndarray, is_right: np.ndarray, precision: float) -> float:
    """The lowest threshold whose Clopper-Pearson bound reaches the precision, or infinity."""
    thresholds, n_answered, n_right = surest_first(sureness, is_right)
    is_safe = lower_bound(n_right, n_answered) >= precision
    if len(is_safe) and is_safe[-1]:
        return thresholds[-1] / 2  # Even the least sure row passed, so one somewhat below may.
    return float(thresholds[is_safe].min(initial=np.inf))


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
