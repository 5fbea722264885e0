"""What a fit of the embedder leaves: the model, and the record of how it came about."""

from dataclasses import dataclass
from typing import Any

from .._data.seen_rows import SeenRows
from .model import Model


@dataclass(frozen=True)
class Hyperparameters:
    """A value for each "auto". ``text`` names a text preprocessor, and ``encoder`` a recipe."""

    text: str | None
    encoder: str
    start: str | None
    n_components: int
    temperature: float
    learning_rate: float
    batch_size: int
    dropout: float | None
    max_epochs: int


@dataclass
class FitResult:
    """``optimizer`` is kept only where training is expected to go on."""

    model: Model
    hyper: Hyperparameters
    best_params: dict[str, Any]
    history: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    validation_score: float
    blends: list[dict[str, float]]
    found_signal: bool
    leaks: bool
    optimizer: dict[int, Any] | None
    seen: SeenRows
