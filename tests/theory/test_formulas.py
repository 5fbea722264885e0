"""The closed forms and the label-free diagnostics."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.preprocessing import normalize

from sklearn_curl import theory


@pytest.mark.parametrize("k", [1, 2, 4])
def test_collisions_match_enumeration(k):
    rho = np.array([6, 2, 2, 0, 1]) / 11
    tuples = np.array(list(product(range(5), repeat=k + 1)))
    chance, m = rho[tuples].prod(axis=1), (tuples[:, 1:] == tuples[:, :1]).sum(axis=1)
    assert theory.collision_probability(11 * rho, k) == pytest.approx(chance @ (m > 0))
    assert theory.collision_floor(rho, k, loss="hinge") == pytest.approx(chance @ (m > 0))
    assert theory.collision_floor(rho, k) == pytest.approx(chance @ np.log2(1 + m))
    assert theory.collision_probability(7, k) == pytest.approx(1 - (6 / 7) ** k)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_chance_loss_is_that_of_a_constant_encoder(loss):
    report = theory.loss_report(np.ones((3, 2)), [0, 1, 2], loss=loss, n_negatives=4)
    assert theory.chance_loss(4, loss=loss) == pytest.approx(report.unsupervised_loss)


@pytest.mark.parametrize(
    ("loss", "slope", "worst"), [("hinge", 1, 9), ("logistic", 1.442695, np.log2(1 + 3 * np.e**8))]
)
def test_generalization_bound_in_closed_form(loss, slope, worst):
    result = theory.generalization_bound(
        5000, rademacher=10, max_norm=2, loss=loss, n_negatives=3, delta=0.1
    )
    confidence = 3 * np.sqrt(np.log(40)) + np.sqrt(np.log(20))
    assert result.gap == pytest.approx(48**0.5 * slope * 20 / 5000 + worst * confidence / 100)
    assert not result.vacuous


def test_linear_bound_uses_an_upper_bound_on_the_rademacher_average():
    rng = np.random.RandomState(0)
    X = rng.normal(size=(60, 5))
    # Over ‖W‖ <= 2, the supremum of sum(signs * (X @ W.T)) is 2 ‖signs.T @ X‖.
    signs = rng.choice([-1, 1], size=(2000, 4, 60))
    rademacher = 2 * np.linalg.norm(signs @ X, axis=(1, 2)).mean()
    longest = np.linalg.norm(X, axis=1).max()
    low, high = (
        theory.generalization_bound(20, rademacher=slack * rademacher, max_norm=2 * longest).gap
        for slack in (1, 1.05)
    )
    for rows in (X, sparse.csr_array(X)):
        result = theory.linear_generalization_bound(rows, n_components=4, weight_norm=2)
        assert low < result.gap < high
        assert result.vacuous
        assert "vacuous" in repr(result)


def test_softmax_bounds_in_closed_form():
    lower, upper = theory.softmax_loss_bounds(5.0, 10, n_negatives=4, max_norm=2, temperature=4)
    assert upper == pytest.approx(5 + np.log2(10 / 4 * np.cosh(1) ** 2))
    assert upper - lower == pytest.approx(4 * np.log2(np.cosh(1)) + 2 * np.log2(1 + 1 / 4))
    assert theory.softmax_loss_bounds(1.0, 10, temperature=1e-3)[0] == 0


def test_diagnostics_match_their_definitions():
    Z = np.random.RandomState(0).normal(size=(9, 4)) + 0.5
    unit, groups = normalize(Z), ["a", "b", "a", "a", None, "b", None, "c", "a"]
    within = [
        np.mean([np.sum((unit[i] - unit[j]) ** 2) for i, j in combinations(rows, 2)])
        for rows in ([0, 2, 3, 8], [1, 5])
    ]
    assert theory.alignment(Z, groups) == pytest.approx(np.mean(within))
    assert theory.uniformity(Z) == pytest.approx(np.log(np.exp(-2 * pdist(unit) ** 2).mean()))
    shares = np.linalg.svd(Z, compute_uv=False) / np.linalg.norm(Z, "nuc")
    assert theory.effective_rank(Z) == pytest.approx(np.prod(shares**-shares))
    assert theory.effective_rank(Z.T) == pytest.approx(np.prod(shares**-shares))


def test_diagnostics_show_collapse():
    Z = np.full((40, 8), 0.3, dtype=np.float32)
    assert theory.alignment(Z, np.arange(40) // 2) == pytest.approx(0, abs=1e-6)
    assert theory.uniformity(Z) == pytest.approx(0, abs=1e-6)
    assert theory.effective_rank(Z) == pytest.approx(1, abs=1e-4)
    assert theory.effective_rank(0 * Z) == 0


def test_uniformity_samples_from_all_rows():
    Z = np.repeat([[1.0], [-1.0]], 1000, axis=0)
    assert theory.uniformity(Z, max_samples=300, random_state=0) == pytest.approx(-0.693, abs=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.collision_probability([0.5, -0.1]), "class frequencies"),
        (lambda: theory.collision_floor([np.nan, 1]), "class frequencies"),
        (lambda: theory.generalization_bound(10, rademacher=1, delta=1), "between 0 and 1"),
        (lambda: theory.softmax_loss_bounds(1.0, 1), "only one class"),
        (lambda: theory.subgaussian_bound([[0], [1]], [0, 1], epsilon=2), "epsilon"),
        (lambda: theory.alignment(np.eye(3), [0, 1, 2]), "No two rows"),
        (lambda: theory.uniformity([[1, 0]]), "one row"),
        (lambda: theory.effective_rank([[np.nan]]), "must be finite"),
        (
            lambda: theory.linear_generalization_bound(np.eye(2), n_components=1, weight_norm=1),
            "one tuple",
        ),
        (
            lambda: theory.linear_generalization_bound(
                np.eye(3), n_components=1, weight_norm=1, max_input_norm=0.5
            ),
            "must bound every row",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
