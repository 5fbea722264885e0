"""A fitted preprocessor and encoder, and how they embed rows without torch."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from .._data.rows import Rows, chunks
from .._preprocessing.features import DenseFeatures, Features, SparseFeatures
from .._preprocessing.preprocessor import Preprocessor
from .._utils.threads import run_in_threads
from .encoder import Encoder
from .forward import LAYERS, Layer, NotFinite, forward

CHUNK_ROWS = 4096  # embedded at once. More rows than this are worth threads, or a GPU.


@dataclass
class Model:
    """All that `transform` needs. ``networks`` keeps the torch form for each device that ran it."""

    preprocessor: Preprocessor
    encoder: Encoder
    n_components: int
    normalize: bool
    networks: dict[Any, Any] = field(default_factory=dict, init=False)

    @property
    def needs_torch(self) -> bool:
        return self.encoder.name not in LAYERS

    def transform(self, rows: Rows) -> np.ndarray:
        """Embed raw rows on the CPU, a chunk at a time."""
        layers = LAYERS[self.encoder.name](self.encoder.current_weights())
        if folded := self._with_scaling_folded_in(layers, rows):
            with suppress(NotFinite):  # the long way names the cause
                return self._run(folded, rows, partial(DenseFeatures, convert=np.asarray))
        return self._run(layers, rows, self.preprocessor.read)

    def _run(self, layers: list[Layer], rows: Rows, read: Callable[[Rows], Features]) -> np.ndarray:
        Z = np.empty((rows.shape[0], self.n_components), np.float32)

        def embed(features: Any, out: np.ndarray) -> None:
            is_sparse = isinstance(features, SparseFeatures)
            X = features.matrix if is_sparse else features[:].reshape(len(out), -1)
            forward(layers, X, self.normalize, out)

        def tasks() -> Iterator[Callable[[], None]]:
            done = 0
            for chunk in chunks(rows, CHUNK_ROWS):
                yield partial(embed, read(chunk), Z[done : done + chunk.shape[0]])
                done += chunk.shape[0]

        if len(Z) > CHUNK_ROWS:
            run_in_threads(tasks())
        else:
            for task in tasks():
                task()
        return Z

    def _with_scaling_folded_in(self, layers: list[Layer], rows: Rows) -> list[Layer] | None:
        """Layers that read many float32 vectors as they are, so that nothing is copied or checked.

        A NaN or an infinity shows in the result.
        """
        is_plain = isinstance(rows, np.ndarray) and rows.dtype == np.float32 and rows.ndim == 2
        weight, bias = layers[0]
        if not (is_plain and len(rows) > CHUNK_ROWS and isinstance(weight, np.ndarray)):
            return None
        if (scaling := self.preprocessor.as_affine()) is None:
            return None
        factor, shift = (part.astype(np.float32) for part in scaling)
        bias = shift @ weight + (0 if bias is None else bias)
        return [Layer(factor[:, None] * weight, bias), *layers[1:]]
