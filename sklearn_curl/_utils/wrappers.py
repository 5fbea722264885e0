"""Looking inside scikit-learn's meta-estimators."""

from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


def steps_of(estimator: Any) -> list[Any]:
    """The estimators that a row passes through, within any pipelines, searches and frozen ones."""
    if isinstance(estimator, FrozenEstimator):
        return steps_of(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [part for _, step in estimator.steps for part in steps_of(step)]
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    return [estimator]
