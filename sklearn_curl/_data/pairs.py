"""SimilarPairs: unlabeled rows, and which of them belong together."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike

from .graph import Edges, Groups
from .hashing import hash_rows, number_distinct_rows
from .ids import check_ids, id_codes
from .rows import Rows, Stacked, as_rows, describe, is_frame


class SimilarPairs:
    """Unlabeled rows that are known to be similar: pairs, groups or weighted edges.

    It carries its own rows and is not array-like, so scikit-learn hands it whole to every fold
    of a search. Arrays are not copied, and their content is hashed only once: do not change
    them afterwards.

    Parameters
    ----------
    left : array-like, sparse matrix, DataFrame or list of str, of length n_pairs
        The first row of each pair.
    right : array-like, sparse matrix, DataFrame or list of str, of length n_pairs
        The second row of each pair. Rows of equal content, on either side, are one item: given
        (A, B) and (A, C), neither B nor C is used as a negative for A.

    Examples
    --------
    >>> from sklearn_curl import SimilarPairs
    >>> SimilarPairs(["card lost", "top up failed"], ["my card is gone", "cannot add money"])
    <SimilarPairs: 2 pairs over 4 rows of text>
    >>> SimilarPairs.from_groups([[0, 1], [0, 2], [5, 5], [6, 5]], ["a", "a", "b", "b"])
    <SimilarPairs: 2 groups over 4 rows of vectors of 2 columns>
    """

    __module__ = "sklearn_curl"
    _rows: Rows
    _graph: Groups | Edges

    def __init__(self, left: Any, right: Any) -> None:
        left, right = as_rows(left, "left"), as_rows(right, "right")
        if left.shape[0] != right.shape[0]:
            raise ValueError(
                f"left has {left.shape[0]} rows and right has {right.shape[0]}. They must have "
                "the same length, since row i of left is paired with row i of right."
            )
        _check_alike(left, right)
        rows = Stacked(left, right)
        edges = np.arange(rows.shape[0]).reshape(2, -1).T
        vars(self).update(_rows=rows, _graph=Edges(edges, None, number_distinct_rows(rows)))

    @classmethod
    def from_groups(cls, X: Any, groups: ArrayLike) -> Self:
        """Declare rows with the same id similar.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str, of length n_samples
            The rows.
        groups : array-like of shape (n_samples,)
            An id of any type for each row, aligned by position. A row whose id is missing (NaN,
            None, ``pd.NA``) or unique has no partner, and only helps to fit the preprocessor.

        Returns
        -------
        SimilarPairs
            The rows and their groups.
        """
        rows = as_rows(X)
        return cls._of(rows, Groups.from_codes(id_codes(check_ids(groups, rows.shape[0]))))

    @classmethod
    def from_edges(cls, X: Any, edges: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Declare the two ends of each edge similar.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str, of length n_samples
            The rows.
        edges : array-like of int, of shape (n_edges, 2)
            Row numbers. A row may be in many edges; edges are not chained into groups.
        weights : array-like of shape (n_edges,), default=None
            Training draws each edge in proportion to its weight.

        Returns
        -------
        SimilarPairs
            The rows and their edges.
        """
        rows = as_rows(X)
        checked = _check_edges(edges, rows.shape[0])
        weights = None if weights is None else _check_weights(weights, len(checked))
        return cls._of(rows, Edges(checked, weights, np.arange(rows.shape[0])))

    @classmethod
    def _of(cls, rows: Rows, graph: Groups | Edges) -> Self:
        pairs = cls.__new__(cls)
        vars(pairs).update(_rows=rows, _graph=graph)
        return pairs

    @cached_property
    def _fingerprint(self) -> str:
        content = [hash_rows(self._rows), *self._graph.arrays()]
        return joblib.hash(content, "sha1", coerce_mmap=True)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("SimilarPairs is immutable. Build a new one.")

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        rows = f"{self._rows.shape[0]} rows of {describe(self._rows)}"
        return f"<SimilarPairs: {len(self._graph)} {self._graph.unit}s over {rows}>"


def as_pairs(pairs: object) -> SimilarPairs:
    """Read a ``pairs=`` argument: a SimilarPairs, ``(left, right)``, or a Dask future of one."""
    fetch: Callable[[], object] | None = getattr(pairs, "result", None)
    if callable(fetch):
        pairs = fetch()
    if isinstance(pairs, SimilarPairs):
        return pairs
    if isinstance(pairs, tuple) and len(pairs) == 2:
        return SimilarPairs(*pairs)
    raise TypeError(
        f"pairs must be a SimilarPairs or a tuple (left, right); got {type(pairs).__name__}. "
        "For pairs of row numbers, use SimilarPairs.from_edges(X, edges): cross-validation does "
        "not renumber bare indices."
    )


def _check_alike(left: Rows, right: Rows) -> None:
    """Frames are compared by their names, since a missing cell can change a column's type."""
    if not (is_frame(left) and is_frame(right)):
        if describe(left) != describe(right):
            raise ValueError(
                f"left holds {describe(left)} and right holds {describe(right)}. One encoder "
                "reads both, so they must be the same kind of data."
            )
    elif hasattr(left, "iloc") != hasattr(right, "iloc"):
        raise TypeError("left and right mix pandas and polars. Convert one to the other's type.")
    elif list(left.columns) != list(right.columns):
        raise ValueError(
            f"left has the columns {list(left.columns)} and right has {list(right.columns)}. "
            "Give both the same names, in the same order."
        )


def _check_edges(edges: ArrayLike, n_rows: int) -> np.ndarray:
    edges = np.asarray(edges)
    if edges.ndim != 2 or edges.shape[1] != 2 or not len(edges):
        raise ValueError(f"edges must have shape (n_edges, 2), n_edges >= 1; got {edges.shape}.")
    if edges.dtype.kind not in "iu":
        raise TypeError(f"edges must be integer row numbers; got dtype {edges.dtype}.")
    outside = edges[(edges < 0) | (edges >= n_rows)]
    if outside.size:
        raise ValueError(
            f"edges names row {outside[0]}, which is out of range. Use positions in X, from 0 to "
            f"{n_rows - 1}."
        )
    return edges.astype(np.int64, copy=False)


def _check_weights(weights: ArrayLike, n_edges: int) -> np.ndarray:
    weights = np.asarray(weights, dtype=np.float64)
    if weights.shape != (n_edges,):
        raise ValueError(f"weights has shape {weights.shape}. Give one to each of {n_edges} edges.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("weights must be finite and non-negative, and not all zero.")
    return weights
