"""What a fit of the few-shot classifier leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._classification.views import FittedView
from .._data.rows import Rows
from .._preprocessing.preprocessor import Preprocessor
from .model import Model


@dataclass
class Branch:
    """One form of the rows, raw or pretrained: its input, and the embedding learned from it.

    With no ``preprocessor``, the input is what the model's own makes of the rows.
    """

    preprocessor: Preprocessor | None
    model: Model | None

    @property
    def reader(self) -> Preprocessor:
        if self.preprocessor is None:
            assert self.model is not None
            return self.model.preprocessor
        return self.preprocessor


@dataclass
class Blend:
    """A class's score is its intercept plus the weighted scores of the ``views``."""

    pretrained: Preprocessor | None
    branches: dict[str, Branch]
    views: dict[str, FittedView]
    intercepts: np.ndarray
    device: Any

    def conform(self, rows: Rows) -> Rows:
        """Refuse another kind of data than that of the fit."""
        return (self.pretrained or next(iter(self.branches.values())).reader).conform(rows)
