"""The bounds of Bao, Nagano and Nozawa (2022) on the loss over all classes at once."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import entropy

from ._checks import check_class_probabilities, check_count, check_positive


def softmax_loss_bounds(
    unsupervised_loss: float,
    classes: int | ArrayLike,
    *,
    n_negatives: int = 1,
    max_norm: float = 1.0,
    temperature: float = 1.0,
) -> tuple[float, float]:
    """Bound the mean classifier's cross-entropy over all classes from both sides.

    The bounds are those of Bao, Nagano and Nozawa, "On the Surrogate Gap between Contrastive and
    Supervised Losses" (2022), converted to bits. More negatives never widen them, but they are
    informative only while ``max_norm**2 / temperature`` is about 1 or less.

    Parameters
    ----------
    unsupervised_loss : float
        The logistic loss in bits, with ``block_size=1``, as :func:`loss_report` gives it.
    classes : int or array-like of shape (n_classes,)
        The number of equally likely classes, or the frequency of each class.
    n_negatives : int, default=1
        The number of negatives with which the loss was computed.
    max_norm : float, default=1.0
        A bound on the length of any embedding.
    temperature : float, default=1.0
        The temperature at which the loss was computed.

    Returns
    -------
    lower : float
        The lower bound in bits, never below 0.
    upper : float
        The upper bound in bits. It also bounds the mean classifier's error rate.

    Examples
    --------
    >>> from sklearn_curl.theory import softmax_loss_bounds
    >>> lower, upper = softmax_loss_bounds(4.2, 10, n_negatives=32)
    >>> round(lower, 2), round(upper, 2)
    (1.18, 3.77)
    """
    check_positive(unsupervised_loss, "unsupervised_loss", or_zero=True)
    check_count(n_negatives, "n_negatives")
    check_positive(max_norm, "max_norm", or_zero=True)
    check_positive(temperature, "temperature")
    rho, k = check_class_probabilities(classes), n_negatives
    if len(rho) < 2:
        raise ValueError("classes describes only one class, but a classifier needs at least two.")

    largest_score = max_norm**2 / temperature
    curvature = 2 * (np.logaddexp(largest_score, -largest_score) / np.log(2) - 1)  # 2 log2 cosh
    lower = unsupervised_loss + entropy(rho, base=2) + np.log2(k / (k + 1) ** 2) - curvature
    upper = unsupervised_loss + np.log2(rho.max() * len(rho) ** 2 / k) + curvature
    return max(float(lower), 0.0), float(upper)
