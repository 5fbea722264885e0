"""Applying ``keep_input`` to a finished training."""

from dataclasses import replace
from typing import Any

from .._data.rows import take
from .._model.kept_input import SKETCH_WIDTH, KeptInput
from .._model.result import FitResult
from .._utils.rules import is_auto
from .data import TrainingData


def with_kept_input(
    result: FitResult, keep_input: Any, data: TrainingData, previous: FitResult | None
) -> FitResult:
    share = 0.0 if is_auto(keep_input) else float(keep_input)
    model = result.model
    if share:
        preprocessor = model.preprocessor
        first = preprocessor.read(preprocessor.conform(take(data.supervision.rows, slice(1))))
        width = min(preprocessor.as_matrix(first).shape[1], SKETCH_WIDTH)
        model = replace(model, kept=KeptInput(share, width))
    return replace(result, model=model, best_params={**result.best_params, "keep_input": share})
