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
def test_a_mark_for_no_label_stays_a_class_and_gets_a_warning(mark):
    y = [mark if np.isnan(label) else type(mark)(int(label)) for label in FEW]
    with pytest.warns(UserWarning, match="770 of 800 labels are .*replace it with None"):
        assert mark in MeanClassifier().fit(ROWS, y).classes_
    with pytest.warns(UserWarning, match="770 of 800 labels are"):
        classifier().fit(ROWS, y, groups=IDS)


def test_signs_as_two_classes_are_no_mark():
    assert MeanClassifier().fit(ROWS, np.where(TOPIC[TRAIN], -1, 1)).classes_.tolist() == [-1, 1]


@pytest.mark.parametrize("ids", [1e18 + IDS, (2**25 + IDS).astype("f4"), [None, *(1e16 + IDS[1:])]])
def test_ids_that_a_float_rounds_get_a_warning(ids):
    with pytest.warns(UserWarning, match="may have been rounded"):
        fitted().predict(ROWS, groups=ids)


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
