"""How long to train, and at what share of the learning rate."""

import math
from dataclasses import dataclass
from typing import Any

from .validation import ValidationResult

_WARM_UP_STEPS = 10
_PATIENCE_STEPS = 40
_EARLY_STEPS = 120
_LEAST_GAIN = 0.005
LEAST_BITS = 0.015  # a smaller change of the held-out loss says nothing


@dataclass
class Schedule:
    """The rate rises, holds, and falls to zero over the last third of the steps.

    An open-ended schedule holds until the held-out loss stops falling. Training then returns to
    the best weights and cools down, for half as many epochs again, on all groups. So one run both
    finds its length and uses the held-out groups.
    """

    n_epochs: int  # while open-ended, the most that it may come to
    steps_per_epoch: int
    open_ended: bool = False
    constant: bool = False
    cool_from: float | None = None
    best: ValidationResult | None = None
    best_epoch: int = 0
    best_weights: dict[str, Any] | None = None

    @property
    def uses_held_out(self) -> bool:
        return self.cool_from is not None

    def pace(self, epoch: int, step: int, n_steps: int) -> float:
        """The share of the rate at a step of an epoch of ``n_steps``. Both count from 0."""
        if self.constant:
            return 1.0
        warm_up = min(_WARM_UP_STEPS, 1 + self.n_epochs * n_steps // 10)
        rising = (1 + epoch * n_steps + step) / warm_up
        cool_from = self.n_epochs * 2 / 3 if self.cool_from is None else self.cool_from
        falling = (self.n_epochs - epoch - step / n_steps) / (self.n_epochs - cool_from)
        return min(1.0, rising, 1.0 if self.open_ended else falling)

    def improves(self, epochs_done: int, validation: ValidationResult) -> bool:
        """Take note of an epoch's result, and say if its weights are the ones to keep."""
        if self.best is not None:
            allowed = self.best.loss * (1 - _LEAST_GAIN)
            if epochs_done * self.steps_per_epoch <= _EARLY_STEPS:  # so early, a tie is no peak
                allowed = self.best.loss + max(LEAST_BITS, validation.error_against(self.best))
            if validation.loss >= allowed:
                return False
        self.best, self.best_epoch = validation, epochs_done
        return True

    def has_peaked(self, epochs_done: int) -> bool:
        patience = max(_PATIENCE_STEPS / self.steps_per_epoch, self.best_epoch / 4)
        return epochs_done - self.best_epoch >= patience or 3 * epochs_done >= 2 * self.n_epochs

    def cool_down(self, epochs_done: int) -> None:
        self.open_ended, self.cool_from, self.best_weights = False, epochs_done, None
        self.n_epochs = epochs_done + math.ceil(self.best_epoch / 2)
