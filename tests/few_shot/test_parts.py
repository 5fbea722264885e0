"""The arithmetic of the blend and of suggest_rows, against naive versions."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.preprocessing import normalize

from sklearn_curl import suggest_rows
from sklearn_curl._classification.refinement import refined_sums
from sklearn_curl._classification.stacking import assign_folds, fit_weights
from sklearn_curl._classification.views import within_groups
from sklearn_curl._data.graph import Groups, membership_of


def test_refinement_is_soft_k_means():
    rng = np.random.default_rng(0)
    labelled, groups = rng.normal(size=(3, 5)), normalize(rng.normal(size=(40, 5)))
    expected = labelled
    for sums in islice(refined_sums(labelled, groups), 3):
        shares = [softmax(normalize(expected) @ group / 0.04) for group in groups]
        expected = labelled + sum(map(np.outer, shares, groups))
        assert_allclose(sums, expected, atol=1e-4)


def test_weights_recover_those_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores, truth, bias = rng.normal(size=(3, 4000, 4)), [1.5, 0, 0.5], [1, 0, 0, -1]
    y = (np.tensordot(truth, scores, 1) + bias + rng.gumbel(size=(4000, 4))).argmax(axis=1)
    weights, intercepts = fit_weights(scores, y, np.array([0, 1.0, 0]))
    assert_allclose(weights, truth, atol=0.1)
    assert_allclose(intercepts, bias, atol=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_even_in_each_class_and_keep_groups_whole(seed):
    rng = np.random.RandomState(seed)
    y = rng.permutation(np.arange(70) % 7)
    folds = assign_folds(y, np.arange(70), rng)
    assert (np.bincount(5 * y + folds) == 2).all()
    groups = np.unique(rng.randint(30, size=70), return_inverse=True)[1]
    folds = assign_folds(y, groups, rng)
    assert len(set(zip(groups, folds, strict=True))) == groups.max() + 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_view_within_groups_plays_down_what_they_share(container):
    rng, groups = np.random.default_rng(0), np.arange(900) // 3
    X = np.hstack([rng.random((300, 5))[groups], rng.random((900, 5))]).round().astype(np.float32)
    view = within_groups(
        "", "", container(X), membership_of(Groups.from_codes(groups), np.arange(900))
    )
    sizes = (view.factors.reshape(10, -1) ** 2).sum(axis=1)
    assert sizes[:5].max() < sizes[5:].min() / 5


def blobs(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(8), [200, 100, 40, 40, 20, 20, 10, 10])
    return np.eye(8)[y] + 0.03 * rng.normal(size=(len(y), 8)), y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_suggested_rows_cover_the_classes_largest_first(seed, container):
    Z, y = blobs(seed)
    rows = suggest_rows(container(Z), 8, groups=np.arange(len(y)) // 2, random_state=seed)
    assert sorted(y[rows]) == list(range(8))
    assert y[rows[:2]].tolist() == [0, 1]


def test_a_second_call_fills_the_gaps():
    Z, y = blobs(0)
    labelled = [0, 200, 300, 340]
    assert sorted(y[suggest_rows(Z, 4, exclude=labelled, random_state=0)]) == [4, 5, 6, 7]
    as_mask = np.isin(np.arange(len(y)), labelled)
    assert sorted(y[suggest_rows(Z, 4, exclude=as_mask, random_state=0)]) == [4, 5, 6, 7]


def test_equal_rows_still_give_distinct_rows_of_distinct_groups():
    groups = np.arange(20) // 2
    rows = suggest_rows(np.ones((20, 3)), 9, groups=groups, exclude=[0], random_state=0)
    assert sorted(groups[rows]) == list(range(1, 10))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"n": 5}, "only 4 rows"), ({"n": 0}, "n == 0"), ({"n": 1, "exclude": [4]}, "from 0 to 3")],
)
def test_bad_requests_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        suggest_rows(np.eye(4), **arguments)
