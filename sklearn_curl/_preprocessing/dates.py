"""A cell as a moment in time. Neither the clock nor the machine's zone has a say."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache
from typing import Any, NamedTuple

from .readings import NO_VALUE, NOTHING, UNREADABLE, Reading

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
