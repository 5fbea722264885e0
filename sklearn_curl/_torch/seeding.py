"""Seeding what would draw from a global generator: dropout, and first weights."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

_GENERATOR_IN_USE = threading.RLock()


def _unlock() -> None:
    """The child of a fork has the lock, but not the thread that held it."""
    global _GENERATOR_IN_USE
    _GENERATOR_IN_USE = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


@contextmanager
def private_generator(device: torch.device, *seed: int) -> Iterator[None]:
    """Seed the generators of the CPU and the device, and put their state back afterwards.

    They are shared by all threads, so threads take turns.
    """
    number = int(np.random.SeedSequence(seed).generate_state(1)[0])
    backend: Any = getattr(torch, device.type, None)
    with _GENERATOR_IN_USE, ExitStack() as restore:
        restore.callback(torch.set_rng_state, torch.get_rng_state())
        torch.default_generator.manual_seed(number)
        if hasattr(backend, "get_rng_state"):
            restore.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(number).get_state(), device)
        yield
