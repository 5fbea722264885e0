"""Pairs of rows that are known not to match."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .graph import SimilarityGraph, membership_of

_MOST = 4  # for one anchor in one epoch. Each adds a row to the batch.


@dataclass(frozen=True, eq=False)
class NonMatches:
    """Row numbers of shape (m, 2). ``items`` maps each row to its item, which rows may share."""

    pairs: np.ndarray
    items: np.ndarray

    def without(self, rows: np.ndarray) -> Self:
        """Drop the pairs that touch these rows."""
        touches = np.isin(self.items[self.pairs], self.items[rows]).any(axis=1)
        return type(self)(self.pairs[~touches], self.items)

    @cached_property
    def _others(self) -> sparse.csr_array:
        """For each item, the rows that it does not match."""
        places = self.items[self.pairs].ravel(), self.pairs[:, ::-1].ravel()
        return sparse.csr_array((np.ones(self.pairs.size, bool), places), (len(self.items),) * 2)

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        """Return some non-matches of these rows, and for each row their places, padded with -1."""
        others = self._others[self.items[rows]]
        counts = np.diff(others.indptr)
        if not counts.any():
            return rows[:0], None
        nth = np.arange(min(_MOST, counts.max()))
        start = rng.integers(counts.clip(min=1))[:, None]
        entry = others.indptr[:-1, None] + (start + nth) % counts.clip(min=1)[:, None]
        is_drawn, places = nth < counts[:, None], np.full(entry.shape, -1)
        drawn, places[is_drawn] = np.unique(others.indices[entry[is_drawn]], return_inverse=True)
        return drawn, places

    def first_conflict(self, graph: SimilarityGraph) -> int | None:
        """The number of the first pair that the graph calls similar."""
        units = membership_of(graph, self.items).T.tocsr()
        left, right = (units[side] for side in self.items[self.pairs].T)
        conflicts = np.flatnonzero(left.multiply(right).sum(axis=1))
        return int(conflicts[0]) if len(conflicts) else None
