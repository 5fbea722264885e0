"""The approximate search for any vectors: a graph of near neighbours."""

from typing import Any

import numpy as np

from .._data.rows import unit_length
from .._preprocessing.sketch import sketch
from .records import Records

_WIDTH = 256  # of the graph's vectors
_LINKS, _BUILDING_EFFORT = 16, 64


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
        """Build it in one thread, so that it is the same each time."""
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
