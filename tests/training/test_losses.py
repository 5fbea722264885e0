"""The losses, called by themselves and as `fit` records them, against their formulas."""

import math

import numpy as np
import pytest
import torch

from sklearn_curl import ContrastiveEmbedder
from tests.training.formulas import LOSSES


@pytest.mark.parametrize("name", ["logistic", "hinge", "spectral", "debiased"])
def test_masked_negatives_count_for_nothing(name):
    loss, formula = LOSSES[name]
    positive = torch.tensor([0.3], requires_grad=True)
    negatives = torch.tensor([[0.5, -math.inf, 0.1]], requires_grad=True)
    torch.testing.assert_close(loss(positive, negatives), formula(positive[0], negatives[0, ::2]))

    none = torch.full((1, 3), -math.inf, requires_grad=True)
    value = loss(positive, none)
    assert value.item() == pytest.approx(-0.6 if name == "spectral" else 0)
    assert all(part.isfinite().all() for part in torch.autograd.grad(value, (positive, none)))


def first_loss(X, ids, **parameters):
    """The loss that `fit` computes for the identity map, on one batch of all rows."""
    identity = torch.nn.Linear(X.shape[1], X.shape[1], bias=False)
    torch.nn.init.eye_(identity.weight)
    embedder = ContrastiveEmbedder(
        encoder=identity,
        preprocessor=None,
        augment=None,
        normalize=False,
        temperature=1,
        max_epochs=1,
        validation_fraction=0,
        random_state=0,
        **parameters,
    )
    return embedder.fit(X, groups=ids).history_[0]["train_loss"]


@pytest.mark.parametrize("k", [1, 4, None])
@pytest.mark.parametrize("b", [1, 3])
def test_fit_computes_the_papers_loss_with_k_negatives(k, b):
    """Each group is a unit vector of its own, so every margin is 1."""
    ids = np.repeat(np.arange(6), 4)
    n_negatives = k or 5 * 4 // (b + 1)
    loss = first_loss(np.eye(6)[ids], ids, n_negatives=k, block_size=b)
    assert loss == pytest.approx(math.log2(1 + n_negatives / math.e), rel=1e-5)


def test_larger_blocks_lower_the_loss():
    """The loss is convex in the block means (Proposition 6.2 of the paper)."""
    ids = np.repeat(np.arange(20), 8)
    X = np.random.default_rng(0).normal(size=(160, 5))
    one, three, seven = (first_loss(X, ids, n_negatives=4, block_size=b) for b in (1, 3, 7))
    assert one > three > seven


@pytest.mark.parametrize(
    ("loss", "loss_params", "expected"),
    [
        ("hinge", {"margin": 4}, 0.75),
        ("spectral", None, -2),
        ("debiased", {"tau_plus": 0.2}, math.log2(1 + 5 * (1 - 0.2 * math.e) / 0.8 / math.e)),
        ("all_pairs", None, math.log2(1 + 20 / math.e)),
    ],
)
def test_names_and_loss_params_reach_the_loss(loss, loss_params, expected):
    ids = np.repeat(np.arange(6), 4)
    got = first_loss(np.eye(6)[ids], ids, loss=loss, loss_params=loss_params)
    assert got == pytest.approx(expected, rel=1e-5)
