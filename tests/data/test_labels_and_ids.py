"""Labels, ids and row numbers that would be misread in silence."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from sklearn_curl import MeanClassifier, SimilarPairs, suggest_rows
from sklearn_curl.metrics import top_k_scorer
from tests.few_shot.data import FEW, GROUPS, PAIRS, TOPIC, TRAIN, X, classifier, fitted, quick

ROWS, IDS = X[TRAIN], GROUPS[TRAIN]


@pytest.mark.parametrize("mark", [-1, -999, "NA", " n/a", "Unknown"])
def test_a_mark_for_no_label_is_refused(mark):
    y = [mark if np.isnan(label) else type(mark)(int(label)) for label in FEW]
    with pytest.raises(ValueError, match=f"96% of the rows have the label {mark!r}.*with None"):
        MeanClassifier().fit(ROWS, y)
    with pytest.raises(ValueError, match="96% of the rows"):
        classifier().fit(ROWS, y, groups=IDS)


@pytest.mark.parametrize("mark", [-1, -100, "nan"])
def test_a_code_for_no_label_is_refused_in_a_few_rows_too(mark):
    y = [type(mark)(label) if row % 10 else mark for row, label in enumerate(TOPIC[TRAIN].tolist())]
    with pytest.raises(ValueError, match="10% of the rows"):
        classifier().fit(ROWS, y, groups=IDS)
    with pytest.raises(ValueError, match="10% of the rows"):
        fitted().score(ROWS, y)


def test_minus_one_is_a_class_where_it_cannot_mean_no_label():
    assert MeanClassifier().fit(ROWS, np.where(TOPIC[TRAIN], -1, 1)).classes_.tolist() == [-1, 1]
    for y in (TOPIC[TRAIN] % 3 - 1, FEW - 1):  # signs; and beside NaN
        assert classifier().fit(ROWS, y, groups=IDS).classes_[0] == -1
    later = MeanClassifier().fit(ROWS, TOPIC[TRAIN]).partial_fit(ROWS[:2], [-1, -1])
    assert later.classes_[0] == -1


@pytest.mark.parametrize(
    "ids",
    [1e18 + IDS, (2**25 + IDS).astype("f4"), [None, *(1e16 + IDS[1:])], ["1.23457E+18"] * len(IDS)],
    ids=["float64", "float32", "objects", "spreadsheet"],
)
def test_ids_that_were_rounded_are_refused(ids):
    with pytest.raises(ValueError, match="may have been rounded"):
        fitted().predict(ROWS, groups=ids)


def test_labels_that_were_rounded_are_refused():
    with pytest.raises(ValueError, match="may have been rounded"):
        classifier().fit(ROWS, 1e17 + 16 * FEW, groups=IDS)


@pytest.mark.parametrize("blank", ["", " \t", "nan", "<NA>", b""])
def test_a_blank_id_is_no_id(blank):
    ids, missing = ([f"T{i}" if i < 150 else mark for i in IDS] for mark in (blank, None))
    assert "150 groups" in repr(SimilarPairs.from_groups(ROWS, ids))
    assert "150 groups" in repr(SimilarPairs.from_groups(ROWS, np.array(ids)))
    answers = (fitted().predict_proba(ROWS, groups=given) for given in (ids, missing))
    np.testing.assert_array_equal(*answers)


@pytest.mark.parametrize("mark", [-1, -999.0, "unknown"])
def test_an_id_for_no_group_is_refused(mark):
    with pytest.raises(ValueError, match=f"the id {mark!r} in 200 rows"):
        SimilarPairs.from_groups(ROWS, [type(mark)(i) if i < 150 else mark for i in IDS.tolist()])


def test_minus_one_is_an_id_among_groups_of_its_size():
    assert "200 groups" in repr(SimilarPairs.from_groups(ROWS, IDS - 1))


@pytest.mark.parametrize("kind", [int, float, "Int64"])
def test_flags_of_zero_and_one_are_not_taken_for_positions(kind):
    flags = pd.Series(IDS % 2).astype(kind)
    for suggest in (suggest_rows, fitted().suggest_rows):
        with pytest.raises(ValueError, match="exclude has a 0 or 1 for each row"):
            suggest(ROWS, 3, exclude=flags)


def test_nullable_integers_are_row_numbers():
    edges = pd.DataFrame({"a": [0, 2], "b": [1, 3]}, dtype="Int64")
    assert "2 pairs" in repr(SimilarPairs.from_edges(np.eye(4), edges))


def test_columns_of_pyarrow():
    arrow = pytest.importorskip("pyarrow")
    texts, ids = (
        arrow.chunked_array([["a b", "a c"], ["d e", "d f"]]),
        arrow.chunked_array([[0, 0], [1, 1]]),
    )
    assert quick().fit_transform(texts, groups=ids).shape == (4, 6)


def test_a_scorer_skips_missing_labels_through_a_search_and_a_pipeline():
    halves = [(np.arange(0, 800, 8), np.arange(4, 800, 8))]
    search = GridSearchCV(classifier(), {"random_state": [0]}, cv=halves).fit(
        ROWS, FEW, pairs=PAIRS
    )
    expected = search.best_estimator_.score(ROWS, FEW)
    for wrapped in (search, make_pipeline(FrozenEstimator(search))):
        assert top_k_scorer(1)(wrapped, ROWS, FEW) == pytest.approx(expected)


def test_a_frozen_embedder_checks_the_names_of_the_columns():
    table = pd.DataFrame(ROWS).add_prefix("c")
    frozen = FrozenEstimator(quick().fit(table, groups=IDS))
    with pytest.raises(ValueError, match="feature names should match"):
        classifier(embedder=frozen).fit(table.iloc[:, ::-1], FEW, groups=IDS)
