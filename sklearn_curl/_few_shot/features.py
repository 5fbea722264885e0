"""Features: sources turn rows into vectors, and views prepare those for the base estimators.

A batch of rows computes each only when it is asked for.
"""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy import sparse

from .._data.rows import Matrix, Rows, squared_norms, take, unit_length, whole
from .._embedder import ContrastiveEmbedder
from .._preprocessing.columns import Cells, join_texts
from .._preprocessing.preprocessor import Preprocessor
from .._utils.warnings import collecting
from .corpus import WINDOWS, Threads

INPUT, PRETRAINED = "input", "pretrained"
LEARNED = {INPUT: "learned", PRETRAINED: "learned on pretrained"}
WHOLE_TEXT = "whole text"  # the input with its boilerplate, since a subject line may tell the class
KERNEL = "kernel"
NEED_PRETRAINED = {PRETRAINED, LEARNED[PRETRAINED]}
PLACE, PLACE_IN_WHOLE = "place", "place in the whole"
# The value of ``context`` that a window or a source needs
CONTEXT_OF = {**WINDOWS, PLACE: "before", PLACE_IN_WHOLE: "all"}
_LEAST_ROWS = 3  # of the corpus that have a word; rarer words double a table and add nothing
_KERNEL_ROWS = 128  # at once, so that their kernel stays in the processor's cache
_VIEW_BYTES = 2**29  # that a batch keeps; further views are computed each time


@dataclass(frozen=True)
class View:
    """A source's vector becomes ``(vector - center) @ factors``; 1-D factors scale the columns.

    With a ``window``, that is averaged over a part of the row's group.
    """

    name: str
    source: str
    metric: str = "cosine"
    center: np.ndarray | None = None
    factors: np.ndarray | None = None
    window: str | None = None

    def through(self, window: str) -> "View":
        return replace(self, name=f"{self.name}, {window}", window=window)

    def project(self, X: Matrix, threads: Threads) -> Matrix:
        if self.center is not None:
            X = X - self.center
        if self.factors is not None:
            X = _times(X, self.factors)
        if self.metric == "cosine":
            X = unit_length(X)
        if self.window is None:
            return X
        X = threads.means(self.window, X)
        return unit_length(X) if self.metric == "cosine" else X


def _times(X: Matrix, factors: np.ndarray) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
    if factors.ndim == 1:
        return X * factors
    return (X.astype(np.float64) @ factors).astype(np.float32)  # float32 rounds by the batch


class Source(Protocol):
    def transform(self, batch: "Batch") -> Matrix:
        """Give a float32 vector for each row."""


@dataclass
class Input:
    """The preprocessed rows."""

    preprocessor: Preprocessor

    def transform(self, batch: "Batch") -> Matrix:
        return vectors_of(self.preprocessor, batch.rows)


@dataclass
class PretrainedVectors:
    """What a frozen transformer makes of the rows, or of a table's ``text_columns``."""

    preprocessor: Preprocessor
    text_columns: list[int] | None

    def transform(self, batch: "Batch") -> Matrix:
        return vectors_of(self.preprocessor, text_of(batch.rows, self.text_columns))


@dataclass
class Learned:
    """The embedding that was learned from the raw rows, or from the pretrained vectors."""

    of: str

    def transform(self, batch: "Batch") -> Matrix:
        rows = whole(batch.rows) if self.of == INPUT else batch[self.of]
        with collecting():  # the input's own reader warns of these rows
            return np.asarray(batch.sources.embedders[self.of].transform(rows))


@dataclass
class Kernel:
    """Nyström features of an RBF kernel on a view, so that a linear model can bend."""

    of: View
    centers: np.ndarray
    gamma: float
    factors: np.ndarray

    def transform(self, batch: "Batch") -> Matrix:
        return self.times(batch, self.factors).astype(np.float32)

    def times(self, batch: "Batch", table: np.ndarray) -> np.ndarray:
        """The kernel between the rows and the centres, times a table."""
        X = batch.view(self.of).astype(np.float64)
        # With the squared lengths as further columns, one product gives all the exponents.
        rows = np.column_stack([2 * X, -squared_norms(X), -np.ones(len(X))])
        squares = squared_norms(self.centers)
        centers = self.gamma * np.vstack([self.centers.T, np.ones(len(squares)), squares])
        starts = range(0, len(X), _KERNEL_ROWS)
        return np.vstack([np.exp(rows[i : i + _KERNEL_ROWS] @ centers) @ table for i in starts])


@dataclass
class Place:
    """Where a row stands in its group, in overlapping bins: from the start, or in the whole."""

    in_whole: bool

    def transform(self, batch: "Batch") -> Matrix:
        before, sizes = batch.threads.places, batch.threads.group_sizes
        bins = _soft_bins(np.log2(1 + before), 7)
        if self.in_whole:
            from_end = _soft_bins(np.log2(sizes - before), 4)
            bins = np.hstack([bins, from_end, _soft_bins(5 * (before + 0.5) / sizes, 6)])
        return bins.astype(np.float32)


def _soft_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Share each value between the two whole numbers around it."""
    return (1 - np.abs(values.clip(max=n_bins - 1)[:, None] - np.arange(n_bins))).clip(min=0)


def vectors_of(preprocessor: Preprocessor, rows: Rows) -> Matrix:
    return preprocessor.as_matrix(preprocessor.transform(preprocessor.conform(rows)))


def text_of(rows: Rows, columns: list[int] | None) -> Rows:
    """Join these columns of a table. With None, give the rows as they are."""
    if columns is None:
        return rows
    cells = Cells(whole(rows))
    return join_texts([cells.columns[position].texts() for position in columns])


@dataclass
class Sources:
    """The sources by name, and the embedders by the name of what they read."""

    named: dict[str, Source]
    embedders: dict[str, ContrastiveEmbedder]

    @property
    def input_reader(self) -> Preprocessor:
        """The preprocessor that reads the raw rows first."""
        source = self.named.get(INPUT) or self.named[PRETRAINED]
        assert isinstance(source, Input | PretrainedVectors)
        return source.preprocessor

    def without_pretrained(self) -> "Sources":
        named = {name: s for name, s in self.named.items() if name not in NEED_PRETRAINED}
        return Sources(named, {k: v for k, v in self.embedders.items() if k != PRETRAINED})


@dataclass
class Batch:
    """Rows in whole groups, with their vectors and views, each made when first asked for.

    If ``is_exact``, products are taken in float64, so that a row's scores are the same in any
    batch.
    """

    rows: Rows
    threads: Threads
    sources: Sources
    is_exact: bool = True
    vectors: dict[str, Matrix] = field(default_factory=dict)
    views: dict[str, Matrix] = field(default_factory=dict)
    frequent: dict[str, tuple[Matrix, np.ndarray]] = field(default_factory=dict, init=False)
    _means: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def __getitem__(self, source: str) -> Matrix:
        if source not in self.vectors:
            self.vectors[source] = self.sources.named[source].transform(self)
        return self.vectors[source]

    def view(self, view: View) -> Matrix:
        if view.name in self.views:
            return self.views[view.name]
        X = view.project(self[view.source], self.threads)
        if sum(map(_n_bytes, self.views.copy().values())) < _VIEW_BYTES:  # folds share a batch
            self.views[view.name] = X
        return X

    def mean_row(self, view: View) -> np.ndarray:
        if view.name not in self._means:
            X = self.view(view)  # SciPy's mean may sort in place, and views share their indices
            self._means[view.name] = np.full(X.shape[0], 1 / X.shape[0]) @ X
        return self._means[view.name]

    def used_columns(self, view: View, rows: np.ndarray | None) -> tuple[Matrix, np.ndarray | None]:
        """These rows of a view, or all. Of a sparse one, only the columns that they use."""
        X = self.view(view) if rows is None else self.view(view)[rows]
        if not sparse.issparse(X):
            return X, None
        if rows is not None:
            return _frequent_columns(X, 1)
        if view.name not in self.frequent:
            self.frequent[view.name] = _frequent_columns(X, _LEAST_ROWS)
        return self.frequent[view.name]

    def subset(self, rows: np.ndarray) -> "Batch":
        """These rows, which are whole groups, with their vectors from every source."""
        vectors = {name: self[name][rows] for name in self.sources.named}
        threads = self.threads.subset(rows)
        views = {name: X[rows] for name, X in self.views.items()}
        return Batch(take(self.rows, rows), threads, self.sources, self.is_exact, vectors, views)

    def with_embedder(self, embedders: dict[str, ContrastiveEmbedder]) -> "Batch":
        """The same rows under another embedder."""
        vectors = {name: X for name, X in self.vectors.items() if name not in LEARNED.values()}
        views = {name: X for name, X in self.views.items() if name not in LEARNED.values()}
        twin = Batch(self.rows, self.threads, Sources(self.sources.named, embedders), False)
        twin.vectors, twin.views, twin.frequent = vectors, views, self.frequent
        return twin


def _frequent_columns(X: sparse.csr_array, least: int) -> tuple[Matrix, np.ndarray]:
    columns = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) >= least)
    return X[:, columns], columns.astype(np.int32)


def _n_bytes(X: Matrix) -> int:
    return 2 * X.data.nbytes if sparse.issparse(X) else X.nbytes
