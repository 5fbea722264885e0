"""Preprocessed rows, from which whole batches are cut, augmented and sent to a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from .._devices import CPU, has_room, to_device
from .._links import ranges
from .._rows import Rows, chunks, take
from ..encoders._sparse import SparseBatch
from .augment import (
    Augment,
    apply_own,
    apply_own_to_tokens,
    drop_entries,
    drop_features,
    flip_and_shift,
)


class Features(ABC):
    """Rows that an encoder can take. ``shape`` is that of all rows, as the encoder sees them."""

    shape: tuple[int, ...]
    device = CPU
    for_own_encoder = False  # a module of the user's needs dense batches, and may overwrite them

    def move(self, device: torch.device) -> None:
        """Deliver batches on this device from now on."""
        self.device = device

    @abstractmethod
    def cut(self, index: np.ndarray, augment: Augment = None, *, training: bool = False) -> Any:
        """Return these rows as one batch."""

    def scan(self, size: int) -> Iterator[Any]:
        """Yield all rows in order, in batches of this size."""
        for start in range(0, self.shape[0], size):
            yield self.cut(np.arange(start, min(start + size, self.shape[0])))


class DenseFeatures(Features):
    """Vectors, images or signals, converted by the batch, so that a memmap stays on disk."""

    def __init__(self, rows: Rows, convert: Callable[[Tensor], Tensor] = Tensor.float) -> None:
        self.rows, self.convert = rows, convert
        self._resident: Tensor | None = None
        self.shape = (rows.shape[0], *self.cut(np.zeros(1, dtype=int)).shape[1:])

    def move(self, device: torch.device) -> None:
        super().move(device)
        if self._resident is None and has_room(device, 16 * int(np.prod(self.shape))):
            self._resident = torch.cat([self._send(chunk) for chunk in chunks(self.rows)])

    def _send(self, rows: np.ndarray) -> Tensor:
        if rows.dtype.str[1:] not in {"u1", "i4", "i8", "f4", "f8"}:
            rows = rows.astype(np.float32 if rows.dtype.itemsize < 4 else np.float64)
        if rows.dtype.str[1:] == "f8" and self.device.type == "mps":
            rows = rows.astype(np.float32)
        return to_device(rows.astype(rows.dtype.newbyteorder("="), copy=False), self.device)

    def scan(self, size: int) -> Iterator[Tensor]:
        for chunk in chunks(self.rows, size):
            yield self.convert(self._send(np.array(chunk) if self.for_own_encoder else chunk))

    def cut(self, index: np.ndarray, augment: Augment = None, *, training: bool = False) -> Tensor:
        if self._resident is None:
            batch = self.convert(self._send(take(self.rows, index)))
        else:
            batch = self.convert(self._resident[to_device(index, self.device)])
        if callable(augment):
            changed = apply_own(augment, batch)
            return torch.as_tensor(changed, dtype=batch.dtype, device=batch.device)
        if augment is None or not batch.is_floating_point():
            return batch
        return drop_features(flip_and_shift(batch) if batch.ndim > 2 else batch, augment)


class SparseFeatures(Features):
    """A CSR matrix."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = sparse.csr_array(matrix, dtype=np.float32)
        self.shape = self.matrix.shape

    def cut(self, index: np.ndarray, augment: Augment = None, *, training: bool = False) -> Any:
        batch = self.matrix[index]
        if callable(augment):
            batch = sparse.csr_array(apply_own(augment, batch), dtype=np.float32)
        elif augment:
            drop_entries(batch, augment)
        if self.for_own_encoder:
            return to_device(batch.toarray(), self.device)
        return to_device(SparseBatch.of(batch, training=training), self.device)


class SequenceFeatures(Features):
    """Token numbers: row i is ``ids[starts[i]:][:lengths[i]]``. An empty row is the last token."""

    def __init__(
        self, ids: np.ndarray, starts: np.ndarray, lengths: np.ndarray, n_tokens: int
    ) -> None:
        self.ids, self.starts, self.lengths = ids, starts, lengths
        self.shape = (len(starts), n_tokens)

    def cut(
        self, index: np.ndarray, augment: Augment = None, *, training: bool = False
    ) -> PackedSequence:
        lengths = self.lengths[index]
        ids = self.ids[ranges(self.starts[index], lengths)]
        if augment and not callable(augment):
            kept = torch.rand(len(ids)).numpy() >= augment
            row = np.repeat(np.arange(len(index)), lengths)
            ids, lengths = ids[kept], np.bincount(row[kept], minlength=len(index))
        padded = np.full((len(index), max(1, lengths.max())), self.shape[1] - 1)
        padded[np.arange(padded.shape[1]) < lengths[:, None]] = ids
        batch = pack_padded_sequence(
            torch.from_numpy(padded), lengths.clip(min=1).tolist(), True, enforce_sorted=False
        )
        if callable(augment):
            batch = apply_own_to_tokens(augment, batch)
        return to_device(batch, self.device)


class NamedFeatures(Features):
    """A mapping of arrays with one row for each text, as a pretrained tokenizer returns."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = {name: np.asarray(array) for name, array in arrays.items()}
        self.shape = next(iter(self.arrays.values())).shape

    def cut(self, index: np.ndarray, augment: Augment = None, *, training: bool = False) -> Any:
        batch = {name: array[index] for name, array in self.arrays.items()}
        mask = batch.get("attention_mask")
        if mask is not None:  # padding that all rows end in costs time and changes nothing
            end = 1 + np.flatnonzero(mask.any(axis=0)).max(initial=0)
            batch = {name: a[:, :end] if a.shape == mask.shape else a for name, a in batch.items()}
        batch = to_device(batch, self.device)
        return apply_own_to_tokens(augment, batch) if callable(augment) else batch
