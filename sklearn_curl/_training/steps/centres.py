"""Training on merged groups, each of which has a learned centre in place of its blocks' means.

A batch of blocks shows a row only some of the classes, and its gradient speaks of those alone. With
centres, rows are dealt one by one, and each meets every other group as a negative.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..._data.graph import Groups
from ..._torch.devices import to_device
from ..._torch.network import unit_rows
from .optimizer import HybridOptimizer

_RATE = 0.003  # on CIFAR-100, centres that learn beat running means by 3 points


class CentreBatch(NamedTuple):
    """Each row's group, and the centres of all groups."""

    group: Tensor
    centres: Tensor

    @property
    def sizes(self) -> np.ndarray:
        """Each row is a block of its own."""
        return np.ones(len(self.group), int)

    def similarities(self, Z: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's dot product with its own centre, and with the others."""
        products, own = Z @ unit_rows(self.centres).T, self.group[:, None]
        return products.gather(1, own)[:, 0], products.scatter(1, own, -math.inf)


class Centres:
    """Deals batches as a `Sampler` does, and takes a step for the centres after each."""

    def __init__(
        self, graph: Groups, means: np.ndarray, n_steps: int, device: torch.device
    ) -> None:
        self.graph, self.n_steps = graph, n_steps
        self.vectors = nn.Parameter(unit_rows(to_device(means, device)))
        self.optimizer = HybridOptimizer([self.vectors], _RATE)

    def __len__(self) -> int:
        return self.n_steps

    def deal(self, *seed: int) -> Iterator[tuple[np.ndarray, CentreBatch]]:
        group = np.repeat(np.arange(len(self.graph)), self.graph.sizes)
        order = np.random.default_rng(seed).permutation(len(group))
        for part in np.array_split(order, self.n_steps):
            own = to_device(group[part], self.vectors.device)
            yield self.graph.members[part], CentreBatch(own, self.vectors)

    def step(self, pace: float) -> None:
        self.optimizer.pace = pace
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"vectors": self.vectors.detach(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.vectors.detach().copy_(state["vectors"])
        self.optimizer.load_state_dict(state["optimizer"])
