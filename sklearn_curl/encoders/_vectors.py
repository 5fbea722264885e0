"""Encoders for rows that are vectors, dense or sparse, and their dropout."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ._sparse import SparseBatch, SparseProduct

_LEVELS = 2**16


class LinearEncoder(nn.Module):
    """``f(x) = x @ weight``, starting as a random projection that keeps lengths on average.

    Parameters
    ----------
    n_features : int
        Width of the input.
    n_components : int
        Width of the output.

    Attributes
    ----------
    weight : torch.nn.Parameter of shape (n_features, n_components)
        The map. There is no bias.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.encoders import LinearEncoder
    >>> LinearEncoder(20, 8)(torch.ones(5, 20)).shape
    torch.Size([5, 8])
    """

    __module__ = "sklearn_curl.encoders"

    def __init__(self, n_features: int, n_components: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(n_features, n_components))
        bound = (3 / n_components) ** 0.5
        nn.init.uniform_(self.weight, -bound, bound)

    def forward(self, batch: Tensor | SparseBatch) -> Tensor:
        """Embed a batch of shape (n, n_features)."""
        if isinstance(batch, SparseBatch):
            return SparseProduct.apply(self.weight, batch)
        rows = batch.flatten(1)
        if rows.shape[1] != len(self.weight):
            raise ValueError(
                f"This encoder reads {len(self.weight)} values a row, but got {rows.shape[1]}. An "
                "augment that crops needs encoder='cnn'; for others, pad back to the same size."
            )
        return rows @ self.weight


class MLPEncoder(nn.Module):
    """A multi-layer perceptron with ReLU activations.

    Parameters
    ----------
    n_features : int
        Width of the input.
    n_components : int
        Width of the output.
    widths : sequence of int, default=(512,)
        Width of each hidden layer.
    dropout : float, default=0.2
        Share of hidden units dropped in training.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.encoders import MLPEncoder
    >>> MLPEncoder(20, 8, widths=(32, 32))(torch.ones(5, 20)).shape
    torch.Size([5, 8])
    """

    __module__ = "sklearn_curl.encoders"

    def __init__(
        self,
        n_features: int,
        n_components: int,
        *,
        widths: Sequence[int] = (512,),
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        self.first = LinearEncoder(n_features, widths[0])
        self.bias = nn.Parameter(self.first.weight.new_zeros(widths[0]))
        self.rest = nn.Sequential()
        for width, next_width in zip(widths, [*widths[1:], n_components], strict=True):
            self.rest.extend([nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, next_width)])

    def forward(self, batch: Tensor | SparseBatch) -> Tensor:
        """Embed a batch of shape (n, n_features)."""
        values = self.first(batch) + self.bias
        for layer in self.rest:
            if type(layer) is nn.Dropout and layer.training:
                values = drop(values, layer.p)
            else:
                values = layer(values)
        return values


def dropout_factors(n_values: int, rate: float) -> Tensor:
    """Draw a factor for each value: 0 with probability ``rate``, and else 1 / (1 - rate).

    On a CPU, torch's own dropout takes a third of a small MLP's step. The generator is the slow
    part, so each of its 64-bit numbers serves four values.
    """
    bits = torch.empty(-(-n_values // 4), dtype=torch.int64, device="cpu").random_(-(2**63), None)
    least = min(round(rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2
    return bits.view(torch.int16)[:n_values].float().ge_(least).div_(1 - rate)


def drop(values: Tensor, rate: float) -> Tensor:
    """Zero a share of the values, and scale up the others."""
    if not (values.is_cpu and values.dtype == torch.float32 and 0 < rate < 1):
        return nn.functional.dropout(values, rate)
    return values * dropout_factors(values.numel(), rate).view(values.shape)
