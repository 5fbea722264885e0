"""The product of sparse rows and weights, whose gradient covers the touched weights only."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

_PIECE = 2**20  # values; a tensor of this size comes from memory that is in use already


class Bags(NamedTuple):
    """The three arrays of a CSR matrix."""

    indices: Tensor
    indptr: Tensor
    values: Tensor

    @classmethod
    def of(cls, indices: np.ndarray, indptr: np.ndarray, values: np.ndarray) -> "Bags":
        arrays = (indices, indptr.astype(indices.dtype, copy=False), values)
        return cls(
            *(torch.from_numpy(np.require(array, requirements=("C", "W"))) for array in arrays)
        )

    def pieces(self, size: int) -> Iterator[tuple[slice, "Bags"]]:
        for start in range(0, len(self.indptr) - 1, size):
            indptr = self.indptr[start : start + size + 1]
            entries = slice(int(indptr[0]), int(indptr[-1]))
            piece = Bags(self.indices[entries], indptr - indptr[0], self.values[entries])
            yield slice(start, start + size), piece

    def __matmul__(self, dense: Tensor) -> Tensor:
        return nn.functional.embedding_bag(
            self.indices,
            dense.detach(),
            self.indptr,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )


class SparseBatch(NamedTuple):
    """Sparse rows and, for training, the non-empty rows of their transpose.

    The transpose is built on the host, since its size depends on the data and a device would
    have to be waited for. If there is a ``step``, it gets the gradient, some rows and their values
    at a time, and the weight gets none.
    """

    rows: Bags
    columns: Bags | None = None
    touched: Tensor | None = None
    step: Callable[[Tensor, Tensor], None] | None = None

    @classmethod
    def of(cls, matrix: sparse.csr_array, training: bool = False) -> "SparseBatch":
        rows = Bags.of(matrix.indices, matrix.indptr, matrix.data)
        if not training:
            return cls(rows)
        transposed = matrix.tocsc()
        touched = np.flatnonzero(np.diff(transposed.indptr))
        indptr = np.append(transposed.indptr[touched], transposed.indptr[-1])
        columns = Bags.of(transposed.indices, indptr, transposed.data)
        return cls(rows, columns, torch.from_numpy(touched))


def row_gradient(rows: Tensor, values: Tensor, shape: torch.Size) -> Tensor:
    """Wrap the gradient of some sorted, distinct rows of a matrix as a sparse tensor."""
    return torch.sparse_coo_tensor(
        rows[None], values, shape, check_invariants=False, is_coalesced=True
    )


class SparseProduct(torch.autograd.Function):
    """``batch @ weight``, with a sparse gradient."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, batch: SparseBatch) -> Tensor:
        ctx.batch, ctx.shape = batch, weight.shape
        return batch.rows @ weight

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, None]:
        batch, gradient = ctx.batch, gradient.contiguous()
        if batch.step is None:
            return row_gradient(batch.touched, batch.columns @ gradient, ctx.shape), None
        for rows, piece in batch.columns.pieces(max(1, _PIECE // gradient.shape[1])):
            batch.step(batch.touched[rows], piece @ gradient)
        return None, None
