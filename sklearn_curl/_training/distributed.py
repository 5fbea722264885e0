"""The processes that train one model together, through torch.distributed.

All hold the same data and deal the same batches. Each encodes its share of a batch's blocks,
the embeddings are gathered, and each takes the loss of the whole batch. So the summed gradient is
the one that a single process would get, for any loss.
"""

import atexit
import multiprocessing
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn
from torch import distributed as dist

from .._data.graph import offsets_of
from .._torch.devices import find_device
from ..encoders._sparse import row_gradient
from .optimizer import touched_rows

T = TypeVar("T")


def backend_for(device: torch.device) -> str:
    """NCCL where it can run: Windows lacks it, and it refuses two processes on one GPU."""
    if device.type != "cuda" or not dist.is_nccl_available():
        return "gloo"
    have_own_gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)) <= torch.cuda.device_count()
    return "cpu:gloo,cuda:nccl" if have_own_gpus else "gloo"


def _make_current(device: torch.device) -> None:
    """NCCL sends Python objects through the current GPU."""
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place. A group of one does no communication."""

    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> Self:
        """Use the default process group, and start it if torchrun launched this process."""
        if not dist.is_available():
            return cls()
        # The workers of a search inherit the environment, but are no ranks.
        launched = "RANK" in os.environ and "MASTER_ADDR" in os.environ
        is_rank = launched and multiprocessing.parent_process() is None
        if is_rank and int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
            _make_current(device)
            dist.init_process_group(backend_for(device))
            atexit.register(_leave)
        elif dist.is_initialized():
            _make_current(device)
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def leads(self) -> bool:
        """Whether this is the one process that reads and writes files, and prints."""
        return self.rank == 0

    def from_leader(self, compute: Callable[[], T]) -> T:
        """Give all processes the value that the leader computes, or the error that it meets."""
        if self.size == 1:
            return compute()
        box: list[Any] = [None, None]
        if self.leads:
            try:
                box[0] = compute()
            except Exception as error:  # a search goes on after it, so all must stay in step
                box[1] = error
        dist.broadcast_object_list(box, src=0)
        if box[1] is not None:
            raise box[1]
        return box[0]

    def check_same(self, key: str) -> None:
        if self.size == 1:
            return
        keys: list[Any] = [None] * self.size
        dist.all_gather_object(keys, key)
        if len(set(keys)) > 1:
            raise ValueError(
                "The processes of this job were given different data or parameters. Give each "
                "the whole data, in the same order: fit divides the work."
            )

    def copy_leader(self, tensors: Any) -> None:
        if self.size > 1:
            for tensor in tensors:
                dist.broadcast(tensor.detach(), src=0)

    def shard(self, rows: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Return this process's rows of a batch, and how many each process has."""
        sizes = np.append(sizes, np.ones(len(rows) - sizes.sum(), int))  # rows that are no anchors
        cuts = np.linspace(0, len(sizes), self.size + 1).astype(int)
        offsets = offsets_of(sizes)[cuts]
        own = rows[offsets[self.rank] : offsets[self.rank + 1]]
        return own if len(own) else rows[:2], np.diff(offsets).tolist()  # idle, but still in step

    def gather(self, own: Tensor, counts: list[int]) -> Tensor:
        """Join the embeddings of all processes. The gradient flows to this one's."""
        if self.size == 1:
            return own
        own = own[: counts[self.rank]]
        parts = self._gather_ragged(own.detach(), counts)
        parts[self.rank] = own
        return torch.cat(parts)

    def _gather_ragged(self, own: Tensor, counts: list[int]) -> list[Tensor]:
        padded = own.new_zeros(max(counts), *own.shape[1:])
        padded[: len(own)] = own
        parts = [torch.empty_like(padded) for _ in counts]
        dist.all_gather(parts, padded)
        return [part[:count] for part, count in zip(parts, counts, strict=True)]

    def sum_gradients(self, module: nn.Module) -> None:
        if self.size == 1:
            return
        dense = []
        for parameter in module.parameters():
            if parameter.grad is not None and parameter.grad.is_sparse:
                parameter.grad = self._sum_sparse(parameter.grad)
            elif parameter.grad is not None:
                dense.append(parameter.grad)
        if dense:
            total = torch.cat([gradient.flatten() for gradient in dense])
            dist.all_reduce(total)
            for gradient, part in zip(dense, total.split([g.numel() for g in dense]), strict=True):
                gradient.copy_(part.view_as(gradient))

    def _sum_sparse(self, gradient: Tensor) -> Tensor:
        rows, values = touched_rows(gradient)
        counts = torch.cat(self._gather_ragged(rows.new_tensor([len(rows)]), [1] * self.size))
        all_rows, all_values = (self._gather_ragged(x, counts.tolist()) for x in (rows, values))
        distinct, position = torch.cat(all_rows).unique(return_inverse=True)
        total = values.new_zeros(len(distinct), values.shape[1])
        total.index_add_(0, position, torch.cat(all_values))
        return row_gradient(distinct, total, gradient.shape)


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
