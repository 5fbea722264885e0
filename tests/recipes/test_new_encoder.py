"""A new kind of encoder takes one class and one recipe."""

import pickle
from typing import ClassVar

import pytest
from numpy.testing import assert_array_equal
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl._recipes import RECIPES, Recipe
from sklearn_curl._utils.rules import POSITIVE
from sklearn_curl.datasets import make_latent_classes

X, y, groups = make_latent_classes(300, n_classes=4, random_state=0)


class GatedEncoder(nn.Module):
    def __init__(self, n_features, n_components, *, sharpness=1.0):
        super().__init__()
        self.both, self.sharpness = nn.Linear(n_features, 2 * n_components), sharpness

    def forward(self, batch):
        value, gate = self.both(batch).chunk(2, dim=1)
        return value * (self.sharpness * gate).sigmoid()


class Gated(Recipe):
    name, module_class = "gated", GatedEncoder
    keys: ClassVar = {"sharpness": POSITIVE}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(RECIPES, "gated", Gated())


def test_it_tunes_trains_saves_and_trains_on():
    embedder = ContrastiveEmbedder(encoder="gated", encoder_params={"sharpness": 2}, random_state=0)
    Z = embedder.fit_transform(X, groups=groups)
    assert {trial["encoder"] for trial in embedder.trials_} == {"gated"}
    assert MeanClassifier().fit(Z[:300], y[:300]).score(Z[300:], y[300:]) > 0.9

    saved = pickle.dumps(embedder)
    loaded = pickle.loads(saved)
    assert b"GatedEncoder" not in saved
    assert_array_equal(loaded.transform(X), Z)
    assert loaded.encoder_.sharpness == 2
    assert len(loaded.partial_fit(X, groups=groups).history_) == len(embedder.history_) + 1


def test_its_input_and_its_keys_are_checked():
    with pytest.raises(ValueError, match=r"encoder='gated' needs dense vectors\. Use 'cnn'"):
        ContrastiveEmbedder(encoder="gated").fit(X.reshape(-1, 5, 8), groups=groups)
    with pytest.raises(ValueError, match=r"encoder_params\['sharpness'\] must be a positive"):
        ContrastiveEmbedder(encoder="gated", encoder_params={"sharpness": 0}).fit(X, groups=groups)
