"""What preprocessing returns: plain arrays, of a declared kind."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import joblib
import numpy as np
from scipy import sparse

from .._data.hashing import hash_rows
from .._data.rows import Rows, spread_sample, take

FeatureKind = Literal["vectors", "images", "sparse", "sequences", "tokens"]


@dataclass
class DenseFeatures:
    """Vectors, images or signals. They are converted on demand, so a memmap stays on disk."""

    rows: Rows
    convert: Callable[[np.ndarray], np.ndarray]
    n_columns: int | None = None  # of a table, where a category takes several features

    def __getitem__(self, index: np.ndarray | slice) -> np.ndarray:
        return self.convert(np.asarray(take(self.rows, index)))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape[0], *self[:1].shape[1:]

    @property
    def kind(self) -> FeatureKind:
        return "images" if len(self.rows.shape) > 2 else "vectors"


class Factors(NamedTuple):
    """A matrix as ``counts @ parts[:w] + parts[w:]``, where ``counts`` has w columns."""

    counts: sparse.csr_array
    parts: sparse.csr_array

    def product(self, times: Callable[[sparse.csr_array], np.ndarray]) -> np.ndarray:
        """Give what ``times`` would make of the whole matrix, if it is linear."""
        of_words, rest = np.split(times(self.parts), [self.counts.shape[1]])
        rest += self.counts @ of_words
        return rest


class SparseFeatures:
    """A CSR matrix of float32. ``factors`` may give a form with far fewer entries."""

    kind: ClassVar[FeatureKind] = "sparse"

    def __init__(self, matrix: Any, factors: Callable[[], Factors] | None = None) -> None:
        self.factors = factors
        is_ready = isinstance(matrix, sparse.csr_array) and matrix.dtype == np.float32
        self.matrix = matrix if is_ready else sparse.csr_array(matrix, dtype=np.float32)
        self.shape: tuple[int, ...] = self.matrix.shape


class SequenceFeatures:
    """Token numbers: row i is ``ids[starts[i]:][:lengths[i]]``. An empty row is the last token."""

    kind: ClassVar[FeatureKind] = "sequences"

    def __init__(
        self, ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray, n_tokens: int
    ) -> None:
        self.ids, self.starts, self.lengths = ids, starts, lengths
        self.shape: tuple[int, ...] = (len(starts), n_tokens)


class TokenizerFeatures:
    """A mapping of arrays with one row for each text, as a pretrained tokenizer returns."""

    kind: ClassVar[FeatureKind] = "tokens"

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = {name: np.asarray(part) for name, part in arrays.items() if np.ndim(part)}
        self.constants = {name: part for name, part in arrays.items() if name not in self.arrays}
        self.shape: tuple[int, ...] = next(iter(self.arrays.values())).shape


Features = DenseFeatures | SparseFeatures | SequenceFeatures | TokenizerFeatures


def n_features(features: Features) -> int:
    return int(np.prod(features.shape[1:]))


def usage_of(features: Features) -> np.ndarray | None:
    """Sum the squares in each column of sparse features, over some of the rows."""
    if not isinstance(features, SparseFeatures):
        return None
    sample = spread_sample(features.matrix, 100_000)
    return np.bincount(sample.indices, np.square(sample.data), sample.shape[1])


def subset(features: Features, index: np.ndarray) -> Features:
    """Pick rows by position."""
    match features:
        case DenseFeatures():
            return DenseFeatures(take(features.rows, index), features.convert)
        case SparseFeatures():
            return SparseFeatures(features.matrix[index])
        case SequenceFeatures():
            starts, lengths = features.starts[index], features.lengths[index]
            return SequenceFeatures(features.ids, starts, lengths, features.shape[1])
        case TokenizerFeatures():
            return TokenizerFeatures(
                {name: a[index] for name, a in features.arrays.items()} | features.constants
            )


def hash_features(features: Features) -> str:
    match features:
        case DenseFeatures():
            return hash_rows(features.rows)
        case SparseFeatures():
            return hash_rows(features.matrix)
    return joblib.hash(vars(features))
