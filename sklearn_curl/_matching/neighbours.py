"""Some records with their candidates and other pairs, and all that is measured of those."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed

from .._utils.progress import progress
from . import features
from .records import Records
from .search import cosines, keys_of, nearest

_CHUNK_ROWS = 512


@dataclass
class Neighbours:
    """``pairs`` are sorted by their left record. Those that the search found have a ``rank`` from
    0, and the others -1."""

    pairs: np.ndarray
    ranks: np.ndarray
    cosines: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, left: Records, right: Records, rows: np.ndarray, n: int, more: np.ndarray) -> Self:
        """``more`` has pairs to measure even if they are not among the ``n`` nearest."""
        found = nearest(left, right, rows, n)
        ranks = np.arange(len(found)) - np.searchsorted(found[:, 0], found[:, 0])
        more = more[np.isin(more[:, 0], rows) & ~np.isin(keys_of(more), keys_of(found))]
        pairs = np.vstack([found, np.unique(more, axis=0)])
        order = np.argsort(pairs[:, 0], kind="stable")
        pairs, ranks = pairs[order], np.pad(ranks, (0, len(pairs) - len(found)), constant_values=-1)
        own = cosines(left, right, pairs)
        return cls(pairs, ranks[order], own, features.of_pairs(left, right, pairs, own))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def subset(self, index: np.ndarray) -> Self:
        return type(self)(*(part[index] for part in vars(self).values()))

    def margins(self) -> np.ndarray:
        """How far each pair leads the best other candidate of its left record."""
        owners = np.unique(self.pairs[:, 0], return_inverse=True)[1]
        is_found = self.ranks >= 0
        best = features.best_two(owners[is_found], self.cosines[is_found], len(owners))
        return features.margins(self.cosines, best[owners])

    def rivals(self, n_right: int) -> np.ndarray:
        """The two best cosines of each right record."""
        is_found = self.ranks >= 0
        return features.best_two(self.pairs[is_found, 1], self.cosines[is_found], n_right)


@dataclass
class Work:
    """How chunks of records are handed out."""

    n_jobs: int | None
    verbose: int

    def map(self, function: Any, rows: np.ndarray, name: str) -> list[Any]:
        """Call ``function`` on the rows, a chunk at a time. Threads share the tables for free."""
        chunks = np.array_split(rows, 1 + len(rows) // _CHUNK_ROWS)
        if len(chunks) == 1:
            return [function(rows)]
        tasks = (delayed(function)(chunk) for chunk in progress(chunks, self.verbose, name))
        return Parallel(self.n_jobs, prefer="threads")(tasks)

    def neighbours(
        self, left: Records, right: Records, rows: np.ndarray, n: int, more: np.ndarray
    ) -> Neighbours:
        search = partial(Neighbours.of, left, right, n=n, more=more)
        return Neighbours.joined(self.map(search, rows, "candidates"))
