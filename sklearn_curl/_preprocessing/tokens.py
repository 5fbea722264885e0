"""Texts as the numbers of their words."""

from array import array
from collections import defaultdict
from itertools import count
from typing import NamedTuple

import numpy as np
from sklearn.utils import murmurhash3_32

from .._data.rows import Rows, chunks, is_missing
from .splitting import LATEST, SPLITTERS


class Tokens(NamedTuple):
    """Text i is ``[words[j] for j in ids[indptr[i]:indptr[i + 1]]]``. ``keys`` hash the words."""

    words: list[str]
    keys: np.ndarray
    ids: np.ndarray
    indptr: np.ndarray


def tokenize(texts: Rows, splitter: int = LATEST) -> Tokens:
    """Split all texts. A missing one is empty."""
    split = SPLITTERS[splitter]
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
