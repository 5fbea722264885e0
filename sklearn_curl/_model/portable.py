"""Saving the user's own objects so that they load on a machine with no GPU."""

import copy
import io
import pickle
import sys
from contextlib import suppress
from typing import Any


class _Finder(pickle.Pickler):
    """It walks through all that a pickle would hold, and notes the tensors on a device."""

    def __init__(self, torch: Any) -> None:
        super().__init__(io.BytesIO())
        self.torch = torch
        self.on_the_cpu: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, self.torch.Tensor):
            return 0 if hasattr(value, "__array_interface__") else None  # arrays hold no tensor
        if not value.is_cpu:
            moved = value.detach().cpu()
            if isinstance(value, self.torch.nn.Parameter):
                moved = self.torch.nn.Parameter(moved, value.requires_grad)
            self.on_the_cpu[id(value)] = moved
        return 0


def on_the_cpu(value: Any) -> Any:
    """Give the object or, if it holds tensors on a device at any depth, a copy with them moved."""
    if (torch := sys.modules.get("torch")) is None:
        return value
    finder = _Finder(torch)
    with suppress(pickle.PicklingError, AttributeError, TypeError):  # cloudpickle may yet save it
        finder.dump(value)
    return copy.deepcopy(value, finder.on_the_cpu) if finder.on_the_cpu else value
