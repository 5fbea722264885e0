"""A count sketch: a few columns that keep the dot products of many, and need no stored weights."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import murmurhash3_32

_HASHES = 2  # columns for each feature, so that one collision of two rare words matters less


def sketch(X: Any, width: int) -> np.ndarray:
    """Add each feature, with a random-looking sign, to some of ``width`` columns."""
    X = X if sparse.issparse(X) else sparse.csr_array(X)
    bits = mixed(X.indices)[:, None] >> np.arange(_HASHES, dtype=np.uint64) * np.uint64(32)
    values = X.data[:, None] / np.float32(_HASHES**0.5)
    values = np.where(bits >> np.uint64(31) & np.uint64(1), -values, values)
    columns = (bits & np.uint64(2**31 - 1)).astype(np.int32) % width
    entries = values.ravel(), columns.ravel(), _HASHES * X.indptr
    return sparse.csr_array(entries, (X.shape[0], width)).toarray()


def signs(codes: np.ndarray, width: int) -> np.ndarray:
    """Give each string a random-looking vector of length 1, and an empty one zeros."""
    keys = np.array([murmurhash3_32(code, positive=True) for code in codes])
    bits = mixed(keys)[:, None] >> np.arange(width, dtype=np.uint64) & np.uint64(1)
    return (2.0 * bits - 1) * (codes != "")[:, None] / np.sqrt(width)


def mixed(numbers: np.ndarray) -> np.ndarray:
    """SplitMix64's output function, which makes 64 random-looking bits of each number."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
