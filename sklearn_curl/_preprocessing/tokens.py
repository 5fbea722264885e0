"""Splitting texts into words, and numbering those.

A saved model names its splitter by number, so none may change. Only `joined_digits` looks across
white space, so a text may be cut there first.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np
from sklearn.utils import murmurhash3_32

from .._data.graph import offsets_of, ranges
from .._data.ids import without_colours
from .._data.rows import Rows, chunks, is_missing

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # Thai to Chinese
_VOWELS = "\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # signs that \w omits
_LETTERS = f"(?:[^\\W_{UNSPACED}]++|[{_VOWELS}]++)++"
_END, _MOVED = "\0\ufffe\0\uffff", "\0"  # No word is one of these marks, and no piece the first.
_MARKS = {_END: -1, _MOVED: -2}
_MAX_PIECES = 2**19  # that are remembered at once, in about 80 MB


def _pattern(letters: str, symbols: str) -> str:
    return "|".join(
        [
            r"[a-z]{1,2}-(?![\w-])",  # a grade or a blood type
            # a word, with the sign and the decimals of a number, or the signs of C++ and C#
            rf"(?:(?<![\w)-])[-+](?=\d))?{letters}(?:(?<=\d)\.\d++)?(?:[+#]{{1,3}}(?!\w))?",
            r"[:;]-?[()]|:[dp](?!\w)",  # a smiley
            symbols,
        ]
    )


_SIGNS = "[!#$%&*+<=>?@^~]"
_ASCII_TOKEN = re.compile(_pattern("[a-z0-9]++", _SIGNS), re.ASCII)
# Other scripts' currencies, arrows, mathematics and pictures; then flags, and emoji
_SYMBOLS = "\u00a2-\u00a9\u00ac\u00ae\u00b0\u00b1\u00d7\u00f7\u2030\u20a0-\u20cf\u2100-\u2bff"
_OTHERS = f"{_SIGNS}|[\U0001f1e6-\U0001f1ff]{{2}}|[{_SYMBOLS}\U0001f000-\U0001faff]"
# Patterns with such large classes are compiled on first use, since each adds 2 ms to the import.
_TOKEN = f"([{UNSPACED}]++)|({_pattern(_LETTERS, _OTHERS)})"
# Accents, but not the stroke that negates a sign; then soft hyphens, joiners and their like
_UNSEEN = re.compile(
    "[\u0300-\u0337\u0339-\u036f\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]"
)
_DASHES = re.compile("[\u2010-\u2013\u2212]")
_COMPOUND = re.compile(r"(?<![a-z0-9])[a-z0-9]++(?:[-/.][a-z0-9]++)++")
_HAS_MODEL_NUMBER = re.compile(r"\d(?:[a-z]*+[-/.][a-z0-9]|(?<=[-/.a-z]\d))")


Split = tuple[Iterable[str], Iterable[str]]  # the words in order, and more for the end of the text


def _split_with_western_accents(text: str) -> Split:
    if text.isascii() and (word := text.strip('",.()')).isalnum():  # the common case
        return [word.lower()], ()
    words: Iterable[str]
    text = without_colours(text)
    if text.isascii():
        text = text.lower()
        words = _ASCII_TOKEN.findall(text)
    else:
        text = _DASHES.sub("-", _folded(text, _UNSEEN))
        words = _words(_TOKEN, text)
    return words, _model_numbers(text) if _HAS_MODEL_NUMBER.search(text) else ()


# Letters whose stroke or form is no accent to Unicode; then the variants of Arabic and Persian
_PLAIN_LETTERS = str.maketrans(
    dict(zip("łøđðħŧıɨƶ", "loddhtiiz", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict(
        zip(
            "\u064a\u0649\u0643\u0629\u06d5\u06c1\u0671",
            "\u06cc\u06cc\u06a9\u0647\u0647\u0647\u0627",
            strict=True,
        )
    )
    | {"\u066b": ".", "\u066c": ","}
)
_VOWEL_POINTS = re.compile("[\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670]")
_STANDS_ALONE = re.compile(
    "[\u2122\u2120\u00b2\u00b3\u00b9\u2070-\u2079\u00bc-\u00be\u2150-\u215e]+"
)
LONG_NUMBER = 7  # digits, from which one may be typed in groups or with leading zeros
_IN_GROUPS = re.compile(r"\d(?<!\d\d)\d*+(?:(?:[-. \u00a0]|\) ?| \()\d++)++")


def western_digits(text: str) -> str:
    return text if text.isascii() else re.sub(r"\d", lambda digit: str(int(digit[0])), text)


def split(text: str) -> Split:
    """Give the words and the signs that carry meaning, in one spelling for every keyboard."""
    if not text.isascii():
        text = _STANDS_ALONE.sub(r" \g<0> ", text)  # or "10³" would be 103
        text = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN_LETTERS)
        text = western_digits(_VOWEL_POINTS.sub("", text))
    words, more = _split_with_western_accents(text)
    if "0" in text:
        words = (w.lstrip("0") or w if len(w) >= LONG_NUMBER and w.isdigit() else w for w in words)
    return words, more


def joined_digits(texts: list[str]) -> dict[int, list[str]]:
    """Give "06 12 34 56 78" as one number too, since others write it so. Keys number the texts."""
    numbers: dict[int, list[str]] = {}
    whole, place, start = "\n".join(texts), 0, 0
    for run in _IN_GROUPS.finditer(whole):
        digits = re.sub(r"\D", "", run[0]) if len(run[0]) > LONG_NUMBER else ""
        if len(digits) >= LONG_NUMBER and not re.fullmatch(r"\d+\.\d+", run[0]):
            while start + len(texts[place]) < run.end():
                start, place = start + len(texts[place]) + 1, place + 1
            numbers.setdefault(place, []).append(digits)
    return numbers


_TYPED = f"[{UNSPACED}]|{_LETTERS}(?:['\u2019]{_LETTERS})?|[\U0001f000-\U0001faff]"


def typed_words(text: str) -> Iterator[tuple[str, slice]]:
    """Give each word as a reader would name it, and its place in the text."""
    return ((word[0].lower(), slice(*word.span())) for word in re.finditer(_TYPED, text))


def _model_numbers(text: str) -> Iterator[str]:
    """Give "kx-tg1034" as one word too, since others write "kxtg1034"."""
    for compound in _COMPOUND.findall(text):
        joined = re.sub("[-/.]", "", compound)
        if not (joined.isalpha() or joined.isdigit()):
            yield joined


def _folded(text: str, dropped: re.Pattern[str]) -> str:
    plain = dropped.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain)


def _words(token: str, text: str) -> Iterator[str]:
    """Scripts written without spaces give each character and each pair of adjacent characters."""
    for run, word in re.findall(token, text):
        if word:
            yield word
        else:
            yield from run
            yield from map(str.__add__, run, islice(run, 1, None))


_FIRST_TOKEN = f"([{UNSPACED}]+)|({_LETTERS}|[\u2600-\u27bf\U0001f300-\U0001faff])"
_ACCENT = re.compile("[\u0300-\u036f]")


def _split_without_signs(text: str) -> Split:
    return _words(_FIRST_TOKEN, _folded(text, _ACCENT)), ()


SPLITTERS: dict[int, Callable[[str], Split]] = {
    1: _split_without_signs,
    2: _split_with_western_accents,
    3: split,
}
LATEST = 3
FIRST_TO_JOIN_DIGITS = 3


class Tokens(NamedTuple):
    """Text i is ``[words[j] for j in ids[indptr[i]:indptr[i + 1]]]``. ``keys`` hash the words."""

    words: list[str]
    keys: np.ndarray
    ids: np.ndarray
    indptr: np.ndarray


def _split(splitter: int, piece: str) -> str:
    """The words of a piece, with a mark before each that goes to the end of its text.

    They come as one string, since a tuple for each piece would keep the garbage collector busy.
    """
    words, more = SPLITTERS[splitter](piece)
    return " ".join(chain(words, (f"{_MOVED} {word}" for word in more)) if more else words)


# From one call to the next. A long piece is a hash or a file, which would only fill the memory.
_REMEMBERED = {splitter: lru_cache(2**17)(partial(_split, splitter)) for splitter in SPLITTERS}
_LONG_PIECE = 40


class _KnownPieces:
    """The word numbers of each piece between spaces, so that a common piece is split only once.

    Piece i has ``words[starts[i]:starts[i + 1]]``, where ``-1 - n`` is the word n, to be moved to
    the end of its text. Piece 0 ends a text.
    """

    def __init__(self, splitter: int, word_numbers: defaultdict[str, int]) -> None:
        self.splitter, self.word_numbers = splitter, word_numbers
        self.numbers = defaultdict(count(1).__next__, {_END: 0})
        self.words, self.starts = np.empty(0, np.int32), np.zeros(2, np.int64)

    def read(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Give the numbers of the texts' words, and how many each text has."""
        numbers = _numbered(f" {_END} ".join([*texts, ""]).split(), self.numbers)
        n_new = len(self.numbers) + 1 - len(self.starts)
        self._add(list(islice(reversed(self.numbers), n_new))[::-1])
        starts = self.starts[numbers]
        sizes = self.starts[numbers + 1] - starts
        ends = sizes.cumsum()[numbers == 0]
        lengths = ends - np.concatenate([[0], ends[:-1]])
        return _in_order(self.words[ranges(starts, sizes)], lengths), lengths

    def _add(self, pieces: list[str]) -> None:
        recall, splitter = _REMEMBERED[self.splitter], self.splitter
        spelled = [
            word.lower()  # the common case, on which all splitters agree
            if (word := piece.strip('",.()')).isalpha() and word.isascii()
            else (recall(piece) if len(piece) < _LONG_PIECE else _split(splitter, piece))
            for piece in pieces
        ]
        words = _numbered(f" {_END} ".join([*spelled, ""]).split(), self.word_numbers)
        is_word, is_end = words >= 0, words == _MARKS[_END]
        moved = np.flatnonzero(words == _MARKS[_MOVED]) + 1
        words[moved] = -1 - words[moved]
        self.starts = np.concatenate([self.starts, len(self.words) + is_word.cumsum()[is_end]])
        self.words = np.concatenate([self.words, words[is_word]])


def _numbered(strings: list[str], numbers: defaultdict[str, int]) -> np.ndarray:
    return np.fromiter(map(numbers.__getitem__, strings), np.int32, len(strings))


def tokenize(texts: Rows, splitter: int = LATEST) -> Tokens:
    """Split all texts. A missing one is empty."""
    word_numbers: defaultdict[str, int] = defaultdict(count().__next__, _MARKS)
    known, parts = _KnownPieces(splitter, word_numbers), []
    for chunk in chunks(texts, 512):
        plain = [text if type(text) is str else as_text(text) for text in chunk.tolist()]
        if splitter >= FIRST_TO_JOIN_DIGITS:
            for place, numbers in joined_digits(plain).items():
                plain[place] = " ".join([plain[place], *numbers])
        parts.append(known.read(plain))
        if len(known.numbers) > _MAX_PIECES:
            known = _KnownPieces(splitter, word_numbers)
    words = list(word_numbers)[len(_MARKS) :]
    keys = np.fromiter(map(murmurhash3_32, words), np.int64, len(words)) % 2**32
    ids, lengths = map(np.concatenate, zip(*parts, strict=True))
    return Tokens(words, keys, ids, offsets_of(lengths))


def _in_order(ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    is_moved = ids < 0
    if not is_moved.any():
        return ids
    ends = lengths.cumsum()
    moved = np.flatnonzero(is_moved)
    own_ends = ends[np.searchsorted(ends, moved, "right")]
    return np.insert(ids[~is_moved], own_ends - np.searchsorted(moved, own_ends), -1 - ids[moved])


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if np.ndim(value) == 0 and is_missing(np.array([value], dtype=object))[0]:  # type: ignore[arg-type]
        return ""
    raise TypeError(
        f"A 1-D input is read as text, but it holds {value!r:.50} of type {type(value).__name__}. "
        "Decode bytes to str; give numbers as a 2-D array."
    )
