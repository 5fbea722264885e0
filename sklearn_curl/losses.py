"""Contrastive losses, as plain torch modules.

Each maps ``(positive, negatives)`` to a scalar. ``positive`` has shape (n,) and holds each
anchor's similarity to its positive block. ``negatives`` has shape (n, k), with ``-inf`` where an
entry is masked. Both are already divided by the temperature. Any module with this signature can
be the ``loss`` of a :class:`~sklearn_curl.ContrastiveEmbedder`.
"""

import math

from ._utils.dependencies import require

require(__name__, "torch")

import torch
from torch import Tensor, nn

__all__ = ["DebiasedLoss", "HingeLoss", "LogisticLoss", "SpectralLoss"]


class LogisticLoss(nn.Module):
    """The paper's logistic loss, in bits: ``log2(1 + sum(exp(negatives - positive)))``.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.losses import LogisticLoss
    >>> LogisticLoss()(torch.zeros(5), torch.zeros(5, 3))
    tensor(2.)
    """

    def __init__(self) -> None:
        super().__init__()

    def forward(self, positive: Tensor, negatives: Tensor) -> Tensor:
        """Return the mean loss of the anchors."""
        logits = torch.cat([positive[:, None], negatives], dim=1)
        return -logits.log_softmax(dim=1)[:, 0].mean() / math.log(2)


class HingeLoss(nn.Module):
    """The paper's hinge loss: ``max(0, 1 - (positive - max(negatives)) / margin)``.

    Parameters
    ----------
    margin : float, default=1.0
        The lead over the worst negative at which the loss reaches zero.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.losses import HingeLoss
    >>> HingeLoss()(torch.tensor([1.0]), torch.tensor([[0.0, 0.75]]))
    tensor(0.7500)
    """

    def __init__(self, margin: float = 1.0) -> None:
        super().__init__()
        if not margin > 0:
            raise ValueError(f"margin must be positive; got {margin!r}.")
        self.margin = margin

    def forward(self, positive: Tensor, negatives: Tensor) -> Tensor:
        """Return the mean loss of the anchors."""
        return torch.relu(1 - (positive - negatives.amax(dim=1)) / self.margin).mean()


class SpectralLoss(nn.Module):
    """The spectral loss of HaoChen et al. (2021): ``mean(negatives ** 2) - 2 * positive``.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.losses import SpectralLoss
    >>> SpectralLoss()(torch.tensor([1.0]), torch.tensor([[0.0, 1.0]]))
    tensor(-1.5000)
    """

    def __init__(self) -> None:
        super().__init__()

    def forward(self, positive: Tensor, negatives: Tensor) -> Tensor:
        """Return the mean loss of the anchors."""
        masked = negatives.isneginf()
        squares = negatives.masked_fill(masked, 0).square().sum(dim=1)
        return (squares / (~masked).sum(dim=1).clamp(min=1) - 2 * positive).mean()


class DebiasedLoss(nn.Module):
    """The debiased loss of Chuang et al. (2020), in bits.

    The logistic loss, less the share of the negatives that is expected to be of the anchor's
    own class.

    Parameters
    ----------
    tau_plus : float, default=0.1
        The assumed chance that a negative has the anchor's class, in [0, 1).
    temperature : float, default=1.0
        What the similarities of unit rows were divided by. The corrected mean of
        ``exp(negatives)`` is kept above ``exp(-1 / temperature)``, the least it can be.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.losses import DebiasedLoss
    >>> DebiasedLoss(tau_plus=0.5)(torch.zeros(5), torch.zeros(5, 3))
    tensor(2.)
    """

    def __init__(self, tau_plus: float = 0.1, temperature: float = 1.0) -> None:
        super().__init__()
        if not 0 <= tau_plus < 1:
            raise ValueError(f"tau_plus must be in [0, 1); got {tau_plus!r}.")
        if not temperature > 0:
            raise ValueError(f"temperature must be positive; got {temperature!r}.")
        self.tau_plus = tau_plus
        self.temperature = temperature

    def forward(self, positive: Tensor, negatives: Tensor) -> Tensor:
        """Return the mean loss of the anchors."""
        count = (~negatives.isneginf()).sum(dim=1).to(positive.dtype)
        shift = torch.maximum(positive, negatives.amax(dim=1)).detach()
        mean = (negatives - shift[:, None]).exp().sum(dim=1) / count.clamp(min=1)
        corrected = (mean - self.tau_plus * (positive - shift).exp()) / (1 - self.tau_plus)
        log_mean = corrected.clamp(min=torch.finfo(mean.dtype).tiny).log() + shift
        log_sum = log_mean.clamp(min=-1 / self.temperature) + count.log()
        return nn.functional.softplus(log_sum - positive).mean() / math.log(2)
