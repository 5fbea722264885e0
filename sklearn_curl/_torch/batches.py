"""Cutting whole batches from features, augmenting them, and sending them to a device.

All corruptions draw from torch's generator, which a fit seeds.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from .._data.graph import ranges
from .._data.rows import chunks
from .._preprocessing.features import (
    DenseFeatures,
    Features,
    SequenceFeatures,
    SparseFeatures,
    TokenizerFeatures,
    n_features,
)
from ..encoders._modules import drop, dropout_factors
from ..encoders._sparse import SparseBatch
from .devices import has_room, to_device

# None, the user's function, or the share of features to drop (images are also flipped and shifted)
Augment = Callable[[Any], Any] | float | None


class Batches:
    """Features as an encoder takes them. With ``dense``, sparse rows are filled in by the batch."""

    def __init__(self, features: Features, device: torch.device, *, dense: bool = False) -> None:
        self.features, self.device, self.dense = features, device, dense
        self._resident: Tensor | None = None

    def keep_on_device(self) -> None:
        """Convert and send dense rows once, if there is room. That pays if they are read often."""
        features = self.features
        n_bytes = 4 * features.shape[0] * n_features(features)
        if isinstance(features, DenseFeatures) and has_room(self.device, n_bytes):
            parts = (features.convert(np.asarray(chunk)) for chunk in chunks(features.rows))
            self._resident = torch.cat([to_device(part, self.device) for part in parts])

    def cut(self, index: np.ndarray, augment: Augment = None, *, training: bool = False) -> Any:
        """Return these rows as one batch."""
        features = self.features
        match features:
            case DenseFeatures():
                return self._dense(features, index, augment)
            case SparseFeatures():
                return self._sparse(features, index, augment, training)
            case SequenceFeatures():
                return to_device(_packed(features, index, augment), self.device)
            case TokenizerFeatures():
                batch = to_device(_trimmed(features, index), self.device) | features.constants
                return apply_own_to_tokens(augment, batch) if callable(augment) else batch

    def _dense(self, features: DenseFeatures, index: np.ndarray, augment: Augment) -> Tensor:
        if self._resident is None:
            batch = to_device(features[index], self.device)
        else:
            batch = self._resident.index_select(0, to_device(index, self.device))
        if callable(augment):
            changed = apply_own(augment, batch)
            return torch.as_tensor(changed, dtype=batch.dtype, device=batch.device)
        if augment is None or not batch.is_floating_point():
            return batch
        return drop(flip_and_shift(batch) if batch.ndim > 2 else batch, augment)

    def _sparse(
        self, features: SparseFeatures, index: np.ndarray, augment: Augment, training: bool
    ) -> Tensor | SparseBatch:
        rows = features.matrix[index]
        if callable(augment):
            rows = sparse.csr_array(apply_own(augment, rows), dtype=np.float32)
        elif augment:
            drop_entries(rows, augment)
        batch = rows.toarray() if self.dense else SparseBatch.of(rows, training)
        return to_device(batch, self.device)


def _packed(features: SequenceFeatures, index: np.ndarray, augment: Augment) -> PackedSequence:
    lengths = features.lengths[index]
    ids = features.ids[ranges(features.starts[index], lengths)]
    if augment and not callable(augment):
        kept = torch.rand(len(ids), device="cpu").numpy() >= augment
        row = np.repeat(np.arange(len(index)), lengths)
        ids, lengths = ids[kept], np.bincount(row[kept], minlength=len(index))
    padded = np.full((len(index), max(1, lengths.max())), features.shape[1] - 1)
    padded[np.arange(padded.shape[1]) < lengths[:, None]] = ids
    batch = pack_padded_sequence(
        torch.from_numpy(padded), lengths.clip(min=1).tolist(), True, enforce_sorted=False
    )
    return apply_own_to_tokens(augment, batch) if callable(augment) else batch


def _trimmed(features: TokenizerFeatures, index: np.ndarray) -> dict[str, np.ndarray]:
    """Padding that all rows end in costs time and changes nothing."""
    batch = {name: array[index] for name, array in features.arrays.items()}
    mask = batch.get("attention_mask")
    if mask is None:
        return batch
    end = 1 + np.flatnonzero(mask.any(axis=0)).max(initial=0)
    return {name: a[:, :end] if a.shape == mask.shape else a for name, a in batch.items()}


def apply_own(augment: Callable[[Any], Any], batch: Any) -> Any:
    """Call the user's function. It may crop images and signals, but must keep rows and columns."""
    changed = augment(batch)
    shape = tuple(getattr(changed, "shape", ()))
    if len(shape) != batch.ndim or shape[:2] != batch.shape[:2]:
        raise ValueError(
            f"augment must return the changed batch, of shape {tuple(batch.shape)}; it returned "
            f"{f'shape {shape}' if shape else type(changed).__name__}."
        )
    return changed


def apply_own_to_tokens(augment: Callable[[Any], Any], batch: Any) -> Any:
    """The same for packed sequences or a tokenizer's dict, whose lengths may change."""
    changed = augment(batch)
    if not isinstance(changed, Mapping if isinstance(batch, Mapping) else type(batch)):
        raise ValueError(
            f"augment must return the changed batch, a {type(batch).__name__}; it returned "
            f"{type(changed).__name__}."
        )
    return changed


def drop_entries(batch: sparse.csr_array, rate: float) -> None:
    """Remove a share of the stored entries, in place, and scale up the others."""
    batch.data *= dropout_factors(batch.nnz, rate).numpy()
    batch.eliminate_zeros()


def flip_and_shift(batch: Tensor) -> Tensor:
    """Shift each image or signal by up to a sixteenth of its size, and mirror half the images.

    ``batch`` is (n, channels, height, width) or (n, channels, time). Edges are repeated.
    """
    n, device = len(batch), batch.device
    for axis in range(2, batch.ndim):
        size = batch.shape[axis]
        reach = size // 16
        shifts = torch.randint(-reach, reach + 1, (n, 1), device=device)
        source = (torch.arange(size, device=device) + shifts).clamp(0, size - 1)
        if axis == 3:
            source = torch.where(torch.rand(n, 1, device=device) < 0.5, source.flip(1), source)
        shape = [n] + [size if other == axis else 1 for other in range(1, batch.ndim)]
        batch = batch.gather(axis, source.view(shape).expand_as(batch))
    return batch
