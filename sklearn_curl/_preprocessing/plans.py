"""The columns of a frame together, and the plan by which each is read."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._data import frames
from .._data.ids import one_hot
from .._data.rows import Rows, as_objects, spread_sample
from .cells import LATEST_READER
from .columns import MAX_LEVELS, Column, Plan, are_codes

WORDY, MEASURED = ("text", "code"), ("number", "date")
_LONG_TEXT = 20  # words on average. Such a column is weighed on its own, and shorter ones as one.


class Cells:
    """The columns of a frame, under their plans. Those of a numeric type are converted at once."""

    def __init__(self, frame: Rows, reader: int = LATEST_READER) -> None:
        names = frames.names_of(frame)
        self.columns = [Column(frame, i, name, reader) for i, name in enumerate(names)]
        typed = np.flatnonzero(frames.numeric_columns(frame))
        self.floats = (
            dict(zip(typed, frames.as_floats(frame, typed).T, strict=True)) if len(typed) else {}
        )

    def values(self, position: int, plan: Plan) -> np.ndarray:
        if plan["kind"] != "number" or position not in self.floats:
            values = self.columns[position].values(plan)
        else:
            plan.setdefault("convention", None)
            values = self.floats[position]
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
        plan["kind"] = given or (column.guess_kind() if may_be_date else "number")
        if given is None and plan["kind"] == "number":
            found = typed if typed is not None else column.first_readings()
            if are_codes(found, column.name, pairs):
                is_few = len(np.unique(found)) <= min(MAX_LEVELS, len(found) / 4)
                plan["kind"] = "category" if is_few else "code"
        if plan["kind"] in MEASURED:
            known = self.values(position, plan)
            distinct = known[~np.isnan(known)]
            is_constant = not len(distinct) or distinct.min() == distinct.max()
        elif plan["kind"] == "category":
            plan["levels"] = sorted(set(column.codes()) - {""})
            is_constant = column.is_constant()
        else:
            is_constant = plan["kind"] != "ignore" and column.is_constant()
        return {"name": column.name, "kind": "ignore"} if is_constant else plan

    def texts(self, plans: list[Plan]) -> list[np.ndarray]:
        """Join the short texts and the codes of each row. Each long text stays by itself."""
        short: list[np.ndarray] = []
        long: list[np.ndarray] = []
        for column, plan in zip(self.columns, plans, strict=True):
            if plan["kind"] in WORDY:
                texts = column.codes() if plan["kind"] == "code" else column.texts()
                if "is_long" not in plan:
                    n_words = [len(text.split()) for text in spread_sample(texts, 1000) if text]
                    plan["is_long"] = sum(n_words) > _LONG_TEXT * len(n_words)
                (long if plan["is_long"] else short).append(texts)
        return [join_texts(short), *long] if short else long

    def one_hot(self, position: int, plan: Plan) -> sparse.csr_array:
        place = {level: i for i, level in enumerate(plan["levels"])}
        codes = np.array([place.get(cell, -1) for cell in self.columns[position].codes()])
        return one_hot(codes, len(place))


def join_texts(columns: list[np.ndarray]) -> np.ndarray:
    return as_objects(list(map(" ".join, zip(*columns, strict=True))))


def plan_columns(cells: Cells, given: Mapping[Any, str], pairs: np.ndarray | None) -> list[Plan]:
    names = [column.name for column in cells.columns]
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"column_kinds names {unknown[0]!r}, but the columns are {names!r:.300}.")
    return [cells.plan(position, given.get(name), pairs) for position, name in enumerate(names)]


def plan_on_sample(rows: Rows, given: Mapping[Any, str]) -> tuple[Cells, list[Plan]]:
    """A quick look at the columns, before the fit."""
    with warnings.catch_warnings(action="ignore"):  # the fit itself will give them
        cells = Cells(spread_sample(rows, 4 * MAX_LEVELS))
        return cells, plan_columns(cells, given, None)
