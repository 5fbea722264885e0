"""The built-in preprocessor for DataFrames that mix text, categories and numbers."""

import re
from collections.abc import Sized
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from numbers import Number
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.rows import Rows, is_missing, is_numeric, whole
from .features import DenseFeatures, SparseFeatures
from .numbers import Scaler, moments
from .text import Words

_MAX_LEVELS = 64
_N_KNOTS = 8
_LEADING_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_SIDE_WEIGHT = 0.25  # of a column of numbers or categories, beside text of length 1


def _column(frame: Any, position: int) -> Any:
    return frame.iloc[:, position] if hasattr(frame, "iloc") else frame[:, position]


def _cells(column: Any) -> np.ndarray:
    """Return the values as Python objects, with None for each kind of missing."""
    values = np.fromiter(column.to_list(), dtype=object, count=len(column))
    for kind in set(map(type, values)) - {str, bytes}:
        if issubclass(kind, Sized | complex) and not issubclass(kind, str):
            raise TypeError(
                f"Column {column.name!r} holds values of type {kind.__name__}. Give each cell one "
                "real number or string, spreading vectors over columns of their own."
            )
    values[is_missing(values)] = None
    return values


def _as_string(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():  # one missing cell makes floats of integers
        cell = int(cell)
    return "" if cell is None else str(cell)


def _as_number(cell: Any) -> float:
    if isinstance(cell, date):
        moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, str):  # "12.5 gbp" is 12.5, and "n/a" is missing
        found = _LEADING_NUMBER.match(cell)
        return float(found[0]) if found else np.nan
    return np.nan if cell is None else float(cell)


def _strings(column: Any) -> np.ndarray:
    return np.fromiter(map(_as_string, _cells(column)), dtype=object, count=len(column))


def _numbers(column: Any) -> np.ndarray:
    numbers = np.fromiter(map(_as_number, _cells(column)), dtype=np.float64, count=len(column))
    if np.isinf(numbers).any():
        raise ValueError(
            f"Column {column.name!r} contains infinity. Replace it, with NaN if unknown."
        )
    return numbers


def _holds_quantities(column: Any) -> bool:
    """Numbers and times do. So do decimals that a few stray cells have made a column of strings.

    Strings of digits alone are codes, where only an exact match means anything.
    """
    if is_numeric(column.dtype) or "categor" in str(column.dtype).lower():
        return is_numeric(column.dtype)
    known = [cell for cell in _cells(column) if cell is not None]
    texts = [cell for cell in known if not isinstance(cell, Number | date | timedelta)]
    numerals = [t for t in texts if isinstance(t, str) and _LEADING_NUMBER.fullmatch(t)]
    if texts and not any("." in numeral for numeral in numerals):
        return False
    return bool(known) and len(texts) - len(numerals) <= len(known) / 10


def _plan(column: Any) -> dict[str, Any]:
    """Decide what a column is, and keep what its encoding needs."""
    if _holds_quantities(column):
        numbers = _numbers(column)
        known = numbers[~np.isnan(numbers)]
        knots = np.quantile(known, np.linspace(0, 1, _N_KNOTS)) if len(known) else np.zeros(1)
        center, spread = (float(moment[0]) for moment in moments(numbers[:, None]))
        return {
            "kind": "number",
            "knots": np.unique(knots),
            "center": center,
            "spread": spread or 1,
        }
    levels = sorted(set(_strings(column)) - {""})
    few = len(levels) <= min(_MAX_LEVELS, max(2, len(column) / 4))
    if few and all(len(level.split()) <= 3 for level in levels):
        return {"kind": "category", "levels": levels or [""]}
    return {"kind": "text"}


def _encode(column: Any, plan: dict[str, Any], beside_text: bool) -> np.ndarray:
    if plan["kind"] == "category":
        return _strings(column)[:, None] == np.array(plan["levels"], dtype=object)
    numbers = _numbers(column)
    if not beside_text:
        return np.nan_to_num((numbers[:, None] - plan["center"]) / plan["spread"])
    # Two neighbouring quantiles share each value, so that near values have a high dot product.
    steps = np.arange(len(plan["knots"]))
    position = np.interp(numbers, plan["knots"], steps)
    return np.nan_to_num(1 - np.abs(position[:, None] - steps)).clip(min=0)


def joined_text(frame: Rows, columns: list[dict[str, Any]]) -> np.ndarray | None:
    """Join the text columns, so that a word matches wherever it stands. None if there are none."""
    texts = [
        _strings(_column(frame, i)) for i, plan in enumerate(columns) if plan["kind"] == "text"
    ]
    return np.array(list(map(" ".join, zip(*texts, strict=True))), dtype=object) if texts else None


def plan_columns(frame: Rows) -> list[dict[str, Any]]:
    return [_plan(_column(frame, position)) for position in range(frame.shape[1])]


@dataclass
class Table:
    """With text, sparse TF-IDF beside the other columns. Without, dense standardised columns."""

    columns: list[dict[str, Any]]
    step: Words | Scaler

    @classmethod
    def fit_read(cls, rows: Rows, text: type[Words]) -> tuple[Self, DenseFeatures | SparseFeatures]:
        frame = whole(rows)
        columns = plan_columns(frame)
        texts = joined_text(frame, columns)
        if texts is None:
            scaler, dense = Scaler.fit_read(np.hstack(_sides(frame, columns, False)), False)
            return cls(columns, scaler), dense
        words, features = text.fit_read(texts)
        return cls(columns, words), _beside(features, _sides(frame, columns, True))

    def read(self, rows: Rows) -> DenseFeatures | SparseFeatures:
        frame = whole(rows)
        if isinstance(self.step, Scaler):
            return self.step.read(np.hstack(_sides(frame, self.columns, False)))
        features = self.step.read(joined_text(frame, self.columns))
        return _beside(features, _sides(frame, self.columns, True))


def _sides(frame: Rows, columns: list[dict[str, Any]], beside_text: bool) -> list[np.ndarray]:
    return [
        _encode(_column(frame, position), plan, beside_text).astype(np.float32)
        for position, plan in enumerate(columns)
        if plan["kind"] != "text"
    ]


def _beside(text: SparseFeatures, sides: list[np.ndarray]) -> SparseFeatures:
    blocks = [sparse.csr_array(_SIDE_WEIGHT * side) for side in sides]
    return SparseFeatures(sparse.hstack([text.matrix, *blocks], format="csr"))
