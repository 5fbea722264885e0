"""The pairs that a fit learns from, and the ways of judging one beside its rivals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .neighbours import Neighbours

ALONE, RANKED, MUTUAL = "alone", "ranked", "mutual"  # no rivals; the left record's; those of both
_LEAST_COSINE, _LEAST_GAP = 0.35, 0.12  # of a first guess, so that a table with no match gives none
_LEAST_COSINE_WITHIN = 0.5  # One source's records are more alike than two sources'.


def features_for(way: str, neighbours: Neighbours, reverse: np.ndarray) -> np.ndarray:
    """``reverse`` says how far each pair leads the best rival of its right record."""
    if way == ALONE:
        return neighbours.features
    forward = neighbours.margins()
    if way == RANKED:
        return np.hstack([neighbours.features, forward])
    return np.hstack([neighbours.features, forward, reverse, np.minimum(forward, reverse)])


@dataclass
class Pool:
    """The neighbours of some left records. If ``is_whole``, they are all, and ``reverse`` holds."""

    neighbours: Neighbours
    reverse: np.ndarray
    is_whole: bool
    is_one_table: bool

    @property
    def owners(self) -> np.ndarray:
        return self.neighbours.pairs[:, 0]

    @property
    def is_found(self) -> np.ndarray:
        return self.neighbours.ranks >= 0

    def any_of_record(self, marks: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners, marks)[self.owners] > 0

    def most_of_record(self, values: np.ndarray) -> np.ndarray:
        most = np.full(self.owners.max(initial=0) + 1, -np.inf)
        np.maximum.at(most, self.owners, values)
        return most[self.owners]

    def subset(self, index: np.ndarray) -> Self:
        return type(self)(
            self.neighbours.subset(index), self.reverse[index], self.is_whole, self.is_one_table
        )

    @cached_property
    def before_the_gap(self) -> np.ndarray:
        """Mark the candidates that stand clearly apart from the rest, for the surer records."""
        order = np.lexsort((-self.neighbours.cosines[:, 0], self.owners))
        order = order[self.is_found[order]]
        cosines, owners = self.neighbours.cosines[order, 0], self.owners[order]
        gaps, own = np.zeros(len(self.owners)), self.neighbours.cosines[:, 0]
        gaps[order[:-1]] = np.where(owners[1:] == owners[:-1], -np.diff(cosines), 0)
        widest = self.most_of_record(gaps)
        edge = self.most_of_record(np.where(gaps == widest, own, -1))
        least = _LEAST_COSINE_WITHIN if self.is_one_table else _LEAST_COSINE
        is_clear = (widest >= _LEAST_GAP) & (edge >= least) & (own >= edge) & self.is_found
        return is_clear & (widest >= np.median(widest[is_clear])) if is_clear.any() else is_clear
