"""Finding each record's nearest candidates: exactly in a small table, and roughly in a large."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from .._data.rows import Matrix, unit_length
from .graph import Graph
from .rare_terms import RareTerms
from .records import Records

MOST_EXACT = 12_000  # candidates. The exact search is quadratic, and takes seconds up to here.
_FETCHED = 4  # times as many as wanted, to be ranked again by their true cosines
_N_PROBES, _FETCHED_FOR_PROBES = 128, 48
# Of probes that lost so much, 97% were found among 500,000 people, and 53% among categories alone.
_LOST_SHARE, _LEAST_FOUND = 0.35, 0.9


def keys_of(pairs: np.ndarray) -> np.ndarray:
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


def paired(left: Matrix, right: Matrix, pairs: np.ndarray) -> np.ndarray:
    """The dot product of each pair of rows."""
    products = np.zeros(len(pairs), np.float32)
    for part in gen_batches(len(pairs), 2**14) if len(pairs) else ():
        ours, theirs = left[pairs[part, 0]], right[pairs[part, 1]]
        products[part] = (ours * theirs).sum(axis=1)
    return products


def cosines(left: Records, right: Records, pairs: np.ndarray) -> np.ndarray:
    """A column for the terms, and one for each further view."""
    views = [(left.terms, right.terms), *((left.views[n], right.views[n]) for n in left.views)]
    return np.column_stack([paired(ours, theirs, pairs) for ours, theirs in views])


def make_searchable(records: Records) -> None:
    """Give a large table an index. The graph is slower, and the more so the larger it is."""
    if len(records) <= MOST_EXACT or records.finder is not None:
        return
    by_rare_terms = RareTerms(records.by_term)
    suffices = "pretrained" not in records.views and _finds_close_pairs(by_rare_terms, records)
    records.finder = by_rare_terms if suffices else Graph.of(records)


def _finds_close_pairs(finder: RareTerms, records: Records) -> bool:
    """Try it beside the exact search, on records that have lost their rarest terms.

    It fails where little more than a mix of common values tells the records apart.
    """
    distinct = np.unique(records.originals)
    some = records.terms[distinct[:: 1 + len(distinct) // _N_PROBES]]
    probes = replace(records, terms=unit_length(finder.without_rarest(some, _LOST_SHARE)))
    found = []
    for rows in np.array_split(np.arange(some.shape[0]), 1 + some.shape[0] // 16):
        pairs, own = _best(rows, (probes.terms[rows] @ records.by_term).toarray(), 1)
        fetched = finder.search(probes, rows, _FETCHED_FOR_PROBES)
        found += np.isin(keys_of(pairs[own > 0]), keys_of(fetched)).tolist()
    return sum(found) >= _LEAST_FOUND * len(found)


def nearest(left: Records, right: Records, rows: np.ndarray, n: int) -> np.ndarray:
    """Give pairs of these rows and their ``n`` nearest candidates, by the sum of all cosines.

    Within one table, no record is its own candidate. Of copies, only the first is one.
    """
    if right.finder is None:
        pairs, sums = _best(rows, _all_sums(left, right, rows), n + 1)
    else:
        pairs = right.finder.search(left, rows, _FETCHED * n)
        sums = cosines(left, right, pairs).sum(axis=1)
    is_kept = (left.lengths[pairs[:, 0]] > 0) & (right.lengths[pairs[:, 1]] > 0) & (sums > 0)
    if left is right:
        is_kept &= left.digests[pairs[:, 0]] != left.digests[pairs[:, 1]]
    pairs, sums = pairs[is_kept], sums[is_kept]
    pairs = pairs[np.lexsort((pairs[:, 1], -sums, pairs[:, 0]))]
    return pairs[np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0]) < n]


def _all_sums(left: Records, right: Records, rows: np.ndarray) -> np.ndarray:
    sums = (left.terms[rows] @ right.by_term).toarray()
    for name, vectors in left.views.items():
        products = vectors[rows] @ right.views[name].T
        sums += products.toarray() if sparse.issparse(products) else products
    sums[:, right.originals != np.arange(len(right))] = -np.inf
    return sums


def _best(rows: np.ndarray, sums: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    n = min(n, sums.shape[1])
    best = np.argpartition(-sums, n - 1, axis=1)[:, :n]
    pairs = np.column_stack([np.repeat(rows, n), best.ravel()])
    return pairs, np.take_along_axis(sums, best, axis=1).ravel()
