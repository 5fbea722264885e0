"""Handling of labelled rows that the mean classifier and the metrics share."""

from collections.abc import Iterator
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from .ids import CODES_FOR_NONE, PLACEHOLDERS, plain_spelling, refuse_lookalikes, refuse_rounded
from .rows import as_column, as_numbers, is_missing

_CHUNK_CELLS = 2**22
_MAX_CHUNK_ROWS = 2**14


def row_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut rows into slices for which a table of `n_columns` takes some tens of megabytes."""
    size = min(_MAX_CHUNK_ROWS, _CHUNK_CELLS // n_columns + 1)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def places_in_class(labels: NDArray) -> NDArray:
    """Count, for each row, the earlier rows with its label."""
    order = np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return places


def as_labels(y: Any, name: str) -> Any:
    """Convert labels before scikit-learn's checks round them, or make "nan" of a missing one."""
    if y is None or sparse.issparse(y):
        return y
    labels = as_column(y)
    if labels.dtype != object:
        return labels
    if is_missing(labels.ravel()).any():
        raise ValueError(f"{name} has missing labels (None, NaN or NA). Leave those rows out.")
    if all(isinstance(label, Number | np.bool_) for label in labels.flat):
        return np.array(labels.tolist())
    return np.asarray(y) if isinstance(y, list | tuple) else labels


def check_labels(y: ArrayLike, name: str) -> NDArray:
    """Give class labels as a 1-D array. Unlike scikit-learn, expect very many small classes."""
    labels = check_array(
        column_or_1d(as_labels(y, name)), ensure_2d=False, dtype=None, input_name=name
    )
    try:
        kind = type_of_target(labels, input_name=name)
    except TypeError:  # The labels cannot be sorted.
        kind = "unknown"
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. {name} must hold one class a row, all strings or all "
            "whole numbers in a numeric array."
        )
    if labels.dtype.kind == "f":
        refuse_rounded(labels, name)
    return labels


def is_unlabeled(cells: NDArray) -> NDArray:
    """Mark missing values and blank strings."""
    missing = is_missing(cells)
    if cells.dtype.kind in "OUT":
        missing |= np.array([isinstance(cell, str) and not cell.strip() for cell in cells], bool)
    return missing


def split_labels(y: Any, name: str = "y") -> tuple[NDArray, NDArray]:
    """Say which rows have a label, and give those labels."""
    y = as_column(y)
    y = column_or_1d(y, warn=True) if y.ndim != 1 else y
    known = ~is_unlabeled(y)
    labels = y[known]
    if not len(labels):
        raise ValueError(f"{name} has no labels: all are missing. Label a few rows of each class.")
    refuse_lookalikes(labels, name)
    return known, check_labels(labels, name)


def refuse_placeholder(classes: NDArray, shares: NDArray, expects_unlabeled: bool = False) -> None:
    """Refuse a class that may mean "no label". ``shares`` are the classes' shares of all rows.

    A name such as "unknown" is doubtful where most rows have it. If some rows should have no label
    and none is marked so, a code such as -1 is doubtful in any number, except on a scale of signs.
    """
    names = classes.tolist()
    if set(names) == {-1, 1}:
        return
    is_scale = set(names) == {-1, 0, 1} or {-2, -1} <= set(names)
    doubtful = CODES_FOR_NONE if expects_unlabeled and not is_scale else set()
    for name, share in zip(names, shares, strict=True):
        if plain_spelling(str(name)) in (PLACEHOLDERS if share > 0.5 else doubtful):
            raise ValueError(
                f"{share:.0%} of the rows have the label {name!r}. If it marks rows with no label, "
                "replace it with None or NaN for a FewShotClassifier, and leave those rows out for "
                "a MeanClassifier. If it is a class, give it another name."
            )


def check_same_kind(labels: NDArray, classes: NDArray) -> None:
    """Refuse to compare strings with numbers, which numpy would silently convert."""
    if len(classes) and isinstance(labels[0], str) != isinstance(classes[0], str):
        raise ValueError(
            f"Labels such as {labels.item(0)!r} do not match classes such as {classes.item(0)!r}. "
            "Use strings for both or numbers for both."
        )


def check_weights(sample_weight: ArrayLike | None, n_rows: int) -> NDArray:
    """Give one finite, non-negative float64 weight a row, not all of them zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(
        as_numbers(sample_weight),
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but needs one weight a row: ({n_rows},)."
        )
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give at least one row a positive weight.")
    return weights
