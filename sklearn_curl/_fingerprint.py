"""Content hashes: of rows, to find equal ones, and of whole fits, for caches and checkpoints."""

import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from joblib.hashing import NumpyHasher
from scipy import sparse

from ._rows import Rows, chunks, describe, is_frame


def _row_bytes(rows: Rows) -> Iterator[bytes]:
    for chunk in chunks(rows):
        if sparse.issparse(chunk):
            chunk = chunk.astype(np.float64).sorted_indices()
            indices = chunk.indices.astype(np.int64)
            for start, stop in zip(chunk.indptr[:-1], chunk.indptr[1:], strict=True):
                yield indices[start:stop].tobytes() + chunk.data[start:stop].tobytes()
        elif is_frame(chunk):
            records = chunk.itertuples(index=False, name=None) if hasattr(chunk, "iloc") else None
            yield from (ascii(record).encode() for record in records or chunk.iter_rows())
        elif chunk.dtype.kind in "OUST":
            yield from (ascii(row).encode() for row in chunk.tolist())
        else:
            yield from (row.tobytes() for row in chunk)


def number_distinct_rows(rows: Rows) -> np.ndarray:
    """Give each row an id from 0 up, the same one to rows of equal content."""
    digests = (hashlib.blake2b(row, digest_size=16).digest() for row in _row_bytes(rows))
    return np.unique(np.fromiter(digests, "S16", rows.shape[0]), return_inverse=True)[1]


def fingerprint_rows(rows: Rows) -> str:
    """Hash the rows in bounded memory."""
    digest = hashlib.sha256(describe(rows).encode())
    for chunk in chunks(rows):
        if sparse.issparse(chunk):
            digest.update(fingerprint([chunk.data, chunk.indices, chunk.indptr]).encode())
        elif is_frame(chunk) or chunk.dtype.kind in "OUST":
            if is_frame(chunk):
                digest.update(ascii([list(chunk.columns), list(map(str, chunk.dtypes))]).encode())
            digest.update(b"\n".join(_row_bytes(chunk)) + b"\n")
        else:
            digest.update(chunk.dtype.str.encode())
            digest.update(np.ascontiguousarray(chunk).data)
    return digest.hexdigest()


class _Hasher(NumpyHasher):
    """joblib's hasher, which would hash a tensor by its address and a function by its name."""

    def save(self, obj: Any) -> None:
        if isinstance(obj, torch.nn.parameter.UninitializedTensorMixin):
            obj = "uninitialised"
        elif isinstance(obj, torch.Tensor):
            values = obj.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8)
            obj = (str(obj.dtype), tuple(obj.shape), obj.requires_grad, values.numpy())
        elif isinstance(obj, torch.nn.Module):
            code = getattr(type(obj).forward, "__code__", None)
            obj = (type(obj).__qualname__, code, vars(obj))
        elif isinstance(obj, types.FunctionType):
            captured = [cell.cell_contents for cell in obj.__closure__ or ()]
            named = [obj.__globals__.get(name) for name in obj.__code__.co_names]
            constants = [value for value in named if isinstance(value, int | float | str)]
            obj = (obj.__qualname__, obj.__code__, obj.__defaults__, captured, constants)
        elif isinstance(obj, types.CodeType):
            obj = (obj.co_code, obj.co_consts, obj.co_names)
        elif isinstance(obj, types.ModuleType):
            obj = obj.__name__
        elif isinstance(obj, type) and "<locals>" in obj.__qualname__:
            obj = obj.__qualname__
        super().save(obj)


def fingerprint(value: object) -> str:
    """Hash parameters by content, torch modules and lambdas included."""
    return _Hasher(hash_name="sha1", coerce_mmap=True).hash(value)
