"""The validation sees harm and leaks, and keep_input="auto" acts on it."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, NothingLearnedWarning, SimilarPairs
from sklearn_curl.datasets import make_groups, make_latent_classes
from sklearn_curl.metrics import retrieval_score

NOISE = np.random.default_rng(0).normal(size=(400, 30))
GIVEN = {"encoder": "mlp", "temperature": 0.2, "learning_rate": 0.01, "random_state": 0}


def five_shots(Z, y, metric="dot"):
    half = len(y) // 2
    draws = (MeanClassifier(metric, n_shots=5, random_state=seed) for seed in range(5))
    return np.mean([draw.fit(Z[:half], y[:half]).score(Z[half:], y[half:]) for draw in draws])


def test_a_giant_component_gives_no_score_even_from_the_cache(tmp_path):
    edges = [(i, j) for i in range(400) for j in range(i + 1, min(i + 6, 400))]
    embedder = ContrastiveEmbedder(16, max_epochs=2, memory=tmp_path, **GIVEN)
    for _ in range(2):
        with pytest.warns(UserWarning, match="share rows.*one component"):
            embedder.fit(SimilarPairs.from_edges(NOISE, edges))
        scores = [epoch["valid_score"] for epoch in embedder.history_]
        scores += [blend["score"] for blend in embedder.blends_]
        assert np.isnan([embedder.validation_score_, *scores]).all()


@pytest.mark.parametrize("n_copied", [400, 100])
def test_groups_that_occur_twice_do_not_inflate_the_score(n_copied):
    rows = np.vstack([NOISE, NOISE[:n_copied]])
    embedder = ContrastiveEmbedder(16, max_epochs=30, validation_fraction=0.2, **GIVEN)
    with pytest.warns(NothingLearnedWarning):
        embedder.fit(rows, groups=np.arange(len(rows)) // 2)
    assert embedder.history_[-1]["valid_score"] < 2 * embedder.history_[-1]["chance_score"]


def test_a_few_signals_stay_near_the_input():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=700)
    bumps = np.exp(-((np.arange(32) - (6 + 4 * y)[:, None]) ** 2) / 8)
    rows = (bumps + 0.3 * rng.normal(size=bumps.shape))[:, None]
    embedder = ContrastiveEmbedder(encoder_params={"widths": [8, 8]}, random_state=0)
    embedder.fit(rows[:100], groups=make_groups(y[:100], 2, random_state=0))
    assert five_shots(embedder.transform(rows[100:]), y[100:]) > 0.95


def test_noisy_copies_of_a_small_table_stay_near_the_input():
    rows, y = load_breast_cancer(return_X_y=True)
    Z = ContrastiveEmbedder(similarity="noise", random_state=0).fit_transform(rows)
    assert five_shots(Z, y) > five_shots(scale(rows), y, "euclidean") - 0.03


def test_where_the_embedding_is_far_better_the_input_is_left_out():
    X, _, groups = make_latent_classes(random_state=0)
    embedder = ContrastiveEmbedder(encoder="linear", random_state=0).fit(X, groups=groups)
    learned, *_, alone = embedder.blends_
    assert (learned["keep_input"], alone["keep_input"], embedder.keep_input_) == (0, 1, 0)
    assert learned["loss"] < alone["loss"] - 3 * learned["error"]


def test_training_rows_are_rivals():
    """Each group has a near twin, which is seldom held out with it."""
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(100, 30)), 4, axis=0) + 0.01 * NOISE
    embedder = ContrastiveEmbedder(16, max_epochs=1, **GIVEN).fit(rows, groups=np.arange(400) // 2)
    assert embedder.validation_score_ > 0.9
    assert embedder.blends_[-1]["score"] == pytest.approx((1 + 1 / 2 + 1 / 3) / 3, abs=0.15)


def test_with_two_sources_only_the_other_source_has_rivals():
    rng = np.random.default_rng(0)
    things, style = rng.normal(size=(200, 30)), 2 * rng.normal(size=30)
    left, right = things + style + 0.1 * NOISE[:200], things - style + 0.1 * NOISE[200:]
    embedder = ContrastiveEmbedder(16, max_epochs=15, **GIVEN).fit(SimilarPairs(left, right))
    assert retrieval_score(np.vstack([left, right]), np.arange(400) % 200) < 0.1
    assert embedder.blends_[-1]["score"] > 0.7


@pytest.mark.parametrize(
    "parameters", [{"n_components": 4}, {"encoder": nn.Linear(30, 4)}, {"normalize": False}]
)
def test_a_fixed_output_keeps_no_input(parameters):
    def kept(**given):
        embedder = ContrastiveEmbedder(max_epochs=1, random_state=0, **given)
        return embedder.fit(NOISE[:40], groups=np.arange(40) // 2).keep_input_

    assert (kept(), kept(**parameters)) == (0.85, 0)


@pytest.mark.parametrize("parameters", [{}, {"keep_input": 0}, {"preprocessor": "words"}])
def test_words_that_training_never_saw_match_each_other(parameters):
    rng = np.random.default_rng(0)

    def records(n, letters):
        models = ["".join(rng.choice([*letters], 7)) for _ in range(n)]
        kinds = rng.choice(["lamp", "sofa", "rug"], n)
        shops = ["{} {} in stock", "buy {} model {}"]
        return [[shop.format(*both) for both in zip(kinds, models, strict=True)] for shop in shops]

    embedder = ContrastiveEmbedder(temperature=0.125, learning_rate=1, max_epochs=5, random_state=0)
    embedder.set_params(**parameters).fit(SimilarPairs(*records(300, "abcdefgh")))
    left, right = map(embedder.transform, records(300, "0123456789"))
    ids = np.arange(300)
    assert retrieval_score(left, ids, candidates=right, candidate_groups=ids) > 0.95
