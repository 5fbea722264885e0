"""One cell of a table as people type it: a number, a date, a code, or nothing.

A saved model names its cell reader by number, so none may change. That includes `plain_spelling`.
"""

import math
import re
from collections.abc import Callable
from datetime import timedelta
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._data.ids import plain_spelling
from .dates import DateReader
from .readings import NO_VALUE, UNREADABLE, Reading
from .splitting import LONG_NUMBER, western_digits

# What pandas.read_csv makes NaN of, so that other readers give the same result
_MISSING = {
    "",
    "na",
    "n/a",
    "#n/a",
    "#na",
    "#n/a n/a",
    "<na>",
    "nan",
    "-nan",
    "nat",
    "null",
    "none",
}
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "-inf": -math.inf}
_CURRENCY = re.compile(r"^[a-z]{0,2}\$|[$¢-¥₠-⃀]|\b(?:usd|eur|gbp|jpy|cny|chf|cad|aud|inr|brl)\b")
_NUMBER = re.compile(r"([-+]?)(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?(%?)(-?)")
_GROUPED = re.compile(r"\d+|[1-9]\d{0,2}(?:_\d{2,3})*_\d{3}")  # in India, by twos
_DASH_OR_QUOTE = str.maketrans("\u2212\u2013\u2014\u2019", "---'")
_LONGEST = 48  # characters of a number
# As pandas and Python print one, and as ISO 8601 does
_DURATION = re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))?)?")
_ISO_DURATION = re.compile(r"p(?:(\d+)d)?t(?:(\d+)h)?(?:(\d+)m)?(?:(\d+(?:\.\d+)?)s)?")
_BARE_NUMBER = re.compile(r"[-+]?\d++(?:\.\d*+)?")
_DIGIT_GROUPS = re.compile(r"\+?\(?\d++(?:(?:[- ]|\) ?| \()\d++)++|\d++(?:\.\d++){3,}")


def is_blank(cell: Any) -> bool:
    if not isinstance(cell, str):
        return cell is None
    text = cell.strip()
    return len(text) < 16 and plain_spelling(text) in _MISSING


def read_number(cell: Any) -> Reading:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, Number | np.bool_):
        return Reading(float(cell), float(cell))  # type: ignore[arg-type]
    if not isinstance(cell, str) or len(cell) > _LONGEST:
        return UNREADABLE
    text = plain_spelling(cell).translate(_DASH_OR_QUOTE)
    if text in NO_VALUE or text in _WORDS:
        return Reading(_WORDS.get(text, math.nan), _WORDS.get(text, math.nan))
    text = _CURRENCY.sub("", text).strip().removeprefix("'")
    if text[:1] + text[-1:] == "()":  # an accountant's minus
        text = "-" + text[1:-1]
    found = _NUMBER.fullmatch(re.sub(r"(?<!\d) | (?!\d)", "", text))
    if found is None:
        return UNREADABLE
    sign, digits, exponent, percent, last_sign = found.groups("")
    sign, exponent = sign or last_sign, exponent or ("e-2" if percent else "")
    values = (_without_grouping(digits, mark) for mark in ".,")
    point, comma = (None if plain is None else float(sign + plain + exponent) for plain in values)
    return Reading(point, comma)


def _without_grouping(digits: str, mark: str) -> str | None:
    whole, _, fraction = digits.partition(mark)
    whole = re.sub("[.,' ]", "_", whole or "0")
    is_valid = _GROUPED.fullmatch(whole) and (not fraction or fraction.isdigit())
    return f"{whole.replace('_', '')}.{fraction}0" if is_valid else None


def read_number_or_duration(cell: Any) -> Reading:
    """A duration is its seconds. A fraction that is a float already was read with a point."""
    if isinstance(cell, float) and cell % 1 > 0:
        return Reading(cell, None)
    reading = read_number(cell)
    if reading != UNREADABLE or not isinstance(cell, str) or len(cell) > _LONGEST:
        return reading
    text = plain_spelling(cell)
    found = _DURATION.fullmatch(text) or _ISO_DURATION.fullmatch(text)
    if found is None or not any(found.groups()):
        return UNREADABLE
    seconds = float(np.dot(list(map(float, found.groups("0"))), [86_400, 3600, 60, 1]))
    return Reading(seconds, seconds)


def _as_unsigned_code(cell: Any) -> str:
    if cell is None:
        return ""
    text = plain_spelling(str(cell))
    found = re.fullmatch(r"'?(\d++)(?:\.0*+)?", text)  # read_csv drops zeros, or adds ".0"
    return (found[1].lstrip("0") or "0") if found else text.removesuffix(".") or text


def as_code(cell: Any) -> str:
    """One spelling for a value that only ever matches exactly, however it was typed or read."""
    if isinstance(cell, float):
        cell = np.format_float_positional(cell)
    text = "" if cell is None else western_digits(plain_spelling(str(cell)))
    if _DIGIT_GROUPS.fullmatch(text) and len(digits := re.sub(r"\D", "", text)) >= LONG_NUMBER:
        text = digits
    found = re.fullmatch(r"'?(?:(-)|\+)?(\d++)(?:\.(\d*+))?", text)
    if found is None:
        return text.removesuffix(".") or text
    sign, whole, fraction = found.groups("")
    return f"{sign}{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".removesuffix(".")


class CellReader(NamedTuple):
    """One version of the rules.

    If ``levels_share_words``, a category's new value stands for the levels that have its words.
    If it ``refuses_doubt``, a cell with two readings raises an error, and else it gets the first.
    """

    as_code: Callable[[Any], str]
    is_code: Callable[[str], Any]  # in a column of text, where another reader gives a number
    read_number: Callable[[Any], Reading]
    dates: DateReader
    levels_share_words: bool
    refuses_doubt: bool = False

    def as_text(self, cell: Any) -> str:
        return (
            cell if isinstance(cell, str) and not self.is_code(cell.strip()) else self.as_code(cell)
        )

    def read(self, kind: str, cell: Any) -> Reading:
        if kind == "number":
            return self.read_number(cell)
        return self.dates.read(cell, _as_unsigned_code(cell))


CELL_READERS = {
    1: CellReader(_as_unsigned_code, str.isdigit, read_number, DateReader(1976, 48, False), False),
    2: CellReader(
        as_code, _BARE_NUMBER.fullmatch, read_number_or_duration, DateReader(1940, 96, True), True
    ),
}
CELL_READERS[3] = CELL_READERS[2]._replace(
    dates=DateReader(1940, 96, True, reads_dotted_hours=True), refuses_doubt=True
)
LATEST_READER = 3
