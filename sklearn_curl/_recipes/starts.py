"""Starting weights for a linear encoder of dense input."""

import math

import numpy as np
import torch
from scipy import linalg
from torch import Tensor

from .._data.graph import SimilarityGraph
from .._preprocessing.features import DenseFeatures

MAX_FEATURES = 2048  # the eigenproblems are cubic in this
_MAX_ROWS, _MAX_VALUES = 2**15, 2**24  # of the sample that moments come from
_RIDGE = 0.1


def _sample(features: DenseFeatures, graph: SimilarityGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return some blocks' rows as vectors, and the blocks' sizes."""
    rng = np.random.default_rng(0)
    n_rows = min(_MAX_ROWS, _MAX_VALUES // math.prod(features.shape[1:]))
    if len(graph) > n_rows:  # cutting millions of groups into blocks would be a fit's memory peak
        graph = graph.subset(rng.choice(len(graph), n_rows, replace=False))
    blocks = graph.blocks(None, rng)
    ends = np.cumsum(blocks.sizes)
    n_blocks = max(2, np.searchsorted(ends, n_rows, "right"))
    rows = features[blocks.rows[: ends[:n_blocks][-1]]]
    return rows.reshape(len(rows), -1).astype(np.float64), blocks.sizes[:n_blocks]


def spectral_weights(X: np.ndarray, sizes: np.ndarray, ridge: float) -> np.ndarray:
    """The linear map that minimises the spectral loss, its best direction first.

    With S = E[x xᵀ] and A = E[x x⁺ᵀ], its columns are the solutions of A v = λ S v, times √λ.
    ``X`` holds consecutive blocks of these sizes; ``ridge`` is a share of S's mean eigenvalue.
    """
    partners = np.repeat(np.add.reduceat(X, np.cumsum(sizes) - sizes), sizes, axis=0)
    partners -= X
    partners /= np.repeat(sizes - 1, sizes)[:, None]
    A, S = X.T @ partners / len(X), X.T @ X / len(X)
    S[np.diag_indices_from(S)] += ridge * (np.trace(S) / len(S) or 1)
    values, vectors = linalg.eigh(A, S)
    # A direction with no weight at all would get no gradient either.
    return (vectors * np.sqrt(values.clip(min=1e-4)))[:, ::-1]


def linear_start(
    start: str, features: DenseFeatures, graph: SimilarityGraph, random: Tensor
) -> Tensor:
    """Return weights in place of the ``random`` projection.

    "projection" keeps the geometry exactly if the output is wide enough, and else keeps the
    directions of most variance.
    """
    n_features, n_components = random.shape
    if start == "projection" and n_components >= n_features:
        return torch.linalg.qr(random.T)[0].T
    X, sizes = _sample(features, graph)
    if start == "projection":
        weights = linalg.eigh(X.T @ X)[1][:, ::-1][:, :n_components]
    else:
        weights = spectral_weights(X, sizes, _RIDGE)[:, :n_components]
        weights = weights * np.sqrt(min(n_features, n_components)) / np.linalg.norm(weights)
    # A solver may give either sign, and the same seed must give the same weights.
    weights = weights * np.sign(
        weights[np.abs(weights).argmax(axis=0), np.arange(weights.shape[1])]
    )
    result = 0.01 * random
    result[:, : weights.shape[1]] = torch.from_numpy(weights.astype(np.float32))
    return result
