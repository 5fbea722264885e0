"""One cell of a table as people type it: a number, a date, a code, or nothing.

Neither the clock nor the machine's zone has a say in how a date is read.
A saved model names its cell reader by number, so none may change. That includes `plain_spelling`.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from .._data.ids import plain_spelling
from .._utils.warnings import warn_of_input
from .tokens import LONG_NUMBER, western_digits

NO_VALUE = {"-", "--", "?", "."}
_CONVENTIONS = {
    "number": ("with a decimal point", "with a decimal comma"),
    "date": ("with the month first", "with the day first"),
}
_LEAST_WITNESSES = 0.05  # for each cell that can be read both ways, so that a typo settles nothing
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CLOCK = r"(?:(?:,? |t)\d\d?:\d\d.*)?"
_YEAR_FIRST = re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_CLOCK}|(?:19|20)\d{{6}}")
_YEAR_LAST = re.compile(
    rf"(\d\d?)([-/]|\.(?=\d\d?\.\d{{4}}|\d\d\.\d\d))(\d\d?)\2(?P<year>\d{{4}}|\d\d){_CLOCK}"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}[-. ]+{_MONTH}|{_MONTH}[-. ]+{_DAY})"
    rf"[-., ]+(?P<year>\d{{4}}|\d\d){_CLOCK}"
)
# The zones of RFC 5322, and Central Europe's, in hours. Other names stand for several zones.
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2}
_DOUBTFUL_YEARS = range(30, 50)  # a birth in the last century, or a due date in this one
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


class Reading(NamedTuple):
    """A cell's value under the two conventions: a decimal point or comma, month or day first.

    None means that the cell cannot be read that way. ``doubt`` says what else is unclear.
    """

    first: float | None
    second: float | None
    doubt: str | None = None

    @property
    def demands(self) -> int | None:
        """The only convention under which it can be read."""
        return None if (self.first is None) == (self.second is None) else int(self.first is None)

    @property
    def is_ambiguous(self) -> bool:
        return (
            self.first is not None and self.second is not None and abs(self.first - self.second) > 0
        )


NOTHING, UNREADABLE = Reading(math.nan, math.nan), Reading(None, None)


def convention_of(readings: list[Reading]) -> int | None:
    """The one that most cells demand, if enough do."""
    demands = [reading.demands for reading in readings]
    lead = demands.count(1) - demands.count(0)
    n_ambiguous = sum(reading.is_ambiguous for reading in readings)
    return int(lead > 0) if abs(lead) > _LEAST_WITNESSES * n_ambiguous else None


def settle(
    cells: list[Any], readings: list[Reading], plan: dict[str, Any], name: Any
) -> np.ndarray:
    """Give each cell its value, which no other cell changes."""
    values = np.full(len(cells), np.nan)
    for place, reading in enumerate(readings):
        if options := [value for value in reading[:2] if value is not None]:
            values[place] = options[-1 if plan["convention"] else 0]
    if UNREADABLE in readings:
        warn_of_input(
            f"Column {name!r} has cells that are not a {plan['kind']}, and those count as missing. "
            "If that is wrong, convert the column first, or set column_kinds.",
            f"One is {cells[readings.index(UNREADABLE)]!r:.60}.",
        )
    return values


def find_doubt(cells: list[Any], readings: list[Reading], plan: dict[str, Any]) -> str | None:
    """Describe a cell that can be read in two ways, if the column does not settle it."""
    convention, ways = plan["convention"], _CONVENTIONS[plan["kind"]]
    ambiguous = contrary = None
    for cell, reading in zip(cells, readings, strict=True):
        if reading.doubt:
            return f"{cell!r:.60}, {reading.doubt}"
        if reading.is_ambiguous:
            ambiguous = cell
        elif convention is not None and reading.demands == 1 - convention:
            contrary = cell
    if ambiguous is None or (convention is not None and contrary is None):
        return None
    doubt = f"{ambiguous!r:.60}, which can be read {ways[0]} or {ways[1]}"
    if convention is None:
        return f"{doubt}, and no cells of the fit settle that"
    return (
        f"{doubt}. The fit settled on one, but {contrary!r:.60} is written {ways[1 - convention]}"
    )


class DateReader(NamedTuple):
    """A year of two digits lies in the century from ``first_year``."""

    first_year: int
    longest: int  # characters
    reads_zones: bool  # by name, and "GMT-0800" as west of Greenwich, where dateutil has east
    reads_dotted_hours: bool = False  # "p.m.", whose "m" dateutil takes for a zone

    def read(self, cell: Any, text: str) -> Reading:
        """Seconds since 1970, with the month or the day first. A time with no zone is UTC."""
        if isinstance(cell, date):
            return Reading(_seconds(cell), _seconds(cell))
        if len(text) > self.longest or text in NO_VALUE:
            return NOTHING if text in NO_VALUE else UNREADABLE
        if self.reads_zones:
            text = re.sub(r"(?:gmt|utc) ?(?=[-+]\d)| \(.*\)$", "", text)
        if self.reads_dotted_hours:
            text = re.sub(r"(?<=[\d ])([ap])\. ?m\b\.?", r"\1m", text)
        if found := _YEAR_FIRST.fullmatch(text) or _NAMED.fullmatch(text):
            month_first = day_first = self._parse(text, day_first=False)
        elif found := _YEAR_LAST.fullmatch(text):
            starts_with_month = int(found[1]) <= 12 and found[2] != "."
            month_first = self._parse(text, day_first=False) if starts_with_month else None
            day_first = self._parse(text, day_first=True) if int(found[3]) <= 12 else None
        else:
            return UNREADABLE
        year = int(found.groupdict().get("year", 0))
        doubt = "whose century is unclear" if year in _DOUBTFUL_YEARS else None
        return Reading(month_first, day_first, doubt)

    def full_year(self, year: int) -> int:
        return self.first_year + (year - self.first_year) % 100

    def _parse(self, text: str, day_first: bool) -> float | None:
        with suppress(ValueError):
            return _seconds(datetime.fromisoformat(text.upper()))
        try:
            moment = _parser(self).parse(text.upper(), dayfirst=day_first, tzinfos=self._offset)
            return _seconds(moment)
        except (ValueError, OverflowError):
            return None

    def _offset(self, name: str | None, seconds: int | None) -> int | None:
        if seconds is not None or name is None or not self.reads_zones:
            return seconds
        if name not in _ZONES:
            raise ValueError(f"The zone {name} is unknown.")
        return 3600 * _ZONES[name]


@cache
def _parser(reader: DateReader) -> Any:
    from dateutil import parser

    class FixedCentury(parser.parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return year if century_specified or year >= 100 else reader.full_year(year)

    return parser.parser(FixedCentury())


def _seconds(day: date) -> float:
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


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
