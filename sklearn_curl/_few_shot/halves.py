"""Splitting the groups in two, by a rule that ignores the labels.

An embedder memorises its groups. So a held-out label is scored by one that saw only the other half.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._data.graph import Edges, Groups, components_of, membership_of
from .._data.ids import one_hot

_LEAST_UNITS = 4
_RARE_COPIES = 3  # A row that occurs more often is a stock phrase, and ties no groups together.
_GIANT = 0.25  # A component with more than this share of the links cannot go to one half.


class Halves(NamedTuple):
    """``graphs[h]`` has no row whose ``half`` is h. A row with no link has -1."""

    half: np.ndarray
    graphs: list[Groups | Edges]


def split_in_halves(graph: Groups | Edges, digests: np.ndarray) -> Halves | None:
    """Keep groups whole, and with their copies. Give None if there are too few."""
    if len(graph) < _LEAST_UNITS:
        return None
    items = graph.items if isinstance(graph, Edges) else np.arange(len(digests))
    links = membership_of(graph, items)
    _, content, counts = np.unique(digests, return_inverse=True, return_counts=True)
    rare = one_hot(np.where(counts[content] <= _RARE_COPIES, content, -1))
    copies = membership_of(graph, np.arange(len(digests))) @ rare
    for ties in (sparse.hstack([links, copies]), links):
        component = components_of(ties)
        if np.bincount(component).max() <= max(1, _GIANT * len(graph)):
            return _by_component(graph, component, digests)
    assert isinstance(graph, Edges)
    return _by_row(graph, digests)


def _by_component(graph: Groups | Edges, component: np.ndarray, digests: np.ndarray) -> Halves:
    """Deal them in the order of a hash of their rows, so that the order of X plays no part."""
    of_member = np.repeat(component, graph.sizes)
    keys = np.zeros(component.max() + 1, np.uint64)
    np.add.at(keys, of_member, digests[graph.members])
    side = np.unique(keys, return_inverse=True)[1] % 2
    half = np.full(len(digests), -1)
    half[graph.members] = side[of_member]
    return Halves(half, [graph.subset(np.flatnonzero(side[component] != h)) for h in (0, 1)])


def _by_row(graph: Edges, digests: np.ndarray) -> Halves:
    """Where the edges join most rows, split the rows, and drop the edges that cross."""
    half = np.full(len(digests), -1)
    half[graph.members] = digests[graph.members] % 2
    return Halves(half, [graph.subset((half[graph.edges] != h).all(axis=1)) for h in (0, 1)])
