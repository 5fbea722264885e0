"""Descriptions in place of labels, and several labels a row."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from tests.few_shot.data import classifier, dialogues, some
from tests.few_shot.test_context import Thesaurus

TEXTS, LABELS, THREADS = dialogues(0)
NEW, NEW_LABELS, NEW_THREADS = dialogues(1, 60)
NAMES = {"billing": "an invoice", "login": ["password", "locked out"], "shipping": "my parcel"}
FIRST = NEW[::4], NEW_LABELS["topic"][::4]


def test_names_alone_classify_and_the_report_has_no_accuracy():
    clf = classifier(descriptions=NAMES).fit(TEXTS, None, groups=THREADS)
    assert clf.classes_.tolist() == list(NAMES)
    has_no_name = [
        not any(w in t for w in ("invoice", "password", "locked", "parcel")) for t in FIRST[0]
    ]
    assert clf.score(FIRST[0][has_no_name], FIRST[1][has_no_name]) > 0.9
    assert all(np.isnan([e["accuracy"], e["low"], e["high"]]).all() for e in clf.report_)
    assert len(clf.held_out_.rows) == 0
    all_missing = classifier(descriptions=NAMES).fit(TEXTS, [None] * 600, groups=THREADS)
    assert_allclose(all_missing.predict_proba(NEW), clf.predict_proba(NEW))
    assert b"locked out" not in pickle.dumps(clf.__getstate__()["fitted"])


def test_misleading_names_do_no_harm_beside_labels():
    swapped = dict(zip(NAMES, np.roll(["invoice", "password", "parcel"], 1).tolist(), strict=True))
    y = np.where(np.arange(600) % 20 == 0, LABELS["topic"], None)
    assert classifier(descriptions=swapped).fit(TEXTS, y, groups=THREADS).score(*FIRST) > 0.95


def test_a_class_may_have_only_labels_or_only_a_description():
    y = np.where((np.arange(600) % 20 == 0) & (LABELS["topic"] != "login"), LABELS["topic"], None)
    clf = classifier(descriptions={"login": "password"}).fit(TEXTS, y, groups=THREADS)
    assert clf.classes_.tolist() == list(NAMES)
    assert clf.score(*FIRST) > 0.9


def test_descriptions_for_a_table_go_through_its_text_model():
    table = pd.DataFrame({"body": TEXTS, "size": np.arange(600) % 7})
    clf = classifier(descriptions=NAMES, pretrained=Thesaurus()).fit(table, None, groups=THREADS)
    assert clf.score(table[::4], LABELS["topic"][::4]) > 0.95


@pytest.mark.parametrize(
    ("descriptions", "words"),
    [
        ({"billing": ""}, r"descriptions\['billing'\] must be a phrase"),
        ({"billing": []}, "must be a phrase"),
        ({"billing": None}, "must be a phrase"),
        ({1: "invoice"}, "strings for both or numbers for both"),
    ],
)
def test_bad_descriptions_are_named(descriptions, words):
    with pytest.raises(ValueError, match=words):
        classifier(descriptions=descriptions).fit(TEXTS, some(LABELS["topic"], 2), groups=THREADS)


def test_a_key_that_is_spelled_unlike_its_label_is_refused():
    clf = classifier(descriptions={"Billing": "invoice"})
    with pytest.raises(ValueError, match="both 'billing' and 'Billing'"):
        clf.fit(TEXTS, some(LABELS["topic"], 2), groups=THREADS)


def tags(labels):
    """The topic, which only context shows, and "angry". Shipping has no tag."""
    pairs = zip(labels["topic"], labels["mood"], strict=True)
    return [[str(tag) for tag in pair if tag not in ("shipping", "glad")] for pair in pairs]


TAGS = [own if row % 5 == 0 else None for row, own in enumerate(tags(LABELS))]
BINARIZER = MultiLabelBinarizer().fit(tags(LABELS))
MATRIX = np.where(np.arange(600)[:, None] % 5 == 0, BINARIZER.transform(tags(LABELS)), np.nan)


@cache
def tagger():
    return classifier(context="before").fit(TEXTS, TAGS, groups=THREADS)


def test_several_labels_a_row():
    clf, truth = tagger(), BINARIZER.transform(tags(NEW_LABELS))
    predicted = clf.predict(NEW, groups=NEW_THREADS)
    assert clf.classes_.tolist() == ["angry", "billing", "login"]
    assert_array_equal(predicted, clf.decision_function(NEW, groups=NEW_THREADS) > 0)
    assert np.mean(abs(clf.predict_proba(NEW, groups=NEW_THREADS) - truth)) < 0.25
    expected = f1_score(truth, predicted, average="micro")
    assert expected > 0.8
    for y in (truth, tags(NEW_LABELS)):
        assert clf.score(NEW, y, groups=NEW_THREADS) == pytest.approx(expected)
    assert clf.report_[-1]["accuracy"] == pytest.approx(expected, abs=0.1)
    assert_array_equal(clf.held_out_.labels, MATRIX[::5])
    assert_array_equal(pickle.loads(pickle.dumps(clf)).predict(NEW, groups=NEW_THREADS), predicted)
    answers = clf.predict_or_abstain(NEW, 0.7, groups=NEW_THREADS)
    assert np.mean([a == sorted(t) for a, t in zip(answers, tags(NEW_LABELS), strict=True)]) > 0.7


@pytest.mark.parametrize(
    "y",
    [
        [own if own is None else set(own) for own in TAGS],
        [own[0] if own and len(own) == 1 else own for own in TAGS],
        [own if own is None else (*own, *own, "") for own in TAGS],
        pd.Series([np.nan if own is None else np.array(own) for own in TAGS]),
        pl.Series(TAGS),
        MATRIX,
        MATRIX.tolist(),
        [None if row[0] != row[0] else [bool(v) for v in row] for row in MATRIX],
        pd.DataFrame(MATRIX).astype("Int64"),
    ],
    ids=lambda y: type(y).__name__,
)
def test_every_spelling_of_several_labels(y):
    clf = classifier(context="before").fit(TEXTS, y, groups=THREADS)
    assert_allclose(*(c.predict_proba(NEW, groups=NEW_THREADS) for c in (clf, tagger())))


def test_several_labels_from_a_sparse_matrix_and_distilled():
    clf = classifier(pretrained=Thesaurus(), distill=True)
    pairs = TEXTS[::2], TEXTS[1::2]
    clf.fit(TEXTS[::20], sparse.csr_array(MATRIX[::20]), pairs=pairs)
    tags_matrix = BINARIZER.transform(tags(NEW_LABELS))[::4]
    assert clf.score(NEW[::4], tags_matrix) > 0.75
    with pytest.raises(ValueError, match="2 columns, but there are 3 classes"):
        clf.score(NEW[::4], tags_matrix[:, :2])
    with pytest.raises(ValueError, match="fitted on several labels a row"):
        clf.score(NEW, np.arange(240) % 3)


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ({"billing": 1}, "holds a dict"),
        ('["billing", "login"]', "spells a list"),
        ("['billing']", "spells a list"),
        ("[1, 2]", "spells a list"),
        ("[]", "spells a list"),
        ([["billing"], "login"], "list within a list"),
    ],
)
def test_other_forms_get_a_message_that_shows_the_right_one(cell, words):
    with pytest.raises(ValueError, match=rf"{words}.*\['billing', 'login'\]"):
        classifier().fit(TEXTS, [cell, *LABELS["topic"][1:]], groups=THREADS)


@pytest.mark.parametrize(
    ("change", "words"), [(2, "must hold 0 or 1"), (np.nan, "Row 0 of y is partly missing")]
)
def test_a_bad_matrix_is_named(change, words):
    y = MATRIX.copy()
    y[0, 1] = change
    with pytest.raises(ValueError, match=words):
        classifier().fit(TEXTS, y, groups=THREADS)


def test_a_label_in_brackets_is_a_label():
    y = [label and f"[{label}]" for label in some(LABELS["mood"], 2)]
    assert classifier().fit(TEXTS, y, groups=THREADS).classes_.tolist() == ["[angry]", "[glad]"]


MOODS = pd.get_dummies(some(LABELS["mood"], 4), dtype=float)[["glad", "angry"]]
ONE_HOT = pd.get_dummies(some(LABELS["topic"], 5), dtype=float)[["shipping", "billing", "login"]]
MOODS, ONE_HOT = (frame.where(frame.any(axis=1)) for frame in (MOODS, ONE_HOT))


@pytest.mark.parametrize(
    "y", [ONE_HOT.to_numpy(), MOODS, [label and [label] for label in some(LABELS["topic"], 5)]]
)
def test_where_each_labelled_row_has_one_class_so_does_each_answer(y):
    clf = classifier().fit(TEXTS, y, groups=THREADS)
    predicted = pickle.loads(pickle.dumps(clf)).predict(NEW)
    assert_array_equal(predicted.sum(axis=1), 1)
    assert_array_equal(predicted, clf.decision_function(NEW) > 0)
    assert_array_equal(predicted.argmax(axis=1), clf.predict_proba(NEW).argmax(axis=1))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_columns_of_y_keep_their_names_and_their_order(frame):
    clf = classifier().fit(TEXTS, frame(ONE_HOT.to_dict("list")), groups=THREADS)
    assert clf.classes_.tolist() == ["shipping", "billing", "login"]
    expected = np.mean(clf.classes_[clf.predict(FIRST[0]).argmax(axis=1)] == FIRST[1])
    truth = pd.get_dummies(FIRST[1], dtype=int)
    for y in (truth, truth[clf.classes_].to_numpy(), pd.Series([[label] for label in FIRST[1]])):
        assert clf.score(FIRST[0], y) == pytest.approx(expected)
    assert expected > 0.8
    with pytest.raises(ValueError, match="Give its columns those names"):
        clf.score(FIRST[0], truth.rename(columns={"login": "access"}))


def test_a_column_with_no_label_is_never_the_answer():
    y = ONE_HOT.assign(other=0 * ONE_HOT.login)
    assert not classifier().fit(TEXTS, y, groups=THREADS).predict(NEW)[:, -1].any()
