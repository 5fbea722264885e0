"""Every loss, as training computes it, against a loop over anchors written from the formulas."""

import numpy as np
import pytest
import torch
from scipy import optimize

from sklearn_curl._data.graph import Groups
from sklearn_curl._recipes import spectral_weights
from sklearn_curl._torch.devices import to_device
from sklearn_curl._training.objective import Objective
from sklearn_curl._training.sampler import Sampler
from sklearn_curl.losses import LogisticLoss
from tests.training.formulas import LOSSES, TEMPERATURE, UnfusedLogistic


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
