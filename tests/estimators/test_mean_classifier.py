import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestCentroid

from sklearn_curl import MeanClassifier

METRICS = ["dot", "cosine", "euclidean"]


def blobs(n_rows=60, n_classes=4, n_features=6, noise=1.0):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    centres = rng.normal(size=(n_classes, n_features))
    return centres[y] + noise * rng.normal(size=(n_rows, n_features)), y


def naive_scores(X, y, rows, metric, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    means = np.array([np.average(X[y == c], axis=0, weights=weights[y == c]) for c in np.unique(y)])
    if metric == "cosine":
        return 1 - cdist(rows, means, "cosine")
    return rows @ means.T if metric == "dot" else -cdist(rows, means, "sqeuclidean")


@pytest.mark.parametrize("metric", METRICS)
def test_scores_are_those_of_weighted_means(metric):
    X, y = blobs()
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y))
    clf = MeanClassifier(metric).fit(X, y, weights)
    expected = naive_scores(X, y, X, metric, weights)
    assert_allclose(clf.decision_function(X), expected)
    assert_array_equal(clf.predict(X), expected.argmax(axis=1))
    assert_array_equal(clf.predict_top_k(X, 3), np.argsort(-expected)[:, :3])
    assert_allclose(clf.score_samples(X), naive_scores(X, y, X, "cosine", weights).max(axis=1))


def test_only_the_euclidean_rule_is_nearest_centroid():
    X, y = np.array([[1.0, 0], [1.1, 0.2], [5, 0], [5.1, 0.4]]), [-1, -1, 1, 1]
    assert MeanClassifier("dot").fit(X, y).predict(X).tolist() == [1, 1, 1, 1]
    assert_array_equal(
        MeanClassifier().fit(X, y).predict(X), NearestCentroid().fit(X, y).predict(X)
    )


def test_two_classes_give_one_column():
    clf = MeanClassifier("dot").fit([[1, 0], [0, 2]], ["a", "b"])
    assert_allclose(clf.decision_function([[3, 1], [0, 1]]), [-1, 2])


def test_ties_follow_the_order_of_classes():
    clf = MeanClassifier().fit(np.eye(4), list("dcba"))
    top = clf.predict_top_k([[0, 0, 0, 0], [1, 2, 1, 1]], 3)
    assert top.tolist() == [["a", "b", "c"], ["c", "a", "b"]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_with_an_empty_row_equals_dense(container, metric):
    X, y = blobs()
    X[X < 0] = X[0] = 0
    dense, clf = MeanClassifier(metric).fit(X, y), MeanClassifier(metric).fit(container(X), y)
    assert_allclose(clf.means_, dense.means_)
    assert_allclose(clf.predict_proba(container(X)), dense.predict_proba(X))
    assert clf.score_samples(container(X))[0] == 0


@pytest.mark.parametrize("metric", METRICS)
def test_very_wide_sparse_input_keeps_sparse_means(metric):
    X, y = blobs(200, n_classes=100)
    wide = sparse.hstack([sparse.csr_array((200, 2**18)), sparse.csr_array(X)], format="csr")
    clf = MeanClassifier(metric).fit(wide[:150], y[:150]).partial_fit(wide[150:], y[150:])
    assert sparse.issparse(clf.means_)
    saved = pickle.dumps(clf)
    assert b"scipy" not in saved
    assert_allclose(pickle.loads(saved).decision_function(wide), naive_scores(X, y, X, metric))


def test_float32_is_summed_and_compared_precisely():
    X, y = blobs(40_000)
    X = (X + 10_000).astype(np.float32)
    clf = MeanClassifier("euclidean").fit(X, y)
    exact = X.astype(np.float64)
    assert_allclose(clf.decision_function(X), naive_scores(exact, y, exact, "euclidean"), atol=1e-3)


def test_a_read_only_memmap_is_fitted_and_predicted_in_bounded_memory(tmp_path):
    X, y = blobs(60_000, n_classes=1000, n_features=8)
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    try:
        predicted = MeanClassifier().fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60_000 * 1000 * 4
    expected = naive_scores(X, y, X[-100:], "euclidean").argmax(axis=1)
    assert_array_equal(predicted[-100:], expected)


def test_n_shots_draws_that_many_weighted_rows_of_each_class():
    y, weights = np.repeat([0, 1, 2], [10, 10, 2]), np.r_[np.zeros(5), np.ones(17)]

    def used(seed):
        return MeanClassifier(n_shots=3, random_state=seed).fit(np.eye(22), y, weights).means_ > 0

    assert used(0).sum(axis=1).tolist() == [3, 3, 2]
    assert not used(0)[:, :5].any()
    assert_array_equal(used(0), used(0))
    assert (used(0) != used(1)).any()


def test_a_class_of_weight_zero_is_left_out():
    clf = MeanClassifier().fit(np.eye(3), ["a", "b", "c"], [1, 0, 2])
    assert clf.classes_.tolist() == ["a", "c"]


def test_classes_added_later_give_the_means_of_a_full_refit():
    X, codes = blobs(n_classes=6)
    y = np.array(["m", "n", "o", "a much longer name", "mm", "z"])[codes]
    early = (codes < 3) & (np.arange(60) < 30)
    clf = MeanClassifier().fit(X[early], y[early].tolist()).partial_fit(X[~early], y[~early])
    assert_array_equal(clf.classes_, np.unique(y))
    assert_allclose(clf.means_, [X[y == name].mean(axis=0) for name in np.unique(y)])
    assert clf.class_count_.tolist() == [10] * 6


def test_a_stream_of_single_rows_is_calibrated_like_one_fit():
    X, y = blobs(2300, noise=1.5)
    streamed = MeanClassifier()
    for row in range(300):
        streamed.partial_fit(X[[row]], y[[row]])
    batch = MeanClassifier().fit(X[:300], y[:300])
    assert_allclose(streamed.means_, batch.means_)
    losses = [log_loss(y[300:], clf.predict_proba(X[300:])) for clf in (streamed, batch)]
    assert losses[0] == pytest.approx(losses[1], abs=0.03)


@pytest.mark.parametrize("metric", METRICS)
def test_the_scale_minimises_the_loss_of_refits_without_each_row(metric):
    X, y = blobs(40)
    left_out = np.vstack(
        [naive_scores(np.delete(X, i, 0), np.delete(y, i), X[[i]], metric) for i in range(40)]
    )
    if metric == "euclidean":  # a new row is 1 + 1/9 variances from a mean of 9, and 1 + 1/10 of 10
        variance = -left_out[np.arange(40), y].mean() / (1 + 1 / 9)
        left_out[np.arange(40), y] += variance * (1 / 9 - 1 / 10)
    targets = np.eye(4)[y] * (1 - 1 / 42) + 1 / 42 / 4
    best = minimize_scalar(lambda scale: -(targets * log_softmax(scale * left_out, axis=1)).sum())
    assert MeanClassifier(metric).fit(X, y).scale_ == pytest.approx(best.x, rel=1e-5)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("metric", METRICS)
def test_confidence_matches_accuracy_with_five_labels_in_many_dimensions(copies, metric):
    X, y = blobs(3200, n_classes=40, n_features=200, noise=3.3)
    clf = MeanClassifier(metric).fit(np.tile(X[:200], (copies, 1)), np.tile(y[:200], copies))
    accuracy = clf.score(X[200:], y[200:])
    assert accuracy < 0.8 < clf.score(X[:200], y[:200])
    assert clf.predict_proba(X[200:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_probabilities_do_not_depend_on_units(factor):
    X, y = blobs()
    expected = MeanClassifier().fit(X, y).predict_proba(X)
    scaled = MeanClassifier().fit(X * factor, y, np.full(60, factor))
    assert_allclose(scaled.predict_proba(X * factor), expected, rtol=1e-6)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.eye(30), np.arange(30)),
        (np.zeros((4, 2)), [0, 0, 1, 1]),
        (np.eye(3), [7, 7, 7]),
        (np.array([[9, 0], [9, 0.1], [0, 9], [0.1, 9]]), [0, 0, 1, 1]),
    ],
    ids=["one example a class", "all zero", "one class", "separable"],
)
def test_degenerate_data_gives_proper_probabilities(X, y, metric):
    clf = MeanClassifier(metric).fit(X, y)
    probabilities = clf.predict_proba(X)
    assert (probabilities > 0).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(clf.classes_[probabilities.argmax(axis=1)], clf.predict(X))


def test_frames_are_aligned_by_position_and_checked_by_name():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(60)[::-1])
    clf = MeanClassifier().fit(frame, pd.Series(list("wxyz") * 15, dtype="category"))
    assert_allclose(clf.decision_function(frame), naive_scores(X, y, X, "euclidean"))
    with pytest.raises(ValueError, match="same order"):
        clf.predict(frame[list("fedcba")])


def test_a_saved_model_names_public_paths_and_holds_no_rows():
    X, y = blobs(2000)
    clf = MeanClassifier().fit(X, y)
    saved = pickle.dumps(clf)
    assert b"sklearn_curl._" not in saved
    assert len(saved) < 2000
    assert_array_equal(pickle.loads(saved).predict_proba(X), clf.predict_proba(X))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"metric": "manhattan"}, {}, "metric must be one of"),
        ({"n_shots": 0}, {}, "n_shots"),
        ({}, {"X": pd.DataFrame({"a": [np.nan, 1], "b": [0, 1]})}, "NaN"),
        ({}, {"X": pd.DataFrame({"other": [np.inf, 1]})}, "infinity|feature names"),
        ({}, {"y": [0.5, 1.5]}, "Unknown label type"),
        ({}, {"y": ["a", np.nan]}, "missing labels"),
        ({}, {"y": pd.Series(["a", None], dtype="string")}, "missing labels"),
        ({}, {"y": np.array(["a", 1], dtype=object)}, "all strings or all"),
        ({}, {"y": [0, 1, 2]}, "inconsistent numbers"),
        ({}, {"sample_weight": [1, -1]}, "Negative"),
        ({}, {"sample_weight": [0, 0]}, "positive weight"),
        ({}, {"sample_weight": [1]}, "one weight a row"),
    ],
)
def test_bad_input_leaves_a_fitted_model_as_it_was(method, params, arguments, message):
    X = pd.DataFrame({"a": [1.0, 0], "b": [0, 1.0]})
    clf = MeanClassifier().fit(X, [0, 1]).set_params(**params)
    before = pickle.dumps(clf)
    with pytest.raises(ValueError, match=message):
        getattr(clf, method)(**{"X": X, "y": [0, 1], **arguments})
    assert pickle.dumps(clf) == before


def test_requests_that_cannot_be_met_are_refused():
    clf = MeanClassifier().fit(np.eye(2), [0, 1])
    with pytest.raises(ValueError, match="strings for both"):
        clf.partial_fit(np.eye(2), ["0", "1"])
    with pytest.raises(ValueError, match="k == 3, must be <= 2"):
        clf.predict_top_k(np.eye(2), 3)
    with pytest.raises(ValueError, match="set n_shots=None"):
        MeanClassifier(n_shots=5).partial_fit(np.eye(2), [0, 1])
