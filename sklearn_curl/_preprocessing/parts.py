"""Cutting texts into parts, which are similar if they come from one text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from .._data import frames
from .._data.graph import Groups, ranges
from .._data.rows import (
    Rows,
    as_objects,
    describe,
    kind_of,
    names_pictures,
    spread_sample,
    take,
    whole,
)
from .cleaning import without_markup
from .columns import Column, text_columns
from .tokens import UNSPACED, as_text

# On posts, reviews and articles, parts of 6 or 20 words lost a point from five labels, and 40 five.
_PART_WORDS = 12
# A text has at most twice the median number of parts, within these bounds. So a book weighs no more
# than a page among tweets, and among books it is read at length.
_MOST_PARTS = 16, 256
# A longer text gets longer parts. Beyond this many words, they are spread over it with gaps.
_LONGEST_PART = 48
_LONG_TEXT = 40  # words, from which a text is a document
_SAMPLE = 1000  # rows that decide whether texts are documents

# Two characters of a script without spaces count as a word. A word includes the space after it.
_WORD = rf"(?:[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]+)\s*"


def has_parts(rows: Rows, column_kinds: Mapping[Any, str] | None = None) -> bool:
    """Whether most of the words are in documents, so that "auto" learns from parts."""
    sample = spread_sample(rows, _SAMPLE)
    columns = _texts_by_column(sample, _text_positions(sample, column_kinds or {}))
    if not columns:
        return False
    n_words = sum(map(_word_counts, columns.values()), np.zeros(1, int))
    n_words = n_words.clip(max=_MOST_PARTS[0] * _PART_WORDS)
    is_long = n_words >= _LONG_TEXT
    return bool(is_long.sum() >= 2 and n_words[is_long].sum() > n_words.sum() / 2)


@dataclass(frozen=True)
class Parts:
    """How many parts each row has. The parts themselves are only made to be read."""

    rows: Rows
    positions: list[int]  # of the columns that are cut; a list of texts is column 0
    counts: np.ndarray

    @classmethod
    def of(cls, rows: Rows, column_kinds: Mapping[Any, str] | None = None) -> Self:
        rows = whole(rows)
        columns = _texts_by_column(rows, _text_positions(rows, column_kinds or {}))
        if not columns:
            raise ValueError(
                f"Only texts can be cut into parts, but X holds {describe(rows)} with no text to "
                "cut. Give strings or a DataFrame with a text column, or pass groups or pairs."
            )
        lengths = np.array([_word_counts(texts) for texts in columns.values()])
        counts = np.round(lengths.sum(axis=0) / _PART_WORDS).astype(int)
        most = np.clip(2 * int(np.median(counts)), *_MOST_PARTS)
        counts = np.where(lengths.max(axis=0) >= 2, counts.clip(2, most), 1)
        if np.sum(counts > 1) < 2:
            raise ValueError(
                "Parts need at least two texts of two or more words, since those of one text are "
                f"the negatives of another; X has {np.sum(counts > 1)}. Give more texts."
            )
        return cls(rows, list(columns), counts)

    @cached_property
    def owners(self) -> np.ndarray:
        """The row that each part comes from."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @property
    def places(self) -> np.ndarray:
        """The number of each part within its row."""
        return ranges(np.zeros_like(self.counts), self.counts)

    @property
    def graph(self) -> Groups:
        return Groups.from_codes(self.owners)

    def cut(self, repeats_cells: bool = False) -> Rows:
        """Give the parts, as rows of the same kind.

        Of a DataFrame's row, only the first part has the cells that are no text: an encoder would
        find partners by a cell that all repeat. A user's transformer may need them repeated.
        """
        parts = {
            position: list(chain.from_iterable(map(_cut, texts, self.counts.tolist())))
            for position, texts in _texts_by_column(self.rows, self.positions).items()
        }
        if not frames.is_frame(self.rows):
            return as_objects(parts[0])
        is_blank = np.zeros(len(self.owners), bool) if repeats_cells else self.places > 0
        for position in set(range(self.rows.shape[1])) - set(parts):
            cells = as_objects(frames.cells_of(self.rows, position))[self.owners]
            cells[is_blank] = None
            parts[position] = cells.tolist()
        return frames.like(self.rows, [parts[position] for position in sorted(parts)])


def _text_positions(rows: Rows, column_kinds: Mapping[Any, str]) -> list[int]:
    if frames.is_frame(take(rows, slice(1))):
        return text_columns(rows, column_kinds)
    return [0] if kind_of(rows) == "text" and not names_pictures(rows) else []


def _texts_by_column(rows: Rows, positions: list[int]) -> dict[int, Any]:
    if not frames.is_frame(rows):
        return dict.fromkeys(positions, rows)
    names = frames.names_of(rows)
    return {position: Column(rows, position, names[position]).texts() for position in positions}


def _words(text: object) -> tuple[list[str], str]:
    """Give the words that a reader sees, and what joins them. A cut must not fall inside a tag."""
    plain = without_markup(as_text(text))
    if not plain.isascii() and re.search(f"[{UNSPACED}]", plain):
        return re.findall(_WORD, plain), ""
    return plain.split(), " "


def _word_counts(texts: np.ndarray) -> np.ndarray:
    return np.array([len(_words(text)[0]) for text in texts.tolist()])


def _cut(text: object, n_parts: int) -> list[str]:
    words, space = _words(text)
    edges = (len(words) * i // n_parts for i in range(n_parts + 1))
    return [space.join(words[a : min(b, a + _LONGEST_PART)]) for a, b in pairwise(edges)]
