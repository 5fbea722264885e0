"""A stack of heads as one table for each source, so that a prediction is a few products."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._model.rounding import RoundedTable
from .heads import Head, Linear, Scores, Term
from .sources import Batch
from .stacking import Stack
from .views import View

_MOST_WEIGHTS = 2**24  # of one table. Larger ones stay sparse or rounded, and apart.


@dataclass
class Folded:
    """``tables`` have the weighted sums of the terms of each view, and ``rest`` the other heads."""

    tables: list[tuple[View, np.ndarray]]
    rest: Stack
    heads: Mapping[str, Head]

    @classmethod
    def of(cls, stack: Stack, heads: Mapping[str, Head], batch: Batch) -> Self:
        """The ``batch`` shows how wide the views are."""
        views: dict[str, View] = {}
        tables: dict[str, Any] = {}
        rest, intercepts = {}, stack.intercepts
        for name, weight in stack.weights.items():
            head = heads[name]
            terms = head.terms.values() if isinstance(head, Linear) else ()
            widths = [batch[term.view.source].shape[1] for term in terms]
            if not isinstance(head, Linear) or max(widths) * len(intercepts) > _MOST_WEIGHTS:
                rest[name] = weight
                continue
            intercepts = intercepts + weight * head.offsets
            for term, width in zip(terms, widths, strict=True):
                views[term.view.name] = term.view
                tables[term.view.name] = tables.get(term.view.name, 0) + weight * _whole(
                    term, width
                )
        return cls([(views[name], tables[name]) for name in views], Stack(rest, intercepts), heads)

    def log_odds(self, batch: Batch) -> np.ndarray:
        products = (_product(batch, view, table) for view, table in self.tables)
        return np.asarray(sum(products) + self.rest.blend(Scores(batch, self.heads)), np.float64)


def _whole(term: Term, width: int) -> np.ndarray:
    """The term's table, with a row for every column of its view."""
    table: Any = term.table.expand() if isinstance(term.table, RoundedTable) else term.table
    if sparse.issparse(table):
        return table.toarray()
    if term.columns is None:
        return table
    whole = np.zeros((width, table.shape[1]), np.float32)
    whole[term.columns] = table
    return whole


def _product(batch: Batch, view: View, table: np.ndarray) -> np.ndarray:
    """Rows of words are scaled after the product, where they have far fewer entries."""
    X = batch[view.source]
    if not sparse.issparse(X) or view.metric != "cosine":
        return Term(view, table).product(batch)
    values = X.data if view.factors is None else X.data * view.factors[X.indices]
    if X.shape[0] == 1:
        return (values @ table[X.indices] / (np.linalg.norm(values) or 1))[None]
    scaled = sparse.csr_array((values, X.indices, X.indptr), X.shape)
    squares = sparse.csr_array((np.square(values), X.indices, X.indptr), X.shape)
    lengths = np.sqrt(squares.sum(axis=1))
    return scaled @ table / np.where(lengths > 0, lengths, 1)[:, None]
