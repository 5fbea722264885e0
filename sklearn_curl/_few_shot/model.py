"""All that a fit leaves, and the saved name of each part. docs/format.rst describes them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Bunch

from .._data.hashing import SeenRows
from .._embedder import ContrastiveEmbedder
from .._model.format import Record, add_records, pack, unpack
from .abstaining import ALONE, IN_CONTEXT, Outcomes
from .cross_fitting import Twin
from .features import Input, Kernel, Learned, Place, PretrainedVectors, Sources, View
from .predictor import Linear, Predictor, Term

Entry = dict[str, Any]  # of the report

add_records(input=Input, pretrained=PretrainedVectors, learned=Learned, kernel=Kernel, place=Place)
add_records(predictor=Predictor, sources=Sources, view=View, term=Term, linear=Linear)
add_records(outcomes=Outcomes)


@dataclass
class FewShotModel:
    """``typical`` is the mean row, if rows are numbers. ``is_matrix`` is the form of an answer.

    The ``seed``, a hash of the embedder's ``settings``, and its ``twins`` are for a warm start.
    """

    classes: np.ndarray
    report: list[Entry]
    held_out: Bunch
    predictor: Predictor
    outcomes: dict[str, Outcomes]  # by the way of asking
    labelled: SeenRows
    typical: np.ndarray | None
    is_matrix: bool
    seed: int | None = None
    settings: str | None = None
    twins: list[Twin] = field(default_factory=list)

    @property
    def main_outcomes(self) -> Outcomes | None:
        """Those of the way of asking that the report is about."""
        return self.outcomes.get(ALONE if self.predictor.context is None else IN_CONTEXT)

    def save(self) -> Record:
        sources = self.predictor.sources
        states: Any = {name: one.__getstate__() for name, one in sources.embedders.items()}
        predictor = replace(self.predictor, sources=Sources(sources.named, states))
        record = pack(vars(self) | {"predictor": predictor, "held_out": dict(self.held_out)})
        twins = [[twin.embedder.__getstate__(), pack(twin.seen)] for twin in self.twins]
        return record | {"twins": twins}

    @classmethod
    def load(cls, record: Record) -> Self:
        model = cls(**unpack(record) | {"held_out": Bunch(**record["held_out"])})
        sources: Any = model.predictor.sources
        sources.embedders = {name: _embedder(state) for name, state in sources.embedders.items()}
        model.twins = [Twin(_embedder(one), unpack(seen)) for one, seen in record.get("twins", [])]
        return model


def _embedder(state: Record) -> ContrastiveEmbedder:
    embedder = ContrastiveEmbedder()
    embedder.__setstate__(state)
    return embedder
