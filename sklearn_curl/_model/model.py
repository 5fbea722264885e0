"""What a fit leaves: a model that embeds rows without torch, and the record of its training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data.hashing import SeenRows
from .._data.rows import Rows, chunks, to_numpy, unit_length
from .._preprocessing.features import Factors, Features, SparseFeatures
from .._preprocessing.preprocessor import Preprocessor
from .._preprocessing.sketch import sketch
from .._utils.threads import run_in_threads
from .quantization import QuantizedTable, choose_bits

OWN = "own"  # the name of a module of the user's

Weights = dict[str, Any]  # each an array, or a QuantizedTable
# A sketch adds noise of 1 / sqrt(width) to a cosine. Narrower input is kept exactly.
SKETCH_WIDTH = 4096

CHUNK_ROWS = 4096  # embedded at once. More rows than this are worth threads, or a GPU.
_TEXT_CHUNKS = 4  # so many at once, since each distinct word or cell is worked on once a chunk


Encode = Callable[[Features, np.ndarray], None]  # writes the learned embedding of some features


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
        tables = (part for part in self.weights.values() if isinstance(part, QuantizedTable))
        return next(("auto" if table.finer else table.bits for table in tables), 32)

    def quantized(self, table: str, bits: int | str, usage: np.ndarray | None = None) -> Self:
        """Round the weights of this name. Only "auto" spends more bits on the most used rows."""
        exact = self.weights[table]
        bits, usage = (choose_bits(*exact.shape), usage) if isinstance(bits, str) else (bits, None)
        if bits == 32:
            return self
        return replace(self, weights={**self.weights, table: QuantizedTable.of(exact, bits, usage)})

    def current_weights(self) -> Weights:
        return self.weights if self.module is None else weights_of(self.module)

    def weights_to_save(self) -> Weights:
        """The current weights. A table that was not changed stays rounded."""
        weights = dict(self.current_weights())
        for name, table in self.weights.items() if self.module is not None else ():
            if isinstance(table, QuantizedTable) and np.array_equal(table.expand(), weights[name]):
                weights[name] = table
        return weights


def weights_of(module: Any) -> Weights:
    """The state of a torch module. On the CPU, the arrays share its memory."""
    return {name: to_numpy(tensor) for name, tensor in module.state_dict().items()}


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
    return weight.product(X) if isinstance(weight, QuantizedTable) else X @ weight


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


@dataclass(frozen=True)
class KeptInput:
    """The dot product of two outputs is ``1 - share`` of the learned one, and ``share`` of the
    input's cosine. The input takes ``width`` columns."""

    share: float
    width: int

    def join(self, learned: np.ndarray, X: Any, out: np.ndarray) -> None:
        """Write the learned columns into ``out``, and then those of the input ``X``."""
        np.multiply(learned, np.sqrt(1 - self.share), out=out[:, : -self.width])
        np.multiply(self.columns(X), np.sqrt(self.share), out=out[:, -self.width :])

    def columns(self, X: Any) -> np.ndarray:
        """Rows of length 1 with the cosines of ``X``: exactly, or as a count sketch."""
        if X.shape[1] > self.width:
            return unit_length(sketch(X, self.width))
        return unit_length(X.toarray() if sparse.issparse(X) else X)


@dataclass
class Model:
    """All that `transform` needs. ``networks`` keeps the torch form for each device that ran it."""

    preprocessor: Preprocessor
    encoder: Encoder
    n_components: int  # of the encoder
    normalize: bool
    kept: KeptInput | None = None
    networks: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def needs_torch(self) -> bool:
        return self.encoder.name not in LAYERS

    @property
    def width(self) -> int:
        return self.n_components + (self.kept.width if self.kept else 0)

    def transform(self, rows: Rows, encode: Encode | None = None) -> np.ndarray:
        """Embed raw rows, a chunk at a time: in numpy, unless ``encode`` does it otherwise."""
        Z = np.empty((rows.shape[0], self.width), np.float32)

        def embed(features: Features, out: np.ndarray) -> None:
            learned = out[:, : self.n_components]
            (encode or self._encode)(features, learned)
            if self.kept:
                self.kept.join(learned, self.preprocessor.as_matrix(features), out)

        def tasks() -> Iterator[Callable[[], None]]:
            done, is_text = 0, self.preprocessor.kind in {"text", "table"}
            for chunk in chunks(rows, CHUNK_ROWS * (_TEXT_CHUNKS if is_text else 1)):
                features = self.preprocessor.transform(chunk)
                yield partial(embed, features, Z[done : done + chunk.shape[0]])
                done += chunk.shape[0]

        if encode is None and len(Z) > CHUNK_ROWS:  # torch has threads of its own
            run_in_threads(tasks())
        else:
            for task in tasks():
                task()
        return Z

    def _encode(self, features: Any, out: np.ndarray) -> None:
        if isinstance(features, SparseFeatures):
            X = features.matrix if features.factors is None else features.factors()
        else:
            X = features[:].reshape(len(out), -1)
        layers = LAYERS[self.encoder.name](self.encoder.current_weights())
        forward(layers, X, self.normalize, out)


@dataclass(frozen=True)
class Hyperparameters:
    """A value for each "auto". ``text`` names a text preprocessor, and ``encoder`` a recipe."""

    text: str | None
    encoder: str
    start: str | None
    n_components: int
    temperature: float
    learning_rate: float
    batch_size: int
    dropout: float | None
    max_epochs: int


@dataclass
class FitResult:
    """``optimizer`` is kept only where training is expected to go on."""

    model: Model
    hyper: Hyperparameters
    best_params: dict[str, Any]
    history: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    validation_score: float
    blends: list[dict[str, float]]
    found_signal: bool
    leaks: bool
    optimizer: dict[int, Any] | None
    seen: SeenRows
