"""Reading ``y``: one label a row or several, of which most may be missing."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from .frames import as_floats, is_frame, is_series, names_of, numeric_columns, values_of
from .ids import (
    CODES_FOR_NONE,
    PLACEHOLDERS,
    one_hot,
    plain_spelling,
    refuse_lookalikes,
    refuse_rounded,
)
from .rows import as_column, as_numbers, as_objects, is_missing

_CHUNK_CELLS = 2**22
_MAX_CHUNK_ROWS = 2**14
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_RIGHT_FORM = "Give each row one label, or a list of them such as ['billing', 'login']."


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


@dataclass
class Targets:
    """The numbers of the labelled ``rows``, and a one in ``Y`` for each class that they have.

    If it ``is_matrix``, answers are a 0/1 matrix. ``by_column`` says that the classes are the
    columns of one, in their order.
    """

    rows: np.ndarray
    classes: np.ndarray
    Y: sparse.csr_array
    is_matrix: bool = False
    by_column: bool = False

    @property
    def is_multilabel(self) -> bool:
        """A matrix whose rows all have one class is another spelling of single labels."""
        has_one_each = len(self.classes) > 1 and bool((self.Y.sum(axis=1) == 1).all())
        return self.is_matrix and not has_one_each

    def with_classes(self, classes: np.ndarray) -> "Targets":
        """Add classes that may have no label."""
        if not len(self.classes):
            merged = np.unique(classes)
            Y = sparse.csr_array((len(self.rows), len(merged)), dtype=np.float32)
            return replace(self, classes=merged, Y=Y)
        check_same_kind(classes, self.classes)
        merged = np.concatenate([self.classes, np.setdiff1d(classes, self.classes)])
        if not self.by_column:
            merged = np.sort(merged)
        Y = self.Y @ one_hot(positions(self.classes, merged), len(merged))
        return replace(self, classes=merged, Y=Y)

    def refuse_placeholder(self, n_rows: int, known: Sequence[Any] = ()) -> None:
        """Where no row lacks a label, a class such as -1 may stand for that, unless it is known."""
        if set(self.classes.tolist()) <= set(known):
            return
        shares = self.Y.sum(axis=0) / n_rows
        refuse_placeholder(self.classes, shares, expects_unlabeled=len(self.rows) == n_rows)

    def beside(self, predicted: np.ndarray, classes: np.ndarray) -> tuple[Any, Any]:
        """Give predictions and these labels as 0/1 matrices, with the same columns."""
        if self.is_matrix != (predicted.ndim == 2):
            kinds = ["one label a row", "several labels a row"]
            raise ValueError(
                f"The classifier was fitted on {kinds[predicted.ndim == 2]}, but y has "
                f"{kinds[self.is_matrix]}. Give y in the form that fit got."
            )
        own = self.aligned(classes)
        if not self.is_matrix:
            return one_hot(positions(predicted, own.classes), len(own.classes)), own.Y
        places = one_hot(positions(classes, own.classes), len(own.classes))
        return sparse.csr_array(predicted) @ places, own.Y

    def aligned(self, classes: np.ndarray) -> "Targets":
        """With a model's classes. Columns go by name if both sides have names, or else by order."""
        if not self.by_column:
            return self.with_classes(classes)
        if len(self.classes) != len(classes):
            raise ValueError(
                f"y has {len(self.classes)} columns, but there are {len(classes)} classes. Give it "
                "a column for each, in the order of classes_."
            )
        own, numbers = self.classes.tolist(), list(range(len(classes)))
        if set(own) == set(classes.tolist()) and own != numbers:
            return self
        if numbers not in (own, classes.tolist()):
            raise ValueError(
                f"y has the columns {own!r:.200}, but the classes are {classes.tolist()!r:.200}. "
                "Give its columns those names."
            )
        return replace(self, classes=classes)


def positions(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The place of each label among classes that need not be sorted."""
    order = np.argsort(classes)
    return order[np.searchsorted(classes, labels, sorter=order)]


def micro_f1_terms(decided: Any, Y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part of the numerator and the denominator. With one label, F1 is accuracy."""
    return (decided * Y).sum(axis=1), (decided.sum(axis=1) + Y.sum(axis=1)) / 2


def read_targets(y: Any, n_rows: int, may_be_empty: bool = False) -> Targets:
    """Read one label a row, a collection of them, or a 0/1 matrix."""
    cells = _cells(as_objects([None] * n_rows) if y is None else y)
    if cells.shape[0] != n_rows:
        raise ValueError(
            f"X has {n_rows} rows and y has {cells.shape[0]}: inconsistent numbers of samples. "
            "Give each row a label, or None if it has none."
        )
    if cells.ndim == 2 and cells.shape[1] > 1:
        return _from_matrix(cells, names_of(y) if is_frame(y) else range(cells.shape[1]))
    _refuse_other_forms(cells.ravel())
    if cells.dtype == object and any(isinstance(cell, _COLLECTIONS) for cell in cells.flat):
        return _from_collections(cells.ravel())
    if may_be_empty and is_unlabeled(cells.ravel()).all():
        return Targets(np.zeros(0, int), np.zeros(0), sparse.csr_array((0, 0), dtype=np.float32))
    known, labels = split_labels(cells)
    classes, codes = np.unique(labels, return_inverse=True)
    return Targets(np.flatnonzero(known), classes, one_hot(codes))


def _cells(y: Any) -> np.ndarray:
    """A 2-D array for a matrix or a column, and else a cell for each row."""
    if sparse.issparse(y):
        return y.toarray()
    if is_frame(y) and y.shape[1] > 1 and numeric_columns(y).all():
        return as_floats(y, range(y.shape[1]))
    if isinstance(y, Mapping):
        raise ValueError(f"y is a dict. {_RIGHT_FORM}")
    if not (is_series(y) or isinstance(y, list | tuple)):
        return as_column(y)
    cells = values_of(y) if is_series(y) else y
    collections = [cell for cell in cells if isinstance(cell, _COLLECTIONS)]
    if not collections:
        return as_column(y)
    is_column = len(collections) == len(cells) and all(_is_row_of(1, cell) for cell in cells)
    if is_column and not is_series(y):
        return np.array(cells, dtype=object)
    width = len(collections[0])
    if width > 1 and all(_is_row_of(width, cell) and _are_flags(cell) for cell in collections):
        unlabeled = [np.nan] * width
        return np.array([c if isinstance(c, _COLLECTIONS) else unlabeled for c in cells])
    return as_objects(cells)


def _is_row_of(width: int, cell: Any) -> bool:
    return isinstance(cell, Sequence | np.ndarray) and len(cell) == width


def _are_flags(cell: Any) -> bool:
    values = as_objects(cell)
    return all(value in (0, 1) for value in values[~is_unlabeled(values)])


def _refuse_other_forms(cells: np.ndarray) -> None:
    for cell in cells if cells.dtype.kind in "OUT" else ():
        if isinstance(cell, Mapping):
            raise ValueError(f"y holds a dict, {cell!r:.80}. {_RIGHT_FORM}")
        if isinstance(cell, str) and _spells_a_list(cell.strip()):
            raise ValueError(
                f"y holds the string {str(cell)!r:.80}, which spells a list. {_RIGHT_FORM} "
                "json.loads or ast.literal_eval turns such a string into one."
            )


def _spells_a_list(text: str) -> bool:
    """As JSON or as Python prints it. A label such as "[urgent]" is not one."""
    if text.startswith(("['", '["', "{'", '{"')):
        return text.endswith(("]", "}"))
    with suppress(ValueError):
        return text.startswith("[") and isinstance(json.loads(text), list)
    return False


def _from_matrix(matrix: np.ndarray, names: Sequence[Any]) -> Targets:
    matrix = as_numbers(matrix)
    missing = is_unlabeled(matrix.ravel()).reshape(matrix.shape)
    if odd := [value for value in set(matrix[~missing].tolist()) if value not in (0, 1)]:
        raise ValueError(
            f"y has {matrix.shape[1]} columns, so it must hold 0 or 1 for each class; got "
            f"{odd[0]!r}. Multioutput targets are not supported. {_RIGHT_FORM}"
        )
    is_known = ~missing.all(axis=1)
    if missing[is_known].any():
        row = np.flatnonzero(is_known & missing.any(axis=1))[0]
        raise ValueError(
            f"Row {row} of y is partly missing. Give a labelled row 0 or 1 for every class, and an "
            "unlabeled one NaN for all."
        )
    if not is_known.any():
        raise ValueError("y has no labels: all are missing. Label a few rows of each class.")
    Y = sparse.csr_array(matrix[is_known].astype(np.float32))
    classes = check_labels(list(names), "The column names of y")
    return Targets(np.flatnonzero(is_known), classes, Y, is_matrix=True, by_column=True)


def _from_collections(cells: np.ndarray) -> Targets:
    """A bare label among collections is a collection of one."""
    rows = np.flatnonzero(~is_unlabeled(cells))
    lists = [list(cell) if isinstance(cell, _COLLECTIONS) else [cell] for cell in cells[rows]]
    labels = as_objects([label for own in lists for label in own])
    _refuse_other_forms(labels)
    if any(isinstance(label, _COLLECTIONS) for label in labels):
        raise ValueError(f"y holds a list within a list. {_RIGHT_FORM}")
    is_label = ~is_unlabeled(labels)  # as "".split("|") leaves a blank
    if not is_label.any():
        no_class = sparse.csr_array((len(rows), 0), dtype=np.float32)
        return Targets(rows, np.zeros(0), no_class, True)
    refuse_lookalikes(labels[is_label], "y")
    classes, codes = np.unique(check_labels(labels[is_label], "y"), return_inverse=True)
    owners = np.repeat(np.arange(len(rows)), list(map(len, lists)))[is_label]
    Y = (one_hot(owners, len(rows)).T @ one_hot(codes)).sign()
    return Targets(rows, classes, sparse.csr_array(Y), True)
