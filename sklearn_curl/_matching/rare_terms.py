"""The approximate search for records that have rare terms: an inverted index, read in part.

Its work for a record does not grow with the table, and there is next to nothing to build.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.graph import offsets_of
from .records import Records

# Entries of the index that one record reads. Among 500,000 people, half as many find 0.7% fewer of
# the true pairs, and twice as many 0.7% more, in twice the time.
_BUDGET = 8000


@dataclass
class RareTerms:
    by_term: sparse.csr_array

    def search(self, records: Records, rows: np.ndarray, n: int) -> np.ndarray:
        """Give pairs of these rows and up to ``n`` candidates each."""
        products = self._rarest(records.terms[rows]) @ self.by_term
        sizes, n = np.diff(products.indptr), min(n, _BUDGET)
        padded = np.zeros((len(rows), _BUDGET), np.float32)  # so ties fall alike in any batch
        padded[np.arange(_BUDGET) < sizes[:, None]] = -products.data
        best = np.argpartition(padded, n - 1, axis=1)[:, :n]
        is_found = best < sizes[:, None]
        found = products.indices[(products.indptr[:-1, None] + best)[is_found]]
        return np.column_stack([np.repeat(rows, is_found.sum(axis=1)), found])

    def without_rarest(self, terms: sparse.csr_array, share: float) -> sparse.csr_array:
        """Drop that share of each row's terms."""
        order, owners, _ = self._by_rarity(terms)
        places = np.arange(terms.nnz) - terms.indptr[owners]
        return _without(terms, order[places < share * np.diff(terms.indptr)[owners]])

    def _rarest(self, terms: sparse.csr_array) -> sparse.csr_array:
        """Keep each row's terms, from the rarest on, while the budget lasts."""
        order, owners, counts = self._by_rarity(terms)
        totals = offsets_of(counts[order])
        spent = totals[1:] - totals[terms.indptr[owners]]
        return _without(terms, order[spent > _BUDGET])

    def _by_rarity(self, terms: sparse.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entries' order by row and rarity, their rows, and how many records have each."""
        starts = self.by_term.indptr
        counts = starts[terms.indices + 1] - starts[terms.indices]
        owners = np.repeat(np.arange(terms.shape[0], dtype=np.int64), np.diff(terms.indptr))
        return np.argsort(owners << 32 | counts, kind="stable"), owners, counts


def _without(terms: sparse.csr_array, entries: np.ndarray) -> sparse.csr_array:
    terms = terms.copy()
    terms.data[entries] = 0
    terms.eliminate_zeros()
    return terms
