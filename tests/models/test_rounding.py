"""weight_bits: a model with a table in few bits, against the exact one."""

import pickle
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from sklearn_curl import ContrastiveEmbedder

RNG = np.random.default_rng(0)
GROUPS = np.arange(400) // 2
TEXTS = [f"topic{g % 20} item{g} " + " ".join(map(str, RNG.integers(3000, size=6))) for g in GROUPS]


def embedder(**parameters):
    fixed = {"n_components": 128, "max_epochs": 2, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(**fixed | parameters)


@pytest.mark.parametrize("encoder", ["linear", "mlp", "gru"])
def test_a_rounded_model_is_small_near_the_exact_one_and_loads_as_it_was(encoder):
    exact, rounded = (
        embedder(encoder=encoder, weight_bits=bits).fit(TEXTS, groups=GROUPS) for bits in (32, 4)
    )
    saved, Z = pickle.dumps(rounded), rounded.transform(TEXTS)
    assert len(saved) < 0.45 * len(pickle.dumps(exact))
    assert 0.98 < (Z * exact.transform(TEXTS)).sum(axis=1).mean() < 1 - 1e-6
    assert_array_equal(pickle.loads(saved).transform(TEXTS), Z)


def test_a_rounded_table_stays_small_in_memory():
    fitted = embedder(n_components=512).fit(TEXTS, groups=GROUPS)
    assert fitted.best_params_["weight_bits"] == 4
    saved = pickle.dumps(fitted)
    tracemalloc.start()
    pickle.loads(saved).transform(TEXTS[:3])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * fitted.encoder_.weight.numel() / 4


def test_training_that_goes_on_and_dense_input_keep_32_bits():
    def is_exact(estimator):
        return len(estimator.encoder_.weight[0].unique()) > 4

    assert not is_exact(embedder(weight_bits=2).fit(TEXTS, groups=GROUPS))
    assert is_exact(embedder(weight_bits=2, warm_start=True).fit(TEXTS, groups=GROUPS))
    assert is_exact(embedder(weight_bits=2).partial_fit(TEXTS, groups=GROUPS))
    assert is_exact(embedder(weight_bits=2, encoder="linear").fit(np.eye(400), groups=GROUPS))


@pytest.mark.parametrize("bits", [32, 4])
def test_the_module_that_was_handed_out_is_the_model(bits):
    fitted = embedder(weight_bits=bits).fit(TEXTS, groups=GROUPS)
    Z, size = fitted.transform(TEXTS), len(pickle.dumps(fitted))
    module = fitted.encoder_
    assert module is fitted.encoder_
    np.testing.assert_allclose(fitted.transform(TEXTS), Z, atol=1e-6)
    assert len(pickle.dumps(fitted)) == pytest.approx(size, abs=100)
    with torch.no_grad():
        module.weight.neg_()
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(model.transform(TEXTS), -Z, atol=1e-6)


@pytest.mark.parametrize("bits", [16, 4.0, True, None])
def test_other_precisions_are_refused(bits):
    with pytest.raises(ValueError, match="weight_bits must be 'auto' or 32, 8, 4 or 2"):
        embedder(weight_bits=bits).fit(TEXTS, groups=GROUPS)
