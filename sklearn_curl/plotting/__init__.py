"""Displays in scikit-learn's manner. Drawing needs matplotlib, from the extra ``plot``."""

from typing import TYPE_CHECKING

from .._utils.dependencies import require
from ._classifier import AbstentionDisplay, FewShotReportDisplay
from ._embedding import EmbeddingDisplay
from ._history import BoundCurveDisplay, TrainingCurveDisplay
from ._labels import LabelCurveDisplay
from ._matches import MatchDisplay
from ._search import SearchDisplay

if TYPE_CHECKING:
    from ._bound import BoundRecorder

__all__ = [
    "AbstentionDisplay",
    "BoundCurveDisplay",
    "BoundRecorder",
    "EmbeddingDisplay",
    "FewShotReportDisplay",
    "LabelCurveDisplay",
    "MatchDisplay",
    "SearchDisplay",
    "TrainingCurveDisplay",
]


def __getattr__(name: str) -> type:
    """The displays need no torch, so the callback is imported when it is first used."""
    if name != "BoundRecorder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require(name, "torch", "skorch")
    from ._bound import BoundRecorder

    return BoundRecorder
