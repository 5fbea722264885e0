"""The guarantees on data with copies, stock phrases and training rows."""

import pickle

import numpy as np
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.safety import certificate_simulation as simulation
from sklearn_curl import ContrastiveEmbedder, SimilarPairs
from sklearn_curl.theory import certify, linear_generalization_bound

NOISE, GROUPS = np.random.default_rng(0).normal(size=(1000, 50)), np.arange(1000) // 2


@pytest.mark.parametrize("name", ["with_copies", "with_stock_phrases", "with_training_rows"])
def test_no_simulated_certificate_is_false_and_some_say_something(name):
    accuracy, bound = np.transpose([getattr(simulation, name)(seed) for seed in range(4)])
    assert (bound <= accuracy).all()
    assert bound.max() > 0.5


@pytest.mark.parametrize(
    "pairs",
    [
        SimilarPairs.from_groups(np.tile(NOISE, (2, 1)), np.tile(GROUPS, 2)),
        SimilarPairs.from_groups(np.repeat(NOISE, 2, axis=0), np.arange(2000) // 2),
        SimilarPairs.from_edges(np.tile(NOISE, (2, 1)), np.arange(2000).reshape(2, -1).T),
    ],
)
def test_copies_of_noise_certify_nothing(pairs):
    assert certify(FunctionTransformer(), pairs, random_state=0).accuracy_lower_bound == 0


def untrained():
    return ContrastiveEmbedder(4, encoder="linear", max_epochs=0, validation_fraction=0)


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, ids: pickle.loads(pickle.dumps(untrained().fit(X, groups=ids))),
        lambda X, ids: FrozenEstimator(untrained().fit(X, groups=ids)),
        lambda X, ids: (
            untrained()
            .partial_fit(X[:300], groups=ids[:300])
            .partial_fit(X[300:], groups=ids[300:])
        ),
        lambda X, ids: make_pipeline(StandardScaler(), untrained()).fit(
            X, contrastiveembedder__groups=ids
        ),
    ],
    ids=["loaded", "frozen", "in chunks", "in a pipeline"],
)
def test_training_rows_are_left_out_with_a_warning(fit):
    embedder = fit(NOISE[:600], GROUPS[:600])
    with pytest.warns(UserWarning, match=r"trained on about 60\d of these 1000"):
        certificate = certify(embedder, SimilarPairs.from_groups(NOISE, GROUPS))
    assert 194 <= certificate.n_groups <= 200
    assert "not training rows" in repr(certificate)
    certify(embedder, SimilarPairs.from_groups(NOISE[600:], GROUPS[600:]))  # gives no warning


def test_copies_do_not_narrow_the_generalization_bound():
    def gap(rows):
        return linear_generalization_bound(rows, n_components=2, weight_norm=0.1).gap

    with pytest.warns(UserWarning, match="1000 distinct"):
        assert gap(np.tile(NOISE, (10, 1))) == pytest.approx(gap(NOISE))
