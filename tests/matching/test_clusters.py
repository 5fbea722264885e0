"""Duplicates within one table."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score

from sklearn_curl import RecordMatcher
from tests.matching.people import EVERYONE, people, retyped


@cache
def entered(most):
    """Each person once or more, in random order."""
    rng = np.random.default_rng(most)
    ids = rng.permutation(np.repeat(np.arange(250), rng.integers(1, most + 1, 250)))
    return retyped(EVERYONE.iloc[ids], most), ids


@cache
def fitted(most):
    return RecordMatcher(random_state=0).fit(entered(most)[0])


@pytest.mark.parametrize("most", [2, 3, 6])
def test_it_finds_the_clusters_with_nothing_known(most):
    records, ids = entered(most)
    assert adjusted_rand_score(ids, fitted(most).cluster(records)) > 0.9


def test_names_that_are_new_to_the_fit_and_common_in_the_table_do_not_join_people():
    ids, abroad, rng = entered(6)[1], people(250, seed=1), np.random.default_rng(0)
    for name in ("last", "street", "city"):
        abroad[name] = rng.choice(abroad[name][:4], len(abroad))
    clusters = fitted(6).cluster(retyped(abroad.iloc[ids], 0))
    assert adjusted_rand_score(ids, clusters) > 0.7  # by the fit's weights alone, about 0.4


def test_a_table_with_no_duplicates_has_none():
    records, _ = entered(1)
    assert len(set(fitted(1).cluster(records))) >= len(records) - 2


def test_known_ids_teach_it_and_may_be_missing():
    records, ids = entered(6)
    matcher = RecordMatcher(random_state=0).fit(records, groups=np.where(ids < 12, ids, None))
    assert adjusted_rand_score(ids, matcher.cluster(records)) > 0.9
    assert matcher.report_[-1]["recall"] > 0.8


def test_ids_last_as_records_arrive():
    (records, ids), matcher = entered(6), fitted(6)
    first = 1000 + matcher.cluster(records[:500])
    known = pd.Series(first, dtype="Int64").reindex(records.index)
    second = matcher.cluster(records, known=known)
    assert_array_equal(second[:500], first)
    assert adjusted_rand_score(ids, second) > 0.88
    new = np.setdiff1d(second, first)
    assert_array_equal(new, first.max() + 1 + np.arange(len(new)))


def test_copies_join_unless_their_known_ids_differ():
    copies = EVERYONE.iloc[[0, 0, 0, 1, 1]]
    assert fitted(2).cluster(copies).tolist() == [0, 0, 0, 1, 1]
    assert fitted(2).cluster(copies, known=[None, 7, 3, None, None]).tolist() == [7, 7, 3, 8, 8]
    with pytest.raises(ValueError, match="whole numbers from 0 up"):
        fitted(2).cluster(copies, known=[-1, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("records", "ids"),
    [
        (["a b c"], [0]),
        (3 * ["ann lee"], [0, 0, 0]),
        (["aaa", "bbb"], [0, 1]),
        ([None, "", "ann"], [0, 1, 2]),
    ],
)
def test_records_that_have_no_candidates(records, ids):
    assert RecordMatcher().fit(records).cluster(records).tolist() == ids


def test_ids_as_y_are_not_ignored_in_silence():
    with pytest.raises(ValueError, match="as groups="):
        RecordMatcher().fit(["a", "b"], [0, 0])
