"""Contrastive representation learning from similar pairs, for scikit-learn."""

from ._mean_classifier import MeanClassifier

__all__ = ["MeanClassifier"]
