"""Explaining a prediction by deletion: how far its log odds fall without a word or a column.

That asks nothing of the base estimators, so it holds for a pretrained model and for context alike.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import rankdata

from .._data import frames
from .._data.rows import Rows, are_pictures, as_objects, kind_of, spread_sample, take
from .._preprocessing.tokens import typed_words
from .corpus import Threads
from .predictor import Predictor

_LEAST_EFFECT = 1e-4  # on the log odds; less may be the rounding of float32
_VALUES_AT_ONCE = 2**19  # words or cells, in all copies of the rows
# Deleting each of many names in turn would be quadratic. So they are deleted in this many parts,
# and the parts that count most are split again, until the last round deletes single names.
_N_PARTS, _N_ROUNDS = 64, 3

Parts = list[np.ndarray]  # each has the numbers of some names


class Deletions(Protocol):
    """The words or columns of some rows, which hold ``size`` values.

    A word is deleted wherever it stands in them.
    """

    names: list[Any]
    size: int

    def without(self, parts: Parts) -> Rows:
        """The rows once for each part, whose names they then lack."""


class WordDeletions:
    def __init__(self, texts: list[Any]) -> None:
        self.texts = [text if isinstance(text, str) else "" for text in texts]
        self.words = [list(typed_words(text)) for text in self.texts]
        self.names = list(dict.fromkeys(word for own in self.words for word, _ in own))
        self.size = len(texts) + sum(map(len, self.words))

    def lacking(self, names: set[str]) -> Iterator[str]:
        for text, words in zip(self.texts, self.words, strict=True):
            gaps = [place for word, place in words if word in names]
            starts, ends = [0, *(gap.stop for gap in gaps)], [*(gap.start for gap in gaps), None]
            yield "".join(text[start:end] for start, end in zip(starts, ends, strict=True))

    def without(self, parts: Parts) -> Rows:
        deleted = ({self.names[i] for i in part} for part in parts)
        return as_objects([text for names in deleted for text in self.lacking(names)])


class CellDeletions:
    """A text column loses a word. Any other is left empty or, among numbers, set to its mean."""

    def __init__(self, frame: Rows, kinds: dict[Any, str], typical: np.ndarray | None) -> None:
        self.frame, self.typical, columns = frame, typical, frames.names_of(frame)
        self.cells = [frames.cells_of(frame, i) for i in range(len(columns))]
        is_text = [kinds.get(name) == "text" for name in columns]
        self.texts = {i: WordDeletions(self.cells[i]) for i in np.flatnonzero(is_text).tolist()}
        self.others = [i for i in range(len(columns)) if not is_text[i]]
        words = dict.fromkeys(word for own in self.texts.values() for word in own.names)
        self.names = [*(columns[i] for i in self.others), *words]
        self.size = len(frame) * len(self.others) + sum(own.size for own in self.texts.values())

    def without(self, parts: Parts) -> Rows:
        columns: list[list[Any]] = [[] for _ in self.cells]
        for part in parts:
            emptied = {self.others[i] for i in part if i < len(self.others)}
            words = {self.names[i] for i in part if i >= len(self.others)}
            for position, cells in enumerate(self.cells):
                if position in self.texts and words:
                    cells = list(self.texts[position].lacking(words))
                elif position in emptied:
                    filler = None if self.typical is None else float(self.typical[position])
                    cells = [filler] * len(cells)
                columns[position] += cells
        return frames.like(self.frame, columns)


class ColumnDeletions:
    """A column of an array is set to its mean, and one of a sparse matrix to 0."""

    def __init__(self, X: Rows, typical: np.ndarray | None) -> None:
        self.X, self.typical = X, np.zeros(X.shape[1]) if typical is None else typical
        self.columns = np.unique(X.indices) if sparse.issparse(X) else np.arange(X.shape[1])
        self.names, self.size = self.columns.tolist(), X.shape[0] + X.size

    def without(self, parts: Parts) -> Rows:
        copies = [self.X.astype(np.float64) for _ in parts]
        for X, part in zip(copies, parts, strict=True):
            deleted = self.columns[part]
            if sparse.issparse(X):
                X.data[np.isin(X.indices, deleted)] = 0
            else:
                X[:, deleted] = self.typical[deleted]
        return sparse.vstack(copies, "csr") if sparse.issparse(self.X) else np.vstack(copies)


def typical_row(rows: Rows) -> np.ndarray | None:
    if kind_of(rows) != "vectors" or sparse.issparse(rows) or len(rows.shape) != 2:
        return None
    sample = spread_sample(rows, 2000)
    if frames.is_frame(sample):
        sample = frames.as_floats(sample, range(sample.shape[1]))
    if sample.dtype.kind not in "biuf":
        return None
    return np.nansum(sample, axis=0, dtype=float) / np.maximum((sample == sample).sum(axis=0), 1)


def explain(
    predictor: Predictor, rows: Rows, threads: Threads | None, n: int, typical: np.ndarray | None
) -> list[list[tuple[Any, float]]]:
    deletions_of = _deletions_for(rows, predictor.sources.input_reader.column_kinds, typical)
    groups = np.arange(rows.shape[0])[:, None] if threads is None else threads.chunks(1)
    result: list[list[tuple[Any, float]]] = [[] for _ in range(rows.shape[0])]
    for group in groups:
        has_id = threads is not None and threads.has_id[group[0]]
        deletions = deletions_of(take(rows, group))
        effects_of = partial(_effects, predictor, take(rows, group), deletions, has_id)
        numbers = _likeliest(len(deletions.names), effects_of, n * len(group))
        for row, effects in zip(group, effects_of(list(numbers[:, None])), strict=True):
            best = np.argsort(-effects, kind="stable")[:n]
            result[row] = [
                (deletions.names[numbers[i]], float(effects[i]))
                for i in best
                if effects[i] > _LEAST_EFFECT
            ]
    return result


def _likeliest(
    n_names: int, effects_of: Callable[[Parts], np.ndarray], n_wanted: int
) -> np.ndarray:
    """The numbers of the names that are worth deleting one by one. Of a few, all are."""
    numbers, n_parts = np.arange(n_names), max(_N_PARTS, 4 * n_wanted)
    if n_names <= _N_ROUNDS * n_parts:
        return numbers
    kept_share = (n_parts / n_names) ** (1 / (_N_ROUNDS - 1))
    n_kept = max(n_wanted, int(kept_share * n_parts))
    while len(numbers) > 2 * n_parts:
        parts = np.array_split(numbers, n_parts)
        best_rank = rankdata(-effects_of(parts), axis=1).min(axis=0)  # among the rows of the group
        kept = np.argsort(best_rank, kind="stable")[:n_kept]
        numbers = np.sort(np.concatenate([parts[i] for i in kept]))
    return numbers


def _deletions_for(
    rows: Rows, kinds: dict[Any, str], typical: np.ndarray | None
) -> Callable[[Rows], Deletions]:
    if are_pictures(rows):
        raise ValueError("explain names words or columns, and pictures and signals have neither.")
    if frames.is_frame(rows):
        return lambda part: CellDeletions(part, kinds, typical)
    if kind_of(rows) == "text":
        return lambda part: WordDeletions(part.tolist())
    return lambda part: ColumnDeletions(part, typical)


def _effects(
    predictor: Predictor, rows: Rows, deletions: Deletions, has_id: bool, parts: Parts
) -> np.ndarray:
    """For each row of one group and each part, the fall in the log odds of the row's best class."""
    n_rows = rows.shape[0]

    def log_odds(copies: Rows) -> np.ndarray:
        threads = Threads(np.arange(copies.shape[0]) // n_rows) if has_id else None
        scores = predictor.answer(copies, threads, predictor.log_odds, lambda scores, _: scores)
        return scores.reshape(-1, n_rows, scores.shape[1])

    before = log_odds(rows)
    is_best = before.argmax(axis=2, keepdims=True) == np.arange(before.shape[2])

    def of_best(scores: np.ndarray) -> np.ndarray:
        own = (scores * is_best).sum(axis=2)
        return own if predictor.is_multilabel else own - logsumexp(scores, axis=2, b=~is_best)

    step = 1 + _VALUES_AT_ONCE // deletions.size
    batches = (parts[start : start + step] for start in range(0, len(parts), step))
    after = [of_best(log_odds(deletions.without(batch))) for batch in batches]
    return (of_best(before) - np.concatenate([np.zeros((0, n_rows)), *after])).T
