"""Records as weighted words and runs of characters. Saved models rely on these rules."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._data.graph import offsets_of
from .._data.rows import Matrix, as_objects, scaled_rows, squared_norms, unit_length
from .._preprocessing.cells import LATEST_READER
from .._preprocessing.text import find_keys, idf_of
from .._preprocessing.tokens import LATEST
from .table import DIGIT, Counted, RecordTable, align

WORD_KINDS = PLAIN, SHORT, NUMBER, CODE = range(4)  # "road", "iv", "1984" and "kx350"

# Such a word numbers a variant, so one letter more is no slip: "b", "xl", "xxl" or "viii".
_SHORT_WORD = re.compile(r"[ -~]{1,2}|x+[sl]|x*(ix|iv|v?i{0,3})")
_SPARE_COLUMNS = 2**12  # for the terms that neither the fit nor the searched table has
_LONGEST_CELL = 60.0  # the length of a cell's vector, so that a description does not drown a name
_MOST_SPELLED = 24  # words of a cell that are compared letter by letter, at a quadratic cost
_LONGEST_SPELLING = 400  # characters, which only cuts a hash or a file


@dataclass
class DistinctCells:
    """The distinct cells of a table.

    ``terms`` has length 1. ``words`` has each word's rarity, from 0 to 1, in a column whose
    remainder by 4 is its kind. ``counts`` says how many records have the same value.
    """

    terms: sparse.csr_array
    words: sparse.csr_array
    spellings: np.ndarray
    other_spellings: np.ndarray
    lengths: np.ndarray
    numbers: np.ndarray
    counts: np.ndarray


@dataclass
class Records:
    """A table that is ready to be compared with another of the same ``reader``.

    ``fields`` has the number of each record's cell in the columns that both tables have. ``terms``
    and ``words`` are those of whole records, and ``codes`` the terms of their words with digits.
    ``side`` says which of the fit's tables has these columns. ``things`` has what the labels say
    that each record is, or -1. ``views`` has further vectors of length 1 by name, and ``index`` is
    set for a searched table.
    """

    reader: Any
    table: RecordTable
    digests: np.ndarray
    terms: sparse.csr_array
    words: sparse.csr_array
    codes: sparse.csr_array
    fields: Any
    cells: Any
    side: int = 0
    things: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    views: dict[str, Matrix] = field(default_factory=dict)
    index: Any = None

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def originals(self) -> np.ndarray:
        """The number of the first record that reads the same as each."""
        _, first, places = np.unique(self.digests, return_index=True, return_inverse=True)
        return first[places]

    @cached_property
    def n_copies(self) -> np.ndarray:
        """How many records each original stands for, and 0 for the others."""
        return np.bincount(self.originals, minlength=len(self))

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.flatnonzero(self.n_copies)

    @cached_property
    def is_nearly_empty(self) -> np.ndarray:
        return self.words.sum(axis=1) <= self.reader.least_mass

    @cached_property
    def first_alike(self) -> np.ndarray:
        """The first of each record's copies that has the same labels."""
        keys = self.originals.astype(np.int64) << 32 | self.things + 1
        _, first, places = np.unique(keys, return_index=True, return_inverse=True)
        return first[places]

    @cached_property
    def alike(self) -> "Members":
        """The records that each first one stands for."""
        return Members.of(np.arange(len(self)), self.first_alike, len(self))

    @cached_property
    def kinds_of_copies(self) -> "Members":
        """The first ones that each original stands for."""
        firsts = np.unique(self.first_alike)
        return Members.of(firsts, self.originals[firsts], len(self))


class Members(NamedTuple):
    """Rows in the order of their leaders, and where those of each leader start."""

    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, leaders: np.ndarray, n_rows: int) -> Self:
        sizes = np.bincount(leaders, minlength=n_rows)
        return cls(rows[np.argsort(leaders, kind="stable")], offsets_of(sizes))


@dataclass
class RecordVectorizer:
    """``names`` has the columns of either table, and ``fields`` pairs of positions in them. If one
    table has whole records in a single column, the other ``is_joined`` into one too.

    Of ``n_records``, ``counts`` have the term or the cell with each of the sorted ``keys``. A
    record whose words' rarities sum to ``least_mass`` or less is nearly empty.
    """

    names: list[list[Any]]
    fields: list[list[int]]
    is_joined: bool
    keys: np.ndarray
    counts: np.ndarray
    n_records: int
    least_mass: float = 0
    splitter: int = LATEST
    cell_reader: int = LATEST_READER

    @classmethod
    def fit_transform(cls, left: RecordTable, right: RecordTable) -> tuple[Records, Records]:
        tables = [left] if left is right else [left, right]
        counted = [Counted.of(table, LATEST_READER, LATEST) for table in tables]
        if not any(own.tokens.words for own in counted):
            raise ValueError("The records hold no words: all cells are empty or punctuation.")
        fields, is_joined = align(counted[0], counted[-1])
        if is_joined:
            counted = [Counted.of(table.in_one_column(), LATEST_READER, LATEST) for table in tables]
        n_records = sum(len(own.distinct) for own in counted)
        reader = cls(
            [left.names, right.names], fields, is_joined, *_frequencies(counted), n_records
        )
        records = [reader.weigh(own, side) for side, own in enumerate(counted)]
        reader.least_mass = min(map(_least_mass, records))
        return records[0], records[-1]

    def transform(self, table: RecordTable) -> Records:
        """Read a table whose records are to be looked up in another."""
        table, side = arranged(table, self.names, 0, "X")
        return self.weigh(self.count(table), side)

    def transform_searched(self, table: RecordTable, side: int, name: str) -> Records:
        """Read a table to search in. A term that is commoner there than in the fit weighs less."""
        table, side = arranged(table, self.names, side, name)
        counted = self.count(table)
        own_keys, own_counts = _frequencies([counted])
        keys = np.union1d(self.keys, own_keys)
        counts = np.zeros(len(keys), np.float32)
        counts[np.searchsorted(keys, self.keys)] = self.counts
        np.maximum.at(counts, np.searchsorted(keys, own_keys), own_counts)
        n_records = max(self.n_records, len(counted.distinct))
        return replace(self, keys=keys, counts=counts, n_records=n_records).weigh(counted, side)

    @property
    def most_idf(self) -> float:
        return float(idf_of(np.ones(1), self.n_records)[0])

    def count(self, table: RecordTable) -> Counted:
        table = table.in_one_column() if self.is_joined else table
        return Counted.of(table, self.cell_reader, self.splitter)

    def _look_up(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give each key's column, and its count."""
        place = find_keys(keys, self.keys)
        columns = np.where(place >= 0, place, len(self.keys) + keys % _SPARE_COLUMNS)
        return columns, np.where(place >= 0, self.counts[place], 1).clip(min=1)

    def weigh(self, counted: Counted, side: int) -> Records:
        columns, counts = self._look_up(counted.terms.keys)
        idf, width = idf_of(counts, self.n_records), len(self.keys) + _SPARE_COLUMNS
        kinds = np.array(list(map(_kind_of_word, counted.tokens.words)), int)
        rarity = idf[: len(kinds)] / np.float32(self.most_idf)
        word_columns = len(WORD_KINDS) * columns[: len(kinds)] + kinds
        has_word = counted.terms.words.sign()
        terms = _placed(counted.has_term, columns, idf, width)
        spellings = _short_spellings(counted, rarity)
        cells = DistinctCells(
            unit_length(terms),
            _placed(has_word, word_columns, rarity, len(WORD_KINDS) * width),
            spellings,
            as_objects([value.other for value in counted.values]),
            np.fromiter(map(len, spellings), np.int32),
            np.array([value.number for value in counted.values]),
            self._look_up(counted.cell_keys)[1],
        )

        # A long cell that many records share, such as a county, says no more than its rarest term.
        # Without the square, the clusters of 50,000 people lost 2.6 points.
        most = _LONGEST_CELL * (row_maxima(terms) / self.most_idf) ** 2
        shares = np.minimum(np.sqrt(squared_norms(terms)), most).astype(np.float32)
        n_rows, n_columns = counted.codes.shape
        starts = np.arange(n_rows + 1, dtype=np.int32) * n_columns
        entries = np.ones(counted.codes.size, np.float32), counted.codes.ravel().astype(np.int32)
        has_cell = sparse.csr_array((*entries, starts), (n_rows, has_word.shape[0]))
        whole = unit_length((has_cell @ scaled_rows(cells.terms, shares)).sorted_indices())
        in_record = (has_cell @ has_word).sign()
        words = _placed(in_record, word_columns, rarity, len(WORD_KINDS) * width)
        codes = in_record
        if counted.terms.of_words is not None:
            of_codes = scaled_rows(counted.terms.of_words, (kinds == CODE).astype(np.float32))
            codes = (in_record @ of_codes).sign()

        paired = [pair[side] for pair in self.fields]
        others = [place for place in range(n_columns) if place not in paired]
        return Records(
            self,
            counted.table,
            counted.digests(paired + others),
            whole,
            words,
            unit_length(_placed(codes, columns, idf, width)),
            counted.codes[:, paired],
            cells,
            side,
        )


def arranged(
    table: RecordTable, names: list[list[Any]], side: int, name: str
) -> tuple[RecordTable, int]:
    """A table may have the columns of either side, in any order. Others are left out."""
    sides = [own for own in (side, 1 - side) if set(names[own]) <= set(table.names)]
    sides.sort(key=lambda own: -len(names[own]))
    if not sides:
        missing = [own for own in names[side] if own not in table.names]
        raise ValueError(
            f"{name} lacks the column {missing[0]!r}, which it had in fit. It has "
            f"{table.names!r:.200}. If its values are unknown, add it empty."
        )
    return table.in_order(names[sides[0]]), sides[0]


def row_maxima(matrix: sparse.csr_array) -> np.ndarray:
    """The largest entry of each row, or 0."""
    maxima, is_filled = np.zeros(matrix.shape[0], np.float32), np.diff(matrix.indptr) > 0
    maxima[is_filled] = np.maximum.reduceat(matrix.data, matrix.indptr[:-1][is_filled])
    return maxima


def _kind_of_word(word: str) -> int:
    if DIGIT.search(word):
        return NUMBER if word.replace(".", "").lstrip("+-").isdigit() else CODE
    return SHORT if _SHORT_WORD.fullmatch(word) else PLAIN


def _placed(has: sparse.csr_array, columns: np.ndarray, weights: np.ndarray, width: int) -> Matrix:
    """Move the terms that each row has to their columns, with their weights."""
    entries = weights[has.indices], columns[has.indices].astype(np.int32), has.indptr.copy()
    placed = sparse.csr_array(entries, (has.shape[0], width))
    placed.sum_duplicates()
    return placed


def _short_spellings(counted: Counted, rarity: np.ndarray) -> np.ndarray:
    """A long cell is spelled by its rarest words, wherever they stand."""
    tokens, spellings = counted.tokens, counted.spellings.copy()
    for cell in np.flatnonzero(np.diff(tokens.indptr) > _MOST_SPELLED):
        ids = tokens.ids[tokens.indptr[cell] : tokens.indptr[cell + 1]]
        kept = np.sort(np.argsort(-rarity[ids], kind="stable")[:_MOST_SPELLED])
        spellings[cell] = " ".join(tokens.words[word] for word in ids[kept])
    return as_objects([spelling[:_LONGEST_SPELLING] for spelling in spellings])


def _frequencies(tables: list[Counted]) -> tuple[np.ndarray, np.ndarray]:
    keys, counts = map(np.concatenate, zip(*(own.frequencies() for own in tables), strict=True))
    keys, places = np.unique(keys, return_inverse=True)
    return keys, np.bincount(places, counts).astype(np.float32)


def _least_mass(records: Records) -> float:
    """A third of a usual record's words, and at most one and a half that no other record has."""
    masses = records.words.sum(axis=1)[records.distinct]
    return float(min(0.35 * np.quantile(masses, 0.75), 1.5))
