"""Groups of similar rows that share neither a row nor, except by chance, a class."""

import numpy as np

from .._data.graph import Edges, Groups, offsets_of, ranges

MAX_GROUP_ROWS = 256  # more would cost time and hardly sharpen a group's mean


def independent_groups(graph: Groups | Edges, rng: np.random.RandomState) -> Groups:
    """Return independent groups in random order, chosen without looking at any embedding."""
    groups = _trim(graph, rng) if isinstance(graph, Groups) else _one_edge_a_component(graph, rng)
    return groups.subset(rng.permutation(len(groups)))


def _trim(groups: Groups, rng: np.random.RandomState) -> Groups:
    """Keep a random `MAX_GROUP_ROWS` members of each larger group."""
    group = np.repeat(np.arange(len(groups)), groups.sizes)
    shuffled = groups.members[np.lexsort((rng.random_sample(len(group)), group))]
    sizes = np.minimum(groups.sizes, MAX_GROUP_ROWS)
    return Groups(shuffled[ranges(groups.offsets[:-1], sizes)], offsets_of(sizes))


def _one_edge_a_component(edges: Edges, rng: np.random.RandomState) -> Groups:
    """Keep one random edge of each connected component.

    Edges without a common row are not enough: in the chain a-b-c-d, a-b and c-d have one class.
    """
    edges = edges.informative()
    edges = edges.subset(rng.permutation(len(edges)))
    kept = np.unique(edges.components(), return_index=True)[1]
    return Groups(edges.edges[kept].ravel(), 2 * np.arange(len(kept) + 1))
