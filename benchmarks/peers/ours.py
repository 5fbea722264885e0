"""sklearn_curl with given settings. Its rate anneals, so each length is a fit of its own."""

import torch

from sklearn_curl import ContrastiveEmbedder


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
