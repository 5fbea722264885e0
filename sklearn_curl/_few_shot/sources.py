"""Sources turn rows into vectors. A batch asks each of them once, and only when it must."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from scipy import sparse

from .._data.rows import Matrix, Rows, take
from .._embedder import ContrastiveEmbedder
from .._preprocessing.features import Features
from .._preprocessing.plans import Cells, join_texts
from .._preprocessing.preprocessor import Preprocessor
from .threads import WINDOWS, Threads
from .views import View

INPUT, PRETRAINED = "input", "pretrained"
LEARNED = {INPUT: "learned", PRETRAINED: "learned on pretrained"}
WHOLE_TEXT = "whole text"  # the input with its boilerplate, since a subject line may tell the class
NEED_PRETRAINED = {PRETRAINED, LEARNED[PRETRAINED]}
PLACE, PLACE_IN_WHOLE = "place", "place in the whole"
# The value of ``context`` that a window or a source needs
CONTEXT_OF = {**WINDOWS, PLACE: "before", PLACE_IN_WHOLE: "all"}
_VIEW_BYTES = 2**29  # that a batch keeps; further views are computed each time


class Source(Protocol):
    def read(self, batch: "Batch") -> Matrix:
        """Give a float32 vector for each row."""


@dataclass
class Input:
    """The preprocessed rows. With no ``preprocessor``, that of the embedder serves."""

    preprocessor: Preprocessor | None

    def read(self, batch: "Batch") -> Matrix:
        if self.preprocessor is None:
            return batch.sources.input_reader.as_matrix(batch.features(INPUT))
        return self.preprocessor.as_matrix(_read(self.preprocessor, batch.rows))


@dataclass
class PretrainedVectors:
    """What a frozen transformer makes of the rows, or of a table's ``text_columns``."""

    preprocessor: Preprocessor
    text_columns: list[int] | None

    def read(self, batch: "Batch") -> Matrix:
        return self.encode(text_of(batch.rows, self.text_columns))

    def encode(self, rows: Rows) -> Matrix:
        return self.preprocessor.as_matrix(_read(self.preprocessor, rows))


@dataclass
class Learned:
    """The embedding that was learned from the raw rows, or from the pretrained vectors."""

    of: str

    def read(self, batch: "Batch") -> Matrix:
        return batch.sources.embedders[self.of]._embed_features(batch.features(self.of))


@dataclass
class Place:
    """Where a row stands in its group, in overlapping bins: from the start, or in the whole."""

    in_whole: bool

    def read(self, batch: "Batch") -> Matrix:
        before, sizes = batch.threads.places, batch.threads.group_sizes
        bins = _soft_bins(np.log2(1 + before), 7)
        if self.in_whole:
            from_end = _soft_bins(np.log2(sizes - before), 4)
            bins = np.hstack([bins, from_end, _soft_bins(5 * (before + 0.5) / sizes, 6)])
        return bins.astype(np.float32)


def _soft_bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Share each value between the two whole numbers around it."""
    return (1 - np.abs(values.clip(max=n_bins - 1)[:, None] - np.arange(n_bins))).clip(min=0)


def _read(preprocessor: Preprocessor, rows: Rows) -> Features:
    return preprocessor.read(preprocessor.conform(rows))


def text_of(rows: Rows, columns: list[int] | None) -> Rows:
    """Join these columns of a table. With None, give the rows as they are."""
    if columns is None:
        return rows
    cells = Cells(rows)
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
        return source.preprocessor or self.embedders[INPUT]._preprocessor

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
    known_features: dict[str, Features] = field(default_factory=dict)
    _views: dict[str, Matrix] = field(default_factory=dict, init=False)

    def __getitem__(self, source: str) -> Matrix:
        if source not in self.vectors:
            self.vectors[source] = self.sources.named[source].read(self)
        return self.vectors[source]

    def features(self, of: str) -> Features:
        """What the embedder of that name reads."""
        if of not in self.known_features:
            rows = self.rows if of == INPUT else self[of]
            self.known_features[of] = _read(self.sources.embedders[of]._preprocessor, rows)
        return self.known_features[of]

    def view(self, view: View) -> Matrix:
        if view.name in self._views:
            return self._views[view.name]
        X = view.project(self[view.source], self.threads)
        if sum(map(_n_bytes, self._views.values())) < _VIEW_BYTES:
            self._views[view.name] = X
        return X

    def forget_views(self) -> None:
        self._views.clear()

    def subset(self, rows: np.ndarray) -> "Batch":
        """These rows, which are whole groups, with their vectors from every source."""
        vectors = {name: self[name][rows] for name in self.sources.named}
        threads = self.threads.subset(rows)
        return Batch(take(self.rows, rows), threads, self.sources, self.is_exact, vectors)

    def with_embedders(self, embedders: Mapping[str, ContrastiveEmbedder]) -> "Batch":
        """The same rows under other embedders, which read the same features."""
        sources = replace(self.sources, embedders={**self.sources.embedders, **embedders})
        changed = {LEARNED[of] for of in embedders}
        vectors = {name: X for name, X in self.vectors.items() if name not in changed}
        return replace(self, sources=sources, vectors=vectors)


def _n_bytes(X: Matrix) -> int:
    return 2 * X.data.nbytes if sparse.issparse(X) else X.nbytes
