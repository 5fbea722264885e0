"""suggest_rows covers the classes, and leaves out what has a label."""

import numpy as np
import pytest
from scipy import sparse

from sklearn_curl import suggest_rows


def blobs(seed):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(8), [200, 100, 40, 40, 20, 20, 10, 10])
    return np.eye(8)[y] + 0.03 * rng.normal(size=(len(y), 8)), y


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(3))
def test_suggested_rows_cover_the_classes_largest_first(seed, container):
    Z, y = blobs(seed)
    rows = suggest_rows(container(Z), 8, groups=np.arange(len(y)) // 2, random_state=seed)
    assert sorted(y[rows]) == list(range(8))
    assert y[rows[:2]].tolist() == [0, 1]


def test_a_second_call_fills_the_gaps():
    Z, y = blobs(0)
    labelled = [0, 200, 300, 340]
    assert sorted(y[suggest_rows(Z, 4, exclude=labelled, random_state=0)]) == [4, 5, 6, 7]
    as_mask = np.isin(np.arange(len(y)), labelled)
    assert sorted(y[suggest_rows(Z, 4, exclude=as_mask, random_state=0)]) == [4, 5, 6, 7]


def test_equal_rows_still_give_distinct_rows_of_distinct_groups():
    groups = np.arange(20) // 2
    rows = suggest_rows(np.ones((20, 3)), 9, groups=groups, exclude=[0], random_state=0)
    assert sorted(groups[rows]) == list(range(1, 10))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"n": 5}, "only 4 rows"), ({"n": 0}, "n == 0"), ({"n": 1, "exclude": [4]}, "from 0 to 3")],
)
def test_bad_requests_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        suggest_rows(np.eye(4), **arguments)
