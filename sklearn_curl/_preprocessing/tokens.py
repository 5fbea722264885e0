"""Texts as the numbers of their words."""

from array import array
from collections import defaultdict
from functools import lru_cache, partial
from itertools import accumulate, chain, compress, count, islice
from typing import NamedTuple

import numpy as np
from sklearn.utils import murmurhash3_32

from .._data.graph import offsets_of, ranges
from .._data.rows import Rows, chunks, is_missing
from .splitting import FIRST_TO_JOIN_DIGITS, LATEST, SPLITTERS, joined_digits

_END = "\0\ufffe\0\uffff"  # no text has these, and no word
_MAX_PIECES = 2**19  # that are remembered at once, in about 80 MB


class Tokens(NamedTuple):
    """Text i is ``[words[j] for j in ids[indptr[i]:indptr[i + 1]]]``. ``keys`` hash the words."""

    words: list[str]
    keys: np.ndarray
    ids: np.ndarray
    indptr: np.ndarray


def _split(splitter: int, piece: str) -> tuple[tuple[str, ...], int]:
    """The words of a piece, and how many of the last ones go to the end of its text."""
    words, more = map(tuple, SPLITTERS[splitter](piece))
    return words + more, len(more)


# From one call to the next. A long piece is a hash or a file, which would only fill the memory.
_REMEMBERED = {splitter: lru_cache(2**17)(partial(_split, splitter)) for splitter in SPLITTERS}
_LONG_PIECE = 40


class _Pieces:
    """The word numbers of each piece between spaces, so that a common piece is split only once.

    Piece i has ``words[starts[i]:starts[i + 1]]``, where ``-1 - n`` is the word n, to be moved to
    the end of its text. Piece 0 ends a text.
    """

    def __init__(self, splitter: int, word_numbers: defaultdict[str, int]) -> None:
        self.splitter, self.word_numbers = splitter, word_numbers
        self.numbers = defaultdict(count(1).__next__, {_END: 0})
        self.words, self.starts = array("i"), array("q", [0, 0])

    def read(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give the numbers of the texts' words, and how many each text has."""
        pieces = f" {_END} ".join([*texts, ""]).split()
        numbers = np.fromiter(map(self.numbers.__getitem__, pieces), np.int32, len(pieces))
        n_new = len(self.numbers) + 1 - len(self.starts)
        self._add(list(islice(reversed(self.numbers), n_new))[::-1])
        starts = np.frombuffer(self.starts, np.int64)
        sizes = starts[numbers + 1] - starts[numbers]
        words = np.frombuffer(self.words, np.int32)[ranges(starts[numbers], sizes)]
        lengths = np.diff(sizes.cumsum()[numbers == 0], prepend=0)
        return _in_order(words, lengths), lengths

    def _add(self, pieces: list[str]) -> None:
        recall, splitter, start = _REMEMBERED[self.splitter], self.splitter, len(self.words)
        splits = [recall(p) if len(p) < _LONG_PIECE else _split(splitter, p) for p in pieces]
        words, n_moved = zip(*splits, strict=True) if splits else ((), ())
        self.words.extend(map(self.word_numbers.__getitem__, chain.from_iterable(words)))
        ends = list(accumulate(map(len, words), initial=start))[1:]
        self.starts.extend(ends)
        for end, n in compress(zip(ends, n_moved, strict=True), n_moved):
            for place in range(end - n, end):
                self.words[place] = -1 - self.words[place]


def tokenize(texts: Rows, splitter: int = LATEST) -> Tokens:
    """Split all texts. A missing one is empty."""
    word_numbers: defaultdict[str, int] = defaultdict(count().__next__)
    known, parts = _Pieces(splitter, word_numbers), []
    for chunk in chunks(texts, 512):
        plain = [text if type(text) is str else as_text(text) for text in chunk.tolist()]
        if splitter >= FIRST_TO_JOIN_DIGITS:
            for place, numbers in joined_digits(plain).items():
                plain[place] = " ".join([plain[place], *numbers])
        parts.append(known.read(plain))
        if len(known.numbers) > _MAX_PIECES:
            known = _Pieces(splitter, word_numbers)
    words = list(word_numbers)
    keys = np.fromiter(map(murmurhash3_32, words), np.int64, len(words)) % 2**32
    ids, lengths = map(np.concatenate, zip(*parts, strict=True))
    return Tokens(words, keys, ids, offsets_of(lengths))


def _in_order(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    if ids.min(initial=0) >= 0:
        return ids
    places = 2 * np.repeat(np.arange(len(lengths)), lengths) + (ids < 0)
    return np.where(ids < 0, -1 - ids, ids)[np.argsort(places, kind="stable")]


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if np.ndim(value) == 0 and is_missing(np.array([value], dtype=object))[0]:  # type: ignore[arg-type]
        return ""
    raise TypeError(
        f"A 1-D input is read as text, but it holds {value!r:.50} of type {type(value).__name__}. "
        "Decode bytes to str; give numbers as a 2-D array."
    )
