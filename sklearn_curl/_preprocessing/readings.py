"""What reading a number or a date gives, and how a column settles between two readings."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._utils.warnings import warn_of_input

NO_VALUE = {"-", "--", "?", "."}
_CONVENTIONS = {
    "number": ("with a decimal point", "with a decimal comma"),
    "date": ("with the month first", "with the day first"),
}
_LEAST_WITNESSES = 0.05  # for each cell that can be read both ways, so that a typo settles nothing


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
    cells: list[Any], readings: list[Reading], kind: str, convention: int | None, name: Any
) -> np.ndarray:
    """Give each cell its value, which no other cell changes, and warn once of each trouble."""
    values, troubles, ways = np.full(len(cells), np.nan), {}, _CONVENTIONS[kind]
    for place, (cell, reading) in enumerate(zip(cells, readings, strict=True)):
        options, trouble = [value for value in reading[:2] if value is not None], reading.doubt
        if options:
            values[place] = options[-1 if convention else 0]
        if not options:
            trouble = f"which is not a {kind}. Such cells count as missing"
        elif convention is None and reading.is_ambiguous:
            trouble = f"which can be read {ways[0]} or {ways[1]}. It is read {ways[0]}"
        elif convention is not None and reading.demands == 1 - convention:
            trouble = (
                f"which is read {ways[1 - convention]}, although the column is read "
                f"{ways[convention]} wherever a cell allows both"
            )
        if trouble is not None:
            troubles[trouble[:20]] = f"Column {name!r} has {cell!r:.60}, {trouble}."
    for message in troubles.values():
        warn_of_input(f"{message} If that is wrong, convert the column first, or set column_kinds.")
    return values
