import pickle
import tracemalloc
from itertools import combinations, permutations
from math import comb

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import config_context
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, top_k_accuracy_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline

from sklearn_curl import MeanClassifier
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.metrics import (
    avg_k_score,
    avg_k_scorer,
    retrieval_score,
    retrieval_scorer,
    top_k_score,
    top_k_scorer,
)


def enumerate_tasks(y, scores, k, weights):
    """AVG-k by its definition. Classes beyond the columns are unknown to the model."""
    n_known = scores.shape[1]
    accuracies = {c: [] for c in set(y)}
    for task in combinations(set(range(n_known)) | set(y), k):
        known = [c for c in task if c < n_known]
        for c in set(task) & set(y):
            credit = [
                c < n_known and (row[c] == row[known].max()) / (row[known] == row[c]).sum()
                for row in scores[y == c]
            ]
            accuracies[c].append(np.average(credit, weights=weights[y == c]))
    return np.mean([np.mean(values) for values in accuracies.values()])


def enumerate_tie_breaks(scores, wanted, k):
    """The share of all ways to break ties that put a wanted column among the k best."""
    orders = np.array(list(permutations(range(len(scores)))))
    best = np.take_along_axis(orders, np.argsort(-scores[orders], kind="stable"), axis=1)[:, :k]
    return wanted[best].any(axis=1).mean()


@pytest.mark.parametrize("seed", range(12))
def test_avg_k_and_top_k_equal_enumeration_with_ties_and_unknown_classes(seed):
    rng = np.random.default_rng(seed)
    n_known = rng.integers(2, 6)
    y, weights = rng.integers(n_known + seed % 3, size=9), rng.uniform(0.1, 2, 9)
    scores = rng.integers(3, size=(9, n_known))
    labels = rng.permutation(n_known)
    given = {"y_score": scores[:, labels], "labels": labels, "sample_weight": weights}
    for k in range(2, len(set(y) | set(labels)) + 1):
        expected = enumerate_tasks(y, scores, k, weights)
        assert avg_k_score(y, k=k, **given) == pytest.approx(expected)
    for k in range(1, n_known + 2):
        credit = [enumerate_tie_breaks(scores[i], np.arange(n_known) == y[i], k) for i in range(9)]
        assert top_k_score(y, k=k, **given) == pytest.approx(np.average(credit, weights=weights))


@pytest.mark.parametrize("k", [1, 3, 7])
def test_top_k_equals_scikit_learn_without_ties(k):
    rng = np.random.default_rng(k)
    y, scores, weights = rng.integers(8, size=20_000), rng.random((20_000, 8)), rng.random(20_000)
    expected = top_k_accuracy_score(y, scores, k=k, sample_weight=weights)
    assert top_k_score(y, scores, k=k, sample_weight=weights) == pytest.approx(expected)


@pytest.mark.parametrize("scores", [[0.1, 0.4, 0.6, 0.9], [-2, 0.4, 0.6, 3]])
def test_one_column_is_read_as_scikit_learn_reads_it(scores):
    y = ["no", "no", "yes", "yes"]
    assert top_k_score(y, scores) == avg_k_score(y, scores) == top_k_accuracy_score(y, scores, k=1)


def test_avg_k_is_exact_where_binomials_overflow_floats():
    scores = np.arange(3029.0)[None]
    score = avg_k_score([3025], scores, k=1500, labels=np.arange(3029))
    assert score == pytest.approx(comb(3025, 1499) / comb(3028, 1499))


@pytest.mark.parametrize("value", [0, -np.inf])
def test_all_scores_tied_give_chance(value):
    y, scores = list("abcde"), np.full((5, 5), value)
    assert avg_k_score(y, scores, k=4) == pytest.approx(1 / 4)
    assert top_k_score(y, scores, k=2) == pytest.approx(2 / 5)


def test_rows_of_weight_zero_are_left_out():
    scores = [[2, 1], [2, 1], [2, 1]]
    assert avg_k_score([0, 1, 2], scores, labels=[0, 1], sample_weight=[1, 0, 0]) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 1}, "k == 1, must be >= 2"),
        ({"k": 4}, "more than the 3 classes"),
        ({"y_true": [0, 1, 1]}, "labels=model.classes_"),
        ({"y_true": [0, 1]}, "3 rows, but y_true has 2"),
        ({"y_true": [0.5, 1, 2]}, "Unknown label type"),
        ({"y_true": []}, "0 sample"),
        ({"y_score": np.diag([1, 1, np.nan])}, "NaN"),
        ({"labels": [0, 1, 1]}, "duplicates"),
        ({"labels": ["0", "1", "2"]}, "strings for both"),
        ({"sample_weight": [1, 1]}, "one weight a row"),
    ],
)
def test_bad_scores_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        avg_k_score(**{"y_true": [0, 1, 2], "y_score": np.eye(3), **arguments})


@pytest.mark.parametrize("seed", range(6))
def test_retrieval_equals_enumeration_with_ties(seed):
    rng = np.random.default_rng(seed)
    angles, groups = rng.integers(4, size=7) * np.pi / 5, rng.integers(3, size=7)
    Z = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.uniform(1, 9, (7, 1))
    for k in (1, 2, 3, 10):
        credit = [
            enumerate_tie_breaks(
                np.delete(np.cos(angles - angles[i]).round(9), i),
                np.delete(groups == groups[i], i),
                k,
            )
            for i in range(7)
            if (groups == groups[i]).sum() > 1
        ]
        for rows in (Z, Z.astype(np.float32), sparse.coo_array(Z)):
            assert retrieval_score(rows, groups, k=k) == pytest.approx(np.mean(credit))


def test_retrieval_equals_a_neighbour_search_over_several_chunks():
    Z, _, groups = make_latent_classes(
        1200, n_classes=300, n_features=6, n_nuisance=0, random_state=0
    )
    nearest = NearestNeighbors(n_neighbors=5, metric="cosine").fit(Z).kneighbors()[1]
    found, weights = (groups[nearest] == groups[:, None]).any(axis=1), np.arange(2400) % 3
    assert retrieval_score(Z, groups, k=5, sample_weight=weights) == pytest.approx(
        np.average(found, weights=weights)
    )


def test_retrieval_among_candidates_skips_queries_without_a_match():
    score = retrieval_score(
        [[1, 0], [1, 0.1], [0, 1]],
        ["a", "b", "unmatched"],
        candidates=[[0, 1], [1, 0]],
        candidate_groups=["b", "a"],
    )
    assert score == 0.5


@pytest.mark.parametrize(
    "groups",
    [
        [1, 1, np.nan, np.nan],
        ["a", "a", None, None],
        pd.Series([2**62, 2**62, pd.NA, 2**62 + 1], dtype="Int64"),
        pd.Categorical(["a", "a", None, None]),
        [("shop", 1), ("shop", 1), ("shop", 2), None],
    ],
)
def test_missing_ids_are_not_a_group(groups):
    assert retrieval_score([[1, 0], [1, 0.1], [0, 1], [0, -1]], groups) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [0, 1]}, "No row has a partner"),
        ({"groups": [0]}, "one id for each"),
        ({"Z": [[np.inf, 0], [0, 1]]}, "infinity"),
        ({"candidates": np.eye(2)}, "both candidates and candidate_groups"),
        ({"candidates": np.eye(3), "candidate_groups": [0, 0, 0]}, "candidates has 3"),
    ],
)
def test_bad_retrieval_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        retrieval_score(**{"Z": np.eye(2), "groups": [0, 0], **arguments})


@pytest.fixture
def data():
    X, y, _ = make_latent_classes(60, n_classes=4, n_features=3, n_nuisance=1, random_state=0)
    return X, y


@pytest.mark.parametrize(
    "model", [MeanClassifier(), LogisticRegression(solver="newton-cg"), GaussianNB()]
)
@pytest.mark.parametrize("known", [[0, 1, 2], [1, 3]], ids=["three classes", "two classes"])
def test_scorers_handle_classes_only_in_train_or_only_in_test(data, model, known):
    X, y = data
    y = np.array(list("abcd"))[y]
    train, test = np.isin(y, np.array(list("abcd"))[known]), y != "a"
    model.fit(X[train], y[train])
    assert top_k_scorer(1)(model, X[test], y[test]) == pytest.approx(model.score(X[test], y[test]))
    expected = avg_k_score(y[test], model.predict_proba(X[test]), labels=model.classes_)
    assert avg_k_scorer(2)(model, X[test], y[test]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "container",
    [
        np.ndarray.tolist,
        sparse.coo_matrix,
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1] / 2),
        pl.DataFrame,
    ],
    ids=["list", "coo", "pandas", "polars"],
)
def test_scorers_cut_any_container_into_chunks(container):
    X, y, _ = make_latent_classes(9000, n_features=3, n_nuisance=0, random_state=0)
    pipe = make_pipeline(MeanClassifier()).fit(container(X), y)
    assert top_k_scorer(1)(pipe, container(X), y) == pytest.approx(pipe.score(container(X), y))


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_scorers_take_raw_text(container):
    pipe = make_pipeline(TfidfVectorizer(), MeanClassifier()).fit(["cat", "dog"], ["c", "d"])
    assert top_k_scorer(1)(pipe, container(["cat", "dog", "cat", "eel"]), list("cddc")) == 2.5 / 4


def test_a_scorer_never_holds_all_scores():
    rng = np.random.default_rng(0)
    clf = MeanClassifier("dot").fit(rng.random((1000, 2)), np.arange(1000))
    X, y = rng.random((60_000, 2), dtype=np.float32), np.arange(60_000) % 1000
    tracemalloc.start()
    try:
        score = avg_k_scorer(2)(clf, X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score == pytest.approx(0.5, abs=0.05)
    assert peak < 60_000 * 1000 * 4 / 4


def fold_accuracies(X, y, fit_weights, score_weights):
    return [
        MeanClassifier().fit(X[a], y[a], fit_weights[a]).score(X[b], y[b], score_weights[b])
        for a, b in KFold(2).split(X)
    ]


@pytest.mark.parametrize("routing", [False, True])
def test_a_multi_metric_search_weighs_our_scorers_as_it_weighs_its_own(data, routing):
    X, y = data
    weights = np.random.default_rng(0).uniform(0, 5, len(y))
    with config_context(enable_metadata_routing=routing):
        clf, accuracy = MeanClassifier(), get_scorer("accuracy")
        if routing:
            clf.set_fit_request(sample_weight=True)
            accuracy.set_score_request(sample_weight=True)
        scoring = {"avg": avg_k_scorer(2), "top": top_k_scorer(1), "accuracy": accuracy}
        search = GridSearchCV(clf, {"metric": ["dot", "cosine"]}, scoring=scoring, refit="avg")
        results = search.fit(X, y, sample_weight=weights).cv_results_
    assert_allclose(results["mean_test_top"], results["mean_test_accuracy"])


@pytest.mark.parametrize("request_", [True, False, "importance"])
def test_a_weight_request_is_obeyed_after_pickling(data, request_):
    X, y = data
    weights, importance = np.random.default_rng(0).uniform(0, 5, (2, len(y)))
    saved = pickle.dumps(top_k_scorer(1).set_score_request(sample_weight=request_))
    assert b"._" not in saved
    params = {"sample_weight": weights} | (
        {request_: importance} if request_ == "importance" else {}
    )
    with config_context(enable_metadata_routing=True):
        clf = MeanClassifier().set_fit_request(sample_weight=True)
        results = cross_validate(clf, X, y, scoring=pickle.loads(saved), cv=KFold(2), params=params)
    used = {True: weights, False: np.ones(len(y)), "importance": importance}[request_]
    assert_allclose(results["test_score"], fold_accuracies(X, y, weights, used))


@pytest.mark.parametrize("routing", [False, True])
def test_the_retrieval_scorer_finds_the_best_transformer(routing):
    X, _, groups = make_latent_classes(
        40, n_classes=500, n_features=10, n_nuisance=0, spread=0.01, random_state=0
    )
    search = GridSearchCV(
        PCA(), {"n_components": [1, 8]}, scoring=retrieval_scorer(1), cv=GroupKFold(2)
    )
    with config_context(enable_metadata_routing=routing):
        poor, good = search.fit(X, groups, groups=groups).cv_results_["mean_test_score"]
    assert poor < 0.2
    assert good > 0.9


def test_scorers_refuse_what_they_cannot_score(data):
    X, y = data
    with pytest.raises(TypeError, match="retrieval_scorer"):
        avg_k_scorer(2)(PCA().fit(X), X, y)
    with pytest.raises(TypeError, match="needs a transformer"):
        retrieval_scorer(1)(MeanClassifier().fit(X, y), X, y)
    with pytest.raises(ValueError, match="group ids from y"):
        retrieval_scorer(1)(PCA().fit(X), X)
    with pytest.raises(NotFittedError):
        top_k_scorer(1)(MeanClassifier(), X, y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        top_k_scorer(1)(MeanClassifier().fit(X, y), X, y[1:])
    with pytest.raises(TypeError, match="k must be"):
        top_k_scorer(1.5)
