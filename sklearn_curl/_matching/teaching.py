"""Teaching the pair model from the known matches, and from the surest pairs that it finds itself.

The other neighbours of a match are its non-matches, as the paper draws negatives. Without its
partner, a matched record shows what one looks like that has none. How many records have none is
estimated in turns with the model, so that its probabilities hold.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from .clusters import agglomerate
from .known import Known
from .neighbours import Neighbours
from .pair_model import PairModel
from .search import paired

ALONE, RANKED, MUTUAL = "alone", "ranked", "mutual"  # no rivals; the left record's; those of both
_ROUNDS = 3
_ENOUGH_KNOWN = 300  # records with a match, from which no more are guessed
_MANY_GIVEN = 300  # non-matches
_LEAST_SHARED = 0.55  # of their candidates, from which two records are not presumed to differ
_KNOWN_WEIGHT = 3.0  # against a guessed match
_PRESUMED_WEIGHT = 0.2  # of a neighbour that is taken for a non-match, beside many given ones
_LEAST_MATCHES = 25  # to learn from; with fewer, a threshold on the cosine does better
_LEAST_COSINE, _LEAST_GAP = 0.35, 0.12  # of a first guess, so that a table with no match gives none
_LEAST_COSINE_WITHIN = 0.5  # One source's records are more alike than two sources'.
_SEVERAL = 0.4  # the share of sure records with more than one partner, from which rivals mislead
_HARDEST = 6  # neighbours that serve as non-matches where a record has one partner
_RIDGE, _RIDGE_WITH_GUESSES = 20.0, 8.0  # Known matches have hard ones among them, to overfit.
_MOST_EXAMPLES = 20_000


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

    @cached_property
    def has_several(self) -> bool:
        """Whether a record that has a partner tends to have more."""
        counts = np.bincount(self.owners, self.before_the_gap)
        return bool(np.sum(counts > 1) > _SEVERAL * np.sum(counts > 0))

    @cached_property
    def overlap(self) -> np.ndarray:
        """The share of their candidates that the records of each pair have in common, if known."""
        pairs = self.neighbours.pairs
        if not self.is_one_table:
            return np.zeros(len(pairs))
        ends, shape = tuple(pairs[self.is_found].T), (pairs.max() + 1,) * 2
        graph = sparse.csr_array((np.ones(self.is_found.sum(), np.float32), ends), shape)
        return paired(graph, graph, pairs) / (1 + self.neighbours.ranks.max())

    @property
    def ways(self) -> list[str]:
        """The ways of judging a pair that suit these records, the best last."""
        if self.has_several:
            return [ALONE]
        return (
            [ALONE, RANKED, MUTUAL] if self.is_whole and not self.is_one_table else [ALONE, RANKED]
        )


@dataclass
class Examples:
    """Pairs of a pool with labels and weights, then those of records that lost a partner."""

    pool: Pool
    is_match: np.ndarray
    weights: np.ndarray
    orphan_weight: float
    has_guesses: bool = False

    def matrices(self, way: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pool, is_used = self.pool, self.weights > 0
        X = features_for(way, pool.neighbours, pool.reverse)[is_used]
        y, weights = self.is_match[is_used], self.weights[is_used]
        if not pool.has_several:
            rest = pool.subset(pool.any_of_record(self.is_match) & pool.is_found & ~self.is_match)
            leads = rest.neighbours.margins().max(axis=1) >= 0
            X = np.vstack([X, features_for(way, rest.neighbours, rest.reverse)[leads]])
            y = np.pad(y, (0, leads.sum()))
            weights = np.pad(weights, (0, leads.sum()), constant_values=self.orphan_weight)
        return X, y, weights

    def fit(self, way: str, seeds: range) -> PairModel:
        X, y, weights = self.matrices(way)
        if min(y.sum(), (~y).sum()) < _LEAST_MATCHES:
            return PairModel.of_cosine()
        ridge = _RIDGE_WITH_GUESSES if self.has_guesses else _RIDGE
        some = np.random.default_rng(0).permutation(len(y))[:_MOST_EXAMPLES]
        return PairModel.fit(X[some], y[some], weights[some], ridge, seeds)


def teach(pool: Pool, known: Known, seed: int) -> Examples:
    """Give the examples to train on, after some rounds of guessing."""
    is_match, is_other = known.labels(pool.neighbours.pairs)
    if not len(is_match):  # no two records have anything in common
        return Examples(pool, is_match, np.zeros(0), 0.0)
    is_open = ~is_other & pool.is_found
    if not pool.has_several:
        is_open &= ~pool.any_of_record(is_match)
    if len(np.unique(pool.owners[is_match])) >= _ENOUGH_KNOWN:
        is_open[:] = False
    guessed, odds = pool.before_the_gap, 0.5
    if not pool.has_several:
        guessed = (
            guessed
            & (pool.neighbours.ranks == 0)
            & ((pool.reverse[:, 0] > 0) | (not pool.is_whole))
        )
    way = pool.ways[-1]
    for number in range(_ROUNDS):
        examples = _examples(pool, is_match, is_other, guessed & is_open, odds)
        model = examples.fit(way, range(seed + number, seed + number + 1))
        probabilities = model.probabilities(features_for(way, pool.neighbours, pool.reverse))
        probabilities = np.where(is_match, 1, probabilities * pool.is_found * ~is_other)
        misses = np.bincount(pool.owners, np.log1p(-probabilities.clip(max=0.999)))
        alone = np.exp(misses[np.unique(pool.owners)]).mean()
        odds = float(np.clip(alone / (1.001 - alone), 0.05, 20))
        guessed = _guess(pool, probabilities)
    return _examples(pool, is_match, is_other, guessed & is_open, odds)


def _guess(pool: Pool, probabilities: np.ndarray) -> np.ndarray:
    pairs = pool.neighbours.pairs
    if not pool.has_several:
        return (probabilities > 0.5) & (probabilities == pool.most_of_record(probabilities))
    if not pool.is_one_table:
        return probabilities > 0.5
    # Clusters add the matches that only a third record shows.
    start = np.arange(pairs.max() + 1)
    clusters = agglomerate(pairs, probabilities, start, start < 0, 0.5)[pairs]
    return clusters[:, 0] == clusters[:, 1]


def _examples(
    pool: Pool, is_match: np.ndarray, is_other: np.ndarray, guessed: np.ndarray, odds: float
) -> Examples:
    """``odds`` are those that a record has no partner."""
    positive = is_match | guessed
    is_presumed = pool.any_of_record(positive) & pool.is_found
    presumed = _PRESUMED_WEIGHT if is_other.sum() > _MANY_GIVEN and not pool.has_several else 1
    if pool.has_several and is_other.sum() > _MANY_GIVEN and not guessed.any():
        return Examples(pool, is_match, _weights_of_known(pool, is_match, is_other), odds)
    if pool.has_several:  # The neighbours of records with no partner are non-matches too.
        is_presumed &= pool.overlap < _LEAST_SHARED
        weights = np.where(positive, 1, (1 + odds) * (is_presumed | is_other))
        if pool.is_one_table:  # The overlap is known only where all neighbours were searched too.
            is_unsearched = pool.is_found & ~np.isin(pool.neighbours.pairs[:, 1], pool.owners)
            weights = weights * (~pool.any_of_record(is_unsearched) | is_match | is_other)
    else:
        is_presumed &= pool.neighbours.ranks < _HARDEST
        weights = np.where(positive | is_other, 1, presumed * is_presumed)
    is_told = pool.any_of_record(is_match) | is_other
    share_told = is_told[positive].mean() if positive.any() else 0
    weights = weights * np.where(is_told, _KNOWN_WEIGHT, 1) / (1 + (_KNOWN_WEIGHT - 1) * share_told)
    return Examples(pool, positive, weights, presumed * odds, bool(guessed.any()))


def _weights_of_known(pool: Pool, is_match: np.ndarray, is_other: np.ndarray) -> np.ndarray:
    """Where ids are known, a record's partners are likelier to have one than its other neighbours.

    So a non-match stands for more pairs than a match does.
    """
    is_told = is_match | is_other
    is_own = pool.any_of_record(is_told) & pool.is_found
    near, far = (
        is_own & pool.before_the_gap,
        is_own & (pool.neighbours.ranks > _HARDEST) & ~is_match,
    )
    coverage = [(1 + np.sum(is_told & part)) / (1 + part.sum()) for part in (near, far)]
    return is_match + is_other * max(1, coverage[0] / coverage[1])
