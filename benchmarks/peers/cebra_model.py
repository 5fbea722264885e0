"""CEBRA, with the group ids as its discrete labels. Lengths count steps."""

import cebra
import torch


def train(task, settings, lengths, watch):
    def record(steps_before, solver):
        if steps_before + 1 in lengths:
            watch.record(steps_before + 1, lambda X: _embed(solver.model, X))

    model = cebra.CEBRA("offset1-model", device="cpu", max_iterations=max(lengths), **settings)
    model.fit(task.X, task.groups, callback=record, callback_frequency=1)


@torch.no_grad()
def _embed(network, X):
    """The estimator cannot transform until its fit has ended, but its network can."""
    was_training = network.training
    Z = network.eval()(torch.tensor(X, dtype=torch.float32)[:, :, None])
    network.train(was_training)
    return Z.numpy()
