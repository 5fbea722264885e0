"""Resolving ``keep_input``: the embedding, the input and their blends are scored among all rows.

Training memorises its rows, which then crowd a new row's nearest neighbours. Held-out rows that
meet only each other cannot show that.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd, safe_sparse_dot

from .._data.graph import SimilarityGraph, membership_of, some_pairs
from .._data.rows import take, to_numpy, unit_length
from .._model.model import OWN, SKETCH_WIDTH, FitResult, KeptInput
from .._preprocessing.features import subset
from .._torch.batches import Batches
from .._torch.network import Network
from .._utils.rules import is_auto
from .data import TrainingData
from .ranking import losses_at_best_scale, reciprocal_rank

SHARES = (0.0, 0.25, 0.5, 0.7, 0.85, 1.0)
_MAX_PAIRS = 200
_MAX_RIVALS = 4096
# Of partners on opposite sides. Chance is a half; two shops' listings had 0.83 to 0.94.
_TWO_SIDED = 0.75

_NEAR_THE_INPUT = 0.85  # where nothing can be validated
_FEW_PAIRS = 100  # of which a tenth are too few to validate on
# Held-out parts would ask for the input, whose rare words find their documents but sort none. So a
# rule gives its share: from 60 documents the input alone did best, and from 300 an even blend.
_ENOUGH_DOCUMENTS, _LEAST_SHARE = 600, 0.2
_ERRORS = 1.0  # by how many standard errors a blend must beat the input alone
# The input's columns make the output many times wider, so they must lower the loss by this many
# bits or, of a loss as small as that of record matching, by this share.
_WORTH_THE_WIDTH = 0.15, 0.12


def compare_blends(
    network: Network,
    batches: Batches,
    graph: SimilarityGraph,
    held: SimilarityGraph,
    digests: np.ndarray,
) -> list[dict[str, float]]:
    """For each share of the input: the rank and the loss of held-out partners among other rows."""
    rng = np.random.default_rng(0)
    pairs = some_pairs(held, _MAX_PAIRS)
    rivals = rng.choice(len(digests), min(len(digests), _MAX_RIVALS), replace=False)
    known = some_pairs(graph, 2 * _MAX_PAIRS)
    known = known[~np.isin(known, held.members).any(axis=1)]
    rows = np.unique(np.concatenate([pairs.ravel(), rivals, known.ravel()]))
    is_no_rival = _related(graph, digests, pairs.ravel(), rivals)
    pairs, rivals, known = (np.searchsorted(rows, part) for part in (pairs, rivals, known))
    anchors, partners = pairs.ravel(), pairs[:, ::-1].ravel()

    learned = to_numpy(network.embed(batches, rows, normalize=True))
    kept = unit_length(network.preprocessor.as_matrix(subset(batches.features, rows)))
    side = _sides(kept, known)
    if np.mean(side[anchors] != side[partners]) >= _TWO_SIDED:
        is_no_rival |= side[partners, None] != side[rivals]
    margins = []
    for Z in (learned, kept):
        cosines = safe_sparse_dot(Z[anchors], Z.T, dense_output=True)
        positive = cosines[np.arange(len(anchors)), partners]
        margins.append(torch.from_numpy(cosines[:, rivals] - positive[:, None]))

    report, losses, scale = [], [], 7
    for share in SHARES:
        blend = (
            margins[0]
            .lerp(margins[1], share)
            .masked_fill_(torch.from_numpy(is_no_rival), -math.inf)
        )
        above, level = (np.count_nonzero(blend.numpy() > edge, axis=1) for edge in (1e-6, -1e-6))
        own_losses, scale = losses_at_best_scale(blend, scale)
        losses.append(own_losses)
        score = reciprocal_rank(above, level - above)
        report.append({"keep_input": share, "score": score, "loss": float(losses[-1].mean())})
    for entry, own_losses in zip(report, losses, strict=True):
        by_pair = (own_losses - losses[-1]).reshape(-1, 2).mean(axis=1)
        entry["error"] = float(by_pair.std() / math.sqrt(len(pairs)))
    return report


def _sides(X: Any, pairs: np.ndarray) -> np.ndarray:
    """Split the rows along the direction in which the two rows of a pair differ most.

    Pairs that join two sources, such as two shops or questions and answers, fall apart there. A
    search then looks in the other source alone, so only its rows are rivals.
    """
    if not len(pairs):
        return np.zeros(X.shape[0], bool)
    direction = randomized_svd(X[pairs[:, 0]] - X[pairs[:, 1]], 1, n_oversamples=3, random_state=0)[
        2
    ][0]
    position = X @ direction
    return position > np.median(position[pairs])


def _related(
    graph: SimilarityGraph, digests: np.ndarray, anchors: np.ndarray, rivals: np.ndarray
) -> np.ndarray:
    """Mark the rivals that are an anchor's copies, or known to be similar to it."""
    wanted, place = np.unique(digests[np.concatenate([anchors, rivals])], return_inverse=True)
    items = np.searchsorted(wanted[:-1], digests)
    items[wanted[items] != digests] = len(wanted)  # all other rows share one column
    units = membership_of(graph, items, len(wanted) + 1).tocsc()
    own, others = place[: len(anchors)], place[len(anchors) :]
    return ((units[:, own].T @ units[:, others]).toarray() > 0) | (own[:, None] == others)


def with_kept_input(result: FitResult, share: float, data: TrainingData) -> FitResult:
    model = result.model
    if share:
        preprocessor = model.preprocessor
        first = preprocessor.transform(preprocessor.conform(take(data.supervision.rows, slice(1))))
        width = min(preprocessor.as_matrix(first).shape[1], SKETCH_WIDTH)
        model = replace(model, kept=KeptInput(share, width))
    return replace(result, model=model, best_params={**result.best_params, "keep_input": share})


def resolve(
    keep_input: Any,
    result: FitResult,
    data: TrainingData,
    previous: FitResult | None,
    streamed: bool,
) -> float:
    """Give the share of the input. Training that goes on keeps the width of its output."""
    parameters, model, given = data.parameters, result.model, data.supervision
    if not is_auto(keep_input):
        return float(keep_input)
    if previous is not None:
        return previous.model.kept.share if previous.model.kept else 0.0
    is_fixed = not is_auto(parameters.n_components) or model.encoder.name == OWN
    if streamed or is_fixed or not (parameters.normalize and model.preprocessor.has_geometry):
        return 0.0
    if given.parts is not None:
        share = round(1 - len(given.graph) / _ENOUGH_DOCUMENTS, 1)
        return share if share > _LEAST_SHARE else 0.0
    if result.blends:
        return choose_share(result.blends)
    is_small = given.graph.block_counts(1).sum() < _FEW_PAIRS
    return _NEAR_THE_INPUT if given.noisy or is_small else 0.0


def choose_share(blends: list[dict[str, float]]) -> float:
    """Take the blend with the least loss, with its doubt counted against it."""
    costs = {blend["keep_input"]: blend["loss"] + _ERRORS * blend["error"] for blend in blends}
    bits, share = _WORTH_THE_WIDTH
    costs[0.0] -= min(bits, share * blends[0]["loss"])
    return min(costs, key=costs.__getitem__)
