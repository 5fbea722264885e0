"""Each step of the certificate's proof, against a loop or an exact probability."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import binom

from sklearn_curl._data.graph import Groups
from sklearn_curl.theory import _certificate
from sklearn_curl.theory._certificate import couple_losses, loss_ceilings, upper_confidence_bound
from tests.theory.test_certificate import bound, grouped_rows


def consecutive(sizes):
    return Groups(np.arange(sum(sizes)), np.append(0, np.cumsum(sizes)))


def test_couple_losses_match_a_naive_loop():
    Z, scales = np.random.RandomState(0).normal(size=(14, 3)), np.array([0.5, 3])
    a, b, c, d = np.split(Z, [2, 7, 10])

    def one_way(own, other, scale):
        rest = [np.delete(own, i, axis=0).mean(axis=0) for i in range(len(own))]
        margins = [x @ (mean - other.mean(axis=0)) for x, mean in zip(own, rest, strict=True)]
        return np.mean([max(0, 1 - scale * margin) for margin in margins])

    expected = [
        [(one_way(p, q, scale) + one_way(q, p, scale)) / 2 for p, q in [(a, b), (c, d)]]
        for scale in scales
    ]
    np.testing.assert_allclose(couple_losses(Z, consecutive([2, 5, 3, 4]), scales), expected)


@pytest.mark.parametrize(("m", "other", "reached"), [(2, 2, 0.8), (2, 9, 0.4), (20, 20, 0.85)])
def test_no_couple_exceeds_the_ceiling(m, other, reached):
    scales, rng = np.array([1000.0]), np.random.RandomState(0)
    signs = [
        np.append(np.where(np.arange(m) < i, 1.0, -1), np.where(np.arange(other) < j, 1.0, -1))
        for i in range(m + 1)
        for j in range(other + 1)
    ]
    # On a line, where the proof is nearly tight, and nudged off it into the disc.
    on_line = np.column_stack([np.concatenate(signs), np.zeros(len(signs) * (m + other))])
    nudged = [on_line + noise * rng.normal(size=on_line.shape) for noise in [0.1, 0.5, 2] * 10]
    Z = np.vstack([on_line, *nudged])
    Z /= np.maximum(1, np.linalg.norm(Z, axis=1, keepdims=True))
    worst = couple_losses(Z, consecutive([m, other] * (len(Z) // (m + other))), scales).max()
    assert reached <= worst / loss_ceilings(scales, m)[0] <= 1


def test_betting_bound_has_exact_coverage_on_rare_large_losses():
    n, ceiling, delta = 100, 4.0, 0.1
    hits = np.arange(n + 1)
    samples = ceiling * (np.arange(n) < hits[:, None])
    bounds = np.array(
        [upper_confidence_bound(x[None], np.array([ceiling]), delta) for x in samples]
    )
    means = np.linspace(0.001, 1, 500)
    failure = [binom.pmf(hits, n, mean / ceiling) @ (bounds < mean) for mean in means]
    assert delta / 4 < max(failure) <= delta


def test_betting_bound_pays_for_trying_many_statistics():
    rng = np.random.RandomState(0)
    samples = 2.0 * (rng.random_sample((30, 60, 40)) < 0.25)
    bounds = np.array([upper_confidence_bound(x, np.full(60, 2.0), 0.2) for x in samples])
    assert np.mean(bounds < 0.5) <= 0.2


def test_containers_and_chunks_do_not_matter(monkeypatch):
    X, groups = grouped_rows()
    X[5] = 0
    expected = bound(X, groups)
    assert expected > 0.8
    monkeypatch.setattr(_certificate, "_CHUNK_ROWS", 100)
    for container in (np.asarray, sparse.csr_matrix, sparse.csc_array, pd.DataFrame):
        assert bound(container(X), groups) == pytest.approx(expected)
