"""From the features of a pair to the probability that it is a match."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

# On four data sets, extra trees and boosting did no better, and worse from few matches. A logistic
# regression lost 3 points on one.
_HIDDEN, _STEPS = 24, 80
_EVEN_COSINE, _STEEPNESS = 0.55, 14.0  # with nothing to learn from


@dataclass
class PairModel:
    """The log odds are ``relu(features @ first + biases) @ second + intercept``."""

    first: np.ndarray
    biases: np.ndarray
    second: np.ndarray
    intercept: float

    @classmethod
    def of_cosine(cls) -> Self:
        """For a handful of records: it reads the first feature alone."""
        return cls(np.ones((1, 1)), np.zeros(1), np.array([_STEEPNESS]), -_STEEPNESS * _EVEN_COSINE)

    @classmethod
    def fit(
        cls, X: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: float, seeds: range
    ) -> Self:
        """Average a network for each seed."""
        center, spread = X.mean(axis=0), X.std(axis=0)
        factors = np.where(spread > 1e-6, 1 / spread.clip(min=1e-6), 0)
        scaled = np.column_stack([(X - center) * factors, np.ones(len(X))]).astype(np.float32)
        firsts, seconds, intercepts = zip(
            *(_train(scaled, y, weights, ridge, s) for s in seeds), strict=True
        )
        first = np.hstack(firsts)
        biases = first[-1] - (center * factors) @ first[:-1]
        second = np.concatenate(seconds) / len(seeds)
        return cls(factors[:, None] * first[:-1], biases, second, float(np.mean(intercepts)))

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        hidden = features[:, : len(self.first)].astype(np.float64) @ self.first + self.biases
        return expit(hidden.clip(min=0) @ self.second + self.intercept)


def _train(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, ridge: float, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """MLPClassifier takes weights only from scikit-learn 1.7. The last column of ``X`` is ones."""
    n_first = X.shape[1] * _HIDDEN
    y, weights = y.astype(np.float32), weights.astype(np.float32)

    def parts(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        return point[:n_first].reshape(-1, _HIDDEN), point[n_first:-1], float(point[-1])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        first, second, intercept = parts(point.astype(np.float32))
        hidden = (X @ first).clip(min=0)
        logits = hidden @ second + intercept
        errors = weights * (expit(logits) - y)
        back = X.T @ ((hidden > 0) * errors[:, None]) * second
        gradient = np.concatenate([back.ravel(), errors @ hidden, [errors.sum()]])
        penalised = point * is_weight
        value = weights @ (np.logaddexp(0, logits) - y * logits) + ridge / 2 * penalised @ penalised
        return float(value), gradient + ridge * penalised

    is_weight = np.ones(n_first + _HIDDEN + 1)
    is_weight[n_first - _HIDDEN : n_first] = is_weight[-1] = 0
    ridge = min(ridge, float(weights @ y) / 20)  # or a few matches could not lift it above 0.5
    start = np.random.default_rng(seed).uniform(-0.3, 0.3, len(is_weight))
    return parts(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}).x)
