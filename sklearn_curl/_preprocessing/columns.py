"""The columns of a frame: what kind each is, the plan by which it is read, and its values."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sized
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from scipy import sparse

from .._data import frames
from .._data.hashing import text_digests
from .._data.ids import one_hot
from .._data.rows import (
    Rows,
    as_objects,
    check_lengths,
    is_missing,
    refuse_picture_paths,
    spread_sample,
    unit_length,
)
from .._utils.rules import check_limit
from .._utils.warnings import collecting
from .cells import (
    CELL_READERS,
    LATEST_READER,
    NOTHING,
    UNREADABLE,
    Reading,
    convention_of,
    find_doubt,
    is_blank,
    settle,
)
from .cleaning import Cleaner

AND_CODE = " and code"  # after "number" or "date", where the exact value counts as well
KINDS = ("number", "date", "category", "code", "text", "ignore", "number and code", "date and code")
Plan = dict[str, Any]  # a column's kind, and what reading it needs

MAX_LEVELS = 128
_SAMPLE = 500  # rows that decide a column's kind
WORDY, MEASURED = ("text", "code"), ("number", "date")
_LONG_TEXT = 20  # words on average. Such a column is weighed on its own, and shorter ones as one.
_LEAST_CODE = 1000  # Smaller whole numbers, such as ages and counts, are only amounts.
_MARGIN = 0.1  # of the range of the fit, beyond which a value counts as one at its edge
_DAY = 86_400


class Column:
    """The cells of a column. Each distinct one is read once."""

    def __init__(self, frame: Rows, position: int, name: Any, reader: int = LATEST_READER) -> None:
        self.frame, self.position, self.name = frame, position, name
        self.reader = CELL_READERS[reader]
        self._read: dict[str, list[Reading]] = {}

    @cached_property
    def _distinct(self) -> tuple[list[Any], np.ndarray]:
        """The distinct cells, with None for all that are missing, and each row's place in them."""
        cells = frames.cells_of(self.frame, self.position)
        for kind in set(map(type, cells)):
            if issubclass(kind, Sized | complex) and not issubclass(kind, str | bytes):
                raise TypeError(
                    f"Column {self.name!r} holds values of type {kind.__name__}. Give each cell "
                    "one real number or string, spreading vectors over columns of their own."
                )
        places: defaultdict[Any, int] = defaultdict(count().__next__)
        index = np.fromiter(map(places.__getitem__, cells), int, len(cells))
        check_lengths(places, f"Column {self.name!r}")
        distinct = as_objects(places)
        distinct[is_missing(distinct)] = None  # NaNs were told apart, so number the cells again
        places = defaultdict(count().__next__)
        index = np.fromiter(map(places.__getitem__, distinct), int, len(distinct))[index]
        return [None if is_blank(cell) else cell for cell in places], index

    def distinct_codes(self) -> tuple[np.ndarray, np.ndarray]:
        """The code of each distinct cell, and each row's place in them."""
        return self._spelled(self.reader.as_code), self._distinct[1]

    def _spelled(self, spell: Callable[[Any], str]) -> np.ndarray:
        return as_objects(["" if cell is None else spell(cell) for cell in self._distinct[0]])

    def codes(self) -> np.ndarray:
        return self._spelled(self.reader.as_code)[self._distinct[1]]

    def texts(self) -> np.ndarray:
        return self._spelled(self.reader.as_text)[self._distinct[1]]

    def is_constant(self) -> bool:
        codes = map(self.reader.as_code, self._distinct[0])
        first = next(codes, "")
        return all(code == first for code in codes)

    def _readings(self, kind: str, cells: list[Any]) -> list[Reading]:
        return [NOTHING if cell is None else self.reader.read(kind, cell) for cell in cells]

    def values(self, plan: Plan) -> np.ndarray:
        """Numbers or dates as floats. A plan that is new learns the column's convention."""
        (cells, index), kind = self._distinct, plan["kind"]
        if kind not in self._read:
            self._read[kind] = self._readings(kind, cells)
        if "convention" not in plan:
            plan["convention"] = convention_of(self._read[kind])
        if self.reader.refuses_doubt and (doubt := find_doubt(cells, self._read[kind], plan)):
            raise ValueError(
                f"Column {self.name!r} has {doubt}. Convert the column first, as with "
                "pd.to_datetime(format=...) or read_csv(decimal=..., thousands=...), or set "
                "column_kinds."
            )
        return settle(cells, self._read[kind], plan, self.name)[index]

    def guess_kind(self) -> str:
        """Tell the kind from the cells, whatever their order."""
        cells, index = self._distinct
        known = [cell for cell in cells if cell is not None]
        if not known:
            return "ignore"
        sample = self._sample()
        if _share_read(self._readings("date", sample)) >= 0.9:
            return "date"
        numbers = self._readings("number", sample)
        has_decimals = any(number.first is not None and number.first % 1 > 0 for number in numbers)
        is_label = frames.is_categorical(self.frame, self.position)
        if not is_label and _share_read(numbers) >= (0.5 if has_decimals else 0.9):
            return "number"
        refuse_picture_paths(as_objects(known), f"Column {self.name!r}")
        levels: set[str] = set()
        are_digits = True
        for level in map(self.reader.as_code, known):
            levels.add(level)
            are_digits &= level.isdigit()
            if len(levels) > MAX_LEVELS and not are_digits:
                return "text"
        is_few = len(levels) <= min(MAX_LEVELS, max(2, len(index) / 4))
        if is_few and all(len(level.split()) <= 3 for level in levels):
            return "category"
        return "code" if are_digits else "text"

    def _sample(self) -> list[Any]:
        """Cells at even steps through the sorted column, so that each counts as often as it is."""
        cells, index = self._distinct
        order = [i for i, cell in enumerate(cells) if cell is not None]
        order.sort(key=lambda i: str(cells[i]))
        ends = np.bincount(index)[order].cumsum()
        steps = np.linspace(1, ends[-1], min(_SAMPLE, ends[-1]))
        return [cells[order[place]] for place in np.searchsorted(ends, steps)]


def _share_read(readings: list[Reading]) -> float:
    """The share of the cells, among those with a value, that could be read."""
    with_value = [reading for reading in readings if reading.first == reading.first]  # not NaN
    return 1 - with_value.count(UNREADABLE) / len(with_value) if with_value else 0.0


class Cells:
    """The columns of a frame, under their plans. Those of a numeric type are converted at once."""

    def __init__(self, frame: Rows, reader: int = LATEST_READER) -> None:
        frame = frames.wrap(frame)  # once, since that takes as long as reading a few cells
        self.n_rows, names = frame.shape[0], frames.names_of(frame)
        self.columns = [Column(frame, i, name, reader) for i, name in enumerate(names)]
        typed = np.flatnonzero(frames.numeric_columns(frame))
        self.floats = (
            dict(zip(typed, frames.as_floats(frame, typed).T, strict=True)) if len(typed) else {}
        )

    def values(self, position: int, plan: Plan) -> np.ndarray:
        is_typed = plan["kind"] == "number" and position in self.floats
        if is_typed and plan.get("convention") != 1:  # or else a point may have grouped thousands
            values = self.floats[position]
            if "convention" not in plan:
                plan["convention"] = 0 if (values[np.isfinite(values)] % 1).any() else None
        else:
            values = self.columns[position].values(plan)
        if np.isinf(values).any():
            raise ValueError(
                f"Column {self.columns[position].name!r} contains infinity. Replace it, with NaN "
                "if unknown."
            )
        return values

    def plan(self, position: int, given: str | None, pairs: np.ndarray | None) -> Plan:
        """Decide what a column is, and keep what its encoding needs."""
        column, typed = self.columns[position], self.floats.get(position)
        may_be_date = typed is None or (typed > 19e6).any()
        plan: Plan = {"name": column.name}
        kind = given or (column.guess_kind() if may_be_date else "number")
        plan["kind"] = kind.removesuffix(AND_CODE)
        if plan["kind"] in MEASURED:
            values = self.values(position, plan)
            known = values[~np.isnan(values)]
            is_constant = not len(known) or known.min() == known.max()
            if not is_constant:
                margin = _MARGIN * (known.max() - known.min())
                plan["range"] = [float(known.min() - margin), float(known.max() + margin)]
                plan["is_code"] = kind.endswith(AND_CODE)
            if not is_constant and given is None:
                plan["is_code"], plan["recurs"] = _signs_of_codes(values, kind, pairs)
        elif plan["kind"] == "category":
            levels = sorted(set(column.distinct_codes()[0]) - {""})
            check_limit("categories", len(levels), f"Column {column.name!r}")
            plan |= hashed_levels(levels)
            is_constant = column.is_constant()
        else:
            is_constant = plan["kind"] != "ignore" and column.is_constant()
        return {"name": column.name, "kind": "ignore"} if is_constant else plan

    def bounded(self, position: int, plan: Plan) -> np.ndarray:
        return within_range(self.values(position, plan), plan)

    def exact(self, position: int, plan: Plan) -> np.ndarray:
        """A number or a date as a code. A date is its day, and a mistyped one stays as it is."""
        if plan["kind"] == "number":
            return self.columns[position].codes()
        with collecting():  # its other reading warns
            values = self.values(position, plan)
        days = np.nan_to_num(values // _DAY).astype("datetime64[D]").astype(str)
        return np.where(np.isnan(values), self.columns[position].texts(), days.astype(object))

    def texts(
        self, plans: list[Plan], cleaners: Mapping[int, Cleaner], with_exact: bool = False
    ) -> list[np.ndarray]:
        """Join the short texts and the codes of each row. Each long text stays by itself."""
        short: list[np.ndarray] = []
        long: list[np.ndarray] = []
        for position, (column, plan) in enumerate(zip(self.columns, plans, strict=True)):
            if plan["kind"] in WORDY:
                texts = column.codes() if plan["kind"] == "code" else column.texts()
                if position in cleaners:
                    texts = cleaners[position].clean(texts)
                if "is_long" not in plan:
                    n_words = [len(text.split()) for text in texts if text]
                    plan["is_long"] = sum(n_words) > _LONG_TEXT * len(n_words)
                (long if plan["is_long"] else short).append(texts)
            elif with_exact and plan.get("is_code"):
                short.append(self.exact(position, plan))
        return [join_texts(short), *long] if short else long

    def one_hot(self, position: int, plan: Plan) -> sparse.csr_array:
        column, levels = self.columns[position], plan["levels"]
        place = {level: i for i, level in enumerate(levels.tolist())}
        cells, index = column.distinct_codes()
        codes = np.array([place.get(digest, -1) for digest in text_digests(cells).tolist()])
        is_new = (codes < 0) & (cells != "")
        if not (column.reader.levels_share_words and is_new.any() and len(levels) <= MAX_LEVELS):
            return one_hot(codes[index], len(levels))
        new, codes[is_new] = np.unique(cells[is_new], return_inverse=True)
        codes[is_new] += len(levels)
        words = [set(own.tolist()) for own in plan["level_words"]]
        new_words = (set(text_digests(cell.split()).tolist()) for cell in new)
        shared = [[len(a & b) for b in words] for a in new_words]
        table = np.vstack([np.eye(len(levels)), unit_length(np.array(shared, float))])
        return one_hot(codes[index], len(table)) @ sparse.csr_array(table, dtype=np.float32)


def hashed_levels(levels: list[str]) -> Plan:
    """A category's values may be names or addresses, so a plan keeps only their hashes."""
    words = [text_digests(level.split()) for level in levels] if len(levels) <= MAX_LEVELS else []
    return {"levels": text_digests(levels), "level_words": words}


def within_range(values: np.ndarray, plan: Plan) -> np.ndarray:
    return values.clip(*plan["range"]) if "range" in plan else values


def _signs_of_codes(values: np.ndarray, kind: str, pairs: np.ndarray | None) -> tuple[bool, bool]:
    """Whether to read the exact values too, and whether a few of them recur, as a category's do.

    An encoder can only use those that similar rows share.
    """
    known, recurs = values[~np.isnan(values)], False
    if kind == "number":
        if known.min() < 0 or known.max() < _LEAST_CODE or (known % 1).any():
            return False, False
        recurs = len(np.unique(known)) <= min(MAX_LEVELS, len(known) / 4)
    if pairs is None:
        return recurs, recurs
    left, right = (values // _DAY if kind == "date" else values)[pairs].T
    by_chance = np.mean(left == np.roll(right, len(right) // 2))
    return bool(np.mean(left == right) > 0.25 + by_chance), recurs


def join_texts(columns: list[np.ndarray]) -> np.ndarray:
    """A tab keeps the digits of two cells from being read as one number."""
    return as_objects(list(map("\t".join, zip(*columns, strict=True))))


def plan_columns(cells: Cells, given: Mapping[Any, str], pairs: np.ndarray | None) -> list[Plan]:
    names = [column.name for column in cells.columns]
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"column_kinds names {unknown[0]!r}, but the columns are {names!r:.300}.")
    return [cells.plan(position, given.get(name), pairs) for position, name in enumerate(names)]


def text_columns(rows: Rows, given: Mapping[Any, str]) -> list[int]:
    """The positions of the columns that hold text, by a quick look at some rows."""
    cells, found = Cells(spread_sample(rows, 4 * MAX_LEVELS)), []
    for position, column in enumerate(cells.columns):
        kind = given.get(column.name) or (
            "number" if position in cells.floats else column.guess_kind()
        )
        if kind == "text" and not column.is_constant():
            found.append(position)
    return found
