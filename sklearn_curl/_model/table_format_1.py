"""How release 0.1 read DataFrames. It serves the models that were saved then, and no new one."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from scipy import sparse

from .._data import frames
from .._data.hashing import text_digests
from .._data.rows import Rows, as_objects, is_missing, whole
from .._preprocessing.cells import CELL_READERS
from .._preprocessing.features import DenseFeatures, SparseFeatures
from .._preprocessing.numbers import Scaler
from .._preprocessing.table import between_knots
from .._preprocessing.text import Words

_LEADING_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def _as_string(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():  # one missing cell makes floats of integers
        cell = int(cell)
    return "" if cell is None else str(cell)


def _as_number(cell: Any) -> float:
    if isinstance(cell, date):
        return CELL_READERS[1].read("date", cell).first  # type: ignore[return-value]
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, str):  # "12.5 gbp" is 12.5, and "n/a" is missing
        found = _LEADING_NUMBER.match(cell)
        return float(found[0]) if found else np.nan
    return np.nan if cell is None else float(cell)


@dataclass
class TableOfFormat1:
    """With text, sparse TF-IDF beside the other columns. Without, dense standardised columns."""

    columns: list[dict[str, Any]]
    step: Words | Scaler

    def transform(self, rows: Rows) -> DenseFeatures | SparseFeatures:
        frame, texts, sides = whole(rows), [], []
        for position, plan in enumerate(self.columns):
            cells = as_objects(frames.cells_of(frame, position))
            cells[is_missing(cells)] = None
            if plan["kind"] == "text":
                texts.append(map(_as_string, cells))
            else:
                sides.append(self._encode(cells, plan).astype(np.float32))
        if isinstance(self.step, Scaler):
            return self.step.transform(np.hstack(sides))
        joined = as_objects(list(map(" ".join, zip(*texts, strict=True))))
        words = self.step.transform(joined).matrix
        blocks = [words, *(sparse.csr_array(0.25 * side) for side in sides)]
        return SparseFeatures(sparse.hstack(blocks, "csr"))

    def _encode(self, cells: np.ndarray, plan: dict[str, Any]) -> np.ndarray:
        if plan["kind"] == "category":
            return text_digests(list(map(_as_string, cells)))[:, None] == plan["levels"]
        numbers = np.fromiter(map(_as_number, cells), np.float64, len(cells))
        if np.isinf(numbers).any():
            raise ValueError("X contains infinity. Replace it, with NaN if unknown.")
        if isinstance(self.step, Scaler):
            return np.nan_to_num((numbers[:, None] - plan["center"]) / plan["spread"])
        return between_knots(numbers, plan["knots"])
