"""A new encoder takes one class and one recipe, and a new base estimator one function."""

import pickle
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import SGDClassifier
from torch import nn

from sklearn_curl import (
    ContrastiveEmbedder,
    FewShotClassifier,
    MeanClassifier,
    NoSimilarityWarning,
)
from sklearn_curl._few_shot import base_estimators
from sklearn_curl._few_shot.base_estimators import Base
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


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(RECIPES, "gated", Gated())


@pytest.mark.usefixtures("registered")
def test_a_new_encoder_tunes_trains_saves_and_trains_on():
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


@pytest.mark.usefixtures("registered")
def test_its_input_and_its_keys_are_checked():
    with pytest.raises(ValueError, match=r"encoder='gated' needs dense vectors\. Use 'cnn'"):
        ContrastiveEmbedder(encoder="gated").fit(X.reshape(-1, 5, 8), groups=groups)
    with pytest.raises(ValueError, match=r"encoder_params\['sharpness'\] must be a positive"):
        ContrastiveEmbedder(encoder="gated", encoder_params={"sharpness": 0}).fit(X, groups=groups)


def test_a_new_base_estimator_is_one_function(monkeypatch):
    """One column in 300 tells the class, which suits a sparse regression and none of the others."""

    def lasso(setting):
        estimator = SGDClassifier("log_loss", penalty="l1", alpha=0.005, random_state=0)
        yield Base("lasso", estimator, [setting.views["input"]], prior=3)

    y, rows = np.arange(1060) % 2, np.random.default_rng(0).normal(size=(1060, 300))
    rows[:, 0] = 0.3 * rows[:, 0] + 2 * y
    with pytest.warns(NoSimilarityWarning):
        before = FewShotClassifier(random_state=0).fit(rows[:60], y[:60])
    monkeypatch.setattr(
        base_estimators, "BASE_ESTIMATORS", [*base_estimators.BASE_ESTIMATORS, lasso]
    )
    with pytest.warns(NoSimilarityWarning):
        clf = FewShotClassifier(random_state=0).fit(rows[:60], y[:60])
    loaded = pickle.loads(pickle.dumps(clf))
    assert loaded.score(rows[60:], y[60:]) > before.score(rows[60:], y[60:]) + 0.1
    assert max(clf.report_[:-1], key=lambda entry: entry["weight"])["name"] == "lasso"
