"""Which rows are similar, as groups or as edges, and how they are cut into blocks.

A block is a few rows known to be similar. Each of its rows is an anchor in turn, and the others
are that anchor's positives.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

MAX_BLOCK_ROWS = 16  # with block_size=None, larger groups are cut into blocks of at most this
_MOST = 4  # for one anchor in one epoch. Each adds a row to the batch.


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate ``arange(start, start + size)`` for each start and size."""
    return np.arange(sizes.sum()) + np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """Where consecutive runs of these sizes start, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)])


class Blocks(NamedTuple):
    """Consecutive blocks: their row numbers, each row's item (or group), and their sizes."""

    rows: np.ndarray
    items: np.ndarray
    sizes: np.ndarray


def small_components(component: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Mark up to ``count`` units, in whole components of at most a quarter of that."""
    sizes = np.bincount(component)
    small = rng.permutation(np.flatnonzero((sizes > 0) & (sizes <= max(1, count // 4))))
    return np.isin(component, small[np.cumsum(sizes[small]) <= count])


def components_of(incidence: sparse.csr_array) -> np.ndarray:
    """Number the rows of a matrix, alike for those that share a column, even through others."""
    graph = sparse.bmat([[None, incidence], [incidence.T, None]], "csr")
    return connected_components(graph)[1][: incidence.shape[0]]


def _related_blocks(blocks: Blocks, neighbours: sparse.csr_array | None) -> sparse.csr_array:
    """Mark (row, block) where the block holds the row's item, or a neighbour of that item."""
    present, item = np.unique(blocks.items, return_inverse=True)
    block = np.repeat(np.arange(len(blocks.sizes)), blocks.sizes)
    holds = sparse.csr_array((np.ones(len(item), dtype=bool), (item, block)))
    if neighbours is not None:
        near = neighbours[present].tocoo()
        column = np.searchsorted(present, near.col).clip(max=len(present) - 1)
        found = present[column] == near.col
        entries = (near.data[found], (near.row[found], column[found]))
        holds = holds + sparse.csr_array(entries, shape=(len(present),) * 2) @ holds
    return holds[item].sorted_indices()


@dataclass(frozen=True, eq=False)
class Groups:
    """Disjoint groups of two or more rows: group g is ``members[offsets[g]:offsets[g + 1]]``."""

    unit: ClassVar[str] = "group"
    members: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_codes(cls, codes: np.ndarray) -> "Groups":
        """Group the rows by integer code, in order of first row. A negative code is no group."""
        rows = np.flatnonzero(codes >= 0)
        _, first, group, sizes = np.unique(
            codes[rows], return_index=True, return_inverse=True, return_counts=True
        )
        partnered = sizes[group] > 1
        members = rows[partnered][np.argsort(first[group[partnered]], kind="stable")]
        sizes = sizes[np.argsort(first)]
        return cls(members, offsets_of(sizes[sizes > 1]))

    @classmethod
    def of_copies(cls, n_rows: int) -> "Groups":
        """Pair each row with itself, for training on corrupted copies."""
        return cls(np.repeat(np.arange(n_rows), 2), 2 * np.arange(n_rows + 1))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def n_anchors(self) -> int:
        return len(self.members)

    def arrays(self) -> list[np.ndarray | None]:
        """All that defines the graph, for a hash."""
        return [self.members, self.offsets]

    def subset(self, groups: np.ndarray) -> "Groups":
        sizes = self.sizes[groups]
        return Groups(self.members[ranges(self.offsets[groups], sizes)], offsets_of(sizes))

    def as_groups(self) -> "Groups":
        return self

    def joined(self, cluster: np.ndarray) -> "Groups":
        """Make one group of those that have the same number."""
        sizes = np.bincount(np.unique(cluster, return_inverse=True)[1], self.sizes).astype(int)
        return Groups(self.subset(np.argsort(cluster, kind="stable")).members, offsets_of(sizes))

    def fresh(self, is_seen: np.ndarray) -> "Groups":
        """Keep what does not join two rows that are marked as seen."""
        codes = np.full(len(is_seen), -1)
        codes[self.members] = np.repeat(np.arange(len(self)), self.sizes)
        return Groups.from_codes(np.where(is_seen, -1, codes))

    def split(self, count: int, rng: np.random.Generator) -> tuple["Groups", "Groups"]:
        """Return the rest, and ``count`` whole groups."""
        order = rng.permutation(len(self))
        return self.subset(np.sort(order[count:])), self.subset(np.sort(order[:count]))

    def split_within(self, share: float, rng: np.random.Generator) -> tuple["Groups", "Groups"]:
        """Return the rest, and a share of the rows of every group that can spare two."""
        spared = (self.sizes * share).astype(int)
        spared[(spared < 2) | (self.sizes - spared < 2)] = 0
        members, starts, kept = self._shuffled(rng), self.offsets[:-1], self.sizes - spared
        return (
            Groups(members[ranges(starts, kept)], offsets_of(kept)),
            Groups(members[ranges(starts + kept, spared)], offsets_of(spared[spared > 0])),
        )

    def _shuffled(self, rng: np.random.Generator) -> np.ndarray:
        keys = np.repeat(np.arange(len(self)), self.sizes) + 0.5 * rng.random(self.n_anchors)
        return self.members[np.argsort(keys, kind="stable")]

    def block_counts(self, block_size: int | None) -> np.ndarray:
        return -(-self.sizes // (MAX_BLOCK_ROWS if block_size is None else block_size + 1))

    def blocks(self, block_size: int | None, rng: np.random.Generator) -> Blocks:
        """Cut all groups into blocks, in random order, so that every row is in one.

        With a block size b, blocks have b + 1 rows. A group's last block is filled up with other
        rows of that group, and a smaller group is one smaller block.
        """
        group, starts, sizes = self._spans(block_size, rng)
        position = ranges(starts, sizes)  # in place from here: this is a large fit's memory peak
        position %= np.repeat(self.sizes[group], sizes)
        position += np.repeat(self.offsets[group], sizes)
        return Blocks(self._shuffled(rng)[position], np.repeat(group, sizes), sizes)

    def _spans(self, block_size: int | None, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Each block's group, its start within that group, and its size."""
        counts = self.block_counts(block_size)
        order = rng.permutation(counts.sum())
        group = np.repeat(np.arange(len(self)), counts)[order]
        nth = ranges(np.zeros_like(counts), counts)[order]
        total, count = self.sizes[group], counts[group]
        if block_size is not None:
            return group, nth * (block_size + 1), np.minimum(total, block_size + 1)
        starts = nth * total // count
        return group, starts, (nth + 1) * total // count - starts

    def related(self, blocks: Blocks) -> sparse.csr_array | None:
        """Mark the blocks that are no negatives for each row. None: only the row's own block."""
        if len(np.unique(blocks.items[np.cumsum(blocks.sizes) - 1])) == len(blocks.sizes):
            return None
        return _related_blocks(blocks, None)


@dataclass(frozen=True, eq=False)
class Edges:
    """Pairs of row numbers. ``items`` maps each row to its item, which rows may share."""

    unit: ClassVar[str] = "pair"
    edges: np.ndarray
    weights: np.ndarray | None
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.edges)

    @property
    def sizes(self) -> np.ndarray:
        return np.full(len(self), 2)

    @property
    def n_anchors(self) -> int:
        return self.edges.size

    @property
    def members(self) -> np.ndarray:
        return self.edges.ravel()

    @cached_property
    def _neighbours(self) -> sparse.csr_array:
        ends = self.items[self.edges]
        entries = (np.ones(ends.size, dtype=bool), (ends.ravel(), ends[:, ::-1].ravel()))
        return sparse.csr_array(entries, shape=(len(self.items),) * 2)

    @cached_property
    def _disjoint(self) -> bool:
        return self.weights is None and np.bincount(self.items[self.edges].ravel()).max() == 1

    def arrays(self) -> list[np.ndarray | None]:
        return [self.edges, self.weights, self.items]

    def subset(self, index: np.ndarray) -> "Edges":
        weights = None if self.weights is None else self.weights[index]
        return replace(self, edges=self.edges[index], weights=weights)

    def as_groups(self) -> Groups | None:
        """The same links as groups, if no row is in two edges and all weigh the same."""
        return Groups(self.members, offsets_of(self.sizes)) if self._disjoint else None

    def fresh(self, is_seen: np.ndarray) -> "Edges":
        return self.subset(~is_seen[self.edges].all(axis=1))

    def informative(self) -> "Edges":
        """Drop the edges of weight zero, and those from an item to itself."""
        ends = self.items[self.edges]
        keep = ends[:, 0] != ends[:, 1]
        return self.subset(keep if self.weights is None else keep & (self.weights > 0))

    def components(self) -> np.ndarray:
        """Give each edge the number of its connected component."""
        return connected_components(self._neighbours)[1][self.items[self.edges[:, 0]]]

    def split(self, count: int, rng: np.random.Generator) -> tuple["Edges", "Edges"]:
        """Return the rest, and about ``count`` edges: whole components, if enough are small."""
        held = small_components(self.components(), count, rng)
        if 2 * held.sum() < count:
            held = rng.permutation(len(self)) < count
        return self.subset(~held), self.subset(held)

    def block_counts(self, block_size: int | None) -> np.ndarray:
        return np.ones(len(self), dtype=int)

    def blocks(self, block_size: int | None, rng: np.random.Generator) -> Blocks:
        """Make each edge a block, in random order, as often as its weight says on average."""
        chosen = np.arange(len(self))
        if self.weights is not None:
            ladder = np.cumsum(self.weights / self.weights.max())
            chosen = np.searchsorted(ladder[:-1], (chosen + rng.random()) * ladder[-1] / len(self))
        rows = rng.permuted(self.edges[rng.permutation(chosen)], axis=1).ravel()
        return Blocks(rows, self.items[rows], self.sizes)

    def related(self, blocks: Blocks) -> sparse.csr_array | None:
        return None if self._disjoint else _related_blocks(blocks, self._neighbours)


# All that training knows of the links between rows. The units of a graph are groups, or edges.
SimilarityGraph = Groups | Edges


def some_pairs(graph: Any, most: int) -> np.ndarray:
    """Draw pairs of similar rows from all over the graph, the same ones each time."""
    rng = np.random.default_rng(0)
    units = rng.choice(len(graph), min(len(graph), most), replace=False)
    return graph.subset(units).blocks(1, rng).rows.reshape(-1, 2)[:most]


def membership_of(
    graph: SimilarityGraph, items: np.ndarray, width: int | None = None
) -> sparse.csr_array:
    """A matrix of ones, with a row for each unit. ``items`` has the column of each data row."""
    entries = np.ones(graph.n_anchors, np.float32), items[graph.members], offsets_of(graph.sizes)
    return sparse.csr_array(entries, (len(graph), width or len(items)))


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
