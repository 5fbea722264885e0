"""The sparse layer, the steps and their schedule, against dense or closed forms."""

import numpy as np
import pytest
import torch
from scipy import sparse

from sklearn_curl._training.optimizer import HybridOptimizer
from sklearn_curl._training.ranking import ValidationResult
from sklearn_curl._training.trainer import Schedule
from sklearn_curl.encoders import LinearEncoder
from sklearn_curl.encoders._sparse import SparseBatch


def sparse_rows(seed):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(6, 20)) * (rng.random((6, 20)) < 0.15)).astype(np.float32)
    X[2] = 0
    return torch.tensor(X), SparseBatch.of(sparse.csr_array(X), training=True)


def test_sparse_product_and_gradient_equal_the_dense_ones():
    dense, batch = sparse_rows(0)
    layer = LinearEncoder(20, 3)
    torch.testing.assert_close(layer(batch), dense @ layer.weight)
    (got,) = torch.autograd.grad(layer(batch).sin().sum(), layer.weight)
    (expected,) = torch.autograd.grad((dense @ layer.weight).sin().sum(), layer.weight)
    torch.testing.assert_close(got.to_dense(), expected)
    assert got.coalesce().indices()[0].tolist() == dense.any(dim=0).nonzero()[:, 0].tolist()


def test_dense_steps_are_those_of_adamw():
    ours, theirs = (torch.linspace(-1, 2, 6).requires_grad_() for _ in range(2))
    optimizer = HybridOptimizer([ours], 0.1, weight_decay=0.2)
    betas = optimizer.defaults["betas"]
    reference = torch.optim.AdamW([theirs], 0.1, betas, weight_decay=0.2)
    for _ in range(5):
        for weights, stepper in [(ours, optimizer), (theirs, reference)]:
            stepper.zero_grad()
            (weights**3).sum().backward()
            stepper.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(6, 3, 3, 3), (24, 6, 1, 1)])
def test_kernel_steps_are_those_of_muon(shape):
    torch.manual_seed(0)
    start = torch.randn(shape)
    ours, theirs = start.clone().requires_grad_(), start.flatten(1).clone().requires_grad_()
    optimizer = HybridOptimizer([ours], 0.1, weight_decay=0.2, muon=True)
    reference = torch.optim.Muon([theirs], 0.1, 0.2, 0.9, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(5, *shape):
        ours.grad, theirs.grad = gradient.clone(), gradient.flatten(1).clone()
        optimizer.step()
        reference.step()
    assert (ours - 0.98**5 * start).std() > 0.04
    torch.testing.assert_close(ours.flatten(1), theirs, rtol=0, atol=0.004)  # it uses bfloat16


def test_sparse_steps_are_adagrad_by_row():
    layer = LinearEncoder(20, 3)
    optimizer = HybridOptimizer(layer.parameters(), 0.3)
    expected, squares = layer.weight.detach().clone().requires_grad_(), None
    for seed in range(4):
        dense, batch = sparse_rows(seed)
        optimizer.zero_grad()
        layer(batch).sin().sum().backward()
        optimizer.step()

        (gradient,) = torch.autograd.grad((dense @ expected).sin().sum(), expected)
        new = gradient.square().sum(dim=1)
        if squares is None:  # untouched rows still hold the accumulators' start
            squares = optimizer.state[layer.weight]["squares"].min()
        squares = squares + new
        expected = expected - 0.3 * gradient / squares.sqrt()[:, None]
    torch.testing.assert_close(layer.weight, expected)


def test_a_fixed_schedule_rises_holds_and_falls():
    schedule = Schedule(n_epochs=6, steps_per_epoch=50)
    paces = np.array([schedule.pace(epoch, step, 50) for epoch in range(6) for step in range(50)])
    np.testing.assert_allclose(paces[:10], np.arange(1, 11) / 10)
    np.testing.assert_allclose(paces[10:200], 1)
    np.testing.assert_allclose(paces[200:], np.arange(100, 0, -1) / 100)


def peak(schedule, losses, train_losses):
    """Feed the schedule until it peaks, and give the epochs done."""
    for done, (loss, train_loss) in enumerate(zip(losses, train_losses, strict=False), start=1):
        result = ValidationResult(0.5, 0.05, 10.0, np.full(100, loss), 50)
        schedule.improves(done, result, train_loss)
        if schedule.has_peaked(done):
            schedule.cool_down(done)
            return done
    return None


FALLING = 4 * 0.95 ** np.arange(30)


def test_an_open_schedule_cools_down_from_its_best_epoch():
    schedule = Schedule(n_epochs=30, steps_per_epoch=100, open_ended=True)
    assert peak(schedule, [4.0, 3.0, 2.5, 2.4, 2.45], FALLING) == 5
    assert (schedule.best_epoch, schedule.n_epochs) == (4, 7)
    assert [schedule.pace(5, 0, 100), schedule.pace(6, 0, 100)] == [1, 0.5]


@pytest.mark.parametrize(
    ("later", "train_losses", "epochs"),
    [
        ([2.45, 2.8, 2.42, 2.5] * 6, FALLING, (20, 30)),  # jumps, while the network still learns
        ([2.6, 2.7, 2.8], FALLING, (6, 8)),  # it memorises
        ([2.45] * 20, np.ones(30), (6, 8)),  # it has converged
    ],
)
def test_a_network_that_still_learns_gets_its_whole_decay(later, train_losses, epochs):
    schedule = Schedule(n_epochs=30, steps_per_epoch=100, slack=0.05, open_ended=True)
    done = peak(schedule, [4.0, 3.0, 2.5, 2.4, *later], train_losses)
    assert (done, schedule.n_epochs) == epochs
