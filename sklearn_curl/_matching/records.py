"""Records as vectors of their words and runs of characters. Saved models rely on these rules."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._data.graph import offsets_of
from .._data.rows import Matrix, as_objects, scaled_rows, squared_norms, unit_length
from .._preprocessing.cells import CELL_READERS, LATEST_READER
from .._preprocessing.sketch import mixed
from .._preprocessing.splitting import LATEST
from .._preprocessing.text import Terms, find_keys, idf_of
from .._preprocessing.tokens import tokenize
from .cells import Table, align

_SPARE_COLUMNS = 2**16  # for the terms that neither the fit nor the searched table has
_LONGEST_CELL = 60.0  # the length of a cell's vector, so that a description does not drown a name
_MOST_CHARACTERS = 120  # that are compared letter by letter
_FIRST_RUN = 2**32  # the keys of words lie below


class Cells(NamedTuple):
    """The distinct cells of a column, and the number of each record's."""

    codes: np.ndarray
    terms: sparse.csr_array  # of length 1
    lengths: np.ndarray  # of those vectors before that: how much the cell says
    spellings: np.ndarray
    numbers: np.ndarray


class _Counts(NamedTuple):
    """How often each distinct cell of a column has each term."""

    matrix: sparse.csr_array
    keys: np.ndarray
    has_digit: np.ndarray
    spellings: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, splitter: int) -> "_Counts":
        tokens = tokenize(cells, splitter)
        terms = Terms.of(tokens, True, splitter)
        matrix, keys = terms.counts(), terms.keys
        has_digit = np.zeros(len(keys), bool)
        has_digit[: len(tokens.words)] = [any(map(str.isdigit, word)) for word in tokens.words]
        words = np.split(as_objects(tokens.words)[tokens.ids], tokens.indptr[1:-1])
        spellings = [" ".join(own)[:_MOST_CHARACTERS] for own in words[: len(cells)]]
        return cls(matrix, keys, has_digit, as_objects(spellings))


@dataclass
class Records:
    """``terms`` has length 1. ``words`` has a weight for each whole word, and ``codes`` for those
    with a digit. ``fields`` are the columns that both tables have.

    ``views`` has further vectors of length 1 by name, and ``finder`` any approximate index. Only
    records of one ``reader`` can be compared.
    """

    reader: "Reader"
    table: Table
    terms: sparse.csr_array
    lengths: np.ndarray
    words: sparse.csr_array
    codes: sparse.csr_array
    fields: list[Cells]
    digests: np.ndarray
    views: dict[str, Matrix] = field(default_factory=dict)
    finder: Any = None

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def by_term(self) -> sparse.csr_array:
        """For each term, the records that have it. Of copies, only the first is there."""
        by_term = self.terms.T.tocsr()
        is_copy = self.originals != np.arange(len(self))
        by_term.data[is_copy[by_term.indices]] = 0
        by_term.eliminate_zeros()
        return by_term

    @cached_property
    def originals(self) -> np.ndarray:
        """The number of the first record that reads the same as each."""
        _, first, places = np.unique(self.digests, return_index=True, return_inverse=True)
        return first[places]

    @cached_property
    def copies(self) -> tuple[np.ndarray, np.ndarray]:
        """All records in the order of their originals, and where those of each start."""
        counts = np.bincount(self.originals, minlength=len(self))
        return np.argsort(self.originals, kind="stable"), offsets_of(counts)

    @cached_property
    def masses(self) -> np.ndarray:
        """The summed weights of each record's words, and of its codes."""
        return np.column_stack([self.words.sum(axis=1), self.codes.sum(axis=1)])


@dataclass
class Reader:
    """``names`` has the columns of either table, and ``fields`` pairs of positions in them."""

    names: list[list[Any]]
    fields: list[list[int]]
    keys: np.ndarray
    idf: np.ndarray
    n_records: int
    splitter: int = LATEST
    cell_reader: int = LATEST_READER

    @classmethod
    def fit_read(cls, left: Table, right: Table) -> tuple[Records, Records]:
        tables = [left] if left is right else [left, right]
        counts = [[_Counts.of(cells, LATEST) for cells in table.cells] for table in tables]
        known, frequency = _frequencies(tables, counts)
        if not len(known):
            raise ValueError("The records hold no words: all cells are empty or punctuation.")
        n_records = sum(map(len, tables))
        idf = idf_of(np.append(frequency, 1), n_records)
        reader = cls([left.names, right.names], align(left, right), known, idf, n_records)
        records = [reader._weigh(table, counts[side], side) for side, table in enumerate(tables)]
        return records[0], records[-1]

    def read(self, table: Table) -> Records:
        """Read a table whose records are to be looked up in another."""
        table, side = self._arranged(table, 0, "X")
        return self._weigh(table, self._count(table), side)

    def read_searched(self, table: Table, side: int, name: str) -> Records:
        """Read a table to search in. A term that is commoner there than in the fit weighs less.

        Counts matter and not shares: a name says less of a pair, the more records have it.
        """
        table, side = self._arranged(table, side, name)
        counts = self._count(table)
        own_keys, frequency = _frequencies([table], [counts])
        keys = np.union1d(self.keys, own_keys)
        idf = self.idf[np.append(find_keys(keys, self.keys), -1)]
        places = find_keys(own_keys, keys)
        idf[places] = np.minimum(idf[places], idf_of(frequency, self.n_records))
        return replace(self, keys=keys, idf=idf)._weigh(table, counts, side)

    def _arranged(self, table: Table, side: int, name: str) -> tuple[Table, int]:
        """A table may have the columns of either side, in any order. Others are left out."""
        sides = [own for own in (side, 1 - side) if set(self.names[own]) <= set(table.names)]
        sides.sort(key=lambda own: -len(self.names[own]))
        if not sides:
            missing = [own for own in self.names[side] if own not in table.names]
            raise ValueError(
                f"{name} lacks the column {missing[0]!r}, which it had in fit. It has "
                f"{table.names!r:.200}. If its values are unknown, add it empty."
            )
        return table.in_order(self.names[sides[0]]), sides[0]

    def _count(self, table: Table) -> list[_Counts]:
        return [_Counts.of(cells, self.splitter) for cells in table.cells]

    def _weigh(self, table: Table, counts: list[_Counts], side: int) -> Records:
        cells, words, codes, shares = [], [], [], []
        digests = np.zeros(len(table), np.uint64)
        for own, rows, typed in zip(counts, table.codes.T, table.cells, strict=True):
            place = find_keys(own.keys, self.keys)
            idf = self.idf[place]  # the last is that of a new term
            column = np.where(place >= 0, place, len(self.keys) + own.keys % _SPARE_COLUMNS)
            terms = self._placed(own.matrix, column, idf)
            lengths = np.sqrt(squared_norms(terms))
            cells.append(Cells(rows, unit_length(terms), lengths, own.spellings, self._read(typed)))
            shares.append(np.minimum(lengths, self._most_weight(terms)))
            words.append(self._placed(own.matrix, column, idf * (own.keys < _FIRST_RUN))[rows])
            codes.append(self._placed(own.matrix, column, idf * own.has_digit)[rows])
            digests = mixed(digests + _digests(own.spellings)[rows])
        parts = (
            scaled_rows(c.terms, share)[c.codes] for c, share in zip(cells, shares, strict=True)
        )
        terms = sum(parts, start=next(parts))
        lengths = np.sqrt(squared_norms(terms))
        fields = [cells[pair[side]] for pair in self.fields]
        return Records(
            self, table, unit_length(terms), lengths, _union(words), _union(codes), fields, digests
        )

    def _most_weight(self, terms: sparse.csr_array) -> np.ndarray:
        """A long cell that many records share, such as a county, says no more than its rarest term.

        Without the square, the clusters of 50,000 people lost 2.6 points.
        """
        rarity = terms.max(axis=1).toarray().ravel() / self.idf[-1]
        return _LONGEST_CELL * rarity**2

    def _placed(self, counts: sparse.csr_array, column: np.ndarray, weights: np.ndarray) -> Matrix:
        """Move the terms to their columns. Each counts once in a cell."""
        values = weights[counts.indices].astype(np.float32)
        indptr = offsets_of(values > 0)[counts.indptr].astype(np.int32)
        entries = values[values > 0], column[counts.indices[values > 0]].astype(np.int32), indptr
        placed = sparse.csr_array(entries, (counts.shape[0], len(self.keys) + _SPARE_COLUMNS))
        placed.sum_duplicates()
        return placed

    def _read(self, cells: np.ndarray) -> np.ndarray:
        """Each cell's number, or NaN."""
        read, numbers = CELL_READERS[self.cell_reader].read_number, np.full(len(cells), np.nan)
        for place, cell in enumerate(cells):
            if len(cell) < 24 and (cell[-1:].isdigit() or cell[:1].isdigit()):
                numbers[place] = next((n for n in read(cell)[:2] if n is not None), np.nan)
        return numbers


def _frequencies(tables: list[Table], counts: list[list[_Counts]]) -> tuple[np.ndarray, np.ndarray]:
    """The sorted keys of all terms, and how many cells have each."""
    keys, frequencies = [], []
    for table, columns in zip(tables, counts, strict=True):
        for own, codes in zip(columns, table.codes.T, strict=True):
            keys.append(own.keys)
            frequencies.append((own.matrix > 0).T @ np.bincount(codes).astype(float))
    known, places = np.unique(np.concatenate(keys), return_inverse=True)
    return known, np.bincount(places, np.concatenate(frequencies))


def _union(parts: list[sparse.csr_array]) -> sparse.csr_array:
    return reduce(sparse.csr_array.maximum, parts)


def _digests(texts: np.ndarray) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
