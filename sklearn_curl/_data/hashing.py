"""Content hashes of rows: to find equal ones, and to recognise a data set."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse

from . import frames
from .rows import (
    Rows,
    chunks,
    describe,
    is_frame,
    is_pil_image,
    is_tensor,
    names_pictures,
    to_numpy,
)

_ORIENTATION = 274  # the EXIF tag that turns a picture
_BITS_A_ROW, _HASHES = 16, 8  # one new row in 1,700 is then taken for a training row
_LEAST_BYTES = 1024
_CHUNK = 2**18


def _content(row: Any) -> bytes:
    """The repr of an array or a picture leaves out most of it."""
    if type(row) is str:  # the common case
        return ascii(row).encode()
    if is_tensor(row):
        row = to_numpy(row)
    if is_pil_image(row):
        shown = [row.getexif().get(_ORIENTATION, 1), row.info.get("transparency")]
        content = [row.mode, row.getpalette(), np.asarray(row)]
        return joblib.hash(content if shown == [1, None] else content + shown).encode()
    if isinstance(row, np.ndarray):
        return joblib.hash(row).encode()
    return ascii(row).encode()


def _record_bytes(frame: Rows) -> Iterator[bytes]:
    is_numeric = frames.numeric_columns(frame)
    numbers = np.zeros((frame.shape[0], 0))
    if is_numeric.any():
        numbers = frames.as_floats(frame, np.flatnonzero(is_numeric)) + 0.0
    is_listed = ~is_numeric
    is_listed[is_numeric] = (np.abs(numbers) >= 2**53).any(axis=0)  # a float would round these
    others = [frames.cells_of(frame, int(position)) for position in np.flatnonzero(is_listed)]
    for row, *cells in zip(numbers, *others, strict=True):
        yield row.tobytes() + b"\0".join(map(_content, cells))


def _row_bytes(rows: Rows) -> Iterator[bytes]:
    for chunk in chunks(rows):
        if sparse.issparse(chunk):
            chunk = chunk.astype(np.float64).sorted_indices()
            indices = chunk.indices.astype(np.int64)
            for start, stop in zip(chunk.indptr[:-1], chunk.indptr[1:], strict=True):
                yield indices[start:stop].tobytes() + chunk.data[start:stop].tobytes()
        elif is_frame(chunk):
            yield from _record_bytes(chunk)
        elif chunk.dtype.kind in "OUST":
            yield from map(_content, chunk.tolist())
        else:  # the encoder sees float64 at most, and no sign on a zero
            yield from (row.tobytes() for row in chunk + np.zeros(1))


def row_digests(rows: Rows) -> np.ndarray:
    """Give each row 64 bits, the same ones to rows of equal content."""
    return np.fromiter(map(_digest, _row_bytes(rows)), "S8", rows.shape[0]).view("<u8")


def text_digests(texts: Sequence[str] | np.ndarray) -> np.ndarray:
    """The same for strings, each distinct one hashed once. Saved models rely on these."""
    digests = {text: _digest(_content(text)) for text in set(texts)}
    return np.fromiter(map(digests.get, texts), "S8", len(texts)).view("<u8")


def _digest(content: bytes) -> bytes:
    return hashlib.sha1(content, usedforsecurity=False).digest()


def file_stamp(path: Any) -> tuple[int, ...] | None:
    """What changes with a file's content. A build can fix its mtime, but not its ctime."""
    try:
        status = Path(path).expanduser().stat()
    except (OSError, TypeError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def hash_rows(rows: Rows) -> str:
    """Hash the rows in bounded memory."""
    digest = hashlib.sha256(describe(rows).encode())
    are_files = names_pictures(rows)
    for chunk in chunks(rows):
        if are_files:  # a picture may be replaced under its name
            digest.update(ascii([file_stamp(path) for path in chunk.tolist()]).encode())
        if sparse.issparse(chunk):
            digest.update(joblib.hash([chunk.data, chunk.indices, chunk.indptr]).encode())
        elif is_frame(chunk) or chunk.dtype.kind in "OUST":
            if is_frame(chunk):
                digest.update(ascii(frames.wrap(chunk).schema).encode())
            digest.update(b"\n".join(_row_bytes(chunk)) + b"\n")
        else:
            digest.update(chunk.dtype.str.encode())
            digest.update(np.ascontiguousarray(chunk).data)
    return digest.hexdigest()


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
