"""A fitted matcher: how it reads records, and the probability that it gives a pair."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from .._data.rows import Matrix, unit_length
from . import prior
from .blocking import BlockingIndex, nearest_vectors
from .comparison import Comparisons, Work
from .labels import Labels
from .learning import LEARNED, Forest, learned_measures, pair_features
from .network import Network
from .records import Records
from .table import RecordTable

OF_COPIES, OF_NEARLY_EMPTY_COPIES = 0.99, 0.05  # the probability that they are one thing


class Judged(NamedTuple):
    """Pairs of distinct records, and their probabilities before the labels have their say."""

    pairs: np.ndarray
    probabilities: np.ndarray


@dataclass
class Model(ABC):
    """``views`` has transformers of a record's text, and ``token`` tells this fit from others."""

    reader: Any
    ignored: list[Any]
    views: dict[str, Any]
    n_candidates: int
    token: str
    labels: Labels = field(default_factory=Labels.none, kw_only=True)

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
        for records in (left, right):
            if not records.views:
                records.views = {name: view_of(records, own) for name, own in self.views.items()}
        if right.index is None:
            right.index = self.make_index(right, saved_graph)

    @abstractmethod
    def make_index(self, records: Records, saved_graph: np.ndarray | None) -> Any:
        """Give what `judge` searches these records by."""

    @abstractmethod
    def judge(self, left: Records, right: Records, work: Work, more: np.ndarray) -> Judged:
        """Judge the left records with their candidates or, if there are any, at least ``more``."""


@dataclass
class MatchingModel(Model):
    """The prior's ``networks``, their ``estimates`` of the fit's tables, and what labels added:
    a ``shift`` of the log odds, and a ``forest``.

    ``of_the_fit`` is not saved. It spares judging the same tables again right after the fit.
    """

    networks: list[Network]
    estimates: prior.Estimates = None  # type: ignore[assignment]
    shift: float = 0.0
    forest: Forest | None = None
    of_the_fit: Judged | None = None

    lists_pairs_once = True
    links_a_record = 2  # With one, 50,000 people lost a point to chains.

    def make_index(self, records: Records, saved_graph: np.ndarray | None) -> BlockingIndex:
        return BlockingIndex.of(records, saved_graph)

    def judge(self, left: Records, right: Records, work: Work, more: np.ndarray) -> Judged:
        if self.of_the_fit is not None and not len(more) and self.estimates.are_of(left, right):
            return self.of_the_fit
        self.prepare(left, right)
        rows = np.unique(more[:, 0]) if len(more) and left is not right else left.distinct
        near = more[:0]
        if LEARNED in self.views:
            near = nearest_vectors(left, right, LEARNED, rows, self.n_candidates)
        compared = Comparisons.of(
            left, right, self.n_candidates, work, np.vstack([more, near]), rows
        )
        if left is right:
            last, log_odds, _ = prior.estimate(
                left, right, compared, self.networks, work, self.estimates
            )
        else:
            last, log_odds = prior.look_up(
                left, right, compared, self.networks, work, self.estimates
            )
        return self.conclude(last, log_odds, near, work)

    def conclude(
        self, last: prior.Round, log_odds: np.ndarray, near: np.ndarray, work: Work
    ) -> Judged:
        """Correct the prior by what labels added. ``near`` has the learned view's candidates."""
        judging, log_odds = last.judging, log_odds + self.shift
        if self.forest is not None:
            learned = learned_measures(judging, near) if LEARNED in self.views else None
            features_of = partial(pair_features, last, log_odds, learned)
            log_odds = self.forest.correct(log_odds, features_of, work)
        return _judged(judging.left, judging.right, judging.compared.pairs, log_odds)


def _judged(left: Records, right: Records, pairs: np.ndarray, log_odds: np.ndarray) -> Judged:
    """Copies match, unless they are nearly empty."""
    probabilities = expit(log_odds)
    ours, theirs = pairs.T
    are_copies = left.digests[ours] == right.digests[theirs]
    probabilities[are_copies] = np.where(
        left.is_nearly_empty[ours[are_copies]],
        OF_NEARLY_EMPTY_COPIES,
        probabilities[are_copies].clip(min=OF_COPIES),
    )
    return Judged(pairs, probabilities)


def view_of(records: Records, transformer: Any) -> Matrix:
    return unit_length(transformer.transform(records.table.joined().tolist()).astype(np.float32))
