"""A table of records: its cells in one spelling, their terms, and which columns hold the same.

Saved models rely on these rules.
"""

import hashlib
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from .._data import frames
from .._data.graph import offsets_of
from .._data.rows import as_objects, as_rows, describe, is_frame, is_missing, kind_of, unit_length
from .._preprocessing.cells import CELL_READERS, CellReader, is_blank, read_number
from .._preprocessing.cleaning import without_markup
from .._preprocessing.columns import Column
from .._preprocessing.sketch import mixed
from .._preprocessing.text import Terms
from .._preprocessing.tokens import Tokens, as_text, tokenize
from .._utils.rules import check_limit

TEXT = "text"  # the name of the one column that strings have
MOST_FIELDS = 32  # columns that are compared one by one. All count in the whole record.
_LEAST_LIKENESS = 0.15  # the cosine of two columns that hold the same thing
_SAME_NAME = 0.5  # what that adds. Columns whose names were swapped still find each other.
DIGIT = re.compile(r"\d")


@dataclass
class RecordTable:
    """For each column its name, its distinct cells, and the number of each row's cell."""

    names: list[Any]
    cells: list[np.ndarray]
    codes: np.ndarray

    @classmethod
    def of(cls, X: Any, name: str, reader: int, ignored: Collection[Any] = ()) -> Self:
        """Numbers have one spelling, and a missing cell is empty."""
        if is_frame(X):
            names = frames.names_of(X)
            check_limit("columns", len(names), name)
            columns = {
                own: _strings(Column(X, place, own, reader))
                for place, own in enumerate(names)
                if own not in ignored
            }
        else:
            columns = {TEXT: as_objects(_texts(X, name))}
        if not columns:
            raise ValueError(f"{name} has no column to match by.")
        cells, codes = zip(*map(_distinct, columns.values()), strict=True)
        return cls(list(columns), list(cells), np.column_stack(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def equals(self, other: Self) -> bool:
        arrays = zip([self.codes, *self.cells], [other.codes, *other.cells], strict=True)
        return self.names == other.names and all(np.array_equal(*own) for own in arrays)

    def blanked(self, rows: np.ndarray, columns: np.ndarray) -> Self:
        """Take these rows, each with an empty cell in its one of the ``columns``."""
        texts = (
            np.where(columns == place, "", cells[self.codes[rows, place]])
            for place, cells in enumerate(self.cells)
        )
        cells, codes = zip(*map(_distinct, texts), strict=True)
        return type(self)(self.names, list(cells), np.column_stack(codes))

    def in_order(self, names: list[Any]) -> Self:
        places = list(map(self.names.index, names))
        return type(self)(names, [self.cells[i] for i in places], self.codes[:, places])

    def in_one_column(self) -> Self:
        cells, codes = _distinct(self.joined())
        return type(self)([TEXT], [cells], codes[:, None])

    def joined(self) -> np.ndarray:
        columns = (cells[codes] for cells, codes in zip(self.cells, self.codes.T, strict=True))
        return as_objects(["\t".join(row) for row in zip(*columns, strict=True)])


def has_no_rows(X: Any) -> bool:
    return not isinstance(X, str) and hasattr(X, "__len__") and not len(X)


def _strings(column: Column) -> np.ndarray:
    return column.texts() if column.frame.shape[0] else as_objects([])


def _texts(X: Any, name: str) -> list[str]:
    if has_no_rows(X):
        return []
    rows = as_rows(X, name)
    if isinstance(rows, np.ndarray) and isinstance(rows[0], Mapping):
        raise TypeError(f"{name} is a list of dicts. Give pd.DataFrame({name}).")
    if kind_of(rows) != "text" and not (rows.ndim == 1 and is_missing(rows).all()):
        raise TypeError(
            f"{name} must be a DataFrame or a list of strings, but it holds {describe(rows)}."
        )
    return ["" if is_blank(text) else text for text in map(as_text, rows.tolist())]


def _distinct(texts: Any) -> tuple[np.ndarray, np.ndarray]:
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(text, len(places)) for text in texts], np.int32)
    return as_objects(list(map(without_markup, places))), codes


class Value(NamedTuple):
    """A cell in one spelling. A date that can be read two ways has the ``other`` one too."""

    text: str
    number: float = math.nan
    date: str = ""
    other: str = ""

    @classmethod
    def of(cls, cell: str, reader: CellReader) -> Self:
        if len(cell) > reader.dates.longest or not DIGIT.search(cell):
            return cls(cell)
        moments = [_moment(own) for own in reader.read("date", cell)[:2] if own is not None]
        if moments:
            # Its words are the same whether the day or the month came first.
            first = moments[0]
            text = "".join([first[:4], *sorted([first[4:6], first[6:8]]), first[8:]])
            return cls(text, math.nan, first, moments[-1])
        numbers = [own for own in read_number(cell)[:2] if own is not None]
        is_amount = bool(numbers) and abs(numbers[0]) < 1e9  # a float would round a long id
        return cls(
            reader.as_code(numbers[0] if is_amount else cell), numbers[0] if numbers else math.nan
        )


def _moment(seconds: float) -> str:
    """Such as "19840302", or "19840302 101500" with a time."""
    day, time = str(np.datetime64(round(seconds * 1e6), "us")).split("T")
    time = time.replace(":", "").removesuffix(".000000")
    return f"{day.replace('-', '')} {time}".removesuffix(" 000000")


@dataclass
class Counted:
    """The terms of a table's distinct cells, before they have weights.

    The cells of all columns are numbered through, and ``codes`` has those of each record.
    """

    table: RecordTable
    codes: np.ndarray
    values: list[Value]
    tokens: Tokens
    terms: Terms
    has_term: sparse.csr_array
    spellings: np.ndarray
    cell_keys: np.ndarray

    @classmethod
    def of(cls, table: RecordTable, cell_reader: int, splitter: int) -> Self:
        reader = CELL_READERS[cell_reader]
        values = [Value.of(cell, reader) for cells in table.cells for cell in cells]
        tokens = tokenize(as_objects([value.text for value in values] or [""]), splitter)
        terms = Terms.of(tokens, True, splitter)
        words, bounds = as_objects(tokens.words)[tokens.ids].tolist(), tokens.indptr.tolist()
        spellings = [
            value.date or " ".join(words[start:end])
            for value, (start, end) in zip(values, pairwise(bounds), strict=False)
        ]
        codes = table.codes + offsets_of(np.array(list(map(len, table.cells))))[:-1]
        keys = (digests_of(spellings) >> np.uint64(2)).astype(np.int64) + 2**33  # above the terms'
        has_term = terms.counts().sign()
        return cls(table, codes, values, tokens, terms, has_term, as_objects(spellings), keys)

    def digests(self, columns: list[int]) -> np.ndarray:
        digests = np.zeros(len(self.table), np.uint64)
        for column in columns:
            digests = mixed(digests + self.cell_keys[self.codes[:, column]].astype(np.uint64))
        return digests

    @cached_property
    def distinct(self) -> np.ndarray:
        """The first of each set of copies. Only they count, so copies do not make a name common."""
        return np.unique(self.digests(list(range(self.codes.shape[1]))), return_index=True)[1]

    def frequencies(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys of all terms and whole cells, and how many records have each."""
        uses = np.bincount(self.codes[self.distinct].ravel(), minlength=len(self.values))
        keys = np.concatenate([self.terms.keys, self.cell_keys])
        return keys, np.concatenate([self.has_term.T @ uses.astype(np.float32), uses])


def digests_of(texts: Any) -> np.ndarray:
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    digests = (hashlib.blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(b"".join(digests), "<u8")


def align(left: Counted, right: Counted) -> tuple[list[list[int]], bool]:
    """Pair up the positions of columns, by their content and their names.

    Say too whether one table's only column is most like all of the other's together.
    """
    if left is right:
        variety = np.array([len(cells) for cells in left.table.cells])
        kept = np.sort(np.argsort(-variety, kind="stable")[:MOST_FIELDS])
        return np.column_stack([kept, kept]).tolist(), False
    keys, profiles = np.union1d(left.terms.keys, right.terms.keys), []
    for own in (left, right):
        sizes = np.array(list(map(len, own.table.cells)))
        cells = np.arange(sizes.sum())
        in_column = sparse.csr_array((np.ones(len(cells)), cells, offsets_of(sizes)))
        counts = (in_column @ own.has_term).sqrt()
        entries = counts.data, np.searchsorted(keys, own.terms.keys)[counts.indices], counts.indptr
        profiles.append(unit_length(sparse.csr_array(entries, (len(sizes), len(keys)))))
    likeness = (profiles[0] @ profiles[1].T).toarray()
    have_same_name = [[a == b for b in right.table.names] for a in left.table.names]
    likeness += _SAME_NAME * np.array(have_same_name)
    if min(likeness.shape) == 1 < max(likeness.shape):
        ours, theirs = (unit_length(own.sum(axis=0)[None])[0] for own in profiles)
        if ours @ theirs > likeness.max():
            return [[0, 0]], True
    pairs = np.column_stack(linear_sum_assignment(likeness, maximize=True))
    return pairs[likeness[*pairs.T] >= _LEAST_LIKENESS][:MOST_FIELDS].tolist(), False
