"""Small data for the few-shot classifier, and quick settings."""

from functools import cache

import numpy as np

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, SimilarPairs


def pages(seed, n_groups=300, n_topics=6):
    """Rows that mix their page's topic with a kind of their own, which the page does not share."""
    rng = np.random.default_rng(seed)
    groups = np.arange(4 * n_groups) // 4
    topic, kind = rng.integers(n_topics, size=n_groups)[groups], rng.integers(5, size=len(groups))
    topics = rng.normal(size=(n_topics, 8))[topic] + 0.3 * rng.normal(size=(len(groups), 8))
    kinds = 1.5 * rng.normal(size=(5, 6))[kind]
    X = np.hstack([topics, kinds, 1.3 * rng.normal(size=(len(groups), 12))])
    X = (X @ np.linalg.qr(rng.normal(size=(26, 26)))[0]).astype(np.float32)  # columns of one unit
    return X, {"topic": topic, "kind": kind}, groups


def few(y, n_each, among=800):
    """All labels missing but so many a class, each in another group of four."""
    labels = np.full(len(y), np.nan)
    for label in np.unique(y):
        rows = 4 * np.flatnonzero(y[:among:4] == label)[:n_each]
        labels[rows] = label
    return labels[:among]


def quick(**parameters):
    fixed = {"encoder": "linear", "max_epochs": 3, "validation_fraction": 0, "n_components": 6}
    return ContrastiveEmbedder(**fixed | parameters)


def classifier(**parameters):
    return FewShotClassifier(**{"embedder": quick(), "random_state": 0} | parameters)


X, LABELS, GROUPS = pages(0)
TOPIC, TRAIN, TEST = LABELS["topic"], slice(800), slice(800, None)
FEW = few(TOPIC, 5)
KNOWN = np.flatnonzero(~np.isnan(FEW))
PAIRS = SimilarPairs.from_groups(X[TRAIN], GROUPS[TRAIN])


@cache
def fitted():
    return classifier().fit(X[TRAIN], FEW, groups=GROUPS[TRAIN])


def dialogues(seed, n_groups=150, length=4):
    """Threads of which only the first row names the topic. Each row also has a mood of its own."""
    rng, groups = np.random.default_rng(seed), np.arange(n_groups * length) // length
    topic = rng.choice(list(TOPIC_WORDS), n_groups)[groups]
    mood = rng.choice(list(MOOD_WORDS), len(groups))
    texts = []
    for row in range(len(groups)):
        words = [rng.choice(MOOD_WORDS[mood[row]]), *rng.choice(FILLERS, 3)]
        if row % length == 0:
            words += list(rng.choice(TOPIC_WORDS[topic[row]], 3))
        texts.append(" ".join(rng.permutation(words)))
    return np.array(texts, object), {"topic": topic, "mood": mood}, groups


def some(y, n_each, seed=0):
    """All labels missing but so many a class, at random."""
    rng, given = np.random.default_rng(seed), np.full(len(y), None)
    for label in np.unique(y):
        given[rng.choice(np.flatnonzero(y == label), n_each, replace=False)] = label
    return given


TOPIC_WORDS = {
    "billing": ["invoice", "payment", "refund", "charge"],
    "login": ["password", "locked", "username", "token"],
    "shipping": ["parcel", "courier", "delivery", "tracking"],
}
MOOD_WORDS = {"angry": ["furious", "outrage", "useless"], "glad": ["thanks", "lovely", "great"]}
FILLERS = [f"w{number}x" for number in range(40)]
