"""Finding each record's nearest candidates: exactly in a small table, and by a graph in a large."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._data.rows import Matrix, unit_length
from .._preprocessing.sketch import sketch
from .records import Records

MOST_EXACT = 12_000  # candidates; there, both ways take about as long
_WIDTH = 256  # of the graph's vectors
_FETCHED = 4  # times as many as wanted, to be ranked again by their true cosines
_LINKS, _BUILDING_EFFORT = 16, 64


def paired(left: Matrix, right: Matrix, pairs: np.ndarray) -> np.ndarray:
    """The dot product of each pair of rows."""
    products = np.zeros(len(pairs), np.float32)
    for part in gen_batches(len(pairs), 2**14) if len(pairs) else ():
        ours, theirs = left[pairs[part, 0]], right[pairs[part, 1]]
        products[part] = (ours * theirs).sum(axis=1)
    return products


def cosines(left: Records, right: Records, pairs: np.ndarray) -> np.ndarray:
    """A column for the terms, and one for each further view."""
    views = [(left.terms, right.terms), *((left.views[n], right.views[n]) for n in left.views)]
    return np.column_stack([paired(ours, theirs, pairs) for ours, theirs in views])


def make_searchable(records: Records) -> None:
    """Build the graph of a large table, in one thread so that it is the same each time."""
    if len(records) > MOST_EXACT and records.graph is None:
        records.graph = Graph.of(records)


class Graph:
    """usearch's index over a sketch of the terms. It pickles as one array of bytes."""

    def __init__(self, saved: np.ndarray | None = None) -> None:
        from usearch.index import Index

        self.index: Any = Index(
            ndim=_WIDTH,
            metric="cos",
            dtype="i8",
            connectivity=_LINKS,
            expansion_add=_BUILDING_EFFORT,
        )
        if saved is not None:
            self.index.load(bytearray(saved.data))

    @classmethod
    def of(cls, records: Records) -> "Graph":
        graph, distinct = cls(), np.unique(records.originals)
        for rows in np.array_split(distinct, 1 + len(distinct) // 2**14):
            graph.index.add(rows, _coarse(records, rows), threads=1)
        return graph

    def as_array(self) -> np.ndarray:
        return np.frombuffer(self.index.save(), np.uint8)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.as_array(),)

    def search(self, records: Records, rows: np.ndarray, n: int) -> np.ndarray:
        """Give pairs of these rows and about ``n`` candidates each."""
        found = self.index.search(_coarse(records, rows), n, threads=1)
        keys = np.atleast_2d(found.keys).astype(np.int64)
        counts = found.counts if len(rows) > 1 else np.array([keys.size])
        is_found = np.arange(keys.shape[1]) < counts[:, None]
        return np.column_stack([np.repeat(rows, counts), keys[is_found]])


def _coarse(records: Records, rows: np.ndarray) -> np.ndarray:
    vectors = unit_length(sketch(records.terms[rows], _WIDTH))
    if (pretrained := records.views.get("pretrained")) is not None:
        vectors += sketch(pretrained[rows], _WIDTH)
    largest = np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-9)
    return np.round(127 * vectors / largest).astype(np.int8)


def nearest(left: Records, right: Records, rows: np.ndarray, n: int) -> np.ndarray:
    """Give pairs of these rows and their ``n`` nearest candidates, by the sum of all cosines.

    Within one table, no record is its own candidate. Of copies, only the first is one.
    """
    if right.graph is None:
        pairs, sums = _best_of_all(left, right, rows, n + 1)
    else:
        pairs = right.graph.search(left, rows, _FETCHED * n)
        sums = cosines(left, right, pairs).sum(axis=1)
    is_kept = (left.lengths[pairs[:, 0]] > 0) & (right.lengths[pairs[:, 1]] > 0) & (sums > 0)
    if left is right:
        is_kept &= left.digests[pairs[:, 0]] != left.digests[pairs[:, 1]]
    pairs, sums = pairs[is_kept], sums[is_kept]
    pairs = pairs[np.lexsort((pairs[:, 1], -sums, pairs[:, 0]))]
    return pairs[np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0]) < n]


def _best_of_all(
    left: Records, right: Records, rows: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    sums = (left.terms[rows] @ right.by_term).toarray()
    for name, vectors in left.views.items():
        products = vectors[rows] @ right.views[name].T
        sums += products.toarray() if sparse.issparse(products) else products
    sums[:, right.originals != np.arange(len(right))] = -np.inf
    n = min(n, len(right))
    best = np.argpartition(-sums, n - 1, axis=1)[:, :n]
    pairs = np.column_stack([np.repeat(rows, n), best.ravel()])
    return pairs, np.take_along_axis(sums, best, axis=1).ravel()
