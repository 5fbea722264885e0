"""Dealing blocks into whole batches, and drawing each anchor's negatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.graph import Blocks, NonMatches, SimilarityGraph, offsets_of, ranges


class BatchStructure(NamedTuple):
    """How the n anchors of a batch form B blocks, as arrays or, on a device, as tensors.

    After the anchors, a batch may hold rows that are negatives only.
    """

    block: Any  # (n,) each row's block; a block's rows are consecutive
    sizes: Any  # (B,)
    shares: Any  # (n,) each row's weight in its block's mean, when that serves as a negative
    excluded: Any  # (2, m) pairs (row, block) that are no negatives; the row's own is among them
    negatives: Any  # (n, k) each row's negative blocks, or None for all that are not excluded
    partners: Any  # (2, p) the ordered pairs of rows within blocks, if the loss needs them
    non_matches: Any = None  # (n, h) each anchor's own negatives among those rows, or -1


@dataclass(frozen=True)
class Sampler:
    """Deals all rows into batches of about ``batch_size`` rows, differently for each seed."""

    graph: SimilarityGraph
    batch_size: int
    block_size: int | None = None
    n_negatives: int | None = None
    all_pairs: bool = False
    non_matches: NonMatches | None = None

    @cached_property
    def n_blocks(self) -> int:
        return int(self.graph.block_counts(self.block_size).sum())

    @cached_property
    def n_rows(self) -> int:
        """The rows of all blocks, with those that fill up a group's last one."""
        if self.block_size is None:
            return self.graph.n_anchors
        sizes = self.graph.sizes.clip(max=self.block_size + 1)
        return int(self.graph.block_counts(self.block_size) @ sizes)

    def __len__(self) -> int:
        wanted = -(-self.n_rows // self.batch_size)
        return max(1, min(wanted, self.n_blocks // ((self.n_negatives or 1) + 1)))

    def deal(self, *seed: int) -> Iterator[tuple[np.ndarray, BatchStructure]]:
        """Yield the row numbers and the layout of each batch."""
        rng = np.random.default_rng(seed)
        blocks = self.graph.blocks(self.block_size, rng)
        cuts = np.linspace(0, len(blocks.sizes), len(self) + 1).astype(int)
        offsets = offsets_of(blocks.sizes)[cuts]
        for i in range(len(cuts) - 1):
            rows = slice(offsets[i], offsets[i + 1])
            batch = Blocks(
                blocks.rows[rows], blocks.items[rows], blocks.sizes[cuts[i] : cuts[i + 1]]
            )
            structure = self._lay_out(batch, rng)
            if self.non_matches is None:
                yield batch.rows, structure
            else:
                others, places = self.non_matches.draw(batch.rows, rng)
                yield np.concatenate([batch.rows, others]), structure._replace(non_matches=places)

    def _lay_out(self, batch: Blocks, rng: np.random.Generator) -> BatchStructure:
        sizes = batch.sizes
        row = np.arange(len(batch.rows))
        block = np.repeat(np.arange(len(sizes), dtype=np.int64), sizes)  # Windows may have int32
        first = (np.cumsum(sizes) - sizes)[block]
        used = sizes[block] if self.block_size is None else sizes[block].clip(max=self.block_size)
        shares = ((row - first < used) / used).astype(np.float32)

        related = self.graph.related(batch)
        excluded = np.stack([row, block]) if related is None else _entries(related)
        negatives = partners = None
        if self.n_negatives is not None:
            negatives = _draw_negatives(excluded, block, self.n_negatives, rng)
        if self.all_pairs:
            partners = np.stack([np.repeat(row, sizes[block]), ranges(first, sizes[block])])
            partners = partners[:, partners[0] != partners[1]]
        return BatchStructure(block, sizes, shares, excluded, negatives, partners)


def _entries(matrix: sparse.csr_array) -> np.ndarray:
    return np.stack([np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices])


def _draw_negatives(
    excluded: np.ndarray, block: np.ndarray, k: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw k of the blocks that each row allows. They repeat only if it allows fewer than k.

    Blocks are in random order, so k in a run, from a random start, are a uniform draw. A row that
    allows none gets its own block, which the loss masks.
    """
    n_blocks, row = block[-1] + 1, np.arange(len(block))
    counts = np.bincount(excluded[0], minlength=len(block))
    allowed = np.maximum(n_blocks - counts, 1)
    nth = (rng.integers(allowed)[:, None] + np.arange(k)) % allowed[:, None]
    if excluded.shape[1] == len(block):
        skipped = nth >= block[:, None]
    else:  # the nth allowed block lies beyond each excluded one with at most n allowed before it
        starts = np.cumsum(counts) - counts
        allowed_before = excluded[1] - (np.arange(excluded.shape[1]) - starts[excluded[0]])
        keys = excluded[0] * n_blocks + allowed_before
        skipped = np.searchsorted(keys, row[:, None] * n_blocks + nth, "right") - starts[:, None]
    return np.where((counts < n_blocks)[:, None], nth + skipped, block[:, None])
