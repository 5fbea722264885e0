"""Blocks, batches and negatives."""

import tracemalloc

import numpy as np
import pytest

from sklearn_curl import SimilarPairs
from sklearn_curl._data.graph import Edges, Groups
from sklearn_curl._training.sampler import Sampler


def allowed_blocks(layout):
    allowed = np.ones((len(layout.block), len(layout.sizes)), dtype=bool)
    allowed[tuple(layout.excluded)] = False
    return allowed


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("block_size", "k"), [(None, None), (None, 3), (1, 5), (4, 2)])
def test_batches_of_groups(seed, block_size, k):
    rng = np.random.default_rng(seed)
    sizes = [1, 2, 2, 70, *rng.integers(1, 9, 30)]
    ids = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    group_size = np.bincount(ids)[ids]
    sampler = Sampler(Groups.from_codes(ids), 64, block_size, k)
    batches = list(sampler.deal(seed))

    dealt = np.concatenate([rows for rows, _ in batches])
    assert (len(batches), len(dealt)) == (len(sampler), sampler.n_rows)
    assert set(dealt) == set(np.flatnonzero(group_size > 1))
    assert block_size or len(dealt) == len(set(dealt))
    for rows, layout in batches:
        blocks = np.split(rows, np.cumsum(layout.sizes)[:-1])
        for block in blocks:
            assert len(set(ids[block])) == 1
            assert 2 <= len(set(block)) == len(block) <= 16
            assert not block_size or len(block) == min(block_size + 1, group_size[block[0]])
        others = ids[rows][:, None] != ids[[block[0] for block in blocks]]
        np.testing.assert_array_equal(allowed_blocks(layout), others)
        if k:
            assert layout.negatives.shape == (len(rows), k)
            for allowed, drawn in zip(others, layout.negatives, strict=True):
                assert allowed[drawn].all()
                assert len(set(drawn)) == min(k, allowed.sum())


def test_the_seed_decides_the_order():
    sampler = Sampler(Groups.from_codes(np.arange(40) // 2), 40)
    first, again, other = (next(sampler.deal(seed))[0].tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_negatives_are_uniform_over_the_other_groups():
    ids, counts = np.arange(10) // 2, np.zeros((5, 5))
    sampler = Sampler(Groups.from_codes(ids), 10, None, 2)
    for seed in range(200):
        rows, layout = next(sampler.deal(seed))
        np.add.at(counts, (ids[rows][:, None], ids[rows[::2]][layout.negatives]), 1)
    np.testing.assert_allclose(counts, 200 * (1 - np.eye(5)), rtol=0.2)


@pytest.mark.parametrize("k", [None, 1])
def test_another_partner_of_the_anchor_is_no_negative(k):
    left, right = ["A", "A", "C", "E"], ["B1", "B2", "D", "F"]
    texts = np.array(left + right)
    for seed in range(10):
        rows, layout = next(Sampler(SimilarPairs(left, right).graph, 8, None, k).deal(seed))
        blocks = texts[rows].reshape(-1, 2)
        negatives = allowed_blocks(layout) if k is None else layout.negatives
        for anchor, chosen in zip(texts[rows], negatives, strict=True):
            if anchor == "A":
                assert set(blocks[chosen].ravel()) <= set("CDEF")
            assert len(blocks[chosen])


def test_edges_are_drawn_in_proportion_to_their_weights():
    weights = np.array([1.0, 0.0, 2.0, 5.0])
    sampler = Sampler(Edges(np.arange(8).reshape(4, 2), weights, np.arange(8)), 8)
    rows = np.concatenate([rows for seed in range(600) for rows, _ in sampler.deal(seed)])
    np.testing.assert_allclose(np.bincount(rows // 2) / len(rows), weights / 8, atol=0.02)


def test_pairs_of_huge_groups_are_not_enumerated():
    tracemalloc.start()
    next(Sampler(Groups.from_codes(np.arange(100_000) % 2), 1024).deal(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 100_000
