"""A fitted reader and encoder: how they embed rows, and their state as plain values."""

import copy
import inspect
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor, nn

from ._devices import CPU, advice_on_memory, to_device, to_numpy
from ._encoding import embed_batches, rows_at_once
from ._inputs.reader import Reader
from ._rows import Rows, chunks
from .encoders import CNNEncoder, GRUEncoder, LinearEncoder, MLPEncoder

# These names, the classes' arguments and the names of their weights are part of the file format.
ENCODERS: dict[str, type[nn.Module]] = {
    "linear": LinearEncoder,
    "mlp": MLPEncoder,
    "cnn": CNNEncoder,
    "gru": GRUEncoder,
}


@dataclass
class Model:
    """All that `transform` needs. ``blueprint`` rebuilds a built-in encoder; else it is None."""

    reader: Reader
    module: nn.Module
    blueprint: dict[str, Any] | None
    n_components: int
    normalize: bool
    _copies: dict[torch.device, nn.Module] = field(default_factory=dict)

    @property
    def is_cnn(self) -> bool:
        """Whether this is the built-in CNN, which trains in ways of its own."""
        return self.blueprint is not None and self.blueprint["name"] == "cnn"

    def transform(self, rows: Rows, device: torch.device, module: Any = None) -> np.ndarray:
        """Embed raw rows, a chunk at a time. ``module`` replaces the encoder, during training."""
        module = self.module_on(device) if module is None else module
        Z = np.empty((rows.shape[0], self.n_components), np.float32)
        if device == CPU and self._as_one_product(rows, module, Z):
            return Z
        done = 0
        with advice_on_memory(device):
            for chunk in chunks(rows, 4096):
                features = self.reader.read(chunk)
                features.device = device  # not `move`: rows that are read once need not stay there
                part = embed_batches(module, features.scan(rows_at_once(module)), self.normalize)
                if not part.sum().isfinite():
                    raise ValueError(
                        "The embedding of X is not finite: its values are too large for the "
                        "encoder's float32. Scale X as it was in fit."
                    )
                torch.from_numpy(Z[done : done + len(part)]).copy_(part)
                done += len(part)
        return Z

    @torch.no_grad()
    def _as_one_product(self, rows: Rows, module: nn.Module, Z: np.ndarray) -> bool:
        """Fill ``Z`` by a shortcut for dense float32 rows and a linear encoder, if that applies.

        The scaling is folded into the weights, and the rows are not checked: a NaN or an infinity
        shows in the result, and the long way then names it.
        """
        is_plain = isinstance(rows, np.ndarray) and rows.dtype == np.float32 and rows.ndim == 2
        scaling = self.reader.as_affine()
        if not (is_plain and scaling and type(module) is LinearEncoder):
            return False
        factor, shift = (torch.tensor(part, dtype=torch.float32) for part in scaling)
        weight, bias = factor[:, None] * module.weight, shift @ module.weight
        for chunk in gen_batches(len(rows), rows_at_once(module)):
            part = torch.addmm(bias, to_device(rows[chunk], CPU), weight, out=to_tensor(Z[chunk]))
            length = torch.linalg.vector_norm(part, dim=1, keepdim=True)
            if not length.sum().isfinite():
                return False
            if self.normalize:
                part /= length.masked_fill_(length == 0, 1)
        return True

    def module_on(self, device: torch.device) -> nn.Module:
        """The encoder stays on the CPU; another device gets a copy, which is kept."""
        if device == CPU:
            return self.module
        if device not in self._copies:
            self._copies[device] = copy.deepcopy(self.module).to(device)
        return self._copies[device]

    def to_state(self) -> dict[str, Any]:
        own = self.blueprint is None  # then the module is the user's, and is pickled as it is
        return {
            "reader": self.reader.to_state(),
            "encoder": self.module if own else map_arrays(dict(self.module.state_dict()), to_numpy),
            "blueprint": self.blueprint,
            "normalize": self.normalize,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], n_components: int) -> Self:
        module, blueprint = state["encoder"], state["blueprint"]
        if blueprint is not None:
            with torch.device("meta"):
                module = build(blueprint).eval()
            module.load_state_dict(map_arrays(state["encoder"], to_tensor), assign=True)
        reader = Reader.from_state(state["reader"])
        return cls(reader, module, blueprint, n_components, state["normalize"])


def blueprint_of(name: str, **given: Any) -> dict[str, Any]:
    """Spell out the defaults too, so that a saved model outlives a change to them."""
    call = inspect.signature(ENCODERS[name]).bind(**given)
    call.apply_defaults()
    return {"name": name, "arguments": dict(call.arguments)}


def build(blueprint: dict[str, Any]) -> nn.Module:
    return ENCODERS[blueprint["name"]](**blueprint["arguments"])


def to_tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(np.require(array, requirements="W"))


def map_arrays(value: Any, convert: Any) -> Any:
    """Convert each array or tensor in nested dictionaries."""
    if isinstance(value, dict):
        return {key: map_arrays(part, convert) for key, part in value.items()}
    return convert(value) if isinstance(value, Tensor | np.ndarray) else value
