"""The built-in encoders of vectors, of images and signals, and of text."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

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


class CNNEncoder(nn.Module):
    """A small residual network for images (n, channels, height, width) or signals.

    Each stage is a convolution, a pooling that halves the size and, after the first stage, a
    residual convolution. The last is widened threefold and pooled over all positions, so any size
    works.

    Parameters
    ----------
    n_channels : int
        Channels of the input.
    n_components : int
        Width of the output.
    signal : bool, default=False
        Whether a batch has shape (n, channels, time).
    widths : sequence of int, default=(32, 64, 192)
        Channels of each stage.
    dropout : float, default=0.0
        Share of the pooled features dropped in training.

    Examples
    --------
    >>> import torch
    >>> from sklearn_curl.encoders import CNNEncoder
    >>> CNNEncoder(3, 8)(torch.ones(5, 3, 32, 32)).shape
    torch.Size([5, 8])
    """

    __module__ = "sklearn_curl.encoders"

    def __init__(
        self,
        n_channels: int,
        n_components: int,
        signal: bool = False,
        *,
        widths: Sequence[int] = (32, 64, 192),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.signal = signal
        kernel, pool = ((1, 7), (1, 2)) if signal else ((3, 3), (2, 2))
        self.first = _convolution(n_channels, widths[0], kernel, pool)
        self.stages, self.residuals = nn.ModuleList(), nn.ModuleList()
        for before, width in pairwise(widths):
            self.stages.append(_convolution(before, width, kernel, pool))
            self.residuals.append(_convolution(width, width, kernel))
        # Some of these channels die. Keeping them alive gained nothing on CIFAR-100 at 16 pixels.
        self.last = _convolution(widths[-1], 3 * widths[-1], (1, 1))
        # Pooled activations are all positive: uncentred, every image would start out alike.
        self.head = nn.Sequential(
            nn.BatchNorm1d(3 * widths[-1]),
            nn.Dropout(dropout),
            nn.Linear(3 * widths[-1], n_components),
        )

    def forward(self, batch: Tensor) -> Tensor:
        """Embed a batch of images or signals, channels first."""
        images = batch[:, :, None] if self.signal else batch
        # On MPS, BatchNorm's gradient is wrong with the channels last (pytorch issue 175189).
        order = torch.contiguous_format if images.is_mps else torch.channels_last
        maps = self.first(images.contiguous(memory_format=order))
        for stage, residual in zip(self.stages, self.residuals, strict=True):
            maps = stage(maps)
            maps = maps + residual(maps)
        return self.head(self.last(maps).mean(dim=(2, 3)))


def _convolution(
    n_in: int, n_out: int, kernel: tuple[int, int], pool: tuple[int, int] | None = None
) -> nn.Module:
    # Pooling comes before the normalisation, which then has a quarter of the work.
    return nn.Sequential(
        nn.Conv2d(n_in, n_out, kernel, padding=(kernel[0] // 2, kernel[1] // 2), bias=False),
        nn.MaxPool2d(pool, ceil_mode=True) if pool else nn.Identity(),
        nn.BatchNorm2d(n_out),
        nn.ReLU(inplace=True),
    )


class GRUEncoder(nn.Module):
    """The paper's text encoder, a bidirectional GRU, here over word vectors that it learns.

    A text's embedding is a linear map of the mean of its states and word vectors.

    Parameters
    ----------
    n_tokens : int
        Size of the vocabulary.
    n_components : int
        Width of the output.
    width : int, default=128
        Width of the word vectors. Each direction of the GRU has half as many units.
    dropout : float, default=0.0
        Share of the word vectors' entries dropped in training.

    Examples
    --------
    >>> import torch
    >>> from torch.nn.utils.rnn import pack_sequence
    >>> from sklearn_curl.encoders import GRUEncoder
    >>> texts = pack_sequence([torch.tensor([4, 1, 7]), torch.tensor([2])])
    >>> GRUEncoder(10, 8)(texts).shape
    torch.Size([2, 8])
    """

    __module__ = "sklearn_curl.encoders"

    def __init__(
        self, n_tokens: int, n_components: int, *, width: int = 128, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(n_tokens, width, sparse=True)
        nn.init.normal_(self.words.weight, std=0.1 / width**0.5)
        self.dropout = nn.Dropout(dropout)
        self.gru = nn.GRU(width, -(-width // 2), bidirectional=True)
        self.head = nn.Linear(width + 2 * self.gru.hidden_size, n_components, bias=False)

    def forward(self, batch: PackedSequence) -> Tensor:
        """Embed packed sequences of token numbers."""
        vectors = batch._replace(data=self.dropout(self.words(batch.data)))
        states = torch.cat([vectors.data, self.gru(vectors)[0].data], dim=1)
        # Packed data runs step by step, through the texts that are still going, longest first.
        text = torch.cat([torch.arange(going) for going in batch.batch_sizes.tolist()])
        # On MPS, such a copy of a temporary can read freed memory (pytorch issue 139550).
        text, lengths = (
            part.to(states.device, non_blocking=states.is_cuda)
            for part in (text, text.bincount()[:, None])
        )
        sums = states.new_zeros(len(lengths), states.shape[1])
        means = sums.index_add(0, text, states) / lengths
        return self.head(means if batch.unsorted_indices is None else means[batch.unsorted_indices])
