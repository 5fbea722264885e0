"""Heads: what a scorer has learned, as it is saved. A head gives each row a score a class."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from .._data.rows import unit_length
from .._model.rounding import RoundedTable
from .sources import Batch
from .views import View

_LEAST_ROUNDED = 2**16  # weights; a smaller table is not worth rounding


class Head(Protocol):
    def scores(self, reader: "Scores") -> np.ndarray:
        """Give a row for each row of the reader's batch, and a column for each class."""


@dataclass
class Scores:
    """The scores of a batch by the name of a head, each computed when first asked for."""

    batch: Batch
    heads: Mapping[str, Head]
    _known: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._known:
            self._known[name] = self.heads[name].scores(self)
        return self._known[name]


@dataclass(frozen=True)
class Term:
    """A view times a ``table``, which has a row for each of the view's ``columns``, or for all."""

    view: View
    table: Any
    columns: np.ndarray | None = None

    def product(self, batch: Batch) -> np.ndarray:
        X = batch.view(self.view)
        if self.columns is not None:
            X = X[:, self.columns]
        if isinstance(self.table, RoundedTable):
            return self.table.product(X)
        if batch.is_exact and not sparse.issparse(X):
            X = X.astype(np.float64)
        return safe_sparse_dot(X, self.table, dense_output=True)

    def rounded(self) -> "Term":
        """Keep a large table of words in 8 bits a weight."""
        if self.columns is None or self.table.size < _LEAST_ROUNDED:
            return self
        return replace(self, table=RoundedTable.of(self.table, 8))


@dataclass(frozen=True)
class Linear:
    """The sum of some terms, by the names of their views, and an offset for each class."""

    terms: dict[str, Term]
    offsets: np.ndarray | float = 0.0

    @classmethod
    def of(cls, view: View, table: Any, offsets: np.ndarray | float = 0.0) -> "Linear":
        return cls({view.name: Term(view, table)}, offsets)

    def scores(self, reader: Scores) -> np.ndarray:
        products = (term.product(reader.batch) for term in self.terms.values())
        return np.asarray(sum(products) + self.offsets)

    def cosines(self, batch: Batch) -> np.ndarray:
        """The cosines to the classes, for a head whose one table holds their means."""
        (term,) = self.terms.values()
        if term.view.metric == "cosine":
            return term.product(batch)
        return unit_length(batch.view(term.view).astype(np.float64)) @ unit_length(term.table.T).T

    def rounded(self) -> "Linear":
        return replace(self, terms={name: term.rounded() for name, term in self.terms.items()})


@dataclass(frozen=True)
class Pooled:
    """The scores of another head, averaged over a window of each row's group."""

    of: str
    window: str

    def scores(self, reader: Scores) -> np.ndarray:
        return reader.batch.threads.means(self.window, reader[self.of])
