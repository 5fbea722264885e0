"""A convolutional encoder for images and signals."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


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
