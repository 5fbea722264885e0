"""Private use of torch's global generator, which dropout and weight initialisation draw from."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

_GENERATOR_IN_USE = threading.RLock()


@contextmanager
def private_generator(device: torch.device, *seed: int) -> Iterator[None]:
    """Seed the generators of the CPU and the device, and put their state back afterwards.

    They are shared by all threads, so threads take turns.
    """
    number = int(np.random.SeedSequence(seed).generate_state(1)[0])
    with _GENERATOR_IN_USE, torch.random.fork_rng(devices=[], device_type="cpu"):
        torch.default_generator.manual_seed(number)
        if device.type == "cpu":
            yield
            return
        backend = getattr(torch, device.type)
        state = backend.get_rng_state(device)
        backend.set_rng_state(torch.Generator(device).manual_seed(number).get_state(), device)
        try:
            yield
        finally:
            backend.set_rng_state(state, device)
