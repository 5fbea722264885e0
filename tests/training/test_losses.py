"""Every loss, as training computes it, against a loop over anchors written from the formulas."""

import math

import numpy as np
import pytest
import torch

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl._data.graph import Groups
from sklearn_curl._torch.devices import to_device
from sklearn_curl._training.objective import Objective
from sklearn_curl._training.sampler import Sampler
from sklearn_curl.losses import DebiasedLoss, HingeLoss, LogisticLoss, SpectralLoss

TEMPERATURE = 0.5


class UnfusedLogistic(LogisticLoss):
    """A subclass does not take the hand-written gradient."""


def logistic(positive, negatives):
    return torch.log2(1 + (negatives - positive).exp().sum())


def hinge(positive, negatives):
    return (1 - (positive - negatives).min() / 0.7).clamp(min=0)


def spectral(positive, negatives):
    return (negatives**2).mean() - 2 * positive


def debiased(positive, negatives):
    mean = (negatives.exp().mean() - 0.3 * positive.exp()) / 0.7
    return torch.log2(
        1 + len(negatives) * mean.clamp(min=math.exp(-1 / TEMPERATURE)) / positive.exp()
    )


LOSSES = {
    "logistic": (LogisticLoss(), logistic),
    "unfused": (UnfusedLogistic(), logistic),
    "all_pairs": (LogisticLoss(), logistic),
    "hinge": (HingeLoss(0.7), hinge),
    "spectral": (SpectralLoss(), spectral),
    "debiased": (DebiasedLoss(0.3, TEMPERATURE), debiased),
}


def naive_loss(name, Z, ids, layout, block_size):
    """``ids`` is the group of each row of the batch."""
    blocks = [np.flatnonzero(layout.block == b) for b in range(len(layout.sizes))]
    formula, terms = LOSSES[name][1], []
    for i in range(len(Z)):
        partners = [j for j in blocks[layout.block[i]] if j != i]
        if layout.negatives is None:
            others = [block for block in blocks if ids[block[0]] != ids[i]]
        else:
            others = [blocks[b] for b in layout.negatives[i]]
        if name == "all_pairs":
            rows = np.concatenate(others) if layout.negatives is None else [b[0] for b in others]
            positives, negatives = Z[partners], Z[rows]
        else:
            positives = Z[partners].mean(dim=0, keepdim=True)
            negatives = torch.stack([Z[block[:block_size]].mean(dim=0) for block in others])
        anchor = Z[i] / TEMPERATURE
        terms += [formula(positive @ anchor, negatives @ anchor) for positive in positives]
    return torch.stack(terms).mean()


def compare(name, sizes, block_size, n_negatives, normalize):
    ids = np.repeat(np.arange(len(sizes)), sizes)
    sampler = Sampler(Groups.from_codes(ids), 1000, block_size, n_negatives, name == "all_pairs")
    ((rows, layout),) = sampler.deal(0)
    raw = torch.tensor(np.random.default_rng(0).normal(size=(len(rows), 4)), requires_grad=True)
    Z = raw / raw.norm(dim=1, keepdim=True) if normalize else raw
    expected = naive_loss(name, Z, ids[rows], layout, block_size)

    tensors = layout._make(None if part is None else torch.tensor(part) for part in layout)
    got = Objective(LOSSES[name][0], TEMPERATURE, normalize)(raw, tensors)
    torch.testing.assert_close(got, expected, rtol=1e-6, atol=1e-6)
    gradients = (torch.autograd.grad(3 * loss, raw) for loss in (got, expected))
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("n_negatives", [None, 1, 3])
@pytest.mark.parametrize("block_size", [None, 1, 3])
@pytest.mark.parametrize("name", LOSSES)
def test_values_and_gradients_on_ragged_groups(name, block_size, n_negatives, normalize):
    compare(name, [2, 3, 18, 4, 5], block_size, n_negatives, normalize)


def test_few_negatives_among_many_blocks():
    compare("logistic", [2] * 70, None, 1, True)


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


@pytest.mark.parametrize(
    ("temperature", "normalize", "is_rounded"),
    [(0.05, True, True), (0.01, True, False), (0.05, False, False)],
)
def test_large_products_in_bfloat16_keep_the_gradient(
    monkeypatch, temperature, normalize, is_rounded
):
    monkeypatch.setattr("sklearn_curl._training.objective.computes_in_bfloat16", lambda _: True)
    _, layout = next(Sampler(Groups.from_codes(np.arange(512) // 2), 512).deal(0))
    layout = to_device(layout, torch.device("cpu"))
    raw = torch.randn(512, 128, generator=torch.Generator().manual_seed(0)).requires_grad_()
    fused, exact = (
        torch.autograd.grad(Objective(loss, temperature, normalize)(raw, layout), raw)[0]
        for loss in (LogisticLoss(), UnfusedLogistic())
    )
    error = (fused - exact).norm() / exact.norm()
    assert error < 0.01
    assert (error > 3e-4) == is_rounded
