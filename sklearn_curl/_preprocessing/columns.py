"""One column of a table: what kind it is, and its clean values."""

import re
import warnings
from collections.abc import Callable, Sized
from functools import cache, cached_property
from typing import Any

import numpy as np

from .._data import frames
from .._data.pictures import refuse_picture_paths
from .._data.rows import Rows, as_objects, is_missing
from .cells import CELL_READERS, LATEST_READER, NOTHING, Reading

KINDS = ("number", "date", "category", "code", "text", "ignore")
Plan = dict[str, Any]  # a column's kind, and what reading it needs

MAX_LEVELS = 128
_SAMPLE = 500  # distinct cells that decide a column's kind
_CODE_NAME = re.compile(
    r"(?<![a-z])(id|code|zip|post(al|code)|zipcode|account|phone|sku|isbn)(?![a-z])"
)
_CONVENTIONS = {
    "number": ("with a decimal point", "with a decimal comma"),
    "date": ("with the month first", "with the day first"),
}


class Column:
    """The cells of a column. Each distinct one is read once."""

    def __init__(self, frame: Rows, position: int, name: Any, reader: int = LATEST_READER) -> None:
        self.frame, self.position, self.name = frame, position, name
        self.reader = CELL_READERS[reader]
        self._read = {kind: cache(read) for kind, read in self.reader.values.items()}

    @cached_property
    def _distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct cells, with None for all that are missing, and each row's place in them."""
        cells = as_objects(frames.cells_of(self.frame, self.position))
        for kind in set(map(type, cells)):
            if issubclass(kind, Sized | complex) and not issubclass(kind, str | bytes):
                raise TypeError(
                    f"Column {self.name!r} holds values of type {kind.__name__}. Give each cell "
                    "one real number or string, spreading vectors over columns of their own."
                )
        cells[is_missing(cells)] = None
        places: dict[Any, int] = {}
        index = np.array([places.setdefault(cell, len(places)) for cell in cells], dtype=int)
        return [None if self.reader.is_blank(cell) else cell for cell in places], index

    def _strings(self, spell: Callable[[Any], str]) -> np.ndarray:
        cells, index = self._distinct
        return as_objects(["" if cell is None else spell(cell) for cell in cells])[index]

    def codes(self) -> np.ndarray:
        return self._strings(self.reader.as_code)

    def texts(self) -> np.ndarray:
        return self._strings(self.reader.as_text)

    def is_constant(self) -> bool:
        codes = map(self.reader.as_code, self._distinct[0])
        first = next(codes, "")
        return all(code == first for code in codes)

    def first_readings(self) -> np.ndarray:
        """Each row's number with a decimal point, or NaN."""
        numbers = [reading.first for reading in self.readings("number")]
        return np.array(numbers, float)[self._distinct[1]]

    def readings(self, kind: str, most: int | None = None) -> list[Reading]:
        cells = self._distinct[0]
        chosen = cells if most is None else cells[:: 1 + len(cells) // most]
        return [NOTHING if cell is None else self._read[kind](cell) for cell in chosen]

    def values(self, plan: Plan) -> np.ndarray:
        """Numbers or dates as floats. A plan that is new learns the column's convention."""
        (cells, index), kind = self._distinct, plan["kind"]
        readings = self.readings(kind)
        if "convention" not in plan:
            plan["convention"] = _convention(readings)
        convention, values = plan["convention"], np.empty(len(cells))
        unreadable, doubtful = [], []
        for i, (cell, reading) in enumerate(zip(cells, readings, strict=True)):
            options = [value for value in reading[:2] if value is not None]
            values[i] = options[-1 if convention else 0] if options else np.nan
            if not options:
                unreadable.append(cell)
            elif convention is None and options[0] != options[-1] and not reading.plain:
                doubtful += [cell] if np.isfinite(values[i]) else []
        if unreadable:
            warnings.warn(
                f"Column {self.name!r} is read as {kind}s, but {unreadable[0]!r:.60} is not a "
                f"{kind}. Such cells count as missing. Correct them, or set column_kinds.",
                stacklevel=2,
            )
        if doubtful:
            first, second = _CONVENTIONS[kind]
            warnings.warn(
                f"Column {self.name!r} has {doubtful[0]!r}, which can be read {first} or {second}. "
                f"It is read {first}. If that is wrong, convert the column to {kind}s first.",
                stacklevel=2,
            )
        return values[index]

    def guess_kind(self) -> str:
        """Tell the kind from the cells. Whole numbers may yet turn out to be codes."""
        cells, index = self._distinct
        known = [cell for cell in cells if cell is not None]
        if not known:
            return "ignore"
        if self._share_read("date") >= 0.9:
            return "date"
        is_label = frames.is_categorical(self.frame, self.position)
        numbers = [reading.first for reading in self.readings("number", _SAMPLE)]
        has_decimals = any(number is not None and number % 1 > 0 for number in numbers)
        if not is_label and self._share_read("number") >= (0.5 if has_decimals else 0.9):
            return "number"
        refuse_picture_paths(as_objects(known), f"Column {self.name!r}")
        levels: set[str] = set()
        for cell in known[: 20 * MAX_LEVELS]:
            levels.add(level := self.reader.as_code(cell))
            if len(levels) > MAX_LEVELS and not level.isdigit():
                return "text"
        is_few = len(levels) <= min(MAX_LEVELS, max(2, len(index) / 4))
        if is_few and all(len(level.split()) <= 3 for level in levels):
            return "category"
        return "code" if all(level.isdigit() for level in levels) else "text"

    def _share_read(self, kind: str) -> float:
        """The share of the rows, among those with a value, that can be read as this kind."""
        cells, index = self._distinct
        readings = self.readings(kind, _SAMPLE)
        counts = np.bincount(index)[:: 1 + len(cells) // _SAMPLE]
        is_read = [(reading.first, reading.second) != (None, None) for reading in readings]
        has_value = [reading.first == reading.first for reading in readings]  # it is not NaN
        return float(np.average(is_read, weights=counts * has_value)) if any(has_value) else 0.0


def _convention(readings: list[Reading]) -> int | None:
    """The one that some cells demand, unless others demand the other."""
    demanded = {int(r.first is None) for r in readings if (r.first is None) != (r.second is None)}
    return demanded.pop() if len(demanded) == 1 else None


def are_codes(values: np.ndarray, name: Any, pairs: np.ndarray | None) -> bool:
    """Whether whole numbers name things, as postcodes do, and do not measure them.

    The column's name may say so. Or similar rows have equal values, out of very many.
    """
    known = values[~np.isnan(values)]
    if not len(known) or known.min() < 0 or known.max() < 1000 or (known % 1).any():
        return False
    if _CODE_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()):
        return True
    if pairs is None or len(np.unique(known)) <= MAX_LEVELS:
        return False
    left, right = values[pairs].T
    return bool(np.mean(left == right) > 0.25 + np.mean(left == np.roll(right, len(right) // 2)))
