"""The built-in preprocessor for DataFrames."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.graph import SimilarityGraph, some_pairs
from .._data.rows import Rows, as_objects, is_frame, unit_length, whole
from .cells import LATEST_READER, as_code
from .cleaning import Cleaner
from .columns import (
    AND_CODE,
    MAX_LEVELS,
    MEASURED,
    WORDY,
    Cells,
    Plan,
    join_texts,
    plan_columns,
    within_range,
)
from .features import DenseFeatures, SparseFeatures
from .numbers import Scaler, check_numbers, moments
from .sketch import signs, sketch
from .text import Words, text_step_for

_N_KNOTS = 8
_SIDE_WEIGHT = 0.25  # of a column of numbers or categories, beside text of length 1
_EXACT_DATE_WEIGHT = 0.25  # times that, for a date whose year and month are among the words too
_PHRASE_WEIGHT = 0.25  # records put words in any order: 0.5 found 2 points fewer matches
_LENGTH_POWER = 0.25  # at 0.5, each word would count the same
_SKETCH_WIDTH = 4
_CODE_WIDTH = 32  # of a dense row, for a number's or a date's exact value. Saved models rely on it.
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
    cleaners: dict[int, Cleaner] = field(default_factory=dict)  # by the position of a text column

    @classmethod
    def fit_transform(
        cls,
        rows: Rows,
        text: type[Words] | None,
        given: Mapping[Any, str],
        graph: SimilarityGraph | None,
    ) -> tuple[Self, DenseFeatures | SparseFeatures]:
        """With no ``text`` step, one is chosen. ``graph`` says which rows are similar, if known."""
        cells, pairs = Cells(whole(rows)), None if graph is None else some_pairs(graph, 2000)
        table = cls(plan_columns(cells, given, pairs), None, None, [])
        for position, _ in table._of_kind("text"):
            table.cleaners[position] = Cleaner.fit(cells.columns[position].texts(), graph)
        texts = cells.texts(table.columns, table.cleaners)
        if text is None:
            text = text_step_for(join_texts(texts)) if texts else Words
        # With no pairs to say otherwise, words make the rows sparse, and are fitted only once.
        is_sparse = bool(texts) and pairs is None
        words = None if is_sparse else table._fit_words(texts, text)
        if is_sparse or table._suits_sparse_rows(cells, words, pairs):
            if table._codes:
                texts = cells.texts(table.columns, table.cleaners, with_exact=True)
            if table._codes or is_sparse:
                words = table._fit_words(texts, text)
            for position, plan in table._of_kind(*MEASURED):
                values = cells.values(position, plan)
                plan["knots"] = np.unique(np.nanquantile(values, np.linspace(0, 1, _N_KNOTS)))
                is_exact_date = plan["kind"] == "date" and plan["is_code"]
                plan["weight"] = _EXACT_DATE_WEIGHT if is_exact_date else 1.0
            for position, plan in table._of_kind("category"):  # a level that most have says little
                shares = cells.one_hot(position, plan).sum(axis=0)
                plan["weight"] = float(np.sqrt(1 - shares @ shares / rows.shape[0] ** 2))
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

    def transform(self, rows: Rows) -> DenseFeatures | SparseFeatures:
        rows = whole(rows)
        if not is_frame(rows):
            return self._read_array(rows)
        cells = Cells(rows, self.cell_reader)
        words = self._read_words(cells)
        if self.scaler is None:
            return self._beside(words, cells)
        return self.scaler.features(_joined(self._dense(self._blocks(cells, words))))

    @property
    def kinds(self) -> dict[Any, str]:
        return {p["name"]: p["kind"] + AND_CODE * p.get("is_code", False) for p in self.columns}

    @property
    def drops_detail(self) -> bool:
        """Whether something was left out because similar rows do not share it."""
        unread = (plan.get("recurs") and not plan["is_code"] for plan in self.columns)
        return any(self.sketched) or any(unread)

    @property
    def _codes(self) -> list[tuple[int, Plan]]:
        return [
            (position, plan) for position, plan in self._of_kind(*MEASURED) if plan.get("is_code")
        ]

    def _read_array(self, rows: Rows) -> DenseFeatures:
        """An array stands for a frame of numbers."""
        if self.scaler is None or self._of_kind(*WORDY, "date", "category"):
            raise ValueError("The estimator was fitted on a DataFrame. Give X as one, too.")
        numbers = self._of_kind("number")
        rows = rows.toarray() if sparse.issparse(rows) else rows
        values = check_numbers(rows[:, [position for position, _ in numbers] or [0]]).astype(float)
        for place, (_, plan) in enumerate(numbers):
            values[:, place] = within_range(values[:, place], plan)
        codes = (as_objects([as_code(float(v)) for v in rows[:, i]]) for i, _ in self._codes)
        return self.scaler.features(_joined([values, *(signs(c, _CODE_WIDTH) for c in codes)]))

    def _suits_sparse_rows(
        self, cells: Cells, words: sparse.csr_array | None, pairs: np.ndarray | None
    ) -> bool:
        if words is not None and not self._of_kind(*MEASURED, "category"):
            return True
        large = [own for own in self._of_kind("category") if len(own[1]["levels"]) > MAX_LEVELS]
        wide = [words, *(cells.one_hot(*column) for column in large)]
        return any(_agree(block, pairs) for block in wide if block is not None)

    def _of_kind(self, *kinds: str) -> list[tuple[int, Plan]]:
        return [(i, plan) for i, plan in enumerate(self.columns) if plan["kind"] in kinds]

    def _fit_words(self, texts: list[np.ndarray], text: type[Words]) -> sparse.csr_array | None:
        """One vocabulary serves all columns, so that a word matches wherever it stands."""
        if not texts:
            return None
        self.words, features = text.fit_transform(np.concatenate(texts), _PHRASE_WEIGHT)
        return _summed(features.matrix, len(texts[0]), self.length_power)

    def _read_words(self, cells: Cells) -> Any:
        if self.words is None:
            return None
        texts = cells.texts(self.columns, self.cleaners, with_exact=self.scaler is None)
        return _summed(
            self.words.transform(np.concatenate(texts)).matrix, len(texts[0]), self.length_power
        )

    def _beside(self, words: sparse.csr_array | None, cells: Cells) -> SparseFeatures:
        blocks = []
        for position, plan in self._of_kind(*MEASURED, "category"):
            if plan["kind"] == "category":
                shares = cells.one_hot(position, plan)
            else:
                shares = between_knots(cells.values(position, plan), plan["knots"])
            blocks.append(sparse.csr_array(shares * plan.get("weight", 1.0)))
        if words is not None:
            blocks = [words, *(self.side_weight * block for block in blocks)]
        return SparseFeatures(sparse.hstack(blocks, "csr"))

    def _blocks(self, cells: Cells, words: sparse.csr_array | None) -> list[Any]:
        """All numbers as one block, if there are any, and then a block for each other column."""
        numbers = [cells.bounded(*column) for column in self._of_kind("number")]
        blocks = [np.stack(numbers).T] if numbers else []
        blocks += [cells.bounded(*column)[:, None] for column in self._of_kind("date")]
        blocks += [cells.one_hot(*column) for column in self._of_kind("category")]
        blocks += [signs(cells.exact(*column), _CODE_WIDTH) for column in self._codes]
        blocks += [] if words is None else [words]
        return blocks or [np.zeros((cells.n_rows, 1))]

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
