"""What the user knows of the records: matches, non-matches and cluster ids."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._data.ids import check_ids, id_codes, one_hot
from .._data.labels import places_in_class
from .._data.pairs import check_pairs
from .._preprocessing.text import find_keys
from .blocking import NO_PAIRS, keys_of, pairs_of
from .comparison import in_order
from .records import Records

_COPY_BITS = np.uint64(16)


@dataclass
class PairLabels:
    """The known things, and which records are theirs.

    Within one table, records that a group or a chain of matches joins are one thing. Links between
    two tables need not be transitive, so there each labelled record is a thing by itself.

    ``matches`` and ``non_matches`` have pairs of things, both ways. Any two things that are
    ``is_grouped`` differ too. For the left and the right table, ``keys`` has the sorted keys of the
    labelled records, and ``things`` their things.
    """

    keys: list[np.ndarray]
    things: list[np.ndarray]
    is_grouped: np.ndarray
    matches: np.ndarray
    non_matches: np.ndarray

    @classmethod
    def of(cls, left: Records, right: Records, matches: Any, non_matches: Any, groups: Any) -> Self:
        if groups is not None and left is not right:
            raise ValueError(
                "groups has the clusters within X, and cannot say which candidates match. Give "
                "matches, or join both tables into X."
            )
        yes = in_order(check_pairs(matches, len(left), len(right), "matches"), left is right)
        no = in_order(check_pairs(non_matches, len(left), len(right), "non_matches"), left is right)
        if len(both := np.intersect1d(keys_of(yes), keys_of(no))):
            warnings.warn(
                f"The pair {tuple(pairs_of(both)[0].tolist())} is marked both as a match and as a "
                f"non-match. Such pairs, {len(both)} in all, count as unlabelled.",
                stacklevel=3,
            )
            yes, no = (pairs[~np.isin(keys_of(pairs), both)] for pairs in (yes, no))

        offset = 0 if left is right else len(left)  # the rows of both tables are numbered through
        yes, no = yes + np.r_[0, offset], no + np.r_[0, offset]
        ids, owners = np.full(offset + len(right), -1), np.arange(offset + len(right))
        if groups is not None:
            ids = id_codes(check_ids(groups, len(left)))
        rows = np.union1d(np.vstack([yes, no]), np.flatnonzero(ids >= 0))
        if left is right:
            owners, yes = _joined(yes, no, ids), NO_PAIRS
        things = np.full(len(ids), -1)
        things[rows] = np.unique(owners[rows], return_inverse=True)[1]

        is_grouped = np.isin(np.arange(things.max() + 1), things[ids >= 0])
        yes, no = (np.unique(things[np.vstack([own, own[:, ::-1]])], axis=0) for own in (yes, no))
        labels = cls([], [], is_grouped, yes, no)
        for records, own in (left, things[: len(left)]), (right, things[offset:]):
            keys = _row_keys(records)[own >= 0]
            labels.keys.append(np.sort(keys))
            labels.things.append(own[own >= 0][np.argsort(keys)])
        return labels

    def attach(self, records: Records, side: int) -> Records:
        """Give each record its thing, or -1. A copy of a labelled record is of that one's thing."""
        records.things = np.full(len(records), -1)
        for own in (1 - side, side):  # its own side has the last word
            if not len(keys := self.keys[own]):
                continue
            wanted = _row_keys(records)
            places = find_keys(wanted, keys)
            first = np.searchsorted(keys[:-1], wanted >> _COPY_BITS << _COPY_BITS)
            is_copy = keys[first] >> _COPY_BITS == wanted >> _COPY_BITS
            places = np.where((places < 0) & is_copy & ~records.is_nearly_empty, first, places)
            records.things[places >= 0] = self.things[own][places[places >= 0]]
        return records

    def verdicts(self, left: Records, right: Records, pairs: np.ndarray) -> tuple[np.ndarray, ...]:
        """Mark the pairs that are known to match, and those that are known not to."""
        is_match, is_other = np.zeros((2, len(pairs)), bool)
        known = np.flatnonzero((left.things >= 0)[pairs[:, 0]] & (right.things >= 0)[pairs[:, 1]])
        things = np.column_stack([left.things[pairs[known, 0]], right.things[pairs[known, 1]]])
        yes, no = (
            np.isin(keys_of(things), keys_of(own)) for own in (self.matches, self.non_matches)
        )
        is_match[known] = yes | (things[:, 0] == things[:, 1])
        is_other[known] = no | self.is_grouped[things].all(axis=1)
        return is_match, is_other & ~is_match

    def matches_between(self, left: Records, right: Records) -> np.ndarray:
        """All known matches, among the records that stand for their copies."""
        if not (n_things := len(self.is_grouped)):
            return NO_PAIRS
        ours, theirs = (
            one_hot(np.where(np.diff(own.alike.starts) > 0, own.things, -1), n_things)
            for own in (left, right)
        )
        entries = np.ones(len(self.matches), np.float32), tuple(self.matches.T)
        ours = ours + ours @ sparse.csr_array(entries, (n_things, n_things))
        return np.column_stack((ours @ theirs.T).nonzero()).astype(np.int64)

    def as_pairs(self, left: Records, right: Records) -> tuple[np.ndarray, np.ndarray]:
        """Give matches that connect each thing's records, and a pair for each non-match."""
        leaders = [leaders_of(own.things, len(self.is_grouped)) for own in (left, right)]
        yes, no = (
            np.column_stack([leaders[0][own[:, 0]], leaders[1][own[:, 1]]])
            for own in (self.matches, self.non_matches)
        )
        if left is right:
            yes = np.vstack([yes, chains(left.things)])
        return yes[(yes >= 0).all(axis=1)], no[(no >= 0).all(axis=1)]


def leaders_of(ids: np.ndarray, n_ids: int) -> np.ndarray:
    """The first row with each id, or -1."""
    leaders, (own, first) = np.full(n_ids, -1), np.unique(ids, return_index=True)
    leaders[own[own >= 0]] = first[own >= 0]
    return leaders


def chains(ids: np.ndarray) -> np.ndarray:
    """Pair each row that has an id with the next that has the same."""
    rows = np.flatnonzero(ids >= 0)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return np.column_stack([rows[:-1], rows[1:]])[ids[rows[:-1]] == ids[rows[1:]]]


def graph_of(pairs: np.ndarray, n_rows: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (n_rows, n_rows))


def components(pairs: np.ndarray, n_rows: int) -> np.ndarray:
    """Number the rows, alike for those that a chain of pairs joins."""
    return connected_components(graph_of(pairs, n_rows), directed=False)[1]


def _joined(matches: np.ndarray, non_matches: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Number the things of one table, and refuse labels that no clusters could obey."""
    links = np.vstack([matches, chains(ids)])
    things, leaders = components(links, len(ids)), leaders_of(ids, ids.max() + 1)
    of_two_groups = leaders[chains(things[leaders])]
    for pairs, how in (non_matches, "are in non_matches"), (of_two_groups, "have different groups"):
        for first, last in pairs[things[pairs[:, 0]] == things[pairs[:, 1]]].tolist():
            before = breadth_first_order(graph_of(links, len(ids)), last, directed=False)[1]
            path = [first]
            while path[-1] != last:
                path.append(int(before[path[-1]]))
            raise ValueError(
                f"The labels contradict each other. The rows {first} and {last} {how}, but matches "
                f"or groups join them, along the rows {path!r:.300}. Correct one of those labels."
            )
    return things


def _row_keys(records: Records) -> np.ndarray:
    """A record's digest, with its number among its copies in the lowest bits.

    So labels find their records in a table that has grown or was sorted, and tell copies apart.
    """
    numbers = places_in_class(records.originals).clip(max=2 ** int(_COPY_BITS) - 1)
    return records.digests >> _COPY_BITS << _COPY_BITS | numbers.astype(np.uint64)
