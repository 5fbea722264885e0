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
