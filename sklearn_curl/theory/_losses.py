"""The paper's two losses, as functions of margins. The logistic loss is in bits."""

import numpy as np
from numpy.typing import NDArray

from ._checks import check_count

# The largest slope of each loss.
SLOPE = {"logistic": 1 / np.log(2), "hinge": 1.0}


def check_loss(loss: str) -> None:
    if not isinstance(loss, str) or loss not in SLOPE:
        raise ValueError(
            f"loss must be 'logistic' or 'hinge', the two that the theory covers, got {loss!r}. "
            "Either can be evaluated on an encoder that was trained with another loss."
        )


def margin_loss(margins: NDArray, loss: str) -> NDArray:
    """Reduce margins of shape (..., k) to losses. A margin of +inf is an absent negative."""
    if loss == "hinge":
        return np.maximum(0.0, 1.0 - margins.min(axis=-1))
    return np.logaddexp.reduce(-margins, axis=-1, initial=0.0) / np.log(2)


def chance_loss(n_negatives: int = 1, *, loss: str = "logistic") -> float:
    """Compute the loss of an encoder that gives every row the same embedding.

    Parameters
    ----------
    n_negatives : int, default=1
        The number k of negatives for each anchor.
    loss : {"logistic", "hinge"}, default="logistic"
        The loss.

    Returns
    -------
    float
        ``log2(1 + k)`` bits for the logistic loss, and 1 for the hinge loss.

    Examples
    --------
    >>> from sklearn_curl.theory import chance_loss
    >>> chance_loss(7)
    3.0
    """
    check_count(n_negatives, "n_negatives")
    check_loss(loss)
    return 1.0 if loss == "hinge" else float(np.log2(1 + n_negatives))
