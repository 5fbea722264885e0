"""Texts as the numbers of their words."""

from array import array
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.utils import murmurhash3_32

from .._data.rows import Rows, chunks, is_missing
from .splitting import FIRST_TO_JOIN_DIGITS, LATEST, SPLITTERS, joined_digits

_MAX_PIECES = 2**19  # that are remembered at once, in about 80 MB


class Tokens(NamedTuple):
    """Text i is ``[words[j] for j in ids[indptr[i]:indptr[i + 1]]]``. ``keys`` hash the words."""

    words: list[str]
    keys: np.ndarray
    ids: np.ndarray
    indptr: np.ndarray


class _Pieces(dict[str, bytes]):
    """The word numbers of each piece between spaces, so that a common piece is split only once."""

    def __init__(self, splitter: int) -> None:
        self.split = SPLITTERS[splitter]
        self.number: defaultdict[str, int] = defaultdict(count().__next__)
        self.for_the_end: dict[str, bytes] = {}

    def __missing__(self, piece: str) -> bytes:
        words, more = self.split(piece)
        numbers = self[piece] = array("i", map(self.number.__getitem__, words)).tobytes()
        if more:
            self.for_the_end[piece] = array("i", map(self.number.__getitem__, more)).tobytes()
        return numbers


def tokenize(texts: Rows, splitter: int = LATEST) -> Tokens:
    """Split all texts. A missing one is empty."""
    known = _Pieces(splitter)
    for_the_end, ids, ends = known.for_the_end, bytearray(), array("q", [0])
    for chunk in chunks(texts):
        for text in chunk.tolist():
            text = as_text(text)
            pieces = text.split()
            if splitter >= FIRST_TO_JOIN_DIGITS:
                pieces += joined_digits(text)
            ids += b"".join(map(known.__getitem__, pieces))
            if for_the_end and not for_the_end.keys().isdisjoint(pieces):
                ids += b"".join(for_the_end.get(piece, b"") for piece in pieces)
            ends.append(len(ids))
            if len(known) > _MAX_PIECES:
                known.clear()
                for_the_end.clear()
    words = list(known.number)
    keys = np.fromiter(map(murmurhash3_32, words), np.int64, len(words)) % 2**32
    return Tokens(words, keys, np.frombuffer(ids, np.int32), np.asarray(ends) // 4)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if np.ndim(value) == 0 and is_missing(np.array([value], dtype=object))[0]:  # type: ignore[arg-type]
        return ""
    raise TypeError(
        f"A 1-D input is read as text, but it holds {value!r:.50} of type {type(value).__name__}. "
        "Decode bytes to str; give numbers as a 2-D array."
    )
