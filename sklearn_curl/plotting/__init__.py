"""Displays in scikit-learn's manner. Drawing needs matplotlib, from the extra ``plot``."""

from ._bound import BoundCurveDisplay, BoundRecorder
from ._embedding import EmbeddingDisplay
from ._labels import LabelCurveDisplay
from ._search import SearchDisplay
from ._training import TrainingCurveDisplay

__all__ = [
    "BoundCurveDisplay",
    "BoundRecorder",
    "EmbeddingDisplay",
    "LabelCurveDisplay",
    "SearchDisplay",
    "TrainingCurveDisplay",
]
