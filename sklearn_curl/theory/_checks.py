"""Checks of the arguments that several functions share."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_scalar

from .._data.rows import as_numbers


def check_count(value: int, name: str, *, at_least: int = 1) -> None:
    check_scalar(value, name, Integral, min_val=at_least)


def check_positive(value: float, name: str, *, or_zero: bool = False) -> None:
    check_scalar(value, name, Real)
    if not (0 < value < np.inf or (or_zero and value == 0)):
        kind = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {kind}, got {value!r}.")


def check_delta(delta: float) -> None:
    check_scalar(delta, "delta", Real)
    if not 0 < delta < 1:
        raise ValueError(
            f"delta is the probability that the bound fails and must lie strictly between 0 and 1, "
            f"got {delta!r}. For 95% confidence pass delta=0.05."
        )


def check_embeddings(Z: ArrayLike, *, name: str = "Z", accept_sparse: bool = False) -> Any:
    """Return finite float32 or float64 rows, without a copy if they already are."""
    rows: Any = check_array(
        as_numbers(Z),
        dtype=[np.float64, np.float32],
        accept_sparse="csr" if accept_sparse else False,
        ensure_all_finite=False,
        input_name=name,
    )
    values = rows if isinstance(rows, np.ndarray) else rows.data
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        raise ValueError(
            f"{name} contains NaN or infinity, but embeddings must be finite. Look for missing "
            "values in the input, or for a training run that diverged."
        )
    return rows


def check_class_probabilities(classes: int | ArrayLike) -> NDArray[np.float64]:
    """Return the probabilities of the classes that occur, from a count or from frequencies."""
    if isinstance(classes, (int, np.integer)):
        check_count(int(classes), "classes")
        return np.full(classes, 1 / classes)
    frequencies = np.asarray(classes, dtype=np.float64)
    if frequencies.ndim != 1 or not 0 < frequencies.sum() < np.inf or frequencies.min() < 0:
        raise ValueError(
            "classes must be the number of equally likely classes, or a 1-D array of finite, "
            f"non-negative class frequencies that are not all zero, got {classes!r}."
        )
    return frequencies[frequencies > 0] / frequencies.sum()
