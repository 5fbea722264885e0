"""The arithmetic of the blend, of its report and of abstaining, against naive versions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    PredefinedSplit,
    cross_val_predict,
)

from sklearn_curl._classification import cross_fit, group_folds, safe_threshold
from sklearn_curl._data.graph import Edges, Groups, membership_of
from sklearn_curl._data.hashing import SeenRows
from sklearn_curl._data.ids import one_hot
from sklearn_curl._few_shot import corpus
from sklearn_curl._few_shot.base_estimators import BlockRidge
from sklearn_curl._few_shot.corpus import Threads
from sklearn_curl._few_shot.cross_fitting import Twin, split_in_halves, unseen_by
from sklearn_curl._few_shot.folds import split_labels
from sklearn_curl._few_shot.predictor import Task
from sklearn_curl._few_shot.report import accuracy_of
from sklearn_curl._few_shot.stacking import fit_weights
from sklearn_curl._few_shot.views import within_groups
from tests.few_shot.data import (
    FEW,
    GROUPS,
    KNOWN,
    PAIRS,
    TEST,
    TOPIC,
    TRAIN,
    X,
    classifier,
)


def test_weights_recover_those_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores, truth, bias = rng.normal(size=(3, 4000, 4)), [1.5, 0, 0.5], [1, 0, 0, -1]
    y = (np.tensordot(truth, scores, 1) + bias + rng.gumbel(size=(4000, 4))).argmax(axis=1)
    prior = np.array([0, 1.0, 0])
    weights, intercepts = fit_weights(scores, np.eye(4, dtype=bool)[y], prior, 3, Task(False))
    assert_allclose(weights, truth, atol=0.1)
    log_odds = intercepts + np.log(np.bincount(y))
    assert_allclose(log_odds - log_odds.mean(), bias, atol=0.15)
    Y = np.tensordot(truth, scores, 1) + bias + rng.logistic(size=(4000, 4)) > 0
    weights, intercepts = fit_weights(scores, Y, prior, 3, Task(True))
    assert_allclose([*weights, *intercepts], [*truth, *bias], atol=0.15)


def test_the_ridge_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    X, Y, weights = rng.random((60, 9), np.float32), rng.random((60, 3)), rng.integers(3, size=60)
    ridge = BlockRidge(2.0).fit([sparse.csr_array(X[:, :4]), X[:, 4:]], Y, weights)
    expected = Ridge(2.0).fit(X, Y, weights)
    assert_allclose(ridge.coef_, expected.coef_, atol=5e-3)
    assert_allclose(ridge.intercept_, expected.intercept_, atol=5e-3)


@pytest.mark.parametrize("seed", range(3))
def test_windows_are_sums_over_a_rows_group(seed):
    rng = np.random.default_rng(seed)
    codes, X = rng.integers(-1, 5, size=40), rng.normal(size=(40, 2))
    threads = Threads(codes)
    for row in range(40):
        mates = np.flatnonzero(codes == codes[row]) if codes[row] >= 0 else np.array([row])
        away = np.arange(len(mates)) - list(mates).index(row)
        near = 0.6 ** abs(away)
        windows = {"so far": away <= 0, "recent": near * (away <= 0), "next": near * (away >= 0)}
        for window, weights in (windows | {"group": np.ones(len(mates))}).items():
            assert_allclose(threads.means(window, X)[row], np.average(X[mates], 0, weights))
        assert threads.near(np.array([row]), 2).tolist() == mates[abs(away) <= 2].tolist()
    chunks = list(threads.chunks(7))
    assert sorted(np.concatenate(chunks)) == list(range(40))
    assert all(len(threads.with_mates(chunk)) == len(chunk) for chunk in chunks)


@pytest.mark.parametrize("links", ["groups", "pairs", "chain"])
def test_a_half_is_trained_without_its_rows_or_their_copies(links):
    digests = np.random.default_rng(0).integers(2**60, size=200).astype(np.uint64)
    digests[100:140] = digests[:40]
    graph = {
        "groups": Groups.from_codes(np.arange(200) // 4),
        "pairs": Edges(np.arange(200).reshape(-1, 2), None, np.arange(200)),
        "chain": Edges(np.arange(199)[:, None] + [0, 1], None, np.arange(200)),
    }[links]
    graphs = split_in_halves(graph, digests)
    twins = [Twin(None, SeenRows([]).with_rows(digests[own.members])) for own in graphs]
    half = unseen_by(twins, digests, Threads(np.full(200, -1)))
    for side in (0, 1):
        assert not np.isin(digests[graphs[side].members], digests[graphs[1 - side].members]).any()
        assert np.sum(half == side) > 25
        assert len(graphs[side]) > len(graph) / 8
        assert not np.isin(digests[half == side], digests[graphs[side].members]).any()


@pytest.mark.parametrize("seed", range(3))
def test_a_fold_hides_the_groups_and_the_copies_of_its_rows(seed):
    rng = np.random.RandomState(seed)
    y, groups, copies = rng.randint(4, size=80), rng.randint(40, size=80), rng.randint(50, size=80)
    half = np.where(groups < 30, groups % 2, -1)
    folds = list(split_labels(one_hot(y), [groups], copies, half, rng))
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(80))
    for fold in folds:
        assert set(half[fold.held]) <= {-1, fold.half}
        assert not set(groups[fold.held]) & set(groups[~fold.hidden])
        assert not set(copies[fold.held]) & set(copies[~fold.hidden])


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_even_in_each_class_and_keep_groups_whole(seed):
    rng = np.random.RandomState(seed)
    y = rng.permutation(np.arange(70) % 7)
    folds = group_folds(np.arange(70), 5, rng, y)
    assert (np.bincount(5 * y + folds) == 2).all()
    groups = np.unique(rng.randint(30, size=70), return_inverse=True)[1]
    folds = group_folds(groups, 5, rng, y)
    assert len(set(zip(groups, folds, strict=True))) == groups.max() + 1


def test_cross_fitting_is_that_of_scikit_learn():
    rng = np.random.RandomState(0)
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    folds = group_folds(rng.randint(20, size=50), 4, rng)
    found = cross_fit(
        folds, lambda k: Ridge().fit(X[folds != k], y[folds != k]).predict(X[folds == k])
    )
    assert_allclose(found, cross_val_predict(Ridge(), X, y, cv=PredefinedSplit(folds)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_view_within_groups_plays_down_what_they_share(container):
    rng, groups = np.random.default_rng(0), np.arange(900) // 3
    X = np.hstack([rng.random((300, 5))[groups], rng.random((900, 5))]).round().astype(np.float32)
    view = within_groups(
        "", "", container(X), membership_of(Groups.from_codes(groups), np.arange(900))
    )
    sizes = (view.factors.reshape(10, -1) ** 2).sum(axis=1)
    assert sizes[:5].max() < sizes[5:].min() / 5


@pytest.mark.parametrize("seed", range(3))
def test_the_threshold_passes_a_binomial_test_and_is_near_the_best(seed):
    rng = np.random.default_rng(seed)
    sureness = rng.uniform(0.5, 1, 2000)
    is_right = rng.random(2000) < sureness
    threshold = safe_threshold(sureness, is_right, 0.9)
    answered = is_right[sureness >= threshold]
    assert stats.binomtest(answered.sum(), len(answered), 0.9, "greater").pvalue <= 0.2
    assert 0.77 < threshold < 0.88  # the rows above 0.8 are right nine times in ten


def test_trying_many_thresholds_does_not_let_a_precision_pass_that_none_has():
    """Taking the lowest that passes its own test would answer in about half of these draws."""
    rng = np.random.default_rng(0)
    draws = ((rng.uniform(0.8, 1, 300), rng.random(300) < 0.895) for _ in range(400))
    assert np.mean([safe_threshold(*draw, 0.9) < np.inf for draw in draws]) < 0.2


def test_the_interval_is_wilsons_for_independent_rows_and_counts_a_group_once():
    Y, decided = (
        np.eye(2, dtype=bool)[np.zeros(400, int)],
        np.eye(2, dtype=bool)[np.arange(400) // 300],
    )
    alone = accuracy_of(decided, Y, np.arange(400))
    expected = stats.binomtest(300, 400).proportion_ci(0.9, "wilson")
    assert_allclose([alone["low"], alone["high"]], expected, atol=1e-3)
    grouped = accuracy_of(decided, Y, np.arange(400) // 4)
    expected = stats.binomtest(75, 100).proportion_ci(0.9, "wilson")
    assert_allclose([grouped["low"], grouped["high"]], expected, atol=2e-3)


def test_a_corpus_that_is_too_large_is_sampled(monkeypatch):
    monkeypatch.setattr(corpus, "_MOST_ROWS", 100)
    for rows, y, given in [
        (X[TRAIN], FEW, {"groups": GROUPS[TRAIN]}),
        (X[KNOWN], FEW[KNOWN], {"pairs": PAIRS}),
    ]:
        clf = classifier().fit(rows, y, **given)
        assert clf.score(X[TEST], TOPIC[TEST]) > 0.9
        assert clf.report_[-1]["accuracy"] > 0.8
