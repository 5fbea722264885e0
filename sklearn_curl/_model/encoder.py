"""A trained encoder, as plain arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._data.rows import to_numpy
from .rounding import RoundedTable, choose_bits

OWN = "own"  # the name of a module of the user's

Weights = dict[str, Any]  # each an array, or a RoundedTable


@dataclass
class Encoder:
    """The name of a recipe, the arguments of its torch module, and that module's state.

    ``module`` is the user's own, or a built-in one that was handed out as ``encoder_``. The user
    may change the weights of either, so they count from then on.
    """

    name: str
    arguments: dict[str, Any]
    weights: Weights
    module: Any = None

    @property
    def bits(self) -> int | str:
        """The value of ``weight_bits`` that gives this precision. Only "auto" mixes two."""
        tables = (part for part in self.weights.values() if isinstance(part, RoundedTable))
        return next(("auto" if table.finer else table.bits for table in tables), 32)

    def rounded(self, table: str, bits: int | str, usage: np.ndarray | None = None) -> Self:
        """Round the weights of this name. Only "auto" spends more bits on the most used rows."""
        exact = self.weights[table]
        bits, usage = (choose_bits(*exact.shape), usage) if isinstance(bits, str) else (bits, None)
        if bits == 32:
            return self
        return replace(self, weights={**self.weights, table: RoundedTable.of(exact, bits, usage)})

    def current_weights(self) -> Weights:
        return self.weights if self.module is None else weights_of(self.module)

    def weights_to_save(self) -> Weights:
        """The current weights. A table that was not changed stays rounded."""
        weights = dict(self.current_weights())
        for name, table in self.weights.items() if self.module is not None else ():
            if isinstance(table, RoundedTable) and np.array_equal(table.expand(), weights[name]):
                weights[name] = table
        return weights


def weights_of(module: Any) -> Weights:
    """The state of a torch module. On the CPU, the arrays share its memory."""
    return {name: to_numpy(tensor) for name, tensor in module.state_dict().items()}
