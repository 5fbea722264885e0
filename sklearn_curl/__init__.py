"""Contrastive representation learning from similar pairs, for scikit-learn."""

import importlib
from types import ModuleType

from ._data.pairs import SimilarPairs
from ._embedder import ContrastiveEmbedder
from ._few_shot.classifier import FewShotClassifier
from ._few_shot.suggestion import suggest_rows
from ._matching.index import RecordIndex
from ._matching.matcher import RecordMatcher
from ._mean_classifier import MeanClassifier
from ._pretrained.transformer import Pretrained
from ._utils.warnings import NoSimilarityWarning, NothingLearnedWarning
from ._version import __version__ as __version__

__all__ = [
    "ContrastiveEmbedder",
    "FewShotClassifier",
    "MeanClassifier",
    "NoSimilarityWarning",
    "NothingLearnedWarning",
    "Pretrained",
    "RecordIndex",
    "RecordMatcher",
    "SimilarPairs",
    "suggest_rows",
]


def __getattr__(name: str) -> ModuleType:
    """Import a public module when it is first used, since some of them load torch."""
    if name not in {"datasets", "encoders", "losses", "metrics", "plotting", "theory"}:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
