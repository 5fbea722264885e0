"""The forward pass of the linear and MLP encoders, in numpy."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._preprocessing.features import Factors
from .encoder import Weights
from .rounding import RoundedTable


class Layer(NamedTuple):
    """``x @ weight + bias``. A ReLU stands between two layers."""

    weight: Any
    bias: np.ndarray | None


def _linear(weights: Weights) -> list[Layer]:
    return [Layer(weights["weight"], None)]


def _mlp(weights: Weights) -> list[Layer]:
    numbers = sorted({int(name.split(".")[1]) for name in weights if name.startswith("rest.")})
    rest = [Layer(weights[f"rest.{i}.weight"].T, weights[f"rest.{i}.bias"]) for i in numbers]
    return [Layer(weights["first.weight"], weights["bias"]), *rest]


# The encoders that need no torch. All others run as modules.
LAYERS: dict[str, Callable[[Weights], list[Layer]]] = {"linear": _linear, "mlp": _mlp}


class NotFinite(ValueError):
    """An embedding overflowed."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The embedding of X is not finite: its values are too large for the encoder's "
            "float32. Scale X as it was in fit."
        )


def product(X: Any, weight: Any) -> np.ndarray:
    if isinstance(X, Factors):
        return X.product(partial(product, weight=weight))
    return weight.product(X) if isinstance(weight, RoundedTable) else X @ weight


def forward(layers: list[Layer], X: Any, normalize: bool, out: np.ndarray) -> None:
    """Embed dense or sparse rows into ``out``. A row of zeros stays one."""
    with np.errstate(over="ignore", invalid="ignore"):
        for depth, (weight, bias) in enumerate(layers):
            if depth:
                np.maximum(X, 0, out=X)
            X = product(X, weight)
            if bias is not None:
                X += bias
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X))
    if not np.isfinite(lengths if normalize else X).all():
        raise NotFinite
    np.divide(X, np.where(lengths > 0, lengths, 1)[:, None] if normalize else 1, out=out)
