"""Links, probabilities and cluster ids. Copies are judged once, as the first of their kind."""

from numbers import Real
from typing import Any

import numpy as np

from .._data.graph import ranges
from .._data.ids import check_ids
from .._data.rows import is_missing
from .clusters import agglomerate, one_to_one
from .known import NO_PAIRS
from .model import MatchingModel
from .neighbours import Work
from .records import Records
from .search import keys_of


def links(
    model: MatchingModel,
    left: Records | None,
    right: Records | None,
    threshold: float,
    is_one_to_one: bool,
    work: Work,
) -> tuple[np.ndarray, np.ndarray]:
    if left is None or right is None:
        return NO_PAIRS, np.zeros(0)
    pairs, probabilities = model.judge(left, right, np.unique(left.originals), NO_PAIRS, work)
    pairs, probabilities = (
        pairs[probabilities >= threshold],
        probabilities[probabilities >= threshold],
    )
    for side, records in enumerate((left, right)):
        order, offsets = records.copies
        counts = offsets[pairs[:, side] + 1] - offsets[pairs[:, side]]
        copies = order[ranges(offsets[pairs[:, side]], counts)]
        pairs, probabilities = pairs.repeat(counts, axis=0), probabilities.repeat(counts)
        pairs[:, side] = copies
    order = np.lexsort((pairs[:, 1], -probabilities, pairs[:, 0]))
    if is_one_to_one:
        order = order[one_to_one(pairs[order], probabilities[order])]
    return pairs[order], probabilities[order]


def pair_probabilities(
    model: MatchingModel, left: Records, right: Records, pairs: np.ndarray, work: Work
) -> np.ndarray:
    wanted = np.column_stack([left.originals[pairs[:, 0]], right.originals[pairs[:, 1]]])
    judged, probabilities = model.judge(left, right, np.unique(wanted[:, 0]), wanted, work)
    order = np.argsort(keys := keys_of(judged))
    return probabilities[order[np.searchsorted(keys[order], keys_of(wanted))]]


def check_known_ids(known: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the ids as integers, and mark the records that have one."""
    ids = np.zeros(n_rows, np.int64)
    if known is None:
        return ids, np.zeros(n_rows, bool)
    given = check_ids(known, n_rows, "known")
    is_known = ~is_missing(given)
    for value in set(given[is_known].tolist()):
        if not isinstance(value, Real) or value % 1 or value < 0:
            raise ValueError(
                f"known must hold whole numbers from 0 up, as cluster returns them; got {value!r}. "
                "Mark a new record with None or NaN."
            )
    ids[is_known] = given[is_known]
    return ids, is_known


def cluster_ids(
    model: MatchingModel,
    records: Records,
    ids: np.ndarray,
    is_known: np.ndarray,
    threshold: float,
    work: Work,
) -> np.ndarray:
    own = np.arange(len(records))
    nodes = np.where(model.are_empty(records, own), own, records.originals)
    # A node starts in the cluster of its first known copy.
    told, first = np.unique(nodes[is_known], return_index=True)
    names, leaders, places = np.unique(ids[is_known][first], return_index=True, return_inverse=True)
    start, is_fixed = own.copy(), np.isin(own, told)
    start[told] = told[leaders][places]

    pairs, probabilities = model.judge(
        records, records, np.unique(records.originals), NO_PAIRS, work
    )
    clusters = agglomerate(pairs, probabilities, start, is_fixed, threshold)
    result = np.full(len(own), -1)
    result[clusters[told[leaders]]] = names
    clusters = clusters[nodes]
    new, appearances = np.unique(clusters[result[clusters] < 0], return_index=True)
    result[new[np.argsort(appearances)]] = ids[is_known].max(initial=-1) + 1 + np.arange(len(new))
    return np.where(is_known, ids, result[clusters])
