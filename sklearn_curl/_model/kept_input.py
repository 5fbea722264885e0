"""The columns that ``keep_input`` adds to an embedding."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._data.rows import unit_length

# A sketch adds noise of 1 / sqrt(width) to a cosine. Narrower input is kept exactly.
SKETCH_WIDTH = 4096
_HASHES = 2  # columns for each feature, so that one collision of two rare words matters less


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
            X = X if sparse.issparse(X) else sparse.csr_array(X)
            bits = _mixed(X.indices)[:, None] >> np.arange(_HASHES, dtype=np.uint64) * np.uint64(32)
            values = np.where(
                bits >> np.uint64(31) & np.uint64(1), -X.data[:, None], X.data[:, None]
            )
            columns = (bits & np.uint64(2**31 - 1)).astype(np.int32) % self.width
            entries = values.ravel(), columns.ravel(), _HASHES * X.indptr
            X = sparse.csr_array(entries, (X.shape[0], self.width))
        return unit_length(X.toarray() if sparse.issparse(X) else X)


def _mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, which makes 64 random-looking bits of each number."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
