"""The sparse layer, the optimiser and the linear starts, against dense or closed forms."""

import numpy as np
import pytest
import torch
from scipy import optimize, sparse

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl._recipes import spectral_weights
from sklearn_curl._training.optimizer import HybridOptimizer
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


def test_spectral_start_minimises_the_spectral_loss():
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 6, 40)
    ids = np.repeat(np.arange(40), sizes)
    X = (rng.normal(size=(40, 4)) * [3, 2, 1, 0])[ids] + rng.normal(size=(len(ids), 4))
    is_partner = (ids[:, None] == ids) & ~np.eye(len(ids), dtype=bool)

    def loss(weights):
        Z = X @ weights.reshape(4, 2)
        products = Z @ Z.T
        return (products**2).mean() - 2 * products.mean(axis=1, where=is_partner).mean()

    least = optimize.minimize(loss, 0.1 * rng.normal(size=8)).fun
    assert loss(spectral_weights(X, sizes, 0)[:, :2]) == pytest.approx(least, abs=1e-6)


def test_a_wide_projection_start_keeps_the_geometry():
    X = np.random.default_rng(0).normal(size=(20, 5))
    embedder = ContrastiveEmbedder(
        8,
        encoder="linear",
        encoder_params={"start": "projection"},
        preprocessor=None,
        normalize=False,
        max_epochs=0,
        random_state=0,
    )
    Z = embedder.fit_transform(X, groups=np.arange(20) // 2)
    np.testing.assert_allclose(Z @ Z.T, X @ X.T, atol=1e-4)


def test_the_start_from_a_sample_of_many_groups_finds_the_shared_direction():
    rng, ids = np.random.default_rng(0), np.arange(80_000) // 2
    X = np.column_stack([rng.normal(size=40_000)[ids], 3 * rng.normal(size=80_000)])
    embedder = ContrastiveEmbedder(
        1, encoder_params={"start": "spectral"}, max_epochs=0, validation_fraction=0, random_state=0
    )
    weights = embedder.fit(X, groups=ids).encoder_.weight.detach()
    np.testing.assert_allclose(weights, [[1], [0]], atol=0.1)
