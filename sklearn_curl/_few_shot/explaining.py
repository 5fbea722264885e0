"""Explaining a prediction by deletion: how far its log odds fall without a word or a column.

That asks nothing of the scorers, so it holds for a pretrained model and for context alike.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from .._data import frames
from .._data.pictures import are_pictures
from .._data.rows import Rows, as_objects, kind_of, spread_sample, take
from .._preprocessing.splitting import typed_words
from .blend import Blend
from .threads import Threads

_ROWS_AT_ONCE = 8192


class Deletions(Protocol):
    """The words or columns of some rows. A word is deleted wherever it stands in them."""

    names: list[Any]

    def without(self, numbers: range) -> Rows:
        """The rows once for each of these names, which they then lack."""


class Words:
    def __init__(self, texts: list[Any]) -> None:
        self.texts = [text if isinstance(text, str) else "" for text in texts]
        self.words = [list(typed_words(text)) for text in self.texts]
        self.names = list(dict.fromkeys(word for own in self.words for word, _ in own))

    def lacking(self, name: str) -> Iterator[str]:
        for text, words in zip(self.texts, self.words, strict=True):
            for word, place in reversed(words):
                if word == name:
                    text = text[: place.start] + text[place.stop :]
            yield text

    def without(self, numbers: range) -> Rows:
        return as_objects([text for i in numbers for text in self.lacking(self.names[i])])


class Cells:
    """A text column loses a word. Any other is left empty or, among numbers, set to its mean."""

    def __init__(self, frame: Rows, kinds: dict[Any, str], typical: np.ndarray | None) -> None:
        self.frame, self.typical, columns = frame, typical, frames.names_of(frame)
        self.cells = [frames.cells_of(frame, i) for i in range(len(columns))]
        is_text = [kinds.get(name) == "text" for name in columns]
        self.texts = {i: Words(self.cells[i]) for i in np.flatnonzero(is_text).tolist()}
        self.others = [i for i in range(len(columns)) if not is_text[i]]
        words = dict.fromkeys(word for own in self.texts.values() for word in own.names)
        self.names = [*(columns[i] for i in self.others), *words]

    def without(self, numbers: range) -> Rows:
        columns = [
            [cell for number in numbers for cell in self._column(position, number)]
            for position in range(len(self.cells))
        ]
        return frames.like(self.frame, columns)

    def _column(self, position: int, number: int) -> list[Any]:
        cells, is_word = self.cells[position], number >= len(self.others)
        if is_word and position in self.texts:
            return list(self.texts[position].lacking(self.names[number]))
        if not is_word and position == self.others[number]:
            return [None if self.typical is None else float(self.typical[position])] * len(cells)
        return cells


class Columns:
    """A column of an array is set to its mean, and one of a sparse matrix to 0."""

    def __init__(self, X: Rows, typical: np.ndarray | None) -> None:
        self.X, self.typical = X, np.zeros(X.shape[1]) if typical is None else typical
        self.names = np.unique(X.indices).tolist() if sparse.issparse(X) else [*range(X.shape[1])]

    def without(self, numbers: range) -> Rows:
        n_rows = self.X.shape[0]
        X = self.X[np.tile(np.arange(n_rows), len(numbers))].astype(np.float64)
        deleted = np.repeat([self.names[i] for i in numbers], n_rows)
        if sparse.issparse(X):
            X.data[X.indices == np.repeat(deleted, np.diff(X.indptr))] = 0
        else:
            X[np.arange(len(X)), deleted] = self.typical[deleted]
        return X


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
    blend: Blend, rows: Rows, threads: Threads | None, n: int, typical: np.ndarray | None
) -> list[list[tuple[Any, float]]]:
    deletions_of = _deletions_for(rows, blend.sources.input_reader.column_kinds, typical)
    groups = np.arange(rows.shape[0])[:, None] if threads is None else threads.chunks(1)
    result: list[list[tuple[Any, float]]] = [[] for _ in range(rows.shape[0])]
    for group in groups:
        has_id = threads is not None and threads.has_id[group[0]]
        deletions = deletions_of(take(rows, group))
        for row, effects in zip(
            group, _effects(blend, take(rows, group), deletions, has_id), strict=True
        ):
            best = np.argsort(-effects, kind="stable")[:n]
            result[row] = [
                (deletions.names[i], float(effects[i])) for i in best if effects[i] > 1e-6
            ]
    return result


def _deletions_for(
    rows: Rows, kinds: dict[Any, str], typical: np.ndarray | None
) -> Callable[[Rows], Deletions]:
    if are_pictures(rows):
        raise ValueError("explain names words or columns, and pictures and signals have neither.")
    if frames.is_frame(rows):
        return lambda part: Cells(part, kinds, typical)
    if kind_of(rows) == "text":
        return lambda part: Words(part.tolist())
    return lambda part: Columns(part, typical)


def _effects(blend: Blend, rows: Rows, deletions: Deletions, has_id: bool) -> np.ndarray:
    """For each row of one group and each name, the fall in the log odds of the row's best class."""
    n_rows, n_names = rows.shape[0], len(deletions.names)

    def log_odds(copies: Rows) -> np.ndarray:
        threads = Threads(np.arange(copies.shape[0]) // n_rows) if has_id else None
        scores = blend.answer(copies, threads, blend.log_odds, lambda scores, _: scores)
        return scores.reshape(-1, n_rows, scores.shape[1])

    before = log_odds(rows)
    is_best = before.argmax(axis=2, keepdims=True) == np.arange(before.shape[2])

    def of_best(scores: np.ndarray) -> np.ndarray:
        own = (scores * is_best).sum(axis=2)
        return own if blend.is_multilabel else own - logsumexp(scores, axis=2, b=~is_best)

    step = 1 + _ROWS_AT_ONCE // n_rows
    parts = (range(start, min(start + step, n_names)) for start in range(0, n_names, step))
    after = [of_best(log_odds(deletions.without(numbers))) for numbers in parts]
    return (of_best(before) - np.concatenate([np.zeros((0, n_rows)), *after])).T
