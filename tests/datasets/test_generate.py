import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.stats import spearmanr

from sklearn_curl import MeanClassifier
from sklearn_curl.datasets import make_groups, make_latent_classes


def test_groups_draw_one_class_with_the_given_probabilities():
    X, y, groups = make_latent_classes(
        4000, group_size=3, n_classes=3, class_probabilities=[0.7, 0.3, 0], random_state=0
    )
    assert X.shape == (12_000, 40)
    assert_array_equal(groups, np.arange(12_000) // 3)
    assert_array_equal(y, y[::3].repeat(3))
    assert_allclose(np.bincount(y) / len(y), [0.7, 0.3], atol=0.02)


def test_rows_of_a_group_differ_by_the_given_spreads():
    X, _, _ = make_latent_classes(
        5000, n_features=5, n_nuisance=2, spread=0.2, nuisance_spread=3, random_state=0
    )
    variances = np.linalg.eigvalsh(np.cov((X[::2] - X[1::2]).T)) / 2
    assert_allclose(np.sqrt(variances), [0.2, 0.2, 0.2, 3, 3], rtol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_by_default_a_linear_map_from_the_pairs_reveals_the_classes(seed):
    X, y, _ = make_latent_classes(random_state=seed)
    directions = eigh(np.cov((X[::2] - X[1::2]).T), np.cov(X.T))[1][:, :9]
    raw, mapped = (
        MeanClassifier(n_shots=5, random_state=0).fit(Z, y).score(Z, y)
        for Z in (X, (X - X.mean(axis=0)) @ directions)
    )
    assert raw < 0.35
    assert mapped > 0.9


def test_the_seed_decides_the_draw():
    y = np.arange(50) % 3
    for draw in (
        lambda seed: make_latent_classes(random_state=seed)[0],
        lambda seed: make_groups(y, 2, random_state=seed),
    ):
        assert_array_equal(draw(0), draw(0))
        assert (draw(0) != draw(1)).any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_groups": 0}, "n_groups"),
        ({"n_features": 8}, "Lower n_nuisance"),
        ({"spread": np.nan}, "spread must be finite"),
        ({"class_probabilities": [0.5, 0.5]}, "set n_classes"),
        ({"n_classes": 2, "class_probabilities": [0.5, 0.6]}, "sum to 1"),
        ({"n_classes": 2, "class_probabilities": [-0.5, 1.5]}, "non-negative"),
    ],
)
def test_a_bad_model_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_latent_classes(**arguments)


def test_make_groups_cuts_each_class_and_keeps_its_remainder():
    y = np.random.default_rng(0).permutation(list("a" * 6 + "b" * 7 + "c" * 2))
    groups = make_groups(y, 3, random_state=0)
    members = sorted("".join(y[groups == group]) for group in range(groups.max() + 1))
    assert members == ["aaa", "aaa", "b", "bbb", "bbb", "cc"]


def test_make_groups_reveals_neither_class_nor_row_order():
    y = np.repeat(np.arange(20), 200)
    groups = make_groups(y, 2, random_state=0)
    assert abs(spearmanr(groups, y).statistic) < 0.1
    class_by_id = y[np.unique(groups, return_index=True)[1]]
    assert np.mean(class_by_id[1:] == class_by_id[:-1]) < 0.1
    assert np.mean(groups[1:] == groups[:-1]) < 0.05


@pytest.mark.parametrize(
    ("y", "size", "message"),
    [([0, 1], 0, "size == 0"), ([0.5, 1], 2, "Unknown label type"), ([], 2, "0 sample")],
)
def test_make_groups_refuses_bad_input(y, size, message):
    with pytest.raises(ValueError, match=message):
        make_groups(y, size)
