"""How often a negative comes from the anchor's own class, and what that costs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import binom

from ._checks import check_class_probabilities, check_count
from ._losses import check_loss


def collision_probability(classes: int | ArrayLike, n_negatives: int = 1) -> float:
    """Compute τ_k, the probability that some negative has the anchor's class.

    Parameters
    ----------
    classes : int or array-like of shape (n_classes,)
        The number of equally likely classes, or the frequency of each class.
    n_negatives : int, default=1
        The number k of negatives for each anchor.

    Returns
    -------
    float
        ``1 - sum(ρ * (1 - ρ) ** k)``, where ρ holds the class probabilities.

    Examples
    --------
    >>> from sklearn_curl.theory import collision_probability
    >>> round(collision_probability([0.5, 0.3, 0.2]), 2)
    0.38
    >>> round(collision_probability(10, n_negatives=16), 2)
    0.81
    """
    rho = check_class_probabilities(classes)
    check_count(n_negatives, "n_negatives")
    return float(rho @ binom.sf(0, n_negatives, rho))


def collision_floor(
    classes: int | ArrayLike, n_negatives: int = 1, *, loss: str = "logistic"
) -> float:
    """Compute Col_k, the part of the unsupervised loss that no encoder can remove.

    It is the loss of an encoder that separates the classes perfectly, and so pays only for
    negatives from the anchor's own class.

    Parameters
    ----------
    classes : int or array-like of shape (n_classes,)
        The number of equally likely classes, or the frequency of each class.
    n_negatives : int, default=1
        The number k of negatives for each anchor.
    loss : {"logistic", "hinge"}, default="logistic"
        The loss.

    Returns
    -------
    float
        With m such negatives, the mean of ``log2(1 + m)`` for the logistic loss, and the
        probability that m > 0 for the hinge loss.

    Examples
    --------
    >>> from sklearn_curl.theory import collision_floor
    >>> round(collision_floor([0.5, 0.3, 0.2], n_negatives=2), 6)
    0.693594
    """
    check_loss(loss)
    if loss == "hinge":
        return collision_probability(classes, n_negatives)
    check_count(n_negatives, "n_negatives")
    rho, repeats = np.unique(check_class_probabilities(classes), return_counts=True)
    m = np.arange(n_negatives + 1)
    return float((rho * repeats) @ binom.pmf(m, n_negatives, rho[:, None]) @ np.log2(1 + m))


def all_distinct_probability(rho: NDArray, n_draws: int) -> float:
    """Return the probability that `n_draws` classes drawn from `rho` all differ."""
    # chance[j]: that j draws all differ and all lie among the classes added so far.
    chance = np.zeros(n_draws + 1)
    chance[0] = 1.0
    draws = np.arange(1, n_draws + 1)
    for probability in rho:
        chance[1:] += draws * probability * chance[:-1]
    return float(chance[-1])
