"""What predicts: linear models on views, for single rows, in context, or for pooled groups."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.utils.extmath import safe_sparse_dot

from .._classification import stack_chunks
from .._data.labels import row_chunks
from .._data.rows import Rows, take
from .._model.quantization import QuantizedTable
from .._preprocessing.sharing import shared_reading
from .corpus import GROUP, SO_FAR, Threads
from .features import Batch, Kernel, Sources, View

_LEAST_ROUNDED = 2**16  # weights; a smaller table is not worth rounding
Measure = Callable[[Batch], np.ndarray]  # a row of numbers for each row of a batch
# Makes the answers from such numbers, and from how many rows were pooled in each
Finish = Callable[[np.ndarray, np.ndarray], np.ndarray]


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


@dataclass(frozen=True)
class Task:
    """What differs between one label a row and several. ``Y`` is True where a row has a class."""

    is_multilabel: bool

    def probabilities(self, log_odds: np.ndarray) -> np.ndarray:
        return expit(log_odds) if self.is_multilabel else softmax(log_odds, axis=1)

    def decide(self, log_odds: np.ndarray) -> np.ndarray:
        """Mark the predicted classes."""
        if self.is_multilabel:
            return log_odds > 0
        return log_odds.argmax(axis=1)[:, None] == np.arange(log_odds.shape[1])

    def confidence(self, probabilities: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """The probability that a row's whole answer is right."""
        if self.is_multilabel:
            return np.where(decided, probabilities, 1 - probabilities).prod(axis=1)
        return probabilities[decided]

    def loss(self, log_odds: np.ndarray, Y: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed log loss, and its gradient."""
        if self.is_multilabel:
            losses = np.logaddexp(0, np.where(Y, -log_odds, log_odds))
            return losses.sum(dtype=np.float64), expit(log_odds) - Y
        log_odds = log_odds - log_odds.max(axis=1, keepdims=True)
        odds = np.exp(log_odds)
        totals = odds.sum(axis=1, keepdims=True)
        return np.sum(np.log(totals[:, 0]) - log_odds[Y], dtype=np.float64), odds / totals - Y


@dataclass
class Predictor:
    """Linear models of the log odds: for a row ``alone``, and for one ``in_context``.

    With several labels a row, each has a threshold. ``nearness`` gives the cosines to the classes.
    ``correlation`` says how much the scores of a group's rows repeat each other, from 0 to 1.
    """

    sources: Sources
    alone: Linear
    in_context: Linear | None
    context: str | None
    nearness: Linear
    threshold_alone: float
    threshold_in_context: float
    is_multilabel: bool
    correlation: float = 1.0

    @property
    def task(self) -> Task:
        return Task(self.is_multilabel)

    def reads_context(self, threads: Threads) -> np.ndarray:
        """Under "before", a first row cannot know whether others will follow."""
        if self.in_context is None:
            return np.zeros(len(threads), bool)
        return threads.has_id if self.context == "before" else threads.group_sizes > 1

    def log_odds(self, batch: Batch) -> np.ndarray:
        in_context = self.reads_context(batch.threads)
        if self.in_context is None or not in_context.any():
            return self.alone.scores(batch)
        log_odds = self.in_context.scores(batch)
        if not in_context.all():
            log_odds[~in_context] = self.alone.scores(batch)[~in_context]
        return log_odds

    def thresholds(self, threads: Threads) -> np.ndarray:
        """A column with the log odds that a class must pass in each row."""
        in_context = self.reads_context(threads)[:, None]
        return np.where(in_context, self.threshold_in_context, self.threshold_alone)

    def margins(self, batch: Batch) -> np.ndarray:
        return self.log_odds(batch) - self.thresholds(batch.threads)

    def cosines(self, batch: Batch) -> np.ndarray:
        """To each class, averaged over the views and over the context."""
        cosines = self.nearness.scores(batch)
        if self.context is None:
            return cosines
        return batch.threads.means(SO_FAR if self.context == "before" else GROUP, cosines)

    def probabilities(self, log_odds: np.ndarray, n_pooled: np.ndarray) -> np.ndarray:
        """Pooled rows are as sure as so many independent ones as their correlation leaves."""
        return self.task.probabilities(log_odds * independent_rows(n_pooled, self.correlation))

    @shared_reading()
    def answer(
        self, rows: Rows, threads: Threads | None, measure: Measure, finish: Finish
    ) -> np.ndarray:
        """Measure some rows at a time. With no ``context``, average over each group."""
        n_rows, n_classes = rows.shape[0], len(self.alone.intercepts)

        def single_rows() -> Iterator[tuple[slice, np.ndarray]]:
            for chunk in row_chunks(n_rows, n_classes):
                no_groups = Threads(np.full(chunk.stop - chunk.start, -1))
                yield chunk, measure(Batch(take(rows, chunk), no_groups, self.sources))

        def alone(values: np.ndarray) -> np.ndarray:
            return finish(values, np.ones(len(values)))

        if threads is None:
            return stack_chunks((alone(values) for _, values in single_rows()), n_rows)
        if self.context is None:
            shares = sparse.csc_array((1 / threads.group_sizes, (threads.codes, np.arange(n_rows))))
            pooled = reduce(np.add, (shares[:, chunk] @ part for chunk, part in single_rows()))
            return finish(pooled, threads.sizes)[threads.codes]
        chunks = list(threads.chunks(next(row_chunks(n_rows, n_classes)).stop))
        batches = (Batch(take(rows, part), threads.subset(part), self.sources) for part in chunks)
        answers = stack_chunks((alone(measure(batch)) for batch in batches), n_rows)
        return answers[np.argsort(np.concatenate(chunks))]

    def quantized(self) -> "Predictor":
        in_context = self.in_context and self.in_context.quantized()
        alone, nearness = self.alone.quantized(), self.nearness.quantized()
        return replace(self, alone=alone, in_context=in_context, nearness=nearness)


def independent_rows(n_pooled: np.ndarray, correlation: float) -> np.ndarray:
    """Kish's effective size of each group, as a column."""
    return (n_pooled / (1 + (n_pooled - 1) * correlation))[:, None]
