"""Seeding what would draw from a global generator: dropout, first weights, the preprocessor."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from sklearn.base import clone

_GENERATOR_IN_USE = threading.RLock()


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


def seeded(preprocessor: Any, seed: int) -> Any:
    """Fill in each ``random_state=None`` of the user's transformer, in a clone.

    A resumed fit, and each process of a job, must get the same features from it.
    """
    parameters = preprocessor.get_params() if hasattr(preprocessor, "get_params") else {}
    unseeded = [
        name
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    if not unseeded:
        return preprocessor
    return clone(preprocessor).set_params(**dict.fromkeys(unseeded, seed))
