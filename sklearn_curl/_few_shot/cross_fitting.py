"""Cross-fitting the embedder: a twin of it for each half of the groups, chosen without the labels.

An embedder memorises its rows. So a held-out label is scored by the twin that never saw its group.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._data.graph import Edges, Groups, components_of, membership_of
from .._data.hashing import SeenRows
from .._data.ids import one_hot
from .._data.pairs import SimilarPairs, linked
from .._data.rows import Rows, take
from .._embedder import ContrastiveEmbedder
from .._utils.warnings import collecting
from .corpus import Threads

_LEAST_UNITS = 4
_RARE_COPIES = 3  # A row that occurs more often is a stock phrase, and ties no groups together.
_GIANT = 0.25  # A component with more than this share of the links cannot go to one half.


@dataclass
class Twin:
    """An embedder, and the raw rows that it was trained on."""

    embedder: ContrastiveEmbedder
    seen: SeenRows


def train_twins(
    embedder: ContrastiveEmbedder, pairs: SimilarPairs | None, rows: Rows
) -> list[Twin]:
    """``rows`` are those of the pairs as the embedder reads them."""
    if pairs is None:  # a warm start kept the embedder
        raise ValueError("This fit got no groups.")
    twins = []
    for graph in split_in_halves(pairs.graph, pairs.digests):
        twin = clone(embedder).set_params(**embedder.best_params_)  # so nothing is tuned again
        twin.set_params(validation_fraction=0, callbacks=None, checkpoint=None)
        members, non_matches = np.unique(graph.members), pairs.non_matches
        if non_matches is not None:
            non_matches = non_matches.without(np.setdiff1d(pairs.graph.members, members))
        is_of_parts = embedder.similarity_ == "parts"
        with collecting():
            twin.fit(take(rows, members) if is_of_parts else linked(rows, graph, non_matches))
        twins.append(Twin(twin, SeenRows([]).with_rows(pairs.digests[members])))
    return twins


def unseen_by(twins: list[Twin], digests: np.ndarray, threads: Threads) -> np.ndarray:
    """The number of the twin that has not seen each row, or -1 if either will do.

    A new row, or a stock phrase that both have seen, goes with the rest of its group.
    """
    first, second = (twin.seen.contains(digests).astype(int) for twin in twins)
    leaning = np.bincount(threads.codes, first - second)[threads.codes]
    leaning = np.where(first == second, leaning, first - second)
    return np.where(leaning == 0, -1, leaning > 0)


def split_in_halves(graph: Groups | Edges, digests: np.ndarray) -> list[Groups | Edges]:
    """Keep groups whole, and with their copies."""
    if len(graph) < _LEAST_UNITS:
        raise ValueError("There are too few groups.")
    items = graph.items if isinstance(graph, Edges) else np.arange(len(digests))
    links = membership_of(graph, items)
    _, content, counts = np.unique(digests, return_inverse=True, return_counts=True)
    rare = one_hot(np.where(counts[content] <= _RARE_COPIES, content, -1))
    copies = membership_of(graph, np.arange(len(digests))) @ rare
    for ties in (sparse.hstack([links, copies]), links):
        component = components_of(ties)
        if np.bincount(component).max() <= max(1, _GIANT * len(graph)):
            # They are dealt in the order of a hash of their rows, so that of X plays no part.
            keys = np.zeros(component.max() + 1, np.uint64)
            np.add.at(keys, np.repeat(component, graph.sizes), digests[graph.members])
            side = np.unique(keys, return_inverse=True)[1][component] % 2
            return [graph.subset(np.flatnonzero(side != half)) for half in (0, 1)]
    # The edges join most rows. So the rows are split, and the edges that cross are dropped.
    assert isinstance(graph, Edges)
    side = digests[graph.edges] % 2
    return [graph.subset((side != half).all(axis=1)) for half in (0, 1)]
