"""The columns that ``keep_input`` adds to an embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import unit_length
from .._preprocessing.sketch import sketch

# A sketch adds noise of 1 / sqrt(width) to a cosine. Narrower input is kept exactly.
SKETCH_WIDTH = 4096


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
