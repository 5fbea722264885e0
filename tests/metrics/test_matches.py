"""nearest_matches and the measures of retrieval, against brute force and scikit-learn."""

import pickle
import tracemalloc
from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import ndcg_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import FunctionTransformer

from sklearn_curl.metrics import nearest_matches, retrieval_score, retrieval_scorer


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_rows", "n_candidates", "k"),
    # The last two take several chunks of 4 million cosines.
    [(9, 7, 3), (9, 0, 2), (1, 4, 4), (2, 0, 1), (2300, 2200, 3), (2200, 0, 2)],
)
def test_margins_are_those_of_a_loop(n_rows, n_candidates, k, container):
    Z, pool = np.split(np.random.default_rng(0).normal(size=(n_rows + n_candidates, 3)), [n_rows])
    found = nearest_matches(container(Z), container(pool) if n_candidates else None, k=k)
    cosines = cosine_similarity(Z, pool if n_candidates else Z)
    if not n_candidates:
        np.fill_diagonal(cosines, -np.inf)
    for i, place in product(range(0, n_rows, 1 + n_rows // 50), range(k)):
        j = np.argsort(-cosines[i])[place]
        rivals = np.delete(cosines[i], j), np.delete(cosines[:, j], i)
        margin = sum(cosines[i, j] - side.max() for side in rivals if np.isfinite(side).any())
        assert found.indices[i, place] == j
        assert_allclose([found.cosines[i, place], found.margins[i, place]], [cosines[i, j], margin])


def test_memory_is_bounded():
    Z = np.random.default_rng(0).normal(size=(8000, 4)).astype(np.float32)
    tracemalloc.start()
    nearest_matches(Z)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 8000**2 / 4


@pytest.mark.parametrize("k", [1, 3, 10])
@pytest.mark.parametrize("seed", range(3))
def test_ndcg_and_mrr_with_ties(seed, k):
    rng = np.random.default_rng(seed)
    Z, pool = rng.normal(size=(4, 3)), rng.normal(size=(3, 3))[rng.integers(3, size=6)]
    ids, pool_ids = np.arange(4) % 2, np.arange(6) % 2
    cosines, relevant = cosine_similarity(Z, pool).round(9), ids[:, None] == pool_ids
    among = {"k": k, "candidates": pool, "candidate_groups": pool_ids}
    expected = ndcg_score(relevant, cosines, k=k)
    assert retrieval_score(Z, ids, measure="ndcg", **among) == pytest.approx(expected)
    ranks = [
        1 + np.argmax(is_partner[order][np.argsort(-row[order], kind="stable")])
        for row, is_partner in zip(cosines, relevant, strict=True)
        for order in map(list, permutations(range(6)))
    ]
    expected = np.mean([(rank <= k) / rank for rank in ranks])
    assert retrieval_score(Z, ids, measure="mrr", **among) == pytest.approx(expected)


def test_a_scorer_keeps_its_measure_and_a_row_is_not_its_own_partner():
    Z, ids = [[1, 0], [0, 1], [1, 0.1], [-1, 0]], [0, 0, None, None]
    scorer = pickle.loads(pickle.dumps(retrieval_scorer(3, measure="ndcg")))
    assert repr(scorer) == "retrieval_scorer(3, measure='ndcg')"
    second, third = 1 / np.log2([3, 4])
    expected = (second + (second + third) / 2) / 2
    assert scorer(FunctionTransformer(), Z, ids) == pytest.approx(expected)
    with pytest.raises(ValueError, match="measure must be 'recall', 'mrr', 'ndcg'"):
        retrieval_scorer(measure="map")
