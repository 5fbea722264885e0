"""Whether mirroring pictures would erase something that the rows of a group share.

The part of a picture's features that changes sign in a mirror is all that mirroring erases. Half of
the groups give the direction in which partners agree most on that part, as a linear encoder's
spectral start does, and the other half say how much they agree. Nothing is trained.
"""

import numpy as np
import torch
from scipy.linalg import eigh
from sklearn.utils import gen_batches
from torch import Tensor
from torch.nn import functional

from .._data.graph import SimilarityGraph, some_pairs
from .._preprocessing.features import DenseFeatures, n_features

_MOST_PAIRS = 1000  # of each half
_SIDE, _GRID, _N_FILTERS = 32, 6, 32  # pixels that are looked at, and the size of their features
_VALUES_AT_ONCE = 2**18
_RIDGE = 0.1  # beside variances of 2, so that a few hundred pairs find a direction
# Partners correlate by less than 0.1 on CIFAR-100, and by more than 0.6 on digits and arrows.
_MOST_CORRELATION = 0.3
_ERRORS = 2  # Too few groups show nothing, and then pictures are not mirrored.


def may_mirror(features: DenseFeatures, graph: SimilarityGraph) -> bool:
    rng = np.random.default_rng(0)
    halves = np.array_split(rng.permutation(len(graph)), 2)
    filters = torch.from_numpy(rng.standard_normal((_N_FILTERS, features.shape[1], 5, 5), "f4"))
    (left, right), held = (
        [_odd_part(features, rows, filters) for rows in some_pairs(half, _MOST_PAIRS).T]
        for half in map(graph.subset, halves)
    )
    centre, scales = (left + right).mean(axis=0) / 2, np.vstack([left, right]).std(axis=0)
    left, right, *held = ((side - centre) / scales.clip(min=1e-4) for side in (left, right, *held))
    shared, total = left.T @ right, (left.T @ left + right.T @ right) / len(left)
    direction = eigh(shared + shared.T, total + _RIDGE * np.eye(len(total)))[1][:, -1]
    one, other = (side @ direction for side in held)
    correlation = 2 * one @ other / max(one @ one + other @ other, 1e-12)
    return bool(correlation + _ERRORS / np.sqrt(len(one)) < _MOST_CORRELATION)


def _odd_part(features: DenseFeatures, rows: np.ndarray, filters: Tensor) -> np.ndarray:
    parts = []
    for some in gen_batches(len(rows), 1 + _VALUES_AT_ONCE // n_features(features)):
        pictures = torch.from_numpy(features[rows[some]].astype(np.float32))
        height, width = (min(side, _SIDE) for side in pictures.shape[2:])
        pictures = functional.adaptive_avg_pool2d(pictures, (height, width))
        parts.append(_describe(pictures, filters) - _describe(pictures.flip(3), filters))
    return torch.cat(parts).double().numpy()


def _describe(pictures: Tensor, filters: Tensor) -> Tensor:
    """Where things are, on a coarse grid, and which random patterns occur anywhere."""
    grid = functional.adaptive_avg_pool2d(pictures, _GRID)[..., : _GRID // 2]
    maps = functional.conv2d(pictures, filters, padding=2).relu_()
    return torch.cat([grid.flatten(1), maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))], dim=1)
