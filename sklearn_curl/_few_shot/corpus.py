"""Rows in their groups, and the corpus that the base estimators see."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._data.graph import Edges, Groups, offsets_of, ranges
from .._data.hashing import row_digests
from .._data.ids import one_hot
from .._data.labels import places_in_class
from .._data.pairs import SimilarPairs
from .._data.rows import Rows, Stacked, take, whole

SO_FAR, RECENT, NEXT, GROUP = "so far", "recent", "next", "group"
# The value of ``context`` that each window needs. Every window holds the row itself.
WINDOWS = {SO_FAR: "before", RECENT: "before", NEXT: "all", GROUP: "all"}
CONTEXTS = (None, "before", "all")  # each allows what the earlier ones do
# What a row counts for, one row further away. Saved models rely on it: another decay is another
# window, with a name of its own.
_DECAY = {SO_FAR: 1.0, RECENT: 0.6, NEXT: 0.6}
_MOST_ROWS = 50_000  # beside the labelled ones; the embedders learn from all
_MOST_VALUES, _LEAST_ROWS = 2**26, 2000  # for wide rows, such as pixels
_LONG_THREAD = 64  # rows


class Threads:
    """The group of each row, from codes that are -1 for none. Such a row is a group of its own."""

    def __init__(self, codes: np.ndarray) -> None:
        self.has_id = codes >= 0
        distinct = np.where(self.has_id, codes, codes.max() + 1 + np.arange(len(codes)))
        _, self.codes, self.sizes = np.unique(distinct, return_inverse=True, return_counts=True)

    def __len__(self) -> int:
        return len(self.codes)

    def subset(self, rows: np.ndarray) -> "Threads":
        return Threads(np.where(self.has_id[rows], self.codes[rows], -1))

    @cached_property
    def places(self) -> np.ndarray:
        """How many rows of its group come before each row."""
        return places_in_class(self.codes)

    @property
    def group_sizes(self) -> np.ndarray:
        """The size of each row's group."""
        return self.sizes[self.codes]

    def with_mates(self, rows: np.ndarray) -> np.ndarray:
        """These rows and all others of their groups, in order."""
        is_wanted = np.zeros(len(self.sizes), bool)
        is_wanted[self.codes[rows]] = True
        return np.flatnonzero(is_wanted[self.codes])

    def chunks(self, size: int) -> Iterator[np.ndarray]:
        """Walk through whole groups, about ``size`` rows at a time."""
        starts = offsets_of(self.sizes)[:-1]
        firsts = np.unique(starts // size, return_index=True)[1]
        return map(np.sort, np.split(self._order, starts[firsts[1:]]))

    def sample(self, digests: np.ndarray, n_rows: int) -> np.ndarray:
        """Whole groups with about so many rows, and at least two.

        They are chosen by the hashes of their rows, so a few new rows hardly change the choice.
        """
        keys = np.zeros(len(self.sizes), np.uint64)
        np.add.at(keys, self.codes, digests)
        order = np.argsort(keys, kind="stable")
        n_groups = max(2, np.searchsorted(self.sizes[order].cumsum(), n_rows, "right"))
        return np.flatnonzero(np.isin(self.codes, order[:n_groups]))

    def near(self, rows: np.ndarray, reach: int) -> np.ndarray:
        """These rows, and those of their groups that are at most ``reach`` places away."""
        first = (self.places[rows] - reach).clip(min=0)
        end = np.minimum(self.places[rows] + reach + 1, self.group_sizes[rows])
        starts = offsets_of(self.sizes)[self.codes[rows]]
        return np.unique(self._order[ranges(starts + first, end - first)])

    def means(self, window: str | None, X: np.ndarray) -> np.ndarray:
        """The weighted mean of each row's window. With none, each row stands for itself."""
        if window is None:
            return X
        sums = self._sums(window, np.column_stack([X, np.ones(len(X), X.dtype)]))
        return sums[:, :-1] / sums[:, -1:]

    def _sums(self, window: str, X: np.ndarray) -> np.ndarray:
        """Nothing outside a window enters the arithmetic, so it cannot even change the rounding."""
        if window == GROUP:
            return (one_hot(self.codes).T.tocsr() @ X)[self.codes]
        sums, decay = X, _DECAY[window]
        if window == NEXT:
            for earlier, later in reversed(self._steps):
                sums[earlier] += decay * sums[later]
        else:
            for earlier, later in self._steps:
                sums[later] += decay * sums[earlier]
        return sums

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(self.codes, kind="stable")

    @cached_property
    def _steps(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For the second place, the third and so on: the rows just before it, and those at it."""
        places = self.places[self._order]
        by_place = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
        return [(self._order[at - 1], self._order[at]) for at in by_place[1:]]


@dataclass
class Corpus:
    """The ``rows`` in their groups, and the numbers of the ``labelled`` ones.

    The embedder learns from ``all_rows``, which are those of ``X`` or of the pairs.
    """

    rows: Rows
    threads: Threads
    labelled: np.ndarray
    all_rows: Rows
    is_a_sample: bool
    is_of_pairs: bool = False

    @classmethod
    def of_rows(cls, X: Rows, ids: np.ndarray, labelled: np.ndarray) -> Self:
        threads = Threads(ids)
        kept = _sample(threads, labelled, X)
        if len(kept) == len(threads):
            return cls(whole(X), threads, labelled, X, False)
        return cls(take(X, kept), threads.subset(kept), np.searchsorted(kept, labelled), X, True)

    @classmethod
    def of_pairs(
        cls, X: Rows, ids: np.ndarray | None, labelled: np.ndarray, pairs: SimilarPairs
    ) -> Self:
        """The rows of the pairs, and then those of ``X`` that are not among them.

        With ``ids``, the labelled rows keep the groups that they have in ``X``. With None, one that
        occurs just once among the pairs has its group there.
        """
        n_paired, codes = pairs.rows.shape[0], group_codes(pairs.graph, pairs.rows.shape[0])
        if ids is None:
            places = _only_place(row_digests(take(X, labelled)), pairs.digests)
            extra = labelled[places < 0]
            places[places < 0] = n_paired + np.arange(len(extra))
            own_codes = np.full(len(extra), -1)
        else:
            extra = Threads(ids).with_mates(labelled)
            places = n_paired + np.searchsorted(extra, labelled)
            own_codes = np.where(ids[extra] < 0, -1, ids[extra] + codes.max() + 1)
        rows = Stacked(pairs.rows, take(X, extra)) if len(extra) else pairs.rows
        corpus = cls.of_rows(rows, np.concatenate([codes, own_codes]), places)
        return replace(corpus, all_rows=pairs.rows, is_of_pairs=True)

    @cached_property
    def digests(self) -> np.ndarray:
        return row_digests(self.rows)


def _only_place(sought: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each occurs, if it does so just once, and else -1."""
    digests, first, counts = np.unique(among, return_index=True, return_counts=True)
    position = np.searchsorted(digests[:-1], sought)
    return np.where((digests[position] == sought) & (counts[position] == 1), first[position], -1)


def group_codes(graph: Groups | Edges, n_rows: int) -> np.ndarray:
    """Edges form a group where they join a few rows. Among many, a row goes with its last edge."""
    units = np.arange(len(graph))
    if isinstance(graph, Edges):
        component = graph.components()
        is_small = np.bincount(component)[component] <= _LONG_THREAD
        units = np.where(is_small, len(graph) + component, units)
    codes = np.full(n_rows, -1)
    codes[graph.members] = np.repeat(units, graph.sizes)
    return codes


def _sample(threads: Threads, labelled: np.ndarray, rows: Rows) -> np.ndarray:
    """The labelled rows with their surroundings, and whole groups at random as far as they fit."""
    width = np.prod(rows.shape[1:]) if isinstance(take(rows, slice(1)), np.ndarray) else 1
    most = int(np.clip(_MOST_VALUES // width, _LEAST_ROWS, _MOST_ROWS))
    if len(threads) <= most + len(labelled):
        return np.arange(len(threads))
    around = threads.with_mates(labelled)
    if len(around) > most + len(labelled):
        around = threads.near(labelled, reach=max(2, most // (2 * len(labelled))))
    longest = max(_LONG_THREAD, most // len(threads.sizes))
    order = np.random.default_rng(0).permutation(len(threads.sizes))
    chosen = order[np.minimum(threads.sizes, longest)[order].cumsum() <= most]
    is_chosen = np.isin(threads.codes, chosen) & (threads.places < longest)
    return np.union1d(around, np.flatnonzero(is_chosen))
