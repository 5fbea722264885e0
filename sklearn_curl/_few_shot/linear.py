"""Linear models on views. Each base estimator becomes one, and so does their weighted sum."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from .._model.quantization import QuantizedTable
from .features import Batch, Kernel, View

_LEAST_ROUNDED = 2**16  # weights; a smaller table is not worth rounding


@dataclass(frozen=True)
class Term:
    """``weight`` times a view times a ``table``, averaged over a ``window`` if there is one.

    The table has a column for each class, and a row for each of the view's ``columns``, or for all.
    """

    view: View
    table: Any
    columns: np.ndarray | None = None
    weight: np.ndarray | float = 1.0  # for each class, or for all
    window: str | None = None

    def scores(self, batch: Batch) -> np.ndarray:
        scores = batch.threads.means(self.window, self._product(batch))
        return np.asarray(self.weight, scores.dtype) * scores

    def _product(self, batch: Batch) -> np.ndarray:
        source = batch.sources.named[self.view.source]
        if isinstance(source, Kernel) and batch.is_exact:  # the features themselves are not needed
            return source.times(batch, source.factors @ self.table)
        X = batch.view(self.view)
        if self.columns is not None:
            X = X[:, self.columns]
        if batch.is_exact and not sparse.issparse(X):
            X = X.astype(np.float64)
        if isinstance(self.table, QuantizedTable):
            return self.table.product(X)
        return safe_sparse_dot(X, self.table, dense_output=True)

    def quantized(self) -> "Term":
        """Keep a large table of words in 8 bits a weight."""
        is_of_words = self.columns is not None and isinstance(self.table, np.ndarray)
        if not is_of_words or self.table.size < _LEAST_ROUNDED:
            return self
        return replace(self, table=QuantizedTable.of(self.table, 8))


@dataclass(frozen=True)
class Linear:
    """A row's scores are the sum of the ``terms``, and an intercept for each class."""

    terms: list[Term]
    intercepts: np.ndarray

    def scores(self, batch: Batch) -> np.ndarray:
        return np.asarray(sum(term.scores(batch) for term in self.terms) + self.intercepts)

    def pooled(self, window: str | None) -> "Linear":
        return replace(self, terms=[replace(term, window=window) for term in self.terms])

    def times(self, weight: np.ndarray | float) -> "Linear":
        terms = [replace(term, weight=weight * term.weight) for term in self.terms]
        return Linear(terms, weight * self.intercepts)

    def plus(self, offsets: np.ndarray) -> "Linear":
        return replace(self, intercepts=self.intercepts + offsets)

    def quantized(self) -> "Linear":
        return replace(self, terms=[term.quantized() for term in self.terms])


def add_up(models: Iterable[Linear]) -> Linear:
    """Sum models, with one table for each view and window."""
    alike, intercepts = defaultdict(list), []
    for model in models:
        intercepts.append(model.intercepts)
        for term in model.terms:
            alike[term.view.name, term.window].append(term)
    terms = [term for own in alike.values() for term in _merged(own)]
    return Linear(terms, np.sum(intercepts, axis=0))


def _merged(terms: list[Term]) -> list[Term]:
    """The sparse tables of very many classes stay apart, since their sum might not fit."""
    if len(terms) == 1 or any(sparse.issparse(term.table) for term in terms):
        return terms
    first = terms[0]
    if first.columns is None:
        table = np.sum([term.weight * term.table for term in terms], axis=0, dtype=np.float32)
        return [replace(first, table=table, weight=1.0)]
    own_columns = [np.asarray(term.columns) for term in terms]
    columns = np.unique(np.concatenate(own_columns))
    table = np.zeros((len(columns), first.table.shape[1]), np.float32)
    for term, own in zip(terms, own_columns, strict=True):
        table[np.searchsorted(columns, own)] += term.weight * term.table
    return [replace(first, table=table, columns=columns, weight=1.0)]
