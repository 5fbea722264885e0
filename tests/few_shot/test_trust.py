"""Abstaining, explaining, and choosing the rows to label."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logit
from sklearn.preprocessing import FunctionTransformer

from sklearn_curl.plotting import AbstentionDisplay
from tests.few_shot import test_context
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
    few,
    fitted,
    quick,
    some,
)
from tests.steps import no_training

TEXTS, LABELS, THREADS = dialogues(0)
NEW, NEW_LABELS, NEW_THREADS = dialogues(1, 200)


@cache
def router():
    """Only one row in four can be placed by itself."""
    return classifier().fit(TEXTS, some(LABELS["topic"], 60), groups=THREADS)


def test_abstaining_keeps_the_precision_and_answers_the_rows_that_it_can():
    answers = router().predict_or_abstain(NEW, 0.9)
    is_answered = ~pd.isna(answers)
    assert np.mean(answers[is_answered] == NEW_LABELS["topic"][is_answered]) > 0.87
    assert is_answered[::4].mean() > 0.85  # the furthest few are always declined
    pooled = router().predict_or_abstain(NEW, 0.9, groups=NEW_THREADS)
    assert np.mean(pooled == NEW_LABELS["topic"]) > 0.9


def test_empty_rows_get_no_answer_even_where_all_others_do():
    clf = test_context.fitted("before")
    answers = clf.predict_or_abstain([NEW[0], "", None, " "], 0.6, groups=[1, 1, 1, 1])
    assert answers.tolist() == [NEW_LABELS["topic"][0], None, None, None]


def test_rows_of_a_class_with_no_label_are_turned_away():
    y = np.where((TOPIC[TRAIN] < 4) & (np.arange(800) % 4 == 0), TOPIC[TRAIN], np.nan)
    answers = classifier().fit(X[TRAIN], y, groups=GROUPS[TRAIN]).predict_or_abstain(X[TEST], 0.9)
    assert pd.isna(answers[TOPIC[TEST] >= 4]).mean() > 0.7
    assert pd.isna(answers[TOPIC[TEST] < 4]).mean() < 0.1


def test_too_few_labels_for_a_precision_get_a_warning_and_no_answer():
    with pytest.warns(UserWarning, match=r"30 held-out labels cannot show.*about \d{3} labels"):
        assert set(fitted().predict_or_abstain(X[TEST], 0.99)) == {None}
    with pytest.raises(ValueError, match="precision == 90"):
        fitted().predict_or_abstain(X[TEST], 90)


def test_the_display_ends_at_the_held_out_accuracy():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    display = AbstentionDisplay.from_estimator(router())
    held = router().held_out_
    is_right = router().classes_[held.probabilities.argmax(axis=1)] == held.labels
    assert_allclose(display.line_.get_xydata()[-1], [100, 100 * is_right.mean()])
    assert (display.bound_.get_ydata() < display.line_.get_ydata()).all()
    pyplot.close(display.figure_)
    with pytest.raises(ValueError, match="No label was held out"):
        AbstentionDisplay.from_estimator(
            classifier().fit(X[TRAIN], few(TOPIC, 1), groups=GROUPS[TRAIN])
        )


def without(text, words):
    return " ".join(word for word in text.split() if word not in words)


def test_an_effect_is_that_of_plain_deletion_and_the_named_words_count_most():
    clf, texts, falls = router(), NEW[:80:4], []
    for text, named in zip(texts, clf.explain(texts, 3), strict=True):
        words = [word for word, _ in named]
        others = [word for word in text.split() if word not in words][:3]
        variants = [text, *(without(text, gone) for gone in ([words[0]], words, others))]
        probabilities = clf.predict_proba(variants)
        before, one, three, control = probabilities[:, probabilities[0].argmax()]
        assert named[0][1] == pytest.approx(logit(before) - logit(one), abs=1e-4)
        assert words[0] in TOPIC_WORDS[clf.predict([text])[0]]
        falls.append([before - three, before - control])
    assert np.mean(falls, axis=0)[0] > 0.4 + np.mean(falls, axis=0)[1]


@pytest.mark.parametrize("n_words", [300, 3000])
def test_the_reasons_are_found_in_a_long_text(n_words):
    clf, words = router(), [f"filler{i}x" for i in range(n_words)]
    words[7], words[n_words // 2], words[-1] = "invoice", "refund", "payment"
    text = " ".join(words)
    (named,) = clf.explain([text], 3)
    assert set(dict(named)) == {"invoice", "refund", "payment"}
    probabilities = clf.predict_proba([text, without(text, [named[0][0]])])
    before, after = logit(probabilities[:, probabilities[0].argmax()])
    assert named[0][1] == pytest.approx(before - after, abs=1e-4)


def test_the_work_of_explaining_grows_with_the_words_and_not_with_their_square():
    lengths, read = [], test_context.Thesaurus().transform
    spy = FunctionTransformer(lambda rows: lengths.extend(map(len, rows)) or read(rows))
    clf = classifier(embedder=quick(max_epochs=0), pretrained=spy)
    clf.fit(TEXTS[:120:4], LABELS["topic"][:120:4], groups=np.arange(30) // 2)
    work = []
    for n_words in (200, 2000):
        lengths.clear()
        clf.explain([" ".join(f"w{i:04}" for i in range(n_words))])
        work.append(sum(lengths))
    assert 0 < work[1] < 15 * work[0]


def test_in_context_a_word_of_an_earlier_row_can_be_the_reason():
    clf = test_context.fitted("before")
    first, second, _ = clf.explain(
        ["Invoice, refund payment", "thanks", "parcel"], groups=[0, 0, 0]
    )
    assert {first[0][0], second[0][0]} <= {"invoice", "refund", "payment"}
    assert "parcel" not in dict(second)
    assert clf.explain(["", None], groups=[0, 1]) == [[], []]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_table_is_explained_by_words_and_columns(frame):
    shop = np.array(["north", "south"])[np.arange(150) % 2]
    table = frame({"body": list(TEXTS[::4]), "shop": shop, "size": np.arange(150) % 7})
    for y, expected in [(shop, ["shop"]), (LABELS["topic"][::4], TOPIC_WORDS[LABELS["topic"][0]])]:
        clf = classifier().fit(table, some(y, 10), groups=np.arange(150) // 2)
        assert clf.explain(table[:1], 1)[0][0][0] in expected


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_vectors_are_explained_by_columns(form):
    y = np.arange(200) % 3
    rows = form(np.random.default_rng(0).random((200, 5)) / 4 + np.eye(5)[y])
    clf = classifier().fit(rows, some(y, 8), groups=np.arange(200) // 2)
    assert [named[0][0] for named in clf.explain(rows[:3], 1)] == [0, 1, 2]


def test_pictures_cannot_be_explained():
    clf = classifier().fit(X[TRAIN, None], FEW, groups=GROUPS[TRAIN])
    with pytest.raises(ValueError, match="names words or columns"):
        clf.explain(X[:1, None])


def test_the_file_holds_no_training_text():
    data = pickle.dumps(router())
    assert not [word for words in TOPIC_WORDS.values() for word in words if word.encode() in data]


def test_suggested_rows_find_the_classes_with_no_label_and_train_nothing():
    y = np.where(FEW < 3, FEW, np.nan)
    clf = classifier().fit(X[TRAIN], y, groups=GROUPS[TRAIN])
    with no_training():
        rows = clf.suggest_rows(X[TRAIN], 6, groups=GROUPS[TRAIN])
    assert {3, 4, 5} <= set(TOPIC[rows])
    rows = clf.suggest_rows(X[TRAIN], 185, groups=GROUPS[TRAIN])
    assert set(GROUPS[rows]) == set(range(200)) - set(GROUPS[TRAIN][~np.isnan(y)])
    assert sorted(clf.suggest_rows(X[:5], 3, exclude=[1, 3])) == [0, 2, 4]
    with pytest.raises(ValueError, match="only 185 groups"):
        clf.suggest_rows(X[TRAIN], 186, groups=GROUPS[TRAIN])
