"""Handling of labelled rows that the mean classifier and the metrics share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, column_or_1d, gen_batches
from sklearn.utils.multiclass import type_of_target

from .rows import is_missing

_CHUNK_CELLS = 2**22
_MAX_CHUNK_ROWS = 2**14


def row_chunks(n_rows: int, n_columns: int) -> Iterator[slice]:
    """Cut rows into slices for which a table of `n_columns` takes some tens of megabytes."""
    return gen_batches(n_rows, min(_MAX_CHUNK_ROWS, _CHUNK_CELLS // n_columns + 1))


def places_in_class(labels: NDArray) -> NDArray:
    """Count, for each row, the earlier rows with its label."""
    order = np.argsort(labels, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return places


def refuse_missing(y: ArrayLike | None, name: str) -> None:
    """Refuse missing labels before conversion turns NaN into "nan" or trips over ``pd.NA``."""
    may_hide_gaps = y is not None and getattr(getattr(y, "dtype", None), "kind", "O") == "O"
    if may_hide_gaps and is_missing(np.asarray(y, dtype=object).ravel()).any():
        raise ValueError(f"{name} has missing labels (None, NaN or NA). Leave those rows out.")


def check_labels(y: ArrayLike, name: str) -> NDArray:
    """Give class labels as a 1-D array. Unlike scikit-learn, expect very many small classes."""
    refuse_missing(y, name)
    labels = check_array(column_or_1d(y), ensure_2d=False, dtype=None, input_name=name)
    try:
        kind = type_of_target(labels, input_name=name)
    except TypeError:  # The labels cannot be sorted.
        kind = "unknown"
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. {name} must hold one class a row, all strings or all "
            "whole numbers in a numeric array."
        )
    return labels


def split_labels(y: Any, name: str = "y") -> tuple[NDArray, NDArray]:
    """Say which rows have a label, and give those labels. A blank string is none."""
    if not isinstance(getattr(y, "dtype", None), np.dtype) and hasattr(y, "to_list"):
        y = y.to_list()  # nullable integers would be rounded to floats
    y = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    y = column_or_1d(y, warn=True) if y.ndim != 1 else y
    known = ~is_missing(y)
    if y.dtype.kind in "OUT":
        known &= [not isinstance(label, str) or bool(label.strip()) for label in y]
    labels = y[known]
    if not len(labels):
        raise ValueError(f"{name} has no labels: all are missing. Label a few rows of each class.")
    if labels.dtype == object and not any(isinstance(label, str) for label in labels):
        labels = np.array(labels.tolist())
    return known, check_labels(labels, name)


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
        sample_weight,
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
