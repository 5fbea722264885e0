"""Dropout that is quick on the CPU, where torch's own takes a third of a small MLP's step."""

import torch
from torch import Tensor, nn


def drop(values: Tensor, rate: float) -> Tensor:
    """Zero a share of the values, and scale up the others."""
    if not (values.is_cpu and 0 < rate < 1):
        return nn.functional.dropout(values, rate)
    return values * torch.rand_like(values).ge_(rate).div_(1 - rate)


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return drop(values, self.p) if self.training else values
