"""The parts of a fitted model: rounded tables, the threads of a pass, and the rows it has seen."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_curl._data.hashing import SeenRows
from sklearn_curl._model import model
from sklearn_curl._model.format import pack, unpack
from sklearn_curl._model.quantization import QuantizedTable
from tests.models.test_forward import untrained


@pytest.mark.parametrize("width", [1, 5, 7, 64])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_codes_are_laid_out_as_documented(bits, width):
    weights = np.random.default_rng(0).normal(size=(9, width)).astype(np.float32)
    weights[4] = 0
    table = QuantizedTable.of(weights, bits)
    n_bytes, expected = table.codes.shape[1], np.zeros_like(weights)
    for i, j in np.ndindex(weights.shape):
        code = int(table.codes[i, j % n_bytes]) >> (j // n_bytes * bits) & (2**bits - 1)
        expected[i, j] = (code - (2**bits - 1) / 2) * table.scales[i]
    assert n_bytes == np.ceil(width * bits / 8)
    assert_allclose(table.expand(), expected, rtol=1e-6)
    assert_allclose((expected * weights).sum(axis=1), (weights**2).sum(axis=1), rtol=1e-4)
    X = sparse.csr_array(np.random.default_rng(1).random((6, 9)).round().astype(np.float32))
    assert_allclose(table.product(X), X.toarray() @ expected, atol=1e-5)


@pytest.mark.parametrize(("bits", "error"), [(8, 1e-4), (4, 0.0125), (2, 0.14)])
def test_the_error_is_near_that_of_the_best_grid_for_normal_weights(bits, error):
    weights = np.random.default_rng(0).normal(size=(600, 512)).astype(np.float32)
    weights *= np.geomspace(1e-3, 1e3, 600, dtype=np.float32)[:, None]
    errors = (QuantizedTable.of(weights, bits).expand() - weights) ** 2
    assert (errors.sum(axis=1) / (weights**2).sum(axis=1)).mean() < error


def test_the_most_used_rows_of_a_two_bit_table_get_four():
    weights = np.random.default_rng(0).normal(size=(40, 64)).astype(np.float32)
    is_used = np.arange(40) % 4 == 1
    mixed = unpack(pack(QuantizedTable.of(weights, 2, is_used + 0.01)))
    assert_array_equal(mixed.expand()[is_used], QuantizedTable.of(weights, 4).expand()[is_used])
    is_coarse = (mixed.expand() == QuantizedTable.of(weights, 2).expand()).all(axis=1)
    assert is_coarse.sum() == 29
    assert_array_equal(mixed.expand(np.array([0, 1, 39])), mixed.expand()[[0, 1, 39]])


@pytest.mark.parametrize(("bits", "width"), [(8, 70), (4, 71), (2, 70)])
@pytest.mark.parametrize("n_rows", [1, 3, 3000])
def test_a_product_by_blocks_is_that_with_the_expanded_table(bits, width, n_rows):
    rng = np.random.default_rng(0)
    table = QuantizedTable.of(rng.standard_normal((40_000, width), "f4"), bits, rng.random(40_000))
    X = sparse.random_array((n_rows, 40_000), density=1e-3, dtype="f4", random_state=rng).tocsr()
    assert_allclose(table.product(X), X @ table.expand(), atol=1e-4)


def test_many_rows_are_spread_over_the_allowed_threads(monkeypatch):
    texts = [f"word{i % 97} word{i % 89}" for i in range(40_000)]
    embedder = untrained(weight_bits=4).fit(texts[:200], groups=np.arange(200) // 2)
    threads, forward = [], model.forward

    def noting(*arguments):
        threads.append(threading.current_thread())
        forward(*arguments)

    monkeypatch.setattr(model, "forward", noting)
    with threadpool_limits(1):
        alone = embedder.transform(texts)
    assert threads == [threading.current_thread()] * 3
    with threadpool_limits(2):
        np.testing.assert_array_equal(embedder.transform(texts), alone)
    assert threading.current_thread() not in threads[3:]


def test_the_sketch_misses_no_row_and_stays_small_and_sharp_over_many_chunks():
    digests, seen = (
        np.random.default_rng(0).integers(2**64, size=(120, 1000), dtype="u8"),
        SeenRows([]),
    )
    for chunk in digests[:100]:
        seen = seen.with_rows(chunk)
    assert seen.contains(digests[:100].ravel()).all()
    false_alarms = seen.contains(digests[100:].ravel()).mean()
    assert false_alarms == pytest.approx(seen.false_alarm_rate, abs=0.002)
    assert false_alarms < 0.01
    assert sum(map(len, seen.filters)) < 6 * 100_000
