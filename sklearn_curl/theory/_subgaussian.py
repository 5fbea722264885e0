"""The hinge-margin bound for classes that concentrate around their means."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import pairwise_distances_chunked
from sklearn.utils import gen_batches

from ._checks import check_positive
from ._population import Population


@dataclass(frozen=True)
class SubgaussianBound:
    """The result of :func:`subgaussian_bound`.

    Its fields are read-only attributes.

    Parameters
    ----------
    bound : float
        ``margin * margin_loss + epsilon``, which is at least the hinge loss L^≠.
    margin : float
        The margin γ that the spread of the classes calls for.
    margin_loss : float
        The mean classifier's average binary loss ``max(0, 1 - v / γ)``.
    sigma : float
        The sub-Gaussian parameter that was used, in the units of `Z`.

    Examples
    --------
    >>> from sklearn_curl.theory import subgaussian_bound
    >>> subgaussian_bound([[1.0], [-1.0]], [0, 1])
    SubgaussianBound(bound=0.01, margin=1.0, margin_loss=0.0, sigma=0.0)
    """

    bound: float
    margin: float
    margin_loss: float
    sigma: float


def subgaussian_bound(
    Z: ArrayLike,
    y: ArrayLike,
    *,
    epsilon: float = 0.01,
    sigma: float | None = None,
    temperature: float = 1.0,
    sample_weight: ArrayLike | None = None,
) -> SubgaussianBound:
    """Bound the contrastive hinge loss by the mean classifier's margin loss (Lemma 5.1).

    This is the converse of :func:`loss_report`: if tight classes are separated by a wide margin,
    the contrastive loss on distinct classes, L^≠, is small too. It holds for the hinge loss only.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The embeddings, taken as the whole population.
    y : array-like of shape (n_samples,)
        The class of each row.
    epsilon : float, default=0.01
        The additive slack, in (0, 1]. Less slack needs a wider margin.
    sigma : float, default=None
        A sub-Gaussian parameter of every class in every direction, in the units of `Z`. A standard
        deviation is not one in general. The default, half the largest distance within a class,
        always is; it takes time quadratic in the size of a class.
    temperature : float, default=1.0
        Divides the inner products.
    sample_weight : array-like of shape (n_samples,), default=None
        The relative probability of each row.

    Returns
    -------
    SubgaussianBound
        The bound and its ingredients.

    Examples
    --------
    >>> from sklearn_curl.theory import subgaussian_bound
    >>> result = subgaussian_bound([[2, 0.1], [2, -0.1], [-2, 0.1], [-2, -0.1]], [0, 0, 1, 1])
    >>> round(result.margin, 2), result.bound
    (2.07, 0.01)
    """
    check_positive(temperature, "temperature")
    check_positive(epsilon, "epsilon")
    if epsilon > 1:
        raise ValueError(f"epsilon must lie in (0, 1], got {epsilon!r}.")
    population = Population(Z, y, sample_weight)
    classes = range(len(population.rho))
    if sigma is None:
        sigma = max(_diameter(population.points(c)) for c in classes) / 2
    check_positive(sigma, "sigma", or_zero=True)

    longest = max(np.linalg.norm(population.points(c), axis=1).max() for c in classes)
    radius, spread = np.array([longest, sigma]) / np.sqrt(temperature)
    margin = 1 + 2 * radius * spread * np.sqrt(2 * np.log(max(radius, 1)) + np.log(3 / epsilon))
    loss = _mean_classifier_hinge_loss(population, margin * temperature)
    return SubgaussianBound(float(margin * loss + epsilon), float(margin), loss, float(sigma))


def _diameter(points: NDArray) -> float:
    chunks = pairwise_distances_chunked(points - points.mean(axis=0), working_memory=64)
    return float(max(distances.max() for distances in chunks))


def _mean_classifier_hinge_loss(population: Population, margin: float) -> float:
    rho, total = population.rho, 0.0
    for c, weights in enumerate(population.weights):
        points = population.points(c)
        for chunk in gen_batches(len(points), 1024):
            scores = points[chunk] @ population.means.T
            losses = np.maximum(0, 1 - (scores[:, [c]] - scores) / margin)
            losses[:, c] = 0
            total += rho[c] * (weights[chunk] @ losses @ rho)
    return float(total / (1 - rho @ rho))
