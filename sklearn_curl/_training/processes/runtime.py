"""Where a fit runs."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from sklearn.utils import check_random_state

from ..._torch.devices import find_device
from .distributed import ProcessGroup


@dataclass(frozen=True)
class Runtime:
    """The device, the processes, the seed that they share, and whether this one prints."""

    device: torch.device
    processes: ProcessGroup
    seed: int
    verbose: bool

    @classmethod
    def start(cls, device: Any, random_state: Any, verbose: int) -> Self:
        device = find_device(device)
        processes = ProcessGroup.join(device)
        rng = check_random_state(random_state)
        seed = processes.from_leader(lambda: int(rng.randint(2**31 - 1)))
        return cls(device, processes, seed, bool(verbose) and processes.leads)
