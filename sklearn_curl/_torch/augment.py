"""The built-in corruptions of a batch. All draw from torch's generator, which a fit seeds."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from scipy import sparse
from torch import Tensor

from ..encoders._dropout import dropout_factors

# None, the user's function, or the share of features to drop (images are also flipped and shifted)
Augment = Callable[[Any], Any] | float | None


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
