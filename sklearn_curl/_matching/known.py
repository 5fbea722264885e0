"""What the user knows of the pairs: matches, non-matches and cluster ids."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.graph import Groups, components_of, some_pairs
from .._data.ids import check_ids, id_codes, one_hot
from .._data.rows import as_typed
from .records import Records
from .search import keys_of

NO_PAIRS = np.zeros((0, 2), np.int64)
_MOST_PAIRS = 5000  # that are drawn from the groups, beside those that the search finds


def check_pairs(pairs: Any, n_left: int, n_right: int, name: str) -> np.ndarray:
    array = NO_PAIRS if pairs is None else as_typed(pairs)
    if not array.size:
        return NO_PAIRS
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"{name} must have shape (n_pairs, 2); got {array.shape}.")
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integer row numbers; got dtype {array.dtype}.")
    for side, n_rows, rows in zip(("left", "right"), (n_left, n_right), array.T, strict=True):
        if len(outside := rows[(rows < 0) | (rows >= n_rows)]):
            raise ValueError(
                f"{name} names the {side} row {outside[0]}, but that table has {n_rows} rows. Give "
                "positions from 0, not ids or labels of the index."
            )
    return array.astype(np.int64)


@dataclass
class Known:
    """Pairs of records that are the first of their copies. Within one table, each is there both
    ways. ``ids`` has each left record's cluster, or -1."""

    matches: np.ndarray
    non_matches: np.ndarray
    ids: np.ndarray

    @classmethod
    def of(cls, left: Records, right: Records, matches: Any, non_matches: Any, groups: Any) -> Self:
        ids = np.full(len(left), -1)
        given = {"matches": matches, "non_matches": non_matches}
        yes, no = (check_pairs(p, len(left), len(right), name) for name, p in given.items())
        if groups is not None and left is not right:
            raise ValueError(
                "groups has the clusters within X, and cannot say which candidates match. Give "
                "matches, or join both tables into X."
            )
        if groups is not None:
            ids = id_codes(check_ids(groups, len(left)))
            if len(clusters := Groups.from_codes(ids)):
                yes = np.vstack([yes, some_pairs(clusters, _MOST_PAIRS)])
        if left is right:
            yes, no = (np.vstack([pairs, pairs[:, ::-1]]) for pairs in (yes, no))
        is_grouped = (ids[no[:, 0]] >= 0) & (ids[no[:, 0]] == ids[no[:, 1] % len(ids)])
        both = no[np.isin(keys_of(no), keys_of(yes)) | is_grouped]
        if len(both):
            warnings.warn(
                f"The pair {tuple(both[0].tolist())} is marked both as a match and as a non-match. "
                "Such pairs are left out.",
                stacklevel=3,
            )
            ids[both[:, 0]] = -1

        def of_originals(pairs: np.ndarray) -> np.ndarray:
            ours, theirs = pairs[~np.isin(keys_of(pairs), keys_of(both))].T
            pairs = np.unique(
                np.column_stack([left.originals[ours], right.originals[theirs]]), axis=0
            )
            return pairs[pairs[:, 0] != pairs[:, 1]] if left is right else pairs

        return cls(of_originals(yes), of_originals(no), ids)

    def labels(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the pairs that are known to match, and those that are known not to."""
        keys = keys_of(pairs)
        is_match = np.isin(keys, keys_of(self.matches))
        is_other = np.isin(keys, keys_of(self.non_matches))
        if self.ids.max() >= 0:
            ours, theirs = self.ids[pairs].T
            is_match |= (ours >= 0) & (ours == theirs)
            is_other |= (ours >= 0) & (theirs >= 0) & (ours != theirs)
        return is_match, is_other & ~is_match

    def halves(self, is_one_table: bool, seed: int) -> np.ndarray:
        """Give each left record a half, the same one to those that are known to belong together."""
        ours, theirs = self.matches.T
        shape = len(self.ids), max(len(self.ids), theirs.max(initial=0) + 1)
        links = [sparse.csr_array((np.ones(len(ours)), (ours, theirs)), shape)]
        if is_one_table:
            links = [links[0] + sparse.eye_array(*shape), one_hot(self.ids)]
        components = components_of(sparse.hstack(links))
        return np.random.default_rng(seed).integers(2, size=components.max() + 1)[components]

    def of_records(self, is_kept: np.ndarray) -> Self:
        """What is known of these left records."""
        yes, no = (pairs[is_kept[pairs[:, 0]]] for pairs in (self.matches, self.non_matches))
        return type(self)(yes, no, np.where(is_kept, self.ids, -1))
