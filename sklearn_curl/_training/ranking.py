"""How well an encoder recognises the partners of rows that it was not trained on."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from scipy.special import digamma
from torch import Tensor, nn

from .._data.graph import SimilarityGraph
from .._data.rows import to_numpy
from .._model.model import KeptInput
from .._preprocessing.features import subset
from .._torch.batches import Augment, Batches
from .._torch.devices import private_generator, to_device
from .._torch.network import Network, unit_rows
from .objective import Objective, block_similarities
from .sampler import BatchStructure, Sampler

N_CANDIDATES = 100
MAX_ROWS = 20_000
_SCALES = 2 ** np.arange(0, 6.5, 0.5)


@dataclass
class ValidationResult:
    """An encoder's results on held-out rows."""

    score: float  # mean reciprocal rank of a row's partner
    chance_score: float
    signal: float  # by how many standard errors partners rank above chance
    losses: np.ndarray  # of each row against its whole block, at the scale that suits the encoder
    n_blocks: int
    temperature: float = math.nan  # the inverse of that scale
    objective: float = math.nan  # the training loss on these rows, if it was asked for

    @property
    def loss(self) -> float:
        """What tuning minimises. It is as comparable as the score, and much less noisy."""
        return float(self.losses.mean())

    def error_against(self, other: "ValidationResult") -> float:
        """The standard error of the difference between the two losses."""
        return float(np.std(self.losses - other.losses) / math.sqrt(self.n_blocks))


class RankingTasks:
    """Fixed, seeded ranking tasks over some linked rows.

    With ``corruption``, each row is linked to itself, and its two copies are corrupted. With
    ``kept``, the input stands beside the embedding.
    """

    def __init__(
        self,
        source: Batches,
        graph: SimilarityGraph,
        corruption: Augment = None,
        kept: KeptInput | None = None,
    ) -> None:
        self.source, self.graph, self.corruption = source, graph, corruption
        self.kept = kept
        self._dealt: list[tuple[np.ndarray, BatchStructure]] = []
        self._pairs, self._blocks = (self._deal(self._ranking(b)) for b in (1, None))

    def _ranking(self, block_size: int | None) -> Sampler:
        counts = self.graph.block_counts(block_size)
        n_negatives = max(1, min(N_CANDIDATES - 1, int(counts.sum() - counts.max())))
        return Sampler(self.graph, 1024, block_size, n_negatives)

    def _deal(self, sampler: Sampler) -> list[tuple[np.ndarray, BatchStructure]]:
        batches, n_rows = [], 0
        for rows, structure in sampler.deal(0):
            batches.append((rows, to_device(structure, self.source.device)))
            n_rows += len(rows)
            if n_rows >= MAX_ROWS:
                break
        return batches

    def _embed(self, network: Network, rows: np.ndarray) -> Tensor:
        """The encoder's raw output or, with a kept input, the whole embedding."""
        if self.corruption is not None:
            parts = np.array_split(rows, -(-len(rows) // network.rows_at_once))
            with private_generator(self.source.device, 0):
                cuts = (self.source.cut(part, self.corruption) for part in parts)
                return network.embed_each(cuts, normalize=False)
        distinct, position = np.unique(rows, return_inverse=True)
        Z = network.embed(self.source, distinct, network.normalize and self.kept is not None)
        if self.kept is not None:
            X = network.preprocessor.as_matrix(subset(self.source.features, distinct))
            both = np.empty((len(Z), Z.shape[1] + self.kept.width), np.float32)
            self.kept.join(to_numpy(Z), X, both)
            Z = to_device(both, Z.device)
        return Z.index_select(0, to_device(position, Z.device))

    @torch.no_grad()
    def evaluate(
        self,
        network: Network,
        weights: np.ndarray | None = None,
        training: tuple[Objective, Sampler] | None = None,
    ) -> ValidationResult:
        """With ``training``, also compute its objective. Every call must have the same sampler."""
        if training and not self._dealt:
            self._dealt = self._deal(training[1])
        ranked, dealt = self._pairs + self._blocks, self._dealt if training else []
        rows = [rows for rows, _ in ranked + dealt]
        parts = self._embed(network, np.concatenate(rows)).split([*map(len, rows)])
        is_raw = network.normalize and (self.kept is None or self.corruption is not None)
        margins = [
            _margins(unit_rows(Z) if is_raw else Z, structure)
            for Z, (_, structure) in zip(parts, ranked, strict=False)
        ]
        result = self._summarise(margins, weights)
        if training:
            embedded = zip(parts[len(ranked) :], dealt, strict=True)
            values = [training[0](Z, structure) for Z, (_, structure) in embedded]
            result.objective = float(torch.stack(values).mean())
        return result

    def _summarise(self, margins: list[Tensor], weights: np.ndarray | None) -> ValidationResult:
        pairs, blocks = (
            torch.cat(margins[: len(self._pairs)]),
            torch.cat(margins[len(self._pairs) :]),
        )
        n_blocks = sum(len(structure.sizes) for _, structure in self._blocks)

        above, tied, n_negatives = _standing(pairs)
        anchors = np.concatenate([rows for rows, _ in self._pairs])
        score = reciprocal_rank(above, tied, None if weights is None else weights[anchors])
        chance = reciprocal_rank(np.zeros_like(above), n_negatives)
        above, tied, n_negatives = _standing(blocks)
        lead = np.mean((n_negatives / 2 - above - tied / 2) / np.maximum(n_negatives, 1))
        signal = float(lead * math.sqrt(12 * n_blocks))  # a random rank has variance 1/12
        losses, place = losses_at_best_scale(blocks)
        return ValidationResult(score, chance, signal, losses, n_blocks, float(1 / _SCALES[place]))


def _margins(Z: Tensor, structure: BatchStructure) -> Tensor:
    """By how much each negative beats the positive. Rounding must not break a tie."""
    positive, negatives = block_similarities(Z, structure)
    margins = (negatives - positive[:, None]) / Z.square().sum(dim=1).mean().clamp(min=1e-30)
    return margins.masked_fill(margins.abs() < 1e-6, 0).nan_to_num(1e3, 1e3, -math.inf).cpu()


def _standing(margins: Tensor) -> tuple[np.ndarray, ...]:
    values = margins.numpy()
    return tuple(mask.sum(axis=1) for mask in (values > 0, values == 0, values > -math.inf))


def reciprocal_rank(
    above: np.ndarray, tied: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean of 1 / rank, with ties broken at random. The digammas are harmonic numbers."""
    expected = (digamma(above + tied + 2) - digamma(above + 1)) / (tied + 1)
    return float(np.average(expected, weights=weights))


def losses_at_best_scale(margins: Tensor, start: int = 6) -> tuple[np.ndarray, int]:
    """The logistic losses in bits, and the place of their scale among `_SCALES`.

    Their mean is convex in the scale, so climb from ``start`` until it rises.
    """
    top = margins.amax(dim=1).nan_to_num(neginf=0)
    below, buffer = margins - top[:, None], torch.empty_like(margins)

    @cache
    def losses(place: int) -> Tensor:  # logsumexp, which would find the maxima anew for each scale
        sums = torch.mul(below, _SCALES[place], out=buffer).exp_().sum(dim=1)
        return nn.functional.softplus(sums.log() + _SCALES[place] * top)

    best = start
    for step in (1, -1):
        while 0 <= best + step < len(_SCALES) and losses(best + step).mean() <= losses(best).mean():
            best += step
        if best != start:
            break
    return losses(best).numpy() / math.log(2), best
