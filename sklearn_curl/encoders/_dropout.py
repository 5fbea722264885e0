"""Dropout that is quick on the CPU, where torch's own takes a third of a small MLP's step."""

import torch
from torch import Tensor, nn

_LEVELS = 2**16


def dropout_factors(n_values: int, rate: float) -> Tensor:
    """Draw a factor for each value: 0 with probability ``rate``, and else 1 / (1 - rate).

    The generator is the slow part, so each of its 64-bit numbers serves four values.
    """
    bits = torch.empty(-(-n_values // 4), dtype=torch.int64, device="cpu").random_(-(2**63), None)
    least = min(round(rate * _LEVELS), _LEVELS - 1) - _LEVELS // 2
    return bits.view(torch.int16)[:n_values].float().ge_(least).div_(1 - rate)


def drop(values: Tensor, rate: float) -> Tensor:
    """Zero a share of the values, and scale up the others."""
    if not (values.is_cpu and values.dtype == torch.float32 and 0 < rate < 1):
        return nn.functional.dropout(values, rate)
    return values * dropout_factors(values.numel(), rate).view(values.shape)
