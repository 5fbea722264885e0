"""Pairs that are random draws from many small classes, as the paper's model has them."""

import numpy as np

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, MeanClassifier, SimilarPairs
from tests.few_shot.data import dialogues, some

N_CLASSES = 30


def queries(words, n_each, rng):
    """Each has two of its class's twenty words, and five that any query may have."""
    y = np.repeat(np.arange(N_CLASSES), n_each)
    drawn = [[*rng.choice(words[20 * c :][:20], 2), *rng.choice(words[-200:], 5)] for c in y]
    return np.array([" ".join(text) for text in drawn], object), y


def weight_of_the_embedding(classifier):
    return {row["name"]: row["weight"] for row in classifier.report_}.get("student on learned", 0)


def test_means_over_all_rows_take_the_lead_and_beat_those_of_the_labels():
    gains, weights = [], []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        words = np.array(["".join(rng.choice(list("bcdfghjklmnprst"), 7)) for _ in range(800)])
        unlabeled, _ = queries(words, 60, rng)
        pairs = SimilarPairs(unlabeled[::2], unlabeled[1::2])
        (X, y), (X_test, y_test) = queries(words, 2, rng), queries(words, 20, rng)
        embedder = ContrastiveEmbedder(64, max_epochs=8, validation_fraction=0, random_state=0)
        classifier = FewShotClassifier(embedder, random_state=0).fit(X, y, pairs=pairs)
        embed = embedder.fit(pairs).transform
        alone = MeanClassifier("cosine").fit(embed(X), y).score(embed(X_test), y_test)
        gains.append(classifier.score(X_test, y_test) - alone)
        weights.append(weight_of_the_embedding(classifier))
    assert np.mean(gains) > 0.05
    assert np.mean(weights) > 0.5


def test_an_embedding_that_ignores_the_label_gets_no_student():
    texts, labels, groups = dialogues(0)
    embedder = ContrastiveEmbedder(16, max_epochs=4, validation_fraction=0)
    classifier = FewShotClassifier(embedder, random_state=0)
    classifier.fit(texts, some(labels["mood"], 10), groups=groups)
    assert weight_of_the_embedding(classifier) == 0
