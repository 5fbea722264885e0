"""Scorers that average another's scores over a window of each row's group."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..heads import Pooled
from ..threads import WINDOWS
from .base import Lesson, Scorer

# The share of a scorer's prior that each of its windows gets. Dense sources have their own.
_SHARES = {"input": 0.3, "head of groups": 1.0, "student": 0.3, "descriptions, pretrained": 0.5}


@dataclass
class PooledScores(Scorer):
    """It gives context to words, whose sparse vectors are too wide to average."""

    of: Scorer
    window: str

    @classmethod
    def around(cls, scorer: Scorer) -> Iterator[Scorer]:
        for window in WINDOWS if scorer.name in _SHARES else ():
            views = [view.through(window) for view in scorer.views]
            prior = _SHARES[scorer.name] * scorer.prior
            yield cls(f"{scorer.name}, pooled {window}", views, prior, scorer, window)

    def __post_init__(self) -> None:
        self.part, self.is_taught = self.of.part, self.of.is_taught

    def fit(self, lesson: Lesson) -> Pooled:
        return Pooled(self.of.name, self.window)
