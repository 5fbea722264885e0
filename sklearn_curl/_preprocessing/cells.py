"""One cell of a table as people type it: a number, a date, a code, or nothing.

A saved model names its cell reader by number, so none may change. That includes `plain_spelling`.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._data.ids import plain_spelling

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
_NO_NUMBER = {"-", "--", "?", "."}
_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "-inf": -math.inf}
_CURRENCY = re.compile(r"^[a-z]{0,2}\$|[$¢-¥₠-⃀]|\b(?:usd|eur|gbp|jpy|cny|chf|cad|aud|inr|brl)\b")
_NUMBER = re.compile(r"([-+]?)(\d[\d.,' ]*|[.,]\d+)(e[-+]?\d+)?(%?)(-?)")
_GROUPED = re.compile(r"\d+|[1-9]\d{0,2}(?:_\d{2,3})*_\d{3}")  # in India, by twos
_DASH_OR_QUOTE = str.maketrans("\u2212\u2013\u2014\u2019", "---'")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"(?:(?:,? |t)\d\d?:\d\d.*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_CLOCK}")
_YEAR_LAST = re.compile(
    rf"(\d\d?)([-/]|\.(?=\d\d?\.\d{{4}}|\d\d\.\d\d))(\d\d?)\2(?:\d{{4}}|\d\d){_CLOCK}"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}[-. ]+{_MONTH}|{_MONTH}[-. ]+{_DAY})"
    rf"[-., ]+(?:\d{{4}}|\d\d){_CLOCK}"
)
_LONGEST = 48  # characters of a number or a date


class Reading(NamedTuple):
    """A cell's value under the two conventions: a decimal point or comma, month or day first.

    None means that the cell cannot be read that way. ``plain`` is True where a program would
    have written it so, and the first convention goes without saying.
    """

    first: float | None
    second: float | None
    plain: bool = False


NOTHING, UNREADABLE = Reading(math.nan, math.nan), Reading(None, None)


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
    if text in _NO_NUMBER or text in _WORDS:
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
    return Reading(point, comma, plain="," not in digits)


def _without_grouping(digits: str, mark: str) -> str | None:
    whole, _, fraction = digits.partition(mark)
    whole = re.sub("[.,' ]", "_", whole or "0")
    is_valid = _GROUPED.fullmatch(whole) and (not fraction or fraction.isdigit())
    return f"{whole.replace('_', '')}.{fraction}0" if is_valid else None


def read_date(cell: Any) -> Reading:
    """Seconds since 1970. A time with no zone is taken as UTC."""
    if isinstance(cell, date):
        return Reading(_seconds(cell), _seconds(cell))
    text = as_code(cell)
    if len(text) > _LONGEST or text in _NO_NUMBER:
        return NOTHING if text in _NO_NUMBER else UNREADABLE
    if _YEAR_FIRST.fullmatch(text) or _NAMED.fullmatch(text) or re.fullmatch(r"(19|20)\d{6}", text):
        moment = _parse(text, day_first=False)
        return Reading(moment, moment)
    if (found := _YEAR_LAST.fullmatch(text)) is None:
        return UNREADABLE
    can_be_month = int(found[1]) <= 12 and found[2] != ".", int(found[3]) <= 12
    month_first, day_first = (
        _parse(text, day_first) if can else None
        for day_first, can in zip((False, True), can_be_month, strict=True)
    )
    return Reading(month_first, day_first)


def _parse(text: str, day_first: bool) -> float | None:
    with suppress(ValueError):
        return _seconds(datetime.fromisoformat(text.upper()))
    from dateutil import parser

    try:
        return _seconds(parser.parse(text.upper(), dayfirst=day_first))
    except (ValueError, OverflowError):
        return None


def _seconds(day: date) -> float:
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def as_code(cell: Any) -> str:
    """One spelling for a value that only ever matches exactly, however it was typed or read."""
    if cell is None:
        return ""
    text = plain_spelling(str(cell))
    found = re.fullmatch(r"'?0*(\d+)(\.0*)?", text)  # read_csv drops zeros, or adds ".0"
    return found[1] if found else text.removesuffix(".") or text


class CellReader(NamedTuple):
    """One version of the rules. ``values`` has a function for "number" and one for "date"."""

    is_blank: Callable[[Any], bool]
    as_code: Callable[[Any], str]
    as_text: Callable[[Any], str]
    values: dict[str, Callable[[Any], Reading]]


def _as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) and not cell.strip().isdigit() else as_code(cell)


CELL_READERS = {
    1: CellReader(is_blank, as_code, _as_text, {"number": read_number, "date": read_date}),
}
LATEST_READER = 1
