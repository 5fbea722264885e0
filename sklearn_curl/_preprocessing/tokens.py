"""Texts as the numbers of their words."""

from array import array
from collections import defaultdict
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.utils import murmurhash3_32

from .._data.graph import offsets_of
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


def _split(splitter: int, piece: str) -> tuple[tuple[str, ...], ...]:
    return tuple(map(tuple, SPLITTERS[splitter](piece)))


_remembered = lru_cache(maxsize=2**17)(_split)  # from one call to the next


class _Pieces(dict[str, bytes]):
    """The word numbers of each piece between spaces, so that a common piece is split only once.

    -1 ends a text, and ``-2 - n`` is the word n, to be moved to the end of its text.
    """

    def __init__(self, splitter: int) -> None:
        self.splitter = splitter
        self.number: defaultdict[str, int] = defaultdict(count().__next__)

    def __missing__(self, piece: str) -> bytes:
        words, more = (_remembered if len(piece) < 40 else _split)(self.splitter, piece)
        numbers = array("i", [-1] if piece == _END else map(self.number.__getitem__, words))
        if more:
            numbers.extend([-2 - self.number[word] for word in more])
        found = self[piece] = numbers.tobytes()
        return found


def tokenize(texts: Rows, splitter: int = LATEST) -> Tokens:
    """Split all texts. A missing one is empty."""
    known, parts, lengths = _Pieces(splitter), [], []
    for chunk in chunks(texts, 512):
        plain = [text if type(text) is str else as_text(text) for text in chunk.tolist()]
        if splitter >= FIRST_TO_JOIN_DIGITS:
            for place, numbers in joined_digits(plain).items():
                plain[place] = " ".join([plain[place], *numbers])
        pieces = f" {_END} ".join([*plain, ""]).split()
        ids = np.frombuffer(b"".join(map(known.__getitem__, pieces)), np.int32)
        lengths.append(np.diff(np.flatnonzero(ids == -1), prepend=-1) - 1)
        parts.append(_in_order(ids[ids != -1], lengths[-1]))
        if len(known) > _MAX_PIECES:
            known.clear()
    words = list(known.number)
    keys = np.fromiter(map(murmurhash3_32, words), np.int64, len(words)) % 2**32
    return Tokens(words, keys, np.concatenate(parts), offsets_of(np.concatenate(lengths)))


def _in_order(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    if ids.min(initial=0) >= 0:
        return ids
    places = 2 * np.repeat(np.arange(len(lengths)), lengths) + (ids < 0)
    return np.where(ids < 0, -2 - ids, ids)[np.argsort(places, kind="stable")]


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if np.ndim(value) == 0 and is_missing(np.array([value], dtype=object))[0]:  # type: ignore[arg-type]
        return ""
    raise TypeError(
        f"A 1-D input is read as text, but it holds {value!r:.50} of type {type(value).__name__}. "
        "Decode bytes to str; give numbers as a 2-D array."
    )
