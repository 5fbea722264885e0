"""The report is from rows that no part of the fit has seen, and its interval counts groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import accuracy_score, f1_score

from sklearn_curl import SimilarPairs
from tests.few_shot.data import (
    FEW,
    GROUPS,
    KNOWN,
    LABELS,
    TOPIC,
    TRAIN,
    X,
    classifier,
    few,
    fitted,
    pages,
    quick,
)


def memorable(seed, n_groups=240):
    """Half of the rows name the class. The others can be placed only by memorising their group."""
    rng, groups = np.random.default_rng(seed), np.arange(4 * n_groups) // 4
    y = rng.integers(3, size=n_groups)[groups]
    words = ["".join(rng.choice(list("bcdfghjklm"), 8)) for _ in groups]
    hints = np.where(np.arange(len(y)) % 2, "", np.array(["red", "blue", "pink"])[y])
    return np.array([f"{w} {w} {hint}" for w, hint in zip(words, hints, strict=True)]), y, groups


def test_an_embedder_that_memorises_its_groups_does_not_lift_the_report():
    excess = []
    for seed in range(3):
        texts, y, groups = memorable(seed)
        given = np.where(np.arange(480) % 3 == 0, y[:480], np.nan)
        clf = classifier(embedder=quick(n_components=32, max_epochs=15))
        clf.fit(texts[:480], given, groups=groups[:480])
        true = clf.score(texts[480:], y[480:])
        assert clf.score(texts[:480], y[:480]) > true + 0.15  # so there is something to flatter
        excess.append(clf.performance_.accuracy - true)
        held = clf.held_out_
        has_no_hint = held.rows % 2 == 1
        assert np.mean((held.predictions == held.labels)[has_no_hint]) < 0.55  # a third is chance
    assert np.mean(excess) < 0.08


@pytest.mark.parametrize("n_each", [2, 5])
def test_the_interval_holds_with_few_labels(n_each):
    holds, errors = [], []
    for seed in range(8):
        rows, labels, groups = pages(seed)
        rows += 1.5 * np.random.default_rng(seed).normal(size=rows.shape)
        y = labels["topic"]
        clf = classifier().fit(rows[TRAIN], few(y, n_each), groups=groups[TRAIN])
        blend, true = clf.report_[-1], clf.score(rows[800:], y[800:])
        holds.append(blend["low"] <= true <= blend["high"])
        errors.append(blend["accuracy"] - true)
    assert sum(holds) >= 6
    assert abs(np.mean(errors)) < 0.12


def test_shuffled_labels_do_not_look_learned():
    above = []
    for seed in range(6):
        y = np.where(
            np.arange(800) % 9 == 0, np.random.default_rng(seed).permutation(TOPIC[TRAIN]), np.nan
        )
        blend = classifier().fit(X[TRAIN], y, groups=GROUPS[TRAIN]).report_[-1]
        largest = np.bincount(y[::9].astype(int)).max() / len(y[::9])
        above.append(blend["low"] > largest)
    assert sum(above) <= 1


def test_copies_of_a_row_share_a_fold():
    rng = np.random.default_rng(0)
    rows, y = np.tile(rng.normal(size=(60, 80)), (3, 1)), np.tile(rng.integers(3, size=60), 3)
    clf = classifier().fit(rows, y, groups=rng.permutation(180) // 2)
    assert max(entry["accuracy"] for entry in clf.report_) < 0.55


def test_held_out_has_the_labelled_rows_and_nearly_gives_the_reported_accuracy():
    held, blend = fitted().held_out_, fitted().report_[-1]
    assert_array_equal(held.rows, KNOWN)
    assert_array_equal(held.labels, FEW[KNOWN])
    assert_allclose(held.probabilities.sum(axis=1), 1, atol=1e-5)
    is_right = fitted().classes_[held.probabilities.argmax(axis=1)] == held.labels
    assert_array_equal(held.predictions == held.labels, is_right)
    assert accuracy_score(held.labels, held.predictions) == is_right.mean()
    assert is_right.mean() <= blend["accuracy"] < is_right.mean() + 0.05
    assert blend["low"] < blend["accuracy"] <= blend["high"]


def test_held_out_predictions_of_several_labels_give_the_reported_f1():
    Y = np.column_stack([TOPIC < 2, TOPIC % 2, LABELS["kind"] == 0])[TRAIN].astype(float)
    Y[np.arange(800) % 5 > 0] = np.nan
    clf = classifier().fit(X[TRAIN], Y, groups=GROUPS[TRAIN])
    f1 = f1_score(clf.held_out_.labels, clf.held_out_.predictions, average="micro")
    assert f1 <= clf.report_[-1]["accuracy"] < f1 + 0.03


def test_held_out_predictions_are_missing_where_no_label_could_be_held_out():
    held = classifier().fit(X[TRAIN], few(TOPIC, 1), groups=GROUPS[TRAIN]).held_out_
    assert held.predictions.tolist() == [None] * 6


def test_held_out_finds_wrong_labels():
    y = np.where(np.arange(800) % 8 == 0, TOPIC[TRAIN], np.nan)
    wrong = np.arange(0, 800, 80)
    y[wrong] = (y[wrong] + 1) % 6
    held = classifier().fit(X[TRAIN], y, groups=GROUPS[TRAIN]).held_out_
    of_label = held.probabilities[np.arange(100), held.labels.astype(int)]
    assert np.isin(held.rows[np.argsort(of_label)[:10]], wrong).sum() >= 8


def test_too_few_groups_for_halves_give_no_figures():
    pairs = SimilarPairs.from_groups(
        X[TRAIN], np.where(np.isin(GROUPS[TRAIN], [0, 1, 2]), GROUPS[TRAIN], np.nan)
    )
    with pytest.warns(UserWarning, match=r"too few groups.*are NaN"):
        clf = classifier().fit(X[TRAIN][::2], TOPIC[TRAIN][::2], pairs=pairs)
    assert np.isnan([entry["accuracy"] for entry in clf.report_]).all()
