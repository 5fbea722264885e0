"""From a batch's embeddings to its loss: block means, similarities and masks."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .._torch.devices import computes_in_bfloat16
from .._torch.network import unit_rows
from ..losses import LogisticLoss
from .merging import CentreBatch
from .sampler import BatchStructure

_LARGE_PRODUCT = 2**24  # multiplications; below this, converting costs what bfloat16 saves
_LEAST_TEMPERATURE = 0.03  # bfloat16 moves a cosine by up to 0.002, and a logit by that over this


def _block_sums(values: Tensor, structure: BatchStructure, weights: Tensor | None = None) -> Tensor:
    rows = torch.arange(len(values), device=values.device)
    starts = structure.sizes.cumsum(0) - structure.sizes
    return nn.functional.embedding_bag(rows, values, starts, mode="sum", per_sample_weights=weights)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(dim=-1)


def _column_of_dots(left: Tensor, right: Tensor) -> Tensor:
    """`_dot` with no temporary. With ``right[:, :, None]``, a CPU takes four times as long."""
    return (left[:, None] @ right[:, None].mT)[:, 0]


def _mask(logits: Tensor, structure: BatchStructure) -> Tensor:
    return logits.index_put_(tuple(structure.excluded), logits.new_full((), -math.inf))


def block_similarities(Z: Tensor, structure: BatchStructure) -> tuple[Tensor, Tensor]:
    """Each row's dot product with the mean of the rest of its block, and with its negatives."""
    rest = _block_sums(Z, structure).index_select(0, structure.block) - Z
    positive = _dot(Z, rest) / (structure.sizes[structure.block] - 1)
    return positive, _negative_similarities(
        Z, _block_sums(Z, structure, structure.shares.to(Z)), structure
    )


def _negative_similarities(Z: Tensor, means: Tensor, structure: BatchStructure) -> Tensor:
    chosen = structure.negatives
    if chosen is None:
        return _mask(Z @ means.T, structure)
    if 64 * chosen.shape[1] < len(means):  # below this, k gathers beat the whole product
        negatives = _dot(Z[:, None], nn.functional.embedding(chosen, means))
    else:
        negatives = (Z @ means.T).gather(1, chosen)
    return negatives.masked_fill(chosen == structure.block[:, None], -math.inf)


def _pair_similarities(Z: Tensor, structure: BatchStructure) -> tuple[Tensor, Tensor]:
    """The same for each pair of rows in a block, with the negative rows pooled into one."""
    anchor, partner = structure.partners
    logits = Z @ Z.T
    if structure.negatives is None:
        hidden = _mask(Z.new_zeros(len(Z), len(structure.sizes)), structure)
        negatives = logits + hidden.index_select(1, structure.block)
    else:
        first_rows = (structure.sizes.cumsum(0) - structure.sizes)[structure.negatives]
        is_own = structure.negatives == structure.block[:, None]
        negatives = logits.gather(1, first_rows).masked_fill(is_own, -math.inf)
    pooled = negatives.clamp(min=torch.finfo(Z.dtype).min).logsumexp(dim=1, keepdim=True)
    return logits.flatten().gather(0, anchor * len(Z) + partner), pooled.index_select(0, anchor)


def _product_dtype(Z: Tensor, n_blocks: int, temperature: float, unit: bool) -> torch.dtype:
    """Large products of unit vectors take a third of the time in bfloat16, and train as well."""
    is_safe = unit and temperature >= _LEAST_TEMPERATURE and Z.dtype == torch.float32
    pays = Z.numel() * n_blocks >= _LARGE_PRODUCT and computes_in_bfloat16(Z.device)
    return torch.bfloat16 if is_safe and pays else Z.dtype


class _FusedLogistic(torch.autograd.Function):
    """The logistic loss against all other blocks, with the gradient written out.

    It is `LogisticLoss` of `block_similarities`, in three matrix products and one buffer of
    rows × blocks. Autograd would allocate and walk that buffer several times over.
    """

    @staticmethod
    def forward(
        ctx: Any, raw: Tensor, structure: BatchStructure, temperature: float, unit: bool
    ) -> Tensor:
        inverse_length = 1 / torch.linalg.vector_norm(raw, dim=1, keepdim=True).clamp(min=1e-12)
        Z = raw * inverse_length if unit else raw
        own, shares = structure.block[:, None], structure.shares.to(Z)
        n_rest = (structure.sizes[own] - 1).to(Z)
        sums, means = _block_sums(Z, structure), _block_sums(Z, structure, shares) / temperature
        rest = sums.index_select(0, structure.block).sub_(Z)
        positive = _column_of_dots(Z, rest) / (n_rest * temperature)

        dtype = _product_dtype(Z, len(means), temperature, unit)
        anchors, means = Z.to(dtype), means.to(dtype)
        logits = _mask((anchors @ means.T).to(Z), structure).scatter_(1, own, positive)
        log_p = torch.log_softmax(logits, dim=1, out=logits)
        own_log_p = log_p.gather(1, own)
        ctx.state = Z, anchors, inverse_length, rest, means, log_p, own_log_p, n_rest
        ctx.structure, ctx.temperature, ctx.unit = structure, temperature, unit
        return -own_log_p.mean() / math.log(2)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        Z, anchors, inverse_length, rest, means, log_p, own_log_p, n_rest = ctx.state
        structure, block = ctx.structure, ctx.structure.block
        del ctx.state
        p = log_p.exp_().scatter_(1, block[:, None], 0.0).to(means)
        pull = own_log_p.expm1() / (n_rest * ctx.temperature)

        gradient = rest.mul_(pull).addcmul_(Z, pull, value=-1).add_(p @ means)  # as an anchor
        spread = _block_sums(Z, structure, pull[:, 0]).index_select(0, block)
        gradient += spread  # as a positive
        torch.index_select((p.T @ anchors).to(Z) / ctx.temperature, 0, block, out=spread)
        gradient.addcmul_(spread, structure.shares[:, None])  # as a negative

        scale = upstream / (len(Z) * math.log(2))
        if ctx.unit:
            gradient.addcmul_(Z, _column_of_dots(Z, gradient), value=-1)
            scale = scale * inverse_length.masked_fill(inverse_length >= 1e12, 0)
        return gradient.mul_(scale), None, None, None


class Objective(nn.Module):
    """The loss of a batch, from the encoder's raw output and the batch's layout."""

    def __init__(self, loss: nn.Module, temperature: float, normalize: bool) -> None:
        super().__init__()
        self.loss, self.temperature, self.normalize = loss, temperature, normalize

    def forward(self, raw: Tensor, structure: BatchStructure | CentreBatch) -> Tensor:
        if isinstance(structure, CentreBatch):
            return self._checked(*structure.similarities(unit_rows(raw) / self.temperature))
        by_block, own = structure.partners is None, structure.non_matches
        is_plain = by_block and structure.negatives is None and own is None
        if is_plain and type(self.loss) is LogisticLoss:
            return _FusedLogistic.apply(raw, structure, self.temperature, self.normalize)
        Z = (unit_rows(raw) if self.normalize else raw) / math.sqrt(self.temperature)
        Z, others = Z[: len(structure.block)], Z[len(structure.block) :]
        positive, negatives = (block_similarities if by_block else _pair_similarities)(Z, structure)
        if own is not None:
            more = _dot(Z[:, None], nn.functional.embedding(own.clamp(min=0), others))
            more = more.masked_fill(own < 0, -math.inf)
            more = more if by_block else more.index_select(0, structure.partners[0])
            negatives = torch.cat([negatives, more], dim=1)
        return self._checked(positive, negatives)

    def _checked(self, positive: Tensor, negatives: Tensor) -> Tensor:
        loss = self.loss(positive, negatives)
        if not isinstance(loss, Tensor) or loss.ndim:
            raise ValueError("loss must map (positive, negatives) to a scalar tensor: take a mean.")
        return loss
