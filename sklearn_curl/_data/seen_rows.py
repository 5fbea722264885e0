"""Recognising the rows that a model was trained on, without keeping any."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

_BITS_A_ROW, _HASHES = 16, 8  # one new row in 1,700 is then taken for a training row
_LEAST_BYTES = 1024
_CHUNK = 2**18


@dataclass(frozen=True)
class SeenRows:
    """Bloom filters of the rows' digests. When training goes on, a full one gets a successor."""

    filters: list[np.ndarray]

    def with_rows(self, digests: np.ndarray) -> Self:
        filters, n_bytes = list(self.filters), len(digests) * _BITS_A_ROW // 8
        if filters and _fill(filters[-1]) + n_bytes / len(filters[-1]) / 2 < 0.5:
            bits = np.unpackbits(filters.pop())
        else:
            bits = np.zeros(8 * max(_LEAST_BYTES, n_bytes, 2 * sum(map(len, filters))), np.uint8)
        for start in range(0, len(digests), _CHUNK):
            for places in _places(digests[start : start + _CHUNK], len(bits)):
                bits[places] = 1
        return type(self)([*filters, np.packbits(bits)])

    def contains(self, digests: np.ndarray) -> np.ndarray:
        found = np.zeros(len(digests), bool)
        for bits in map(np.unpackbits, self.filters):
            found |= np.all([bits[places] for places in _places(digests, len(bits))], axis=0)
        return found

    @property
    def false_alarm_rate(self) -> float:
        return sum(_fill(bits) ** _HASHES for bits in self.filters)


def _fill(packed: np.ndarray) -> float:
    return float(np.unpackbits(packed).mean())


def _places(digests: np.ndarray, n_bits: int) -> Iterator[np.ndarray]:
    """Double hashing, from the two halves of a digest."""
    first, step = (half.astype(np.int64) for half in np.divmod(digests, np.uint64(2**32)))
    return ((first + i * step) % n_bits for i in range(_HASHES))
