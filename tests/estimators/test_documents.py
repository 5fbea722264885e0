"""Learning from the parts of documents that have no groups."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, NoSimilarityWarning
from sklearn_curl.theory import certify

N_TOPICS = 6


def documents(n, seed=0, n_words=60, chinese=False):
    """A third of a document's words are its topic's, of which two documents share hardly any."""
    words = np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), (3000, 7))
    words = np.array(list(map("".join, words)))
    if chinese:
        words = np.array([chr(0x4E00 + 2 * i) + chr(0x4E01 + 2 * i) for i in range(3000)])
    rng, topics = np.random.default_rng(seed), np.arange(n) % N_TOPICS
    own = 200 * topics[:, None] + rng.integers(200, size=(n, n_words))
    common = rng.integers(200 * N_TOPICS, 200 * N_TOPICS + 100, size=(n, n_words))
    ids = np.where(rng.random((n, n_words)) < 1 / 3, own, common)
    return [("" if chinese else " ").join(row) for row in words[ids]], topics


def one_shot_accuracy(Z, topics):
    draws = np.arange(10 * N_TOPICS).reshape(10, -1)
    return np.mean([MeanClassifier().fit(Z[i], topics[i]).score(Z, topics) for i in draws])


def parts_seen(X, **parameters):
    """The rows that a preprocessor is fitted on."""
    seen = []

    def note(rows):
        seen.append(rows)
        return np.random.default_rng(0).normal(size=(len(rows), 3))

    parameters |= {"preprocessor": FunctionTransformer(note), "validation_fraction": 0}
    ContrastiveEmbedder(2, max_epochs=0, **parameters).fit(X)
    return seen[0]


@pytest.mark.parametrize("chinese", [False, True])
def test_documents_need_no_groups(chinese):
    texts, _ = documents(600, chinese=chinese)
    new, topics = documents(200, seed=1, chinese=chinese)
    embedder = ContrastiveEmbedder(random_state=0).fit(texts)
    assert embedder.similarity_ == "parts"
    assert embedder.n_components_ == embedder.best_params_["n_components"]
    untrained = ContrastiveEmbedder(max_epochs=0, keep_input=1, random_state=0).fit(texts)
    learned, given = (one_shot_accuracy(e.transform(new), topics) for e in (embedder, untrained))
    assert learned > 0.9 > given + 0.1
    assert pickle.loads(pickle.dumps(embedder)).similarity_ == "parts"


def test_few_documents_keep_their_input():
    assert ContrastiveEmbedder(random_state=0).fit(documents(60)[0]).keep_input_ == 0.9


def test_auto_takes_groups_first_and_leaves_short_texts_whole():
    long, short = documents(40)[0], documents(40, n_words=10)[0]
    embedder = ContrastiveEmbedder(max_epochs=1, random_state=0)
    assert embedder.fit(long, groups=np.arange(40) // 2).similarity_ == "given"
    assert embedder.fit(long + short).similarity_ == "parts"
    with pytest.warns(NoSimilarityWarning):
        assert embedder.fit([*short, " ".join(long)]).similarity_ == "noise"
    assert embedder.set_params(similarity="parts").fit(["a b", "c d", "e", None]).similarity_


def test_parts_cover_a_text_once_and_a_book_gets_no_more_than_a_page():
    texts = documents(20, n_words=50)[0]
    book = " ".join(f"w{i}" for i in range(100_000))
    parts = parts_seen([*texts, "", book])
    assert " ".join(parts[:80]) == " ".join(texts)
    assert parts[80] == ""
    assert [len(part.split()) for part in parts[81:]] == [48] * 16
    assert parts[-1].startswith("w93750 ")


def test_no_cut_falls_inside_a_tag():
    texts = [f'<div class="a b c d e f g h">{text}</div>' for text in documents(4)[0]]
    assert " ".join(parts_seen(texts)) == " ".join(documents(4)[0])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_other_cells_are_no_shortcut(library):
    def frame(n, seed):
        texts, topics = documents(n, seed)
        days = [f"2020-01-{1 + i % 28:02}" for i in range(n)]
        cells = {"id": list(range(n)), "body": texts, "day": days, "odd": np.arange(n) % 4 > 1}
        return library.DataFrame(cells), topics

    embedder = ContrastiveEmbedder(random_state=0).fit(frame(600, 0)[0])
    assert embedder.similarity_ == "parts"
    assert embedder.column_kinds_["body"] == "text"
    new, topics = frame(200, 1)
    assert one_shot_accuracy(embedder.transform(new), topics) > 0.85
    assert embedder.score(new) > 0.08


def test_own_transformer_gets_no_missing_cell():
    X = pd.DataFrame({"body": documents(30)[0], "size": np.arange(30)})
    own = make_column_transformer((TfidfVectorizer(), "body"), (StandardScaler(), ["size"]))
    embedder = ContrastiveEmbedder(4, preprocessor=own, max_epochs=1, random_state=0)
    assert np.isfinite(embedder.fit_transform(X)).all()


def test_a_search_needs_no_fit_parameter(tmp_path):
    texts, topics = documents(240)
    model = make_pipeline(ContrastiveEmbedder(memory=tmp_path, random_state=0), MeanClassifier())
    search = GridSearchCV(model, {"contrastiveembedder__n_components": [1, 32]}, cv=2)
    assert search.fit(texts, topics).best_params_ == {"contrastiveembedder__n_components": 32}
    assert search.best_estimator_[0].similarity_ == "parts"


def test_a_documents_parts_and_copies_are_held_out_together():
    """These documents share no word, so training can tell nothing about a held-out one."""
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{i}x{j}" for j in rng.permutation(120)) for i in range(60)]
    embedder = ContrastiveEmbedder(preprocessor="words", max_epochs=20, random_state=0)
    last = embedder.fit(texts * 2).history_[-1]
    assert last["valid_score"] < 2 * last["chance_score"]
    assert last["train_loss"] < embedder.history_[0]["train_loss"] / 2


def test_score_and_certificate_cut_new_documents():
    texts, new = documents(400)[0], documents(400, seed=1)[0]
    embedder = ContrastiveEmbedder(64, random_state=0).fit(texts)
    parts = parts_seen(new)
    assert embedder.score(new) == embedder.score(parts, groups=np.arange(len(parts)) // 5)
    assert embedder.score(new, sample_weight=np.arange(400) < 10) != embedder.score(new)
    assert embedder.was_trained_on(texts).all()
    with pytest.warns(UserWarning, match="trained on about 400"):
        certificate = certify(embedder, texts + new, random_state=0)
    assert 390 < certificate.n_groups <= 400
    assert certificate.accuracy_lower_bound > 0.5


def test_training_goes_on_with_parts_when_the_next_texts_are_short():
    embedder = ContrastiveEmbedder(random_state=0).partial_fit(documents(40)[0])
    assert embedder.partial_fit(documents(40, n_words=10)[0]).similarity_ == "parts"


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.eye(5), "Only texts"), (["one text alone", "word"], "at least two texts")],
)
def test_what_cannot_be_cut_is_refused(X, message):
    with pytest.raises(ValueError, match=message):
        ContrastiveEmbedder(similarity="parts").fit(X)
