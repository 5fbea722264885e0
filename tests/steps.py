"""Seeing that nothing trains, whichever estimator, trial or twin would."""

import pytest
from torch.optim.optimizer import register_optimizer_step_pre_hook


def no_training():
    """A context in which a step of any optimiser fails the test."""
    return register_optimizer_step_pre_hook(lambda *_: pytest.fail("An encoder was trained."))
