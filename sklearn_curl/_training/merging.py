"""Joining the groups that look like one hidden class.

The paper's bound has a term for negatives of the anchor's own class, and tightens as blocks grow.
Joined groups are no longer each other's negatives, and their rows are dealt into common blocks, so
a network can no longer memorise which rows came together.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, ward
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches
from torch import Tensor, nn

from .._data.graph import Groups
from .._data.ids import one_hot
from .._data.rows import squared_norms, unit_length
from .._torch.devices import to_device
from .._torch.network import unit_rows
from .optimizer import HybridOptimizer

# Joining two sets of rows of one class raises their sum of squares by one row's variance on
# average, and by a few at most. This limit leaves 150 to 270 clusters of CIFAR-100's 100 classes.
_MOST_VARIANCES = 6.0
_MAX_CLUSTERED = 6000  # groups; Ward's method keeps all their distances
_ROUNDS = 3  # of k-means, which mends Ward's early choices and adds the other groups
_N_PAIRS = 8192
# Of what the rows of one group share, joined groups share all if the groups are random draws from
# classes, and nothing if each is a class. The limit lies between, on the side of not merging.
_LEAST_EXPLAINED = 0.6

# More neighbours than a class has documents cost 2 points, so a small corpus gets fewer.
_NEIGHBOURS, _GROUPS_A_NEIGHBOUR = 10, 250
_BUCKET_GROUPS = 8192  # that are searched together, so that the time grows as the groups do

Vectors = Callable[[np.ndarray], Any]  # from row numbers to a matrix

_RATE = 0.003  # on CIFAR-100, centres that learn beat running means by 3 points


class Merge(NamedTuple):
    """The joined groups, and the sum of each one's embeddings."""

    graph: Groups
    sums: np.ndarray


def merge(groups: Groups, embed: Vectors, read: Vectors | None, least: int) -> Merge | None:
    """Join groups, if that at least halves their number and leaves ``least`` of them.

    With ``read``, the input must agree.
    """
    means, variance = means_and_variance(groups, embed)
    cluster = np.unique(cluster_means(means, variance, groups.sizes), return_inverse=True)[1]
    if not least <= cluster.max() + 1 <= len(groups) / 2:
        return None
    if read is not None and not are_interchangeable(groups, cluster, read):
        return None
    sums = one_hot(cluster).T @ (means * groups.sizes[:, None])
    return Merge(groups.joined(cluster), sums.astype(np.float32))


def among_neighbours(groups: Groups, embed: Vectors, rng: np.random.Generator) -> Groups:
    """Move each row to a random one of the groups that are nearest to its own, or leave it there.

    The parts of a document then meet those of others on its topic. From five labels a class, that
    gained over a point on posts, and a little on reviews, articles and dialogues.
    """
    means = unit_length(means_and_variance(groups, embed)[0])
    n_buckets = -(-len(groups) // _BUCKET_GROUPS)
    n_near = min(len(groups) // _GROUPS_A_NEIGHBOUR, -(-_NEIGHBOURS // n_buckets))
    nearest = np.empty((len(groups), 1 + n_near), int)
    for bucket in np.array_split(rng.permutation(len(groups)), n_buckets):
        search = NearestNeighbors(n_neighbors=1 + n_near, algorithm="brute").fit(means[bucket])
        nearest[bucket] = bucket[search.kneighbors(means[bucket], return_distance=False)]
    own = np.repeat(np.arange(len(groups)), groups.sizes)
    moved = Groups.from_codes(nearest[own, rng.integers(1 + n_near, size=len(own))])
    return Groups(groups.members[moved.members], moved.offsets)


def cluster_means(means: np.ndarray, variance: float, sizes: np.ndarray) -> np.ndarray:
    """Number the groups, alike for those whose means differ by little more than chance."""
    limit = _MOST_VARIANCES * variance
    sample = means[np.random.default_rng(0).permutation(len(means))[:_MAX_CLUSTERED]]
    height = np.sqrt(2 * limit * np.mean(1 / sizes))
    cluster = fcluster(ward(sample), height, "distance")
    for _ in range(_ROUNDS):
        members = one_hot(np.unique(cluster, return_inverse=True)[1]).T
        centers = members @ sample / members.sum(axis=1)[:, None]
        (cluster, distance), sample = pairwise_distances_argmin_min(means, centers), means
    is_far = sizes * distance**2 > limit
    return np.where(is_far, -1 - np.arange(len(means)), cluster)


def means_and_variance(groups: Groups, embed: Vectors) -> tuple[np.ndarray, float]:
    """Each group's mean, and the variance within groups. Only some rows are held at a time."""
    means, squares = [], 0.0
    for part in gen_batches(len(groups), max(1, 20_000 * len(groups) // groups.n_anchors)):
        some = groups.subset(np.arange(part.start, part.stop))
        Z = embed(some.members)
        means.append(np.add.reduceat(Z, some.offsets[:-1]) / some.sizes[:, None].astype(Z.dtype))
        Z -= np.repeat(means[-1], some.sizes, axis=0)
        squares += float(squared_norms(Z).sum())
    return np.concatenate(means), squares / (groups.n_anchors - len(groups))


def are_interchangeable(groups: Groups, cluster: np.ndarray, read: Vectors) -> bool:
    """Whether, in the input, rows of joined groups are nearly as alike as rows of one group.

    Where each group is a thing of its own, such as the photos of one object, they are not. The
    embedding cannot show that, since it may just not have learned to tell them apart yet.
    """
    rng = np.random.default_rng(0)
    clusters = Groups.from_codes(cluster)
    own, joined = _two_members(clusters, _draw_by_size(clusters, rng), rng)
    anchors, partners = _two_members(groups, own, rng)
    mates = _two_members(groups, joined, rng)[0]
    strangers = rng.choice(groups.members, _N_PAIRS)
    products = np.zeros(3)
    for part in gen_batches(_N_PAIRS, 256):
        X = read(anchors[part])
        products += [(X * read(rows[part])).sum() for rows in (partners, mates, strangers)]
    group_gain, cluster_gain = products[:2] - products[2]
    return bool(cluster_gain > _LEAST_EXPLAINED * group_gain > 0)


def _draw_by_size(groups: Groups, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(groups), _N_PAIRS, p=groups.sizes / groups.n_anchors)


def _two_members(groups: Groups, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw two different members of each chosen group."""
    sizes = groups.sizes[chosen]
    first = rng.integers(sizes)
    return groups.members[
        groups.offsets[chosen] + [first, (first + rng.integers(1, sizes)) % sizes]
    ]


class CentreBatch(NamedTuple):
    """Each row's group, and the centres of all groups."""

    group: Tensor
    centres: Tensor

    @property
    def sizes(self) -> np.ndarray:
        """Each row is a block of its own."""
        return np.ones(len(self.group), int)

    def similarities(self, Z: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's dot product with its own centre, and with the others."""
        products, own = Z @ unit_rows(self.centres).T, self.group[:, None]
        return products.gather(1, own)[:, 0], products.scatter(1, own, -math.inf)


class Centres:
    """Deals batches as a `Sampler` does, and takes a step for the centres after each."""

    def __init__(
        self, graph: Groups, means: np.ndarray, n_steps: int, device: torch.device
    ) -> None:
        self.graph, self.n_steps = graph, n_steps
        self.vectors = nn.Parameter(unit_rows(to_device(means, device)))
        self.optimizer = HybridOptimizer([self.vectors], _RATE)

    def __len__(self) -> int:
        return self.n_steps

    def deal(self, *seed: int) -> Iterator[tuple[np.ndarray, CentreBatch]]:
        group = np.repeat(np.arange(len(self.graph)), self.graph.sizes)
        order = np.random.default_rng(seed).permutation(len(group))
        for part in np.array_split(order, self.n_steps):
            own = to_device(group[part], self.vectors.device)
            yield self.graph.members[part], CentreBatch(own, self.vectors)

    def step(self, pace: float) -> None:
        self.optimizer.pace = pace
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"vectors": self.vectors.detach(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.vectors.detach().copy_(state["vectors"])
        self.optimizer.load_state_dict(state["optimizer"])
