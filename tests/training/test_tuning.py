"""What "auto" resolves to, and that training never harms."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, NothingLearnedWarning
from sklearn_curl.datasets import make_groups, make_latent_classes


@pytest.fixture(scope="module")
def latent():
    return make_latent_classes(400, random_state=0)


@pytest.fixture(scope="module")
def tuned(latent):
    X, _, groups = latent
    return ContrastiveEmbedder(random_state=0).fit(X, groups=groups)


def few_label_accuracy(Z, y):
    return MeanClassifier(n_shots=5, random_state=0).fit(Z, y).score(Z, y)


def test_linear_classes_get_the_closed_form_start(latent, tuned):
    X, y, _ = latent
    assert tuned.best_params_["encoder_params"] == {"start": "spectral"}
    assert few_label_accuracy(X, y) < 0.5 < 0.9 < few_label_accuracy(tuned.transform(X), y)


@pytest.mark.slow
def test_digits_get_an_mlp_and_a_high_temperature():
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, train_size=0.7, stratify=y, random_state=7)
    embedder = ContrastiveEmbedder(random_state=0).fit(X, groups=make_groups(y, 2, random_state=0))
    classifier = MeanClassifier(n_shots=5, random_state=0).fit(embedder.transform(X), y)
    assert embedder.best_params_["encoder"] == "mlp"
    assert embedder.temperature_ >= 0.2
    assert classifier.score(embedder.transform(X_test), y_test) > 0.95


@pytest.mark.slow
def test_many_classes_get_a_low_temperature_and_gain_by_it():
    X, y, groups = make_latent_classes(2000, n_classes=300, n_nuisance=4, spread=1, random_state=0)
    embedder = ContrastiveEmbedder(64, encoder="mlp", max_epochs=4, random_state=0)
    accuracy = few_label_accuracy(embedder.fit_transform(X, groups=groups), y)
    first_guess = embedder.trials_[0]["temperature"]
    assert embedder.temperature_ < first_guess
    embedder.set_params(**embedder.best_params_ | {"temperature": first_guess})
    assert few_label_accuracy(embedder.fit_transform(X, groups=groups), y) < accuracy


def test_trials_are_on_record_and_end_with_the_untrained_encoder(tuned):
    trials = pd.DataFrame(tuned.trials_)
    assert {"mlp", "linear"} == set(trials.encoder)
    assert trials.temperature.nunique() > 1
    assert trials.learning_rate.nunique() > 1
    assert trials.max_epochs.iloc[-1] == 0
    assert trials.loss.iloc[-1] > trials.loss.min()


def test_best_params_make_a_fit_without_trials(latent, tuned):
    X, _, groups = latent
    again = ContrastiveEmbedder(random_state=0, **tuned.best_params_).fit(X, groups=groups)
    assert again.trials_ == []
    assert again.best_params_ == tuned.best_params_
    assert len(again.history_) == tuned.max_epochs_


@pytest.mark.parametrize(
    "given",
    [{"temperature": 0.7}, {"learning_rate": 0.02}, {"n_components": 7}, {"batch_size": 99}],
)
def test_an_explicit_value_holds_in_every_trial(latent, given):
    X, _, groups = latent
    embedder = ContrastiveEmbedder(max_epochs=3, random_state=0, **given).fit(X, groups=groups)
    assert len(embedder.trials_) > 3
    for chosen in [*embedder.trials_, embedder.best_params_]:
        assert given.items() <= chosen.items()


def test_no_validation_means_no_trials_and_no_score(latent):
    X, _, groups = latent
    embedder = ContrastiveEmbedder(validation_fraction=0, random_state=0).fit(X, groups=groups)
    assert embedder.trials_ == []
    assert np.isnan(embedder.validation_score_)


def test_held_out_groups_are_trained_on_last_and_not_scored_then(tuned):
    scores = np.array([epoch["valid_score"] for epoch in tuned.history_])
    n_watched = np.isfinite(scores).sum()
    assert 0 < n_watched < len(scores)
    assert np.isfinite(scores[:n_watched]).all()
    assert tuned.validation_score_ in scores


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_pairs_warn_and_keep_the_geometry(latent, seed):
    X, _, groups = latent
    shuffled = np.random.default_rng(seed).permutation(groups)
    with pytest.warns(NothingLearnedWarning):
        embedder = ContrastiveEmbedder(random_state=seed).fit(X, groups=shuffled)
    Z = embedder.transform(X)
    assert embedder.max_epochs_ == 0
    unchanged = X - X.mean(axis=0)
    unchanged /= np.linalg.norm(unchanged, axis=1, keepdims=True)
    np.testing.assert_allclose(Z @ Z.T, unchanged @ unchanged.T, atol=1e-4)


@pytest.mark.slow
def test_misspelt_text_gets_subwords():
    rng = np.random.default_rng(0)
    stems = ["".join(rng.choice(list("abcdefghij"), 7)) for _ in range(30)]
    y = rng.integers(30, size=600)
    texts = [stems[c] + "".join(rng.choice(list("klmnopqrst"), 3)) for c in y]
    embedder = ContrastiveEmbedder(random_state=0).fit(
        texts, groups=make_groups(y, 2, random_state=0)
    )
    assert embedder.best_params_["preprocessor"] == "subwords"
    unseen = embedder.transform([stem + "zzz" for stem in stems])
    assert np.mean((embedder.transform(texts) @ unseen.T).argmax(axis=1) == y) > 0.95


@pytest.mark.slow
def test_a_few_columns_in_small_units_are_not_lost():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 4
    signal = np.eye(4)[y] + 0.1 * rng.normal(size=(400, 4))
    X = np.hstack([1e-4 * signal, rng.normal(size=(400, 8))])
    embedder = ContrastiveEmbedder(random_state=0).fit(X, groups=make_groups(y, 2, random_state=0))
    assert few_label_accuracy(embedder.transform(X), y) > 0.95


@pytest.mark.parametrize(
    ("more", "n_rows"), [({}, 4 * 65), ({"block_size": 1}, 2 * 65), ({"n_negatives": 1}, 16)]
)
def test_a_batch_size_that_was_tuned_before_grows_to_hold_more_negatives(more, n_rows):
    rows, _, ids = make_latent_classes(100, group_size=4, random_state=0)
    settings = {"batch_size": 16, "max_epochs": 1, "validation_fraction": 0, "n_negatives": 64}
    assert ContrastiveEmbedder(**settings | more).fit(rows, groups=ids).batch_size_ == n_rows
