"""A fitted matcher: how it reads records, and the probability that it gives a pair."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from .._data.rows import Matrix, unit_length
from .blocking import NO_PAIRS, BlockingIndex, nearest_vectors
from .comparison import Comparisons, are_among, in_order
from .labels import PairLabels
from .learning import LEARNED, Forest, LinearCorrection, learned_measures, pair_features
from .prior import CandidatePairs, Network, Rounds, TableEstimates
from .records import Records
from .table import RecordTable

OF_COPIES, OF_NEARLY_EMPTY_COPIES = 0.99, 0.05  # the probability that they are one thing


class ScoredPairs(NamedTuple):
    """Pairs of distinct records, and their probabilities before the labels have their say."""

    pairs: np.ndarray
    probabilities: np.ndarray


@dataclass
class BaseMatchingModel(ABC):
    """``views`` has transformers of a record's text, and ``token`` tells this fit from others."""

    reader: Any
    ignored: list[Any]
    views: dict[str, Any]
    n_candidates: int
    token: str
    labels: PairLabels

    links_a_record: ClassVar[float]  # that `agglomerate` asks for
    lists_pairs_once: ClassVar[bool]  # within one table, with the lower row first

    def table(self, X: Any, name: str) -> RecordTable:
        return RecordTable.of(X, name, self.reader.cell_reader, self.ignored)

    def searched(self, table: RecordTable, side: int, name: str) -> Records:
        return self.labels.attach(self.reader.transform_searched(table, side, name), side)

    def looked_up(self, table: RecordTable, searched: Records) -> Records:
        """Only the searched table changes the weights, so a record's answer is its own."""
        return self.labels.attach(searched.reader.transform(table), 0)

    def prepare(self, left: Records, right: Records, saved_graph: np.ndarray | None = None) -> None:
        """Add what is slow to make, if it is not there yet: the views and the index."""
        self.add_views(left, right)
        if right.index is None:
            right.index = self.make_index(right, saved_graph)

    def add_views(self, *tables: Records) -> None:
        for records, name in product(tables, self.views):
            if name not in records.views:
                records.views[name] = view_of(records, self.views[name])

    @abstractmethod
    def make_index(self, records: Records, saved_graph: np.ndarray | None) -> Any:
        """Give what `score` searches these records by."""

    @abstractmethod
    def score(self, left: Records, right: Records, more: np.ndarray) -> ScoredPairs:
        """Score the left records with their candidates or, if there are any, at least ``more``."""


class FittedTables(NamedTuple):
    """The tables of a fit, and its work on them. That is not saved, and spares doing it again."""

    tables: tuple[RecordTable, RecordTable]
    records: tuple[Records, Records]
    rounds: Rounds
    scored: ScoredPairs


@dataclass
class MatchingModel(BaseMatchingModel):
    """The prior's ``networks``, their ``estimates`` of the fit's tables, and what labels added: a
    linear ``correction`` of the log odds, and a ``forest``."""

    networks: list[Network]
    estimates: TableEstimates
    correction: LinearCorrection = field(default_factory=LinearCorrection)
    forest: Forest | None = None
    fitted: FittedTables | None = field(default=None, init=False)

    lists_pairs_once = True
    links_a_record = 2  # With one, 50,000 people lost a point to chains.

    def searched(self, table: RecordTable, side: int, name: str) -> Records:
        if self.fitted and table.equals(self.fitted.tables[side]):
            return self.fitted.records[side]
        return super().searched(table, side, name)

    def looked_up(self, table: RecordTable, searched: Records) -> Records:
        if self.fitted and table.equals(self.fitted.tables[0]):
            left, right = self.fitted.records
            if right is searched and right is not left:
                return left
        return super().looked_up(table, searched)

    def make_index(self, records: Records, saved_graph: np.ndarray | None) -> BlockingIndex:
        return BlockingIndex.of(records, saved_graph)

    def score(self, left: Records, right: Records, more: np.ndarray) -> ScoredPairs:
        if not len(more) and (fitted := self._fitted_on(left, right)):
            return fitted.scored
        more = in_order(more, left is right)
        rounds, near = self.run_prior(left, right, more)
        if not len(more):
            return self.score_candidates(rounds, near)
        return _scored(left, right, more, self.log_odds(rounds.again(more), near))

    def run_prior(
        self, left: Records, right: Records, wanted: np.ndarray
    ) -> tuple[Rounds, np.ndarray]:
        """Score the candidates of the ``wanted`` pairs' left records, or of all.

        Give too the pairs that the learned view finds.
        """
        is_some = len(wanted) and left is not right
        rows = np.unique(wanted[:, 0]) if is_some else left.distinct
        if fitted := self._fitted_on(left, right):
            return fitted.rounds, self.near(left, right, rows)
        self.prepare(left, right)
        compared = Comparisons.of_candidates(left, right, rows, self.n_candidates)
        run = Rounds.of_tables if left is right else Rounds.of_records
        rounds = run(CandidatePairs(left, right, compared), self.networks, self.estimates)
        return rounds, self.near(left, right, rows)

    def near(self, left: Records, right: Records, rows: np.ndarray) -> np.ndarray:
        if LEARNED not in self.views:
            return NO_PAIRS
        views = left.views[LEARNED], right.views[LEARNED]
        return in_order(nearest_vectors(left, right, views, rows, self.n_candidates), left is right)

    def score_candidates(self, rounds: Rounds, near: np.ndarray) -> ScoredPairs:
        left, right = rounds.candidates.left, rounds.candidates.right
        pairs, log_odds = rounds.candidates.compared.pairs, self.log_odds(rounds, near)
        if len(more := np.unique(near[~are_among(near, pairs, False)], axis=0)):
            pairs = np.vstack([pairs, more])
            log_odds = np.r_[log_odds, self.log_odds(rounds.again(more), near)]
        return _scored(left, right, pairs, log_odds)

    def log_odds(
        self, rounds: Rounds, near: np.ndarray, cosines: np.ndarray | None = None
    ) -> np.ndarray:
        """Correct the prior by what labels added. Altered pairs bring their learned ``cosines``."""
        log_odds = self.correction.apply(rounds)
        if self.forest is None:
            return log_odds
        learned = None
        if LEARNED in self.views:
            views = rounds.candidates.left.views[LEARNED], rounds.candidates.right.views[LEARNED]
            learned = learned_measures(rounds.candidates, views, near, cosines)
        return self.forest.correct(log_odds, partial(pair_features, rounds, learned=learned))

    def _fitted_on(self, left: Records, right: Records) -> FittedTables | None:
        if self.fitted and left is self.fitted.records[0] and right is self.fitted.records[1]:
            return self.fitted
        return None


def _scored(left: Records, right: Records, pairs: np.ndarray, log_odds: np.ndarray) -> ScoredPairs:
    """Copies match, unless they are nearly empty."""
    probabilities = expit(log_odds)
    ours, theirs = pairs.T
    are_copies = left.digests[ours] == right.digests[theirs]
    probabilities[are_copies] = np.where(
        left.is_nearly_empty[ours[are_copies]],
        OF_NEARLY_EMPTY_COPIES,
        probabilities[are_copies].clip(OF_COPIES, OF_COPIES if left is right else 1),
    )
    return ScoredPairs(pairs, probabilities)


def view_of(records: Records, transformer: Any) -> Matrix:
    return unit_length(transformer.transform(records.table.joined().tolist()).astype(np.float32))
