"""Pairs with labels and weights, and the pair model that they train."""

from dataclasses import dataclass

import numpy as np

from .pair_model import PairModel
from .pool import Pool, features_for

_LEAST_MATCHES = 25  # to learn from; with fewer, a threshold on the cosine does better
_RIDGE, _RIDGE_WITH_GUESSES = 20.0, 8.0  # Known matches have hard ones among them, to overfit.
_MOST_EXAMPLES = 20_000


@dataclass
class Examples:
    """Without its only partner, a matched record shows what one looks like that has none. Its best
    other pair then counts with ``orphan_weight``."""

    pool: Pool
    is_match: np.ndarray
    weights: np.ndarray
    orphan_weight: float | None
    has_guesses: bool = False

    def matrices(self, way: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pool, is_used = self.pool, self.weights > 0
        X = features_for(way, pool.neighbours, pool.reverse)[is_used]
        y, weights = self.is_match[is_used], self.weights[is_used]
        if self.orphan_weight is not None:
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
