"""What follows from a match, where a record has one partner and where it has several.

The other neighbours of a match are its non-matches, as the paper draws negatives.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .clusters import agglomerate
from .examples import Examples
from .pool import ALONE, MUTUAL, RANKED, Pool
from .search import paired

_MANY_GIVEN = 300  # non-matches
_LEAST_SHARED = 0.55  # of their candidates, from which two records are not presumed to differ
_KNOWN_WEIGHT = 3.0  # against a guessed match
_PRESUMED_WEIGHT = 0.2  # of a neighbour that is taken for a non-match, beside many given ones
_SEVERAL = 0.4  # the share of sure records with more than one partner, from which rivals mislead
_HARDEST = 6  # neighbours that serve as non-matches where a record has one partner


@dataclass
class Partners(ABC):
    """All masks and probabilities are of the pool's pairs."""

    pool: Pool

    @property
    @abstractmethod
    def ways(self) -> list[str]:
        """The ways of judging a pair that suit these records, the best last."""

    @abstractmethod
    def settled(self, is_match: np.ndarray) -> np.ndarray:
        """Mark the pairs that these matches leave nothing to guess about."""

    @abstractmethod
    def first_guess(self) -> np.ndarray:
        """Mark the pairs whose cosine makes them a match."""

    @abstractmethod
    def guess(self, probabilities: np.ndarray) -> np.ndarray:
        """Mark the pairs that a model takes for matches."""

    @abstractmethod
    def examples(
        self, is_match: np.ndarray, is_other: np.ndarray, guessed: np.ndarray, odds: float
    ) -> Examples:
        """``odds`` are those that a record has no partner."""

    def judged(self, is_match: np.ndarray, is_other: np.ndarray) -> np.ndarray:
        """Mark the pairs on which a model can be scored."""
        return self.pool.any_of_record(is_match) | is_other

    def _emphasis(
        self, is_match: np.ndarray, is_other: np.ndarray, positive: np.ndarray
    ) -> np.ndarray:
        """Weigh what the user told above the guesses, and the matches 1 on average."""
        is_told = self.pool.any_of_record(is_match) | is_other
        share_told = is_told[positive].mean() if positive.any() else 0
        return np.where(is_told, _KNOWN_WEIGHT, 1) / (1 + (_KNOWN_WEIGHT - 1) * share_told)


def partners_in(pool: Pool) -> Partners:
    counts = np.bincount(pool.owners, pool.before_the_gap)
    has_several = np.sum(counts > 1) > _SEVERAL * np.sum(counts > 0)
    return SeveralPartners(pool) if has_several else OnePartner(pool)


class OnePartner(Partners):
    """A match rules out its rivals, so a pair's lead over them counts."""

    @property
    def ways(self) -> list[str]:
        knows_both_sides = self.pool.is_whole and not self.pool.is_one_table
        return [ALONE, RANKED, MUTUAL] if knows_both_sides else [ALONE, RANKED]

    def settled(self, is_match: np.ndarray) -> np.ndarray:
        return self.pool.any_of_record(is_match)

    def first_guess(self) -> np.ndarray:
        pool = self.pool
        is_best = pool.before_the_gap & (pool.neighbours.ranks == 0)
        return is_best & (pool.reverse[:, 0] > 0) if pool.is_whole else is_best

    def guess(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities > 0.5) & (probabilities == self.pool.most_of_record(probabilities))

    def examples(
        self, is_match: np.ndarray, is_other: np.ndarray, guessed: np.ndarray, odds: float
    ) -> Examples:
        pool, positive = self.pool, is_match | guessed
        is_hard = pool.is_found & (pool.neighbours.ranks < _HARDEST)
        is_presumed = pool.any_of_record(positive) & is_hard
        presumed = _PRESUMED_WEIGHT if is_other.sum() > _MANY_GIVEN else 1
        weights = np.where(positive | is_other, 1, presumed * is_presumed)
        weights = weights * self._emphasis(is_match, is_other, positive)
        return Examples(pool, positive, weights, presumed * odds, bool(guessed.any()))


class SeveralPartners(Partners):
    """An unmarked neighbour of a match may well be another, so each pair is judged alone."""

    @property
    def ways(self) -> list[str]:
        return [ALONE]

    def settled(self, is_match: np.ndarray) -> np.ndarray:
        return np.zeros_like(is_match)

    def first_guess(self) -> np.ndarray:
        return self.pool.before_the_gap

    def guess(self, probabilities: np.ndarray) -> np.ndarray:
        if not self.pool.is_one_table:
            return probabilities > 0.5
        # Clusters add the matches that only a third record shows.
        pairs = self.pool.neighbours.pairs
        start = np.arange(pairs.max() + 1)
        clusters = agglomerate(pairs, probabilities, start, start < 0, 0.5)[pairs]
        return clusters[:, 0] == clusters[:, 1]

    def judged(self, is_match: np.ndarray, is_other: np.ndarray) -> np.ndarray:
        return is_match | is_other if is_other.any() else super().judged(is_match, is_other)

    def examples(
        self, is_match: np.ndarray, is_other: np.ndarray, guessed: np.ndarray, odds: float
    ) -> Examples:
        pool, positive = self.pool, is_match | guessed
        if is_other.sum() > _MANY_GIVEN and not guessed.any():
            return Examples(pool, is_match, self._weights_of_known(is_match, is_other), None)
        is_presumed = pool.any_of_record(positive) & pool.is_found & (self._overlap < _LEAST_SHARED)
        # The neighbours of records with no partner are non-matches too.
        weights = np.where(positive, 1, (1 + odds) * (is_presumed | is_other))
        if pool.is_one_table:  # The overlap is known only where all neighbours were searched too.
            is_unsearched = pool.is_found & ~np.isin(pool.neighbours.pairs[:, 1], pool.owners)
            weights = weights * (~pool.any_of_record(is_unsearched) | is_match | is_other)
        weights = weights * self._emphasis(is_match, is_other, positive)
        return Examples(pool, positive, weights, None, bool(guessed.any()))

    @cached_property
    def _overlap(self) -> np.ndarray:
        """The share of their candidates that the records of each pair have in common, if known."""
        pairs, is_found = self.pool.neighbours.pairs, self.pool.is_found
        if not self.pool.is_one_table:
            return np.zeros(len(pairs))
        ends, shape = tuple(pairs[is_found].T), (pairs.max() + 1,) * 2
        graph = sparse.csr_array((np.ones(is_found.sum(), np.float32), ends), shape)
        return paired(graph, graph, pairs) / (1 + self.pool.neighbours.ranks.max())

    def _weights_of_known(self, is_match: np.ndarray, is_other: np.ndarray) -> np.ndarray:
        """A record's partners are likelier to have a known id than its other neighbours are.

        So a non-match stands for more pairs than a match does.
        """
        pool, is_told = self.pool, is_match | is_other
        is_own = pool.any_of_record(is_told) & pool.is_found
        near = is_own & pool.before_the_gap
        far = is_own & (pool.neighbours.ranks > _HARDEST) & ~is_match
        coverage = [(1 + np.sum(is_told & part)) / (1 + part.sum()) for part in (near, far)]
        return is_match + is_other * max(1, coverage[0] / coverage[1])
