"""SimilarPairs: unlabeled rows, and which of them belong together."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, Self

import joblib
import numpy as np
from numpy.typing import ArrayLike

from .frames import names_of, wrap
from .graph import Edges, Groups, NonMatches
from .hashing import hash_rows, row_digests
from .ids import check_ids, id_codes
from .rows import Rows, Stacked, as_rows, as_typed, describe, is_frame, is_missing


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
    match : array-like of shape (n_pairs,), default=None
        1 or True for a pair that is similar, and 0 or False for one that is known not to be. The
        rows of a non-match become each other's negatives. None means that all pairs are similar.

    Examples
    --------
    >>> from sklearn_curl import SimilarPairs
    >>> SimilarPairs(["card lost", "top up failed"], ["my card is gone", "cannot add money"])
    <SimilarPairs: 2 pairs over 4 rows of text>
    >>> SimilarPairs.from_groups([[0, 1], [0, 2], [5, 5], [6, 5]], ["a", "a", "b", "b"])
    <SimilarPairs: 2 groups over 4 rows of vectors of 2 columns>
    """

    __module__ = "sklearn_curl"
    # These three, digests and fingerprint are for the package, and no part of the public API.
    rows: Rows
    graph: Groups | Edges
    non_matches: NonMatches | None

    def __init__(self, left: Any, right: Any, *, match: ArrayLike | None = None) -> None:
        left, right = _aligned(left=left, right=right)
        pairs = np.arange(2 * left.shape[0]).reshape(2, -1).T
        is_match = np.ones(len(pairs), bool) if match is None else _check_match(match, len(pairs))
        self._link(Stacked(left, right), pairs[is_match], pairs[~is_match])

    @classmethod
    def from_triplets(cls, anchor: Any, positive: Any, negative: Any) -> Self:
        """Declare each anchor similar to its positive, and not to its negative.

        Parameters
        ----------
        anchor, positive, negative : array-like, sparse matrix, DataFrame or list of str
            The three rows of each triplet. Rows of equal content, on any side, are one item.

        Returns
        -------
        SimilarPairs
            The rows, their pairs and their non-matches.
        """
        first, second, third = _aligned(anchor=anchor, positive=positive, negative=negative)
        triplets = np.arange(3 * first.shape[0]).reshape(3, -1).T
        pairs = cls.__new__(cls)
        cls._link(pairs, Stacked(Stacked(first, second), third), triplets[:, :2], triplets[:, ::2])
        return pairs

    def _link(self, rows: Rows, similar: np.ndarray, dissimilar: np.ndarray) -> None:
        vars(self).update(rows=rows)
        items = np.unique(self.digests, return_inverse=True)[1]
        graph = Edges(similar, None, items)
        # Equal rows get equal embeddings, so nothing can be learned from telling them apart.
        dissimilar = dissimilar[items[dissimilar[:, 0]] != items[dissimilar[:, 1]]]
        non_matches = NonMatches(dissimilar, items) if len(dissimilar) else None
        if non_matches and (conflict := non_matches.first_conflict(graph)) is not None:
            raise ValueError(
                f"The two rows at position {dissimilar[conflict, 0]} are marked as no match, but "
                "the same two are also marked as similar. Correct or drop one of the marks."
            )
        vars(self).update(graph=graph, non_matches=non_matches)

    @classmethod
    def from_groups(
        cls, X: Any, groups: ArrayLike, *, dissimilar: ArrayLike | None = None
    ) -> "SimilarPairs":
        """Declare rows with the same id similar.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str, of length n_samples
            The rows.
        groups : array-like of shape (n_samples,)
            An id of any type for each row, aligned by position. A row whose id is missing (NaN,
            None, ``pd.NA``) or unique has no partner, and only helps to fit the preprocessor.
        dissimilar : array-like of int, of shape (n_non_matches, 2), default=None
            Row numbers of pairs that are known not to match. They become each other's negatives.

        Returns
        -------
        SimilarPairs
            The rows and their groups.
        """
        rows = as_rows(X)
        graph = Groups.from_codes(id_codes(check_ids(groups, rows.shape[0])))
        return linked(rows, graph, _check_dissimilar(dissimilar, graph, rows.shape[0]))

    @classmethod
    def from_edges(
        cls,
        X: Any,
        edges: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        dissimilar: ArrayLike | None = None,
    ) -> "SimilarPairs":
        """Declare the two ends of each edge similar.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str, of length n_samples
            The rows.
        edges : array-like of int, of shape (n_edges, 2)
            Row numbers. A row may be in many edges; edges are not chained into groups.
        weights : array-like of shape (n_edges,), default=None
            Training draws each edge in proportion to its weight.
        dissimilar : array-like of int, of shape (n_non_matches, 2), default=None
            As in `from_groups`.

        Returns
        -------
        SimilarPairs
            The rows and their edges.
        """
        rows = as_rows(X)
        checked = check_pairs(edges, rows.shape[0], rows.shape[0], "edges")
        if not len(checked):
            raise ValueError("edges is empty. Give it the shape (n_edges, 2), with n_edges >= 1.")
        weights = None if weights is None else _check_weights(weights, len(checked))
        graph = Edges(checked, weights, np.arange(rows.shape[0]))
        return linked(rows, graph, _check_dissimilar(dissimilar, graph, rows.shape[0]))

    @cached_property
    def digests(self) -> np.ndarray:
        """A hash of each row.

        :meta private:
        """
        return row_digests(self.rows)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the rows and their links.

        :meta private:
        """
        non_matches = self.non_matches and self.non_matches.pairs
        content = [hash_rows(self.rows), *self.graph.arrays(), non_matches]
        return joblib.hash(content, "sha1", coerce_mmap=True)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("SimilarPairs is immutable. Build a new one.")

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        return self

    def __repr__(self) -> str:
        rows = f"{self.rows.shape[0]} rows of {describe(self.rows)}"
        known = f" and {len(self.non_matches.pairs)} non-matches" if self.non_matches else ""
        return f"<SimilarPairs: {len(self.graph)} {self.graph.unit}s{known} over {rows}>"


def linked(
    rows: Rows, graph: Groups | Edges, non_matches: NonMatches | None = None
) -> SimilarPairs:
    """Make pairs from parts that are checked already."""
    pairs = SimilarPairs.__new__(SimilarPairs)
    vars(pairs).update(rows=rows, graph=graph, non_matches=non_matches)
    return pairs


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


def _aligned(**sides: Any) -> list[Rows]:
    """Read sides whose rows go together by position."""
    (name, first), *others = ((name, as_rows(side, name)) for name, side in sides.items())
    for other_name, other in others:
        if first.shape[0] != other.shape[0]:
            raise ValueError(
                f"{name} has {first.shape[0]} rows and {other_name} has {other.shape[0]}. They "
                "must have the same length, since their rows go together by position."
            )
        _check_alike(first, other, name, other_name)
    return [first, *(other for _, other in others)]


def _check_alike(left: Rows, right: Rows, name: str, other: str) -> None:
    """Frames are compared by their names, since a missing cell can change a column's type."""
    if not (is_frame(left) and is_frame(right)):
        if describe(left) != describe(right):
            raise ValueError(
                f"{name} holds {describe(left)} and {other} holds {describe(right)}. One encoder "
                "reads both, so they must be the same kind of data."
            )
    elif (one := wrap(left).implementation) != (another := wrap(right).implementation):
        raise TypeError(f"{name} and {other} mix {one} and {another}. Convert one.")
    elif names_of(left) != names_of(right):
        raise ValueError(
            f"{name} has the columns {names_of(left)} and {other} has {names_of(right)}. "
            "Give both the same names, in the same order."
        )


def _check_match(match: ArrayLike, n_pairs: int) -> np.ndarray:
    marks = check_ids(match, n_pairs, "match")
    wrong = list(marks[is_missing(marks)]) or list(set(marks.tolist()) - {0, 1})
    if wrong:
        raise ValueError(
            f"match must be 1 or 0, True or False, for every pair; got {wrong[0]!r}. Leave out the "
            "pairs that are undecided."
        )
    return marks.astype(bool)


def _check_dissimilar(
    dissimilar: ArrayLike | None, graph: Groups | Edges, n_rows: int
) -> NonMatches | None:
    if not len(pairs := check_pairs(dissimilar, n_rows, n_rows, "dissimilar")):
        return None
    non_matches = NonMatches(pairs, np.arange(n_rows))
    first, second = non_matches.pairs.T
    if (first == second).any():
        raise ValueError(f"dissimilar pairs row {first[first == second][0]} with itself.")
    if (conflict := non_matches.first_conflict(graph)) is not None:
        raise ValueError(
            f"Rows {first[conflict]} and {second[conflict]} are marked both ways: they are in "
            f"dissimilar, and also in one {graph.unit}. Correct or drop one of the marks."
        )
    return non_matches


def check_pairs(pairs: Any, n_left: int, n_right: int, name: str) -> np.ndarray:
    """Give pairs of row numbers in two tables, which may be the same one. None is no pair."""
    array = as_typed([] if pairs is None else pairs)
    if not array.size:
        return np.zeros((0, 2), np.int64)
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"{name} must have shape (n_pairs, 2); got {array.shape}.")
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integer row numbers; got dtype {array.dtype}.")
    for side, n_rows, rows in zip(("left", "right"), (n_left, n_right), array.T, strict=True):
        if len(outside := rows[(rows < 0) | (rows >= n_rows)]):
            raise ValueError(
                f"{name} names the {side} row {outside[0]}, which is out of range: that table has "
                f"{n_rows} rows. Give positions from 0, not ids or labels of the index."
            )
    return array.astype(np.int64, copy=False)


def _check_weights(weights: ArrayLike, n_edges: int) -> np.ndarray:
    weights = np.asarray(weights, dtype=np.float64)
    if weights.shape != (n_edges,):
        raise ValueError(f"weights has shape {weights.shape}. Give one to each of {n_edges} edges.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("weights must be finite and non-negative, and not all zero.")
    return weights
