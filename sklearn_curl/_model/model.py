"""What a fit leaves: a model that embeds rows without torch, and the record of its training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import Rows, chunks, unit_length
from .._data.seen_rows import SeenRows
from .._preprocessing.features import Features, SparseFeatures
from .._preprocessing.preprocessor import Preprocessor
from .._preprocessing.sketch import sketch
from .._utils.threads import run_in_threads
from .encoder import LAYERS, Encoder, forward

# A sketch adds noise of 1 / sqrt(width) to a cosine. Narrower input is kept exactly.
SKETCH_WIDTH = 4096

CHUNK_ROWS = 4096  # embedded at once. More rows than this are worth threads, or a GPU.
_TEXT_CHUNKS = 4  # so many at once, since each distinct word or cell is worked on once a chunk


Encode = Callable[[Features, np.ndarray], None]  # writes the learned embedding of some features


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
