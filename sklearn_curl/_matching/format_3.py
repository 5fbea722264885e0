"""A matcher that release 0.3 saved. It only predicts, and must go on giving the same links."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._data.graph import offsets_of
from .._data.rows import as_objects, scaled_rows, squared_norms, unit_length
from .._preprocessing.cells import CELL_READERS
from .._preprocessing.sketch import mixed, sketch
from .._preprocessing.text import Terms, find_keys, idf_of
from .._preprocessing.tokens import tokenize
from . import blocking
from .blocking import PRETRAINED, NeighbourGraph, keys_of, paired, pairs_of, ranks_within
from .comparison import in_chunks
from .model import BaseMatchingModel, ScoredPairs
from .records import Records, arranged, row_maxima
from .table import RecordTable, digests_of

_SPARE_COLUMNS = 2**16


class _Column(NamedTuple):
    """The distinct cells of a column, and the number of each record's."""

    codes: np.ndarray
    terms: sparse.csr_array
    lengths: np.ndarray
    spellings: np.ndarray
    numbers: np.ndarray


@dataclass
class VectorizerOfFormat3:
    """Its records have a `_Column` for each field, and their vectors' lengths as ``cells``."""

    names: list[list[Any]]
    fields: list[list[int]]
    keys: np.ndarray
    idf: np.ndarray
    n_records: int
    splitter: int
    cell_reader: int
    least_mass: float

    def transform(self, table: RecordTable) -> Records:
        table, side = arranged(table, self.names, 0, "X")
        return self.weigh(table, list(map(self.count, table.cells)), side)

    def transform_searched(self, table: RecordTable, side: int, name: str) -> Records:
        table, side = arranged(table, self.names, side, name)
        columns = list(map(self.count, table.cells))
        frequencies = [
            (own[0] > 0).T @ np.bincount(codes).astype(float)
            for own, codes in zip(columns, table.codes.T, strict=True)
        ]
        own_keys, terms = np.unique(np.concatenate([c[1] for c in columns]), return_inverse=True)
        own_idf = idf_of(np.bincount(terms, np.concatenate(frequencies)), self.n_records)
        keys = np.union1d(self.keys, own_keys)
        idf, places = self.idf[np.append(find_keys(keys, self.keys), -1)], find_keys(own_keys, keys)
        idf[places] = np.minimum(idf[places], own_idf)
        return replace(self, keys=keys, idf=idf).weigh(table, columns, side)

    def count(self, cells: np.ndarray) -> tuple[Any, ...]:
        """Give the counts of terms, their keys, whether each has a digit, and the spellings."""
        tokens = tokenize(cells, self.splitter)
        terms = Terms.of(tokens, True, self.splitter)
        has_digit = np.zeros(len(terms.keys), bool)
        has_digit[: len(tokens.words)] = [any(map(str.isdigit, word)) for word in tokens.words]
        words = np.split(as_objects(tokens.words)[tokens.ids], tokens.indptr[1:-1])
        spellings = as_objects([" ".join(own)[:120] for own in words[: len(cells)]])
        return terms.counts(), terms.keys, has_digit, spellings

    def weigh(self, table: RecordTable, counted: list[Any], side: int) -> Records:
        columns, words, codes, parts = [], [], [], []
        digests = np.zeros(len(table), np.uint64)
        for own, rows, typed in zip(counted, table.codes.T, table.cells, strict=True):
            counts, keys, has_digit, spellings = own
            place = find_keys(keys, self.keys)
            idf = self.idf[place]  # the last is that of a new term
            column = np.where(place >= 0, place, len(self.keys) + keys % _SPARE_COLUMNS)
            terms = self._placed(counts, column, idf)
            lengths, unit_terms = np.sqrt(squared_norms(terms)), unit_length(terms)
            columns.append(_Column(rows, unit_terms, lengths, spellings, self._numbers(typed)))
            shares = np.minimum(lengths, 60.0 * (row_maxima(terms) / self.idf[-1]) ** 2)
            parts.append(scaled_rows(unit_terms, shares)[rows])
            words.append(self._placed(counts, column, idf * (keys < 2**32))[rows])
            codes.append(self._placed(counts, column, idf * has_digit)[rows])
            digests = mixed(digests + digests_of(spellings)[rows])
        terms = sum(parts[1:], start=parts[0])
        all_words, all_codes = (reduce(sparse.csr_array.maximum, own) for own in (words, codes))
        fields, lengths = [columns[own[side]] for own in self.fields], np.sqrt(squared_norms(terms))
        return Records(
            self, table, digests, unit_length(terms), all_words, all_codes, fields, lengths
        )

    def _placed(self, counts: sparse.csr_array, column: np.ndarray, weights: np.ndarray) -> Any:
        values = weights[counts.indices].astype(np.float32)
        indptr = offsets_of(values > 0)[counts.indptr].astype(np.int32)
        entries = values[values > 0], column[counts.indices[values > 0]].astype(np.int32), indptr
        placed = sparse.csr_array(entries, (counts.shape[0], len(self.keys) + _SPARE_COLUMNS))
        placed.sum_duplicates()
        return placed

    def _numbers(self, cells: np.ndarray) -> np.ndarray:
        read, numbers = CELL_READERS[self.cell_reader].read_number, np.full(len(cells), np.nan)
        for place, cell in enumerate(cells):
            if len(cell) < 24 and (cell[-1:].isdigit() or cell[:1].isdigit()):
                numbers[place] = next((n for n in read(cell)[:2] if n is not None), np.nan)
        return numbers


@dataclass
class _BlockingOfFormat3:
    """Exact in a small table; else by rare terms or, where those fail a trial, by a graph."""

    by_term: sparse.csr_array
    graph: NeighbourGraph | None

    def suits_rare_terms(self, records: Records) -> bool:
        some = records.terms[records.distinct[:: 1 + len(records.distinct) // 128]]
        order, owners, _ = blocking.by_rarity(some, self.by_term)
        is_lost = np.arange(some.nnz) - some.indptr[owners] < 0.35 * np.diff(some.indptr)[owners]
        probes, found = unit_length(blocking.without(some, order[is_lost])), []
        for rows in np.array_split(np.arange(some.shape[0]), 1 + some.shape[0] // 16):
            pairs, cosines = _best(rows, (probes[rows] @ self.by_term).toarray(), 1)
            fetched = self._by_rare_terms(probes, rows, 48)
            found += np.isin(keys_of(pairs[cosines > 0]), keys_of(fetched)).tolist()
        return sum(found) >= 0.9 * len(found)

    def nearest(self, left: Records, right: Records, rows: np.ndarray, n: int) -> np.ndarray:
        if self.graph is None and len(right) <= blocking.MOST_EXACT:
            sums = (left.terms[rows] @ self.by_term).toarray()
            for name, vectors in left.views.items():
                products = vectors[rows] @ right.views[name].T
                sums += products.toarray() if sparse.issparse(products) else products
            sums[:, right.n_copies == 0] = -np.inf
            pairs, sums = _best(rows, sums, n + 1)
        else:
            if self.graph is None:
                pairs = self._by_rare_terms(left.terms, rows, min(4 * n, blocking.BUDGET))
            else:
                pairs = self.graph.search(rows, _coarse(left, rows), 4 * n)
            sums = _cosines(left, right, pairs).sum(axis=1)
        is_kept = (left.cells[pairs[:, 0]] > 0) & (right.cells[pairs[:, 1]] > 0) & (sums > 0)
        if left is right:
            is_kept &= left.digests[pairs[:, 0]] != left.digests[pairs[:, 1]]
        pairs, sums = pairs[is_kept], sums[is_kept]
        pairs = pairs[np.lexsort((pairs[:, 1], -sums, pairs[:, 0]))]
        return pairs[ranks_within(pairs[:, 0]) < n]

    def _by_rare_terms(self, terms: sparse.csr_array, rows: np.ndarray, n: int) -> np.ndarray:
        products = blocking.rarest(terms[rows], self.by_term) @ self.by_term
        sizes, padded = np.diff(products.indptr), np.zeros((len(rows), blocking.BUDGET), np.float32)
        padded[np.arange(blocking.BUDGET) < sizes[:, None]] = -products.data
        best = np.argpartition(padded, n - 1, axis=1)[:, :n]
        is_found = best < sizes[:, None]
        found = products.indices[(products.indptr[:-1, None] + best)[is_found]]
        return np.column_stack([np.repeat(rows, is_found.sum(axis=1)), found])


@dataclass
class ModelOfFormat3(BaseMatchingModel):
    """Its ``pair_models`` score a pair alone, beside its left record's rivals, or beside both's."""

    pair_models: dict[str, dict[str, Any]]
    rivals: dict[str, np.ndarray] | None
    is_of_one_table: bool

    lists_pairs_once, links_a_record = False, 4

    def make_index(self, records: Records, saved_graph: np.ndarray | None) -> _BlockingOfFormat3:
        search = _BlockingOfFormat3(blocking.inverted(records.terms, records), None)
        is_large = len(records) > blocking.MOST_EXACT
        if saved_graph is not None:
            search.graph = NeighbourGraph(saved_graph)
        elif is_large and (PRETRAINED in records.views or not search.suits_rare_terms(records)):
            search.graph = NeighbourGraph.of(records, _coarse)
        return search

    def score(self, left: Records, right: Records, more: np.ndarray) -> ScoredPairs:
        self.prepare(left, right)
        rows = np.unique(more[:, 0]) if len(more) else left.distinct
        parts = in_chunks(
            partial(self._score, left, right, more), rows, 512, "records", prefer="threads"
        )
        return ScoredPairs(*map(np.concatenate, zip(*parts, strict=True)))

    def _score(
        self, left: Records, right: Records, more: np.ndarray, rows: np.ndarray
    ) -> ScoredPairs:
        found = right.index.nearest(left, right, rows, self.n_candidates)
        more = more[np.isin(more[:, 0], rows) & ~np.isin(keys_of(more), keys_of(found))]
        pairs = np.vstack([found, np.unique(more, axis=0)])
        ours, theirs = pairs.T
        cosines = _cosines(left, right, pairs)
        features = _features(left, right, pairs, cosines)
        alone = probabilities = self._apply("alone", features)
        if "ranked" in self.pair_models and (left is not right or self.is_of_one_table):
            owners = np.searchsorted(rows, pairs[:, 0])
            best = _best_two(owners[: len(found)], cosines[: len(found)], len(rows))
            forward = _margins(cosines, best[owners])
            probabilities = self._apply("ranked", features, forward)
            if self.rivals is not None:
                places = find_keys(right.digests[theirs], self.rivals["right"])
                were_in_fit = (places >= 0) & (
                    find_keys(left.digests[ours], self.rivals["left"]) >= 0
                )
                reverse = _margins(cosines, self.rivals["best"][places])
                mutual = self._apply(
                    "mutual", features, forward, reverse, np.minimum(forward, reverse)
                )
                probabilities = np.where(were_in_fit, mutual, probabilities)
            probabilities = np.maximum(probabilities, alone * (alone > 0.9))
        probabilities = np.maximum(probabilities, 0.99 * (cosines[:, 0] > 0.9999))
        is_empty = left.is_nearly_empty[ours] | right.is_nearly_empty[theirs]
        return ScoredPairs(pairs, np.minimum(probabilities, np.where(is_empty, 0.05, 1)))

    def _apply(self, way: str, *features: np.ndarray) -> np.ndarray:
        model = self.pair_models[way]
        inputs = np.hstack(features)[:, : len(model["first"])].astype(np.float64)
        hidden = (inputs @ model["first"] + model["biases"]).clip(min=0)
        return expit(hidden @ model["second"] + model["intercept"])


def _coarse(records: Records, rows: np.ndarray) -> np.ndarray:
    vectors = unit_length(sketch(records.terms[rows], NeighbourGraph.WIDTH))
    if PRETRAINED in records.views:
        vectors += sketch(records.views[PRETRAINED][rows], NeighbourGraph.WIDTH)
    return vectors


def _best(rows: np.ndarray, sums: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    n = min(n, sums.shape[1])
    best = np.argpartition(-sums, n - 1, axis=1)[:, :n]
    pairs = np.column_stack([np.repeat(rows, n), best.ravel()])
    return pairs, np.take_along_axis(sums, best, axis=1).ravel()


def _cosines(left: Records, right: Records, pairs: np.ndarray) -> np.ndarray:
    views = [(left.terms, right.terms), *((left.views[n], right.views[n]) for n in left.views)]
    return np.column_stack([paired(ours, theirs, pairs) for ours, theirs in views])


def _features(left: Records, right: Records, pairs: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    ours, theirs = pairs.T
    lengths = np.sort([left.cells[ours], right.cells[theirs]], axis=0)
    shared = cosines[:, 0] * lengths[0] * lengths[1]
    columns = [*cosines.T, *np.log1p(lengths), np.log1p(shared), shared / (1 + lengths[0] ** 2)]
    for name in ("words", "codes"):
        one, other = getattr(left, name)[ours], getattr(right, name)[theirs]
        both = one.minimum(other).sum(axis=1)
        masses = np.sort([one.sum(axis=1), other.sum(axis=1)], axis=0)
        columns += [np.log1p(both), *np.log1p((masses - both).clip(min=0)), *(both / (masses + 1))]
    fields = [_of_field(*own, pairs) for own in zip(left.fields, right.fields, strict=True)]
    if fields:
        likeness = np.array([own[1] for own in fields])
        n_known = np.sum(likeness >= 0, axis=0)
        columns += [n_known, np.sum(likeness >= 0.8, axis=0)]
        columns.append(np.sum(abs(likeness - 0.25) <= 0.25, axis=0))
        columns.append(likeness.clip(min=0).sum(axis=0) / n_known.clip(min=1))
    return np.vstack([np.array(columns, np.float32), *fields]).T


def _of_field(left: _Column, right: _Column, pairs: np.ndarray) -> np.ndarray:
    from rapidfuzz.distance import Indel
    from rapidfuzz.process import cpdist

    cells = np.column_stack([left.codes[pairs[:, 0]], right.codes[pairs[:, 1]]])
    keys, places = np.unique(keys_of(cells), return_inverse=True)
    ours, theirs = pairs_of(keys).T
    cosines = paired(left.terms, right.terms, pairs_of(keys))
    spellings = left.spellings[ours], right.spellings[theirs]
    letters = cpdist(*spellings, scorer=Indel.normalized_similarity)
    least = np.minimum(left.lengths[ours], right.lengths[theirs])
    one, other = left.numbers[ours], right.numbers[theirs]
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(abs(one - other) / (abs(one) + abs(other) + 1e-9), nan=-1)
    features = np.array([cosines, letters, np.log1p(cosines * least), gaps], np.float32)
    return np.where(least > 0, features, np.float32(-1))[:, places]


def _best_two(owners: np.ndarray, values: np.ndarray, n_owners: int) -> np.ndarray:
    best = np.zeros((n_owners, values.shape[1], 2), np.float32)
    for column, own in enumerate(values.T):
        order = np.lexsort((-own, owners))
        ranks = ranks_within(owners[order])
        top = order[ranks < 2]
        best[owners[top], column, ranks[ranks < 2]] = own[top]
    return best


def _margins(cosines: np.ndarray, best: np.ndarray) -> np.ndarray:
    return cosines - np.where(cosines >= best[:, :, 0] - 1e-5, best[:, :, 1], best[:, :, 0])
