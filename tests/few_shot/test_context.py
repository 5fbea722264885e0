"""Reading a row with its thread, the student, and distilling."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_curl import SimilarPairs
from sklearn_curl.metrics import top_k_scorer
from tests.few_shot.data import (
    FEW,
    GROUPS,
    TEST,
    TOPIC,
    TOPIC_WORDS,
    TRAIN,
    X,
    classifier,
    dialogues,
    pages,
    some,
)

TEXTS, LABELS, THREADS = dialogues(0)
NEW, NEW_LABELS, NEW_THREADS = dialogues(1, 60)


class Thesaurus(BaseEstimator):
    """A text model that knows which words share a topic."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        counts = [[sum(map(text.count, words)) for words in TOPIC_WORDS.values()] for text in X]
        return np.column_stack([counts, np.ones(len(X))])

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


@cache
def fitted(context, target="topic", draw=0):
    return classifier(context=context).fit(TEXTS, some(LABELS[target], 12, draw), groups=THREADS)


def accuracy(context, target):
    groups = NEW_THREADS if context else None
    fits = (fitted(context, target, draw) for draw in range(3))
    return np.mean([clf.score(NEW, NEW_LABELS[target], groups=groups) for clf in fits])


@pytest.mark.parametrize("context", ["before", "all"])
def test_context_places_rows_that_say_nothing_and_the_report_shows_it(context):
    assert accuracy(None, "topic") < 0.6 < 0.83 < accuracy(context, "topic")
    report = {entry["name"]: entry for entry in fitted(context).report_}
    assert report["blend"]["accuracy"] > report["blend without context"]["accuracy"] + 0.1


@pytest.mark.parametrize("context", ["before", "all"])
def test_a_task_that_needs_no_context_loses_nothing(context):
    assert accuracy(context, "mood") > accuracy(None, "mood") - 0.03 > 0.85


@pytest.mark.parametrize("seed", range(5))
def test_under_before_an_answer_depends_on_no_later_row_and_no_other_group(seed):
    rng, clf = np.random.default_rng(seed), fitted("before")
    rows, ids = rng.choice(NEW, 30), rng.choice(np.array(["a", "b", "c", None]), 30)
    for method in (clf.decision_function, clf.predict_proba, clf.score_samples):
        together = method(rows, groups=ids)
        for row in range(30):
            own = [i for i in range(row + 1) if i == row or (ids[row] and ids[i] == ids[row])]
            assert_allclose(together[row], method(rows[own], groups=ids[own])[-1], atol=1e-5)


def test_under_all_later_rows_count():
    def backwards(context, draw):
        y = some(LABELS["topic"][::-1], 12, draw)
        clf = classifier(context=context).fit(TEXTS[::-1], y, groups=THREADS)
        return clf.score(NEW[::-1], NEW_LABELS["topic"][::-1], groups=NEW_THREADS)

    assert backwards("before", 0) < 0.65
    assert np.mean([backwards("all", draw) for draw in range(2)]) > 0.8


def test_with_no_groups_it_warns_and_reads_rows_alone():
    with pytest.warns(UserWarning, match="no groups came"):
        alone = fitted("before").predict_proba(NEW)
    assert_allclose(alone, fitted(None).predict_proba(NEW), atol=0.02)
    assert_allclose(alone, fitted("before").predict_proba(NEW, groups=[None] * len(NEW)))


def test_groups_that_span_chunks_are_read_whole():
    n_copies = 75  # 18,000 rows, of which 16,384 are read at once
    rows = np.argsort(np.arange(n_copies * len(NEW)) % 4, kind="stable")  # all first rows first
    expected = fitted("all").predict_proba(NEW, groups=NEW_THREADS)[rows % len(NEW)]
    found = fitted("all").predict_proba(NEW[rows % len(NEW)], groups=rows // 4)
    assert_allclose(found, expected, atol=1e-5)


def test_context_beside_pairs():
    pairs, (texts, labels, threads) = SimilarPairs.from_groups(TEXTS, THREADS), dialogues(2, 40)
    in_own_threads = classifier(context="before").fit(
        texts, some(labels["topic"], 12), groups=threads, pairs=pairs
    )
    y = some(LABELS["topic"], 12)
    found_in_pairs = classifier(context="before").fit(TEXTS[y != None], y[y != None], pairs=pairs)  # noqa: E711
    for clf in (in_own_threads, found_in_pairs):
        assert clf.score(NEW, NEW_LABELS["topic"], groups=NEW_THREADS) > 0.8


@pytest.mark.parametrize("scoring", [None, top_k_scorer(1)])
def test_a_search_over_context_does_not_pool_the_candidate_without(scoring, tmp_path):
    if scoring is None and sklearn.__version__.startswith("1.6"):
        pytest.skip("a search does not route groups to a Pipeline's own score")
    grid = {"fewshotclassifier__context": [None, "before"]}
    pipe = make_pipeline(FunctionTransformer(), classifier(memory=tmp_path))
    search = GridSearchCV(pipe, grid, scoring=scoring, cv=GroupKFold(2))
    with config_context(enable_metadata_routing=True):
        search.fit(TEXTS, some(LABELS["topic"], 30), groups=THREADS)
        assert (
            np.mean(search.best_estimator_.predict(NEW, groups=NEW_THREADS) == NEW_LABELS["topic"])
            > 0.8
        )
    without, with_context = search.cv_results_["mean_test_score"]
    assert with_context > without + 0.15


def test_a_pipeline_with_routing_off_fits_and_predicts_in_context():
    pipe = make_pipeline(FunctionTransformer(), classifier(context="before"))
    pipe.fit(TEXTS, some(LABELS["topic"], 12), fewshotclassifier__groups=THREADS)
    expected = fitted("before").predict(NEW, groups=NEW_THREADS)
    assert_array_equal(pipe.predict(NEW, groups=NEW_THREADS), expected)


@pytest.mark.parametrize("form", [pd.DataFrame, lambda X: X.reshape(-1, 1, 26)])
def test_context_for_tables_and_signals(form):
    noisy = form(X + 1.5 * np.random.default_rng(0).normal(size=X.shape).astype(np.float32))
    y = some(TOPIC[TRAIN], 10)
    clf = classifier(context="all").fit(noisy[TRAIN], y, groups=GROUPS[TRAIN])
    alone = clf.score(noisy[TEST], TOPIC[TEST], groups=[None] * 400)
    assert clf.score(noisy[TEST], TOPIC[TEST], groups=GROUPS[TEST]) > alone + 0.1


def test_pooled_probabilities_are_calibrated():
    gaps = []
    for seed in range(6):
        rows, labels, groups = pages(seed)
        rows += 2 * np.random.default_rng(seed).normal(size=rows.shape)
        y = labels["topic"]
        clf = classifier().fit(rows[TRAIN], some(y[TRAIN], 25), groups=groups[TRAIN])
        pooled = clf.predict_proba(rows[TEST], groups=groups[TEST])
        gaps.append(pooled.max(axis=1).mean() - np.mean(pooled.argmax(axis=1) == y[TEST]))
    assert abs(np.mean(gaps)) < 0.08


def test_the_head_learns_what_class_means_cannot():
    """The classes differ along a direction in which the rows hardly vary."""
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    shared = rng.normal(size=(1200, 1))
    rows = shared + 0.1 * rng.normal(size=(1200, 2)) + 0.3 * y[:, None] * [1, 0]
    clf = classifier().fit(rows[:600], y[:600], groups=np.arange(600) // 2)
    report = {entry["name"]: entry["accuracy"] for entry in clf.report_}
    assert report["head"] > report["input"] + 0.15
    assert clf.score(rows[600:], y[600:]) > 0.8


def test_a_distilled_model_keeps_what_its_teacher_knew_and_is_saved_without_it():
    """Each text has one word of its topic, and the labels show one word in four."""
    words = [(topic, word) for topic, own in TOPIC_WORDS.items() for word in own]
    topics, texts = np.array(
        [(t, f"{word} no{i}") for i in range(20) for t, word in words], object
    ).T
    y = np.where(np.isin(np.arange(240), np.arange(0, 60, 4)), topics, None)
    groups = np.random.default_rng(0).permutation(240) // 2
    assert classifier().fit(texts, y, groups=groups).score(texts, topics) < 0.7
    clf = classifier(pretrained=Thesaurus(), distill=True).fit(texts, y, groups=groups)
    data = pickle.dumps(clf)
    assert b"Thesaurus" not in data
    assert isinstance(clf.pretrained, Thesaurus)
    assert not [entry for entry in clf.report_ if "pretrained" in entry["name"]]
    assert pickle.loads(data).score(texts, topics) > 0.9
    with pytest.raises(ValueError, match="set pretrained"):
        clone(pickle.loads(data)).fit(texts, y, groups=groups)


def test_pictures_cannot_be_distilled():
    with pytest.raises(ValueError, match="distill=True is for texts and tables"):
        classifier(pretrained=FunctionTransformer(), distill=True).fit(X[TRAIN, None], FEW)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("model", [Thesaurus(), HashingVectorizer(n_features=256)])
def test_a_text_model_reads_the_text_columns_and_the_others_stay(frame, model):
    texts, labels, _ = dialogues(0, 400, length=1)
    size = np.arange(400) % 2
    table = frame({"size": size + 0.01 * np.sin(np.arange(400)), "body": list(texts)})
    y = np.char.add(labels["topic"], size.astype(str))
    clf = classifier(pretrained=model).fit(
        table[:300], some(y[:300], 10), groups=np.arange(300) // 2
    )
    assert clf.column_kinds_ == {"size": "number", "body": "text"}
    assert pickle.loads(pickle.dumps(clf)).score(table[300:], y[300:]) > 0.7  # either alone: 0.5


def test_a_text_model_needs_a_text_column():
    table = pd.DataFrame({"size": X[TRAIN, 0], "shop": 400 * ["a", "b"]})
    with pytest.raises(ValueError, match="text columns of a table, but X has none"):
        classifier(pretrained=Thesaurus()).fit(table, FEW, groups=GROUPS[TRAIN])
