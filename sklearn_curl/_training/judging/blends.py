"""Judging the embedding, the input and their blends as they are used: among all rows.

Training memorises its rows, which then crowd a new row's nearest neighbours. Held-out rows that
meet only each other cannot show that.
"""

import math
from typing import Any

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd, safe_sparse_dot

from ..._data.graph import SimilarityGraph, membership_of, some_pairs
from ..._data.rows import to_numpy, unit_length
from ..._preprocessing.features import subset
from ..._torch.batches import Batches
from ..._torch.network import Network
from .validation import losses_at_best_scale, reciprocal_rank

SHARES = (0.0, 0.25, 0.5, 0.7, 0.85, 1.0)
_MAX_PAIRS = 200
_MAX_RIVALS = 4096
# Of partners on opposite sides. Chance is a half; two shops' listings had 0.83 to 0.94.
_TWO_SIDED = 0.75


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
