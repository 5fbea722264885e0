"""A fitted matcher: how it reads records, and the probability that it gives a pair."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._data.rows import Matrix, unit_length
from .._preprocessing.text import find_keys
from .cells import Table
from .features import margins
from .neighbours import Neighbours, Work
from .pair_model import PairModel
from .pool import ALONE, MUTUAL, RANKED, features_for
from .records import Reader, Records
from .search import make_searchable

# A pair that is so likely by itself needs no lead: a thing may have been entered three times.
_SURE_ALONE = 0.9
_COPY = 0.9999  # the cosine
_OF_COPIES, _OF_NEARLY_EMPTY = 0.99, 0.05  # the least and the most probability


@dataclass
class Rivals:
    """The sorted digests of the fit's records, and the two best cosines of each right one.

    Rivals come from the fit and not from the call, so that a record's answer is its own.
    """

    left: np.ndarray
    right: np.ndarray
    best: np.ndarray


@dataclass
class MatchingModel:
    """``views`` has transformers of a record's text. One whose words weigh less than ``least_mass``
    is nearly empty. ``token`` tells this fit from others."""

    reader: Reader
    ignored: list[Any]
    views: dict[str, Any]
    pair_models: dict[str, PairModel]
    rivals: Rivals | None
    n_candidates: int
    least_mass: float
    is_of_one_table: bool
    token: str

    def table(self, X: Any, name: str) -> Table:
        return Table.of(X, name, self.reader.cell_reader, self.ignored)

    def searched(self, table: Table, side: int, name: str) -> Records:
        return self._with_views(self.reader.read_searched(table, side, name))

    def looked_up(self, table: Table, searched: Records) -> Records:
        """Only the searched table changes the weights, so a record's answer is its own."""
        return self._with_views(searched.reader.read(table))

    def _with_views(self, records: Records) -> Records:
        records.views = {own: view_of(records, view) for own, view in self.views.items()}
        return records

    def judge(
        self, left: Records, right: Records, rows: np.ndarray, more: np.ndarray, work: Work
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the pairs of these rows with their candidates and ``more``, with probabilities."""
        make_searchable(right)
        parts = work.map(partial(self._judge, left, right, more), rows, "records")
        pairs, probabilities = map(np.concatenate, zip(*parts, strict=True))
        return pairs, probabilities

    def _judge(
        self, left: Records, right: Records, more: np.ndarray, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        found = Neighbours.of(left, right, rows, self.n_candidates, more)
        ours, theirs = found.pairs.T
        alone = probabilities = self.pair_models[ALONE].probabilities(found.features)
        if RANKED in self.pair_models and (left is not right or self.is_of_one_table):
            probabilities = self._among_rivals(found, left.digests[ours], right.digests[theirs])
            probabilities = np.maximum(probabilities, alone * (alone > _SURE_ALONE))
        is_copy = found.cosines[:, 0] > _COPY
        probabilities = np.maximum(probabilities, _OF_COPIES * is_copy)
        is_empty = self.are_empty(left, ours) | self.are_empty(right, theirs)
        return found.pairs, np.minimum(probabilities, np.where(is_empty, _OF_NEARLY_EMPTY, 1))

    def are_empty(self, records: Records, rows: np.ndarray) -> np.ndarray:
        return records.masses[rows, 0] <= self.least_mass

    def _among_rivals(self, found: Neighbours, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        ranked = self.pair_models[RANKED].probabilities(features_for(RANKED, found, found.cosines))
        if self.rivals is None:
            return ranked
        places = find_keys(theirs, self.rivals.right)
        were_in_fit = (places >= 0) & (find_keys(ours, self.rivals.left) >= 0)
        reverse = margins(found.cosines, self.rivals.best[places])
        mutual = self.pair_models[MUTUAL].probabilities(features_for(MUTUAL, found, reverse))
        return np.where(were_in_fit, mutual, ranked)


def view_of(records: Records, transformer: Any) -> Matrix:
    return unit_length(transformer.transform(records.table.joined().tolist()).astype(np.float32))
