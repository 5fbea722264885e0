"""FewShotClassifier: it gains where groups help, falls back where they do not, and fits in."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize
from threadpoolctl import threadpool_limits

from sklearn_curl import (
    FewShotClassifier,
    MeanClassifier,
    NoSimilarityWarning,
)
from sklearn_curl.metrics import avg_k_scorer, top_k_scorer
from sklearn_curl.plotting import FewShotReportDisplay
from tests.few_shot.data import (
    FEW,
    GROUPS,
    KNOWN,
    LABELS,
    PAIRS,
    TEST,
    TOPIC,
    TRAIN,
    X,
    classifier,
    few,
    fitted,
    pages,
    quick,
    some,
)
from tests.steps import no_training


def accuracies(target, n_each):
    """Of the blend, and of the mean classifier on the input and on the embedding, over 3 seeds."""
    found = []
    for seed in range(3):
        rows, labels, groups = pages(seed)
        y, given = labels[target], few(labels[target], n_each)
        known = np.flatnonzero(~np.isnan(given))
        blend = classifier().fit(rows[TRAIN], given, groups=groups[TRAIN])
        Z = quick(random_state=0).fit(rows[TRAIN], groups=groups[TRAIN]).transform(rows)
        means = [
            MeanClassifier("euclidean").fit(A[known], y[known]).score(A[TEST], y[TEST])
            for A in (rows, Z)
        ]
        found.append([blend.score(rows[TEST], y[TEST]), *means])
    return np.mean(found, axis=0)


def test_it_gains_where_groups_share_the_label():
    blend, plain, learned = accuracies("topic", 3)
    assert blend > max(plain + 0.3, learned - 0.02)


def test_it_loses_nothing_where_groups_cut_across_the_labels():
    blend, plain, learned = accuracies("kind", 5)
    assert learned < plain - 0.3
    assert blend > plain - 0.02


def curved(seed):
    """Two rings, of groups that each keep to one ring."""
    rng, groups = np.random.default_rng(seed), np.arange(900) // 6
    rows = normalize(rng.normal(size=(900, 3))) * (1 + groups[:, None] % 2)
    return rows + 0.1 * rng.normal(size=rows.shape), groups % 2, groups


def test_on_numbers_it_learns_a_curved_border_from_labels_copied_to_their_groups():
    scores = []
    for seed in range(3):
        rows, y, groups = curved(seed)
        given = np.where((np.arange(600) % 6 == 0) & (groups[:600] < 10), y[:600], np.nan)
        clf = classifier().fit(rows[:600], given, groups=groups[:600])
        scores.append(clf.score(rows[600:], y[600:]))
    assert np.mean(scores) > 0.85  # no straight border has more than 0.7


def test_with_one_label_a_class_both_the_input_and_the_groups_count():
    for target in LABELS:
        blend, plain, learned = accuracies(target, 1)
        assert blend > min(plain, learned) + 0.15


def test_with_one_label_a_class_the_report_has_no_accuracies():
    clf = classifier().fit(X[TRAIN], few(TOPIC, 1), groups=GROUPS[TRAIN])
    assert all(np.isnan(entry["accuracy"]) for entry in clf.report_)
    assert_allclose(clf.predict_proba(X[TEST]).sum(axis=1), 1)
    with pytest.raises(ValueError, match="second label"):
        FewShotReportDisplay.from_estimator(clf)


def test_the_report_and_its_display_say_that_the_groups_helped():
    report = {entry["name"]: entry for entry in fitted().report_}
    assert sum(entry["weight"] for entry in fitted().report_[:-1]) == pytest.approx(1)
    assert report["input"]["weight"] < 0.5
    assert report["blend"]["accuracy"] > report["input"]["accuracy"] + 0.1
    display = FewShotReportDisplay.from_estimator(Pipeline([("clf", fitted())]))
    widths = [bar.get_width() for bar in display.bars_]
    assert_allclose(widths, [100 * entry["accuracy"] for entry in fitted().report_])
    ends = [line[:, 0] for line in display.intervals_.get_segments()]
    assert_allclose(ends, [[100 * e["low"], 100 * e["high"]] for e in fitted().report_])
    pytest.importorskip("matplotlib.pyplot").close(display.figure_)


def test_the_methods_agree_and_a_group_gets_the_mean_of_its_scores():
    clf, rows = fitted(), X[TEST][:10]
    scores = clf.decision_function(rows)
    assert_array_equal(clf.predict(rows), scores.argmax(axis=1))
    assert_array_equal(clf.predict_top_k(rows, 3), np.argsort(-scores, axis=1)[:, :3])
    ids = ["a", "b", "a", None, None, "b", "a", "c", "c", "c"]
    for i, pooled in enumerate(clf.decision_function(rows, groups=ids)):
        mates = [j for j in range(10) if j == i or (ids[i] and ids[j] == ids[i])]
        assert_allclose(pooled, scores[mates].mean(axis=0), atol=1e-5)
    for method in (clf.predict, clf.predict_proba, clf.score_samples):
        assert_array_equal(*method(rows, groups=ids)[[0, 6]])


def test_labelled_rows_beside_pairs_are_found_in_their_groups():
    apart = classifier().fit(X[KNOWN], FEW[KNOWN], pairs=PAIRS)
    assert_allclose(apart.predict_proba(X[TEST]), fitted().predict_proba(X[TEST]), atol=1e-4)


def test_folds_keep_groups_together():
    """Each group's label is random, and its rows are near copies: a leak would score 1."""
    rng, groups = np.random.default_rng(0), np.arange(240) // 4
    rows = rng.normal(size=(60, 40))[groups] + 0.01 * rng.normal(size=(240, 40))
    clf = classifier().fit(rows, rng.integers(3, size=60)[groups], groups=groups)
    assert max(entry["accuracy"] for entry in clf.report_) < 0.6


def test_classes_with_no_label_yet_do_not_spoil_the_others_and_can_be_rejected():
    has_label = TOPIC[TEST] < 3
    clf = classifier().fit(X[TRAIN], np.where(FEW < 3, FEW, np.nan), groups=GROUPS[TRAIN])
    assert clf.score(X[TEST][has_label], TOPIC[TEST][has_label]) > 0.95
    nearness = clf.score_samples(X[TEST])
    assert np.quantile(nearness[has_label], 0.1) > np.median(nearness[~has_label])


def test_a_wide_other_class_with_most_of_the_labels():
    y = np.minimum(TOPIC, 2)
    given = np.where(np.arange(800) % 8 == 0, y[TRAIN], np.nan)
    clf = classifier().fit(X[TRAIN], given, groups=GROUPS[TRAIN])
    predicted = clf.predict(X[TEST])
    assert min(np.mean(predicted[y[TEST] == label] == label) for label in range(3)) > 0.85


def test_a_class_with_one_label_among_large_ones_is_still_predicted():
    given = few(TOPIC, 20)
    given[np.flatnonzero(given == 0)[1:]] = np.nan
    clf = classifier().fit(X[TRAIN], given, groups=GROUPS[TRAIN])
    assert np.mean(clf.predict(X[TEST][TOPIC[TEST] == 0]) == 0) > 0.8
    assert clf.score(X[TEST], TOPIC[TEST]) > 0.9


def test_columns_of_noise_in_other_units_do_about_as_little_harm_as_to_a_regression():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    signal, noise = np.eye(3)[y] + 0.2 * rng.normal(size=(600, 3)), rng.normal(size=(600, 25))
    by_hand = make_pipeline(StandardScaler(), LogisticRegression(C=10))
    for rows in (np.hstack([signal, 0.01 * noise]), np.hstack([signal, 1000 * noise[:, :2]])):
        with pytest.warns(NoSimilarityWarning):
            ours, theirs = (
                np.mean([clf.fit(rows[s::20], y[s::20]).score(rows, y) for s in range(5)])
                for clf in (FewShotClassifier(random_state=0), by_hand)
            )
        assert ours > theirs - 0.03


def test_groups_that_mix_the_classes_do_not_get_their_labels_copied():
    digits, y = load_digits(return_X_y=True)
    rows, y = digits[np.isin(y, [3, 5, 8])], y[np.isin(y, [3, 5, 8])]
    by_hand, gains = make_pipeline(StandardScaler(), LogisticRegression(C=10)), []
    for seed in range(4):
        given = some(y[:400], 5, seed)
        known, groups = ~pd.isna(given), np.random.default_rng(seed).permutation(400) // 2
        ours = classifier().fit(rows[:400], given, groups=groups).score(rows[400:], y[400:])
        gains.append(
            ours - by_hand.fit(rows[:400][known], y[:400][known]).score(rows[400:], y[400:])
        )
    assert np.mean(gains) > -0.02


def test_thousands_of_classes():
    rng = np.random.default_rng(0)
    y = np.arange(12_000) // 6
    rows = rng.normal(size=(2000, 24))[y] + 0.4 * rng.normal(size=(12_000, 24))
    is_labelled = np.isin(np.arange(12_000) % 6, [0, 2])
    clf = classifier(embedder=quick(n_components=24, max_epochs=0))
    clf.fit(rows, np.where(is_labelled, y, np.nan), groups=np.arange(12_000) // 2)
    assert clf.score(rows[5::6], y[5::6]) > 0.97


@pytest.mark.parametrize(
    ("spell", "classes"),
    [
        (lambda y: [None if v != v else int(v) - 1 for v in y], [-1, 0, 1, 2, 3, 4]),
        (lambda y: pd.Series(y).astype("Int64") + 2**60, [2**60 + i for i in range(6)]),
        (lambda y: pd.Series(y).map(dict(enumerate("abcdef"))).astype("category"), [*"abcdef"]),
        (lambda y: pl.Series([None if v != v else "abcdef"[int(v)] for v in y]), [*"abcdef"]),
        (lambda y: np.array([" " if v != v else "abcdef"[int(v)] for v in y]), [*"abcdef"]),
    ],
)
def test_every_spelling_of_a_missing_label(spell, classes):
    clf = classifier().fit(X[TRAIN], spell(FEW), groups=GROUPS[TRAIN])
    assert clf.classes_.tolist() == classes
    assert_allclose(clf.predict_proba(X[TEST]), fitted().predict_proba(X[TEST]))


TEXTS = np.array(
    [f"topic{t} kind{k} page{g}" for t, k, g in zip(*LABELS.values(), GROUPS, strict=True)]
)
KINDS = {
    "text": (TEXTS, {}),
    "gru": (TEXTS, {"encoder": "gru", "encoder_params": {"width": 8}, "max_epochs": 1}),
    "sparse": (sparse.csr_array(X), {}),
    "table": (pd.DataFrame({"text": TEXTS, "size": X[:, 0]}), {}),
    "polars": (pl.DataFrame(X), {}),
    "signals": (X.reshape(-1, 1, 26), {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_reads_what_the_embedder_does_and_loads_as_it_was(kind):
    rows, parameters = KINDS[kind]
    clf = classifier(embedder=quick(**parameters)).fit(rows[TRAIN], FEW, groups=GROUPS[TRAIN])
    assert clf.score(rows[TEST], TOPIC[TEST]) > 0.6
    loaded = pickle.loads(pickle.dumps(clf))
    assert_array_equal(loaded.predict_proba(rows[TEST]), clf.predict_proba(rows[TEST]))
    with pytest.raises(ValueError, match="was fitted on"):
        clf.predict(np.ones((2, 2, 2, 2)))


def test_with_no_groups_it_warns_and_is_the_nearest_mean_by_centred_cosines():
    rows, y = normalize(X), few(LABELS["kind"], 1)
    with pytest.warns(NoSimilarityWarning, match="input alone"):
        clf = FewShotClassifier(class_weight="balanced").fit(rows[TRAIN], y)
    known = np.flatnonzero(~np.isnan(y))
    cosines = MeanClassifier("cosine").fit(rows[known], y[known]).decision_function(rows)
    expected = (cosines[TEST] - cosines[TRAIN].mean(axis=0)).argmax(axis=1)
    assert_array_equal(clf.predict(rows[TEST]), expected)
    assert [entry["name"] for entry in clf.report_] == ["input", "blend"]


ENCODED = []


def encode(texts):
    ENCODED.append(len(texts))
    return X[[np.flatnonzero(text == TEXTS)[0] for text in texts]]


def test_with_memory_new_labels_repeat_no_training_and_no_encoding(tmp_path):
    clf = classifier(pretrained=FunctionTransformer(encode), memory=tmp_path, random_state=None)
    clf.fit(TEXTS[TRAIN], FEW, groups=GROUPS[TRAIN])
    assert {"input", "pretrained", "learned"} < {e["name"] for e in clf.report_}
    ENCODED.clear()
    with no_training():
        clf.fit(TEXTS[TRAIN], few(LABELS["kind"], 3), groups=GROUPS[TRAIN])
    assert ENCODED == [64]  # a sample, to see that it still gives the same
    assert clf.score(TEXTS[TEST], LABELS["kind"][TEST]) > 0.95


def test_a_frozen_embedder_is_not_trained_again():
    frozen = FrozenEstimator(quick(random_state=0).fit(PAIRS))
    with (
        no_training(),
        pytest.warns(UserWarning, match="frozen embedder was trained on the labelled rows"),
    ):
        clf = classifier(embedder=frozen).fit(X[TRAIN], FEW, groups=GROUPS[TRAIN])
    assert clf.embedders_ == {"input": frozen.estimator}
    assert np.isnan([clf.report_[-1]["accuracy"], *clf.held_out_.probabilities.flat]).all()
    with pytest.warns(UserWarning, match="No row is answered"):
        assert set(clf.predict_or_abstain(X[TEST], 0.5)) == {None}
    assert clf.score(X[TEST], TOPIC[TEST]) > 0.9
    with no_training():
        unseen = classifier(embedder=frozen).fit(X[800::10], TOPIC[800::10])  # with no warning
    assert unseen.score(X[TRAIN], TOPIC[TRAIN]) > 0.9


@pytest.mark.parametrize("routing", [False, True])
def test_a_search_with_our_scorers(routing, tmp_path):
    pipe = Pipeline([("clf", classifier(memory=tmp_path))])
    scoring = {"avg2": avg_k_scorer(2), "top1": top_k_scorer(1)}
    grid = {"clf__embedder__n_components": [1, 6]}
    search = GridSearchCV(pipe, grid, scoring=scoring, refit="top1", cv=2)
    with config_context(enable_metadata_routing=routing):
        search.fit(X[KNOWN], FEW[KNOWN], **{"pairs" if routing else "clf__pairs": PAIRS})
        pooled = search.best_estimator_.predict(X[TEST], groups=GROUPS[TEST])
    width = search.best_estimator_[-1].embedders_["input"].n_components_
    assert search.best_params_ == {"clf__embedder__n_components": width}
    assert search.best_score_ > 0.7
    assert np.mean(pooled == TOPIC[TEST]) > 0.95


@pytest.mark.parametrize("scoring", [None, top_k_scorer(1)])
def test_cross_validation_of_one_table_scores_its_labelled_rows(scoring):
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            classifier(),
            X[TRAIN],
            few(TOPIC, 12),
            params={"groups": GROUPS[TRAIN]},
            cv=GroupKFold(2),
            scoring=scoring,
        )
    assert scores.min() > 0.85


@pytest.mark.parametrize(
    ("parameters", "y", "words"),
    [
        ({}, np.full(800, np.nan), "no labels"),
        ({}, np.where(FEW == 0, 0, np.nan), "1 class"),
        ({}, FEW[:-1], "800 rows and y has 799"),
        ({}, FEW + 0.5, "Unknown label type"),
        ({"embedder": MeanClassifier()}, FEW, "embedder must be"),
        ({"context": "after"}, FEW, "context must be"),
        ({"distill": "yes"}, FEW, "distill must be"),
        ({"descriptions": ["a", "b"]}, FEW, "descriptions must be"),
        ({"descriptions": {0: "a", 1: "b"}}, FEW, "X must be texts"),
        ({}, None, "give descriptions"),
        ({"pretrained": 3}, FEW, "pretrained must be"),
        ({"embedder": quick(learning_rate=-1)}, FEW, "learning_rate must be"),
    ],
)
def test_a_bad_fit_names_the_cause_and_changes_nothing(parameters, y, words):
    clf = pickle.loads(pickle.dumps(fitted())).set_params(**parameters)
    with pytest.raises(ValueError, match=words):
        clf.fit(X[TRAIN], y, groups=GROUPS[TRAIN])
    assert_array_equal(clf.predict(X[TEST]), fitted().predict(X[TEST]))


@pytest.mark.parametrize("rows", [X, TEXTS], ids=["numbers", "texts"])
def test_folds_in_threads_give_the_same_answers(rows):
    answers = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads):
            clf = classifier(embedder=quick(max_epochs=0))
            answers.append(
                clf.fit(rows[TRAIN], FEW, groups=GROUPS[TRAIN]).predict_proba(rows[TEST])
            )
    assert_allclose(*answers, atol=1e-2)


def test_verbose_shows_progress(capsys):
    classifier(verbose=1).fit(X[TRAIN], FEW, groups=GROUPS[TRAIN])
    printed = capsys.readouterr().err
    assert all(
        name in printed for name in ("training", "folds of the labels", "folds of the student")
    )


def test_the_default_embedder_can_be_searched():
    clf = FewShotClassifier().set_params(embedder__n_components=3, context="all")
    assert (clf.embedder.n_components, clf.context) == (3, "all")
    assert FewShotClassifier().set_params(verbose=1).embedder is None


def test_a_setting_that_the_classifier_overrides_gets_a_warning():
    with pytest.warns(UserWarning, match="keep_input=0.5 is not used"):
        classifier(embedder=quick(keep_input=0.5)).fit(X[TRAIN], FEW, groups=GROUPS[TRAIN])
    flatten = FunctionTransformer(np.reshape, kw_args={"shape": (-1, 26)})
    clf = classifier(embedder=quick(encoder="cnn"), pretrained=flatten)
    with pytest.warns(UserWarning, match="encoder.* not used"):
        clf.fit(X[TRAIN].reshape(-1, 1, 26), FEW, groups=GROUPS[TRAIN])
    assert list(clf.embedders_) == ["pretrained"]
