"""sklearn_curl, on raw rows. Its rate anneals, so each length is a fit of its own."""

import torch

from sklearn_curl import ContrastiveEmbedder

from ..common import timed


def prepare(task):
    """A fit does its own preprocessing, which so counts as training."""
    return task, 0.0


def train(task, settings, lengths, watch):
    fixed = {
        "validation_fraction": 0,
        "device": watch.device,
        "random_state": torch.initial_seed() % 2**32,
    }
    for epochs in lengths:
        watch.restart()
        embedder = ContrastiveEmbedder(**settings, **fixed, max_epochs=epochs)
        watch.record(epochs, embedder.fit(task.X, groups=task.groups).transform)


def default_fits(results, load, seeds, device="cpu"):
    """Measure the embedder with nothing set, for each seed."""

    def measure(side, seed):
        task, embedder = load(seed), ContrastiveEmbedder(device=device, random_state=seed)
        seconds = timed(embedder.fit, task.X, groups=task.groups)[1]
        return {"total": seconds, **task.scores(embedder.transform)}

    return [results.measure(measure, side="nothing set", seed=seed) for seed in seeds]
