"""Splitting text into words."""

import re
import unicodedata
from array import array
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.utils import murmurhash3_32

from .._data.rows import Rows, chunks, is_missing

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Chinese
_MARKS = "\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # vowel signs, which \w omits
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_TOKEN = re.compile(f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_MARKS}])+|[{_EMOJI}])")
_ACCENT = re.compile("[\u0300-\u036f]")
_ASCII = str.maketrans({c: c.lower() if c.isalnum() else " " for c in map(chr, range(128))})


def split(text: str) -> list[str]:
    """Return the words, without case or accents.

    Scripts written without spaces give each character and each pair of adjacent characters.
    """
    if text.isascii():
        return text.translate(_ASCII).split()
    plain = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    words = []
    for run, word in _TOKEN.findall(unicodedata.normalize("NFC", plain)):
        words += [word] if word else [*run, *map(str.__add__, run, run[1:])]
    return words


class Tokens(NamedTuple):
    """Text i is ``[words[j] for j in ids[indptr[i]:indptr[i + 1]]]``. ``keys`` hash the words."""

    words: list[str]
    keys: np.ndarray
    ids: np.ndarray
    indptr: np.ndarray


def tokenize(texts: Rows) -> Tokens:
    """Split all texts. A missing one is empty."""
    number: defaultdict[str, int] = defaultdict(count().__next__)
    ids, indptr = array("i"), array("q", [0])
    for chunk in chunks(texts):
        for text in chunk.tolist():
            ids.extend(map(number.__getitem__, split(as_text(text))))
            indptr.append(len(ids))
    keys = np.fromiter(map(murmurhash3_32, number), np.int64, len(number)) % 2**32
    return Tokens(list(number), keys, np.asarray(ids), np.asarray(indptr))


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if np.ndim(value) == 0 and is_missing(np.array([value], dtype=object))[0]:  # type: ignore[arg-type]
        return ""
    raise TypeError(
        f"A 1-D input is read as text, but it holds {value!r:.50} of type {type(value).__name__}. "
        "Decode bytes to str; give numbers as a 2-D array."
    )
