"""The built-in preprocessor for DataFrames."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.rows import Rows, is_frame, unit_length, whole
from .cells import LATEST_READER
from .columns import Plan
from .features import DenseFeatures, SparseFeatures
from .numbers import Scaler, moments
from .plans import MEASURED, WORDY, Cells, plan_columns
from .sketch import sketch
from .text import Words, side_by_side

_N_KNOTS = 8
_SIDE_WEIGHT = 0.25  # of a column of numbers or categories, beside text of length 1
_PHRASE_WEIGHT = 0.25  # records put words in any order: 0.5 found 2 points fewer matches
_LENGTH_POWER = 0.25  # at 0.5, each word would count the same
_SKETCH_WIDTH = 4
_LEAST_AGREEMENT = 4  # standard errors


@dataclass
class Table:
    """Each column gets a fair share of the row.

    With text or codes that similar rows share, the row is sparse: TF-IDF beside the other columns.
    Else it is dense, and has a ``scaler``. An encoder would memorise the rows by a text or a large
    category that similar rows do not share, so those are ``sketched`` in a few columns.
    """

    columns: list[Plan]
    words: Words | None
    scaler: Scaler | None
    sketched: list[bool]  # for each block of a dense row
    cell_reader: int = LATEST_READER
    side_weight: float = _SIDE_WEIGHT
    length_power: float = _LENGTH_POWER
    sketch_width: int = _SKETCH_WIDTH

    @classmethod
    def fit_read(
        cls, rows: Rows, text: type[Words], given: Mapping[Any, str], pairs: np.ndarray | None
    ) -> tuple[Self, DenseFeatures | SparseFeatures]:
        """``pairs`` has the numbers of some rows that are similar, if any are known."""
        cells = Cells(whole(rows))
        table = cls(plan_columns(cells, given, pairs), None, None, [])
        words = table._fit_words(cells, text)
        if words is not None and (
            _agree(words, pairs) or not table._of_kind(*MEASURED, "category")
        ):
            for position, plan in table._of_kind(*MEASURED):
                values = cells.values(position, plan)
                plan["knots"] = np.unique(np.nanquantile(values, np.linspace(0, 1, _N_KNOTS)))
            return table, table._beside(words, cells)
        blocks = table._blocks(cells, words)
        table.sketched = [
            sparse.issparse(block) and block.shape[1] > _SKETCH_WIDTH and not _agree(block, pairs)
            for block in blocks
        ]
        blocks = table._dense(blocks)
        table.scaler = table._fit_scaler(blocks)
        features = table.scaler.features(_joined(blocks))
        features.n_columns = len(table.columns) - len(table._of_kind("ignore"))
        return table, features

    def read(self, rows: Rows) -> DenseFeatures | SparseFeatures:
        rows = whole(rows)
        if not is_frame(rows):  # an array stands for a frame of numbers
            kept = [position for position, _ in self._of_kind("number")]
            if self.scaler is None or self._of_kind(*WORDY, "date", "category"):
                raise ValueError("The estimator was fitted on a DataFrame. Give X as one, too.")
            return self.scaler.read(rows[:, kept or [0]])
        cells = Cells(rows, self.cell_reader)
        words = self._read_words(cells)
        if self.scaler is None:
            return self._beside(words, cells)
        return self.scaler.features(_joined(self._dense(self._blocks(cells, words))))

    @property
    def kinds(self) -> dict[Any, str]:
        return {plan["name"]: plan["kind"] for plan in self.columns}

    def _of_kind(self, *kinds: str) -> list[tuple[int, Plan]]:
        return [(i, plan) for i, plan in enumerate(self.columns) if plan["kind"] in kinds]

    def _fit_words(self, cells: Cells, text: type[Words]) -> sparse.csr_array | None:
        """One vocabulary serves all columns, so that a word matches wherever it stands."""
        texts = cells.texts(self.columns)
        if not texts:
            return None
        self.words, features = text.fit_read(np.concatenate(texts), _PHRASE_WEIGHT)
        return _summed(features.matrix, len(texts[0]), self.length_power)

    def _read_words(self, cells: Cells) -> Any:
        if self.words is None:
            return None
        texts = cells.texts(self.columns)
        return _summed(
            self.words.read(np.concatenate(texts)).matrix, len(texts[0]), self.length_power
        )

    def _beside(self, words: sparse.csr_array, cells: Cells) -> SparseFeatures:
        blocks = []
        for position, plan in self._of_kind(*MEASURED, "category"):
            if plan["kind"] == "category":
                blocks.append(cells.one_hot(position, plan))
            else:
                blocks.append(
                    sparse.csr_array(between_knots(cells.values(position, plan), plan["knots"]))
                )
        return SparseFeatures(side_by_side([words, *(self.side_weight * b for b in blocks)]))

    def _blocks(self, cells: Cells, words: sparse.csr_array | None) -> list[Any]:
        """All numbers as one block, if there are any, and then a block for each other column."""
        numbers = [cells.values(*column) for column in self._of_kind("number")]
        blocks = [np.stack(numbers).T] if numbers else []
        blocks += [cells.values(*column)[:, None] for column in self._of_kind("date")]
        blocks += [cells.one_hot(*column) for column in self._of_kind("category")]
        blocks += [] if words is None else [words]
        return blocks or [np.zeros((cells.columns[0].frame.shape[0], 1))]

    def _dense(self, blocks: list[Any]) -> list[np.ndarray]:
        blocks = [
            sketch(block, self.sketch_width) if is_sketched else block
            for block, is_sketched in zip(blocks, self.sketched, strict=True)
        ]
        return [block.toarray() if sparse.issparse(block) else block for block in blocks]

    def _fit_scaler(self, blocks: list[np.ndarray]) -> Scaler:
        """Give each column of the frame the same variance, and the rows length 1 on average."""
        n_numbers, n_dates = (len(self._of_kind(kind)) for kind in MEASURED)
        centers, factors = [], []
        for i, block in enumerate(blocks):
            if i < bool(n_numbers) + n_dates:
                scaler = Scaler.fit(block)
                center, factor = scaler.center, scaler.factor * np.sqrt(block.shape[1])
            else:  # a rare level is not blown up
                center, spread = moments(block[:: 1 + len(block) // 20_000])
                factor = np.full(len(center), 1 / max(float(np.linalg.norm(spread)), 0.5))
            centers.append(center)
            factors.append(factor)
        n_shares = len(blocks) + max(0, n_numbers - 1)
        return Scaler(np.concatenate(centers), np.concatenate(factors) / np.sqrt(n_shares))


def _summed(texts: sparse.csr_array, n_rows: int, length_power: float) -> sparse.csr_array:
    """Add up the vectors of each row's texts, so that a long one does not drown a short one."""
    if texts.shape[0] == n_rows:
        return texts
    weights, cells = (
        np.diff(texts.indptr).astype(np.float32) ** length_power,
        np.arange(texts.shape[0]),
    )
    return unit_length(sparse.csr_array((weights, (cells % n_rows, cells))) @ texts)


def _joined(blocks: list[np.ndarray]) -> np.ndarray:
    return blocks[0] if len(blocks) == 1 else np.hstack(blocks)


def between_knots(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Two neighbouring quantiles share each value, so that near values have a high dot product."""
    steps = np.arange(len(knots))
    position = np.interp(values, knots, steps)
    return np.nan_to_num(1 - np.abs(position[:, None] - steps)).clip(min=0).astype(np.float32)


def _agree(block: sparse.csr_array, pairs: np.ndarray | None) -> bool:
    """Whether similar rows have more in common here than others do. With few pairs, assume so."""
    if pairs is None or len(pairs) < 30:
        return True
    left, right = (block[side] for side in pairs.T)
    strangers = right[np.roll(np.arange(len(pairs)), len(pairs) // 2)]
    gains = left.multiply(right).sum(axis=1) - left.multiply(strangers).sum(axis=1)
    return bool(gains.mean() * np.sqrt(len(pairs)) > _LEAST_AGREEMENT * gains.std())
