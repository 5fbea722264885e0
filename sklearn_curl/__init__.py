"""Contrastive representation learning from similar pairs, for scikit-learn."""

from ._embedder import ContrastiveEmbedder
from ._mean_classifier import MeanClassifier
from ._pairs import SimilarPairs
from ._version import __version__ as __version__
from ._warnings import NoSimilarityWarning, NothingLearnedWarning

__all__ = [
    "ContrastiveEmbedder",
    "MeanClassifier",
    "NoSimilarityWarning",
    "NothingLearnedWarning",
    "SimilarPairs",
]
