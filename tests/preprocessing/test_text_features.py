"""The built-in features for text, against scikit-learn's and by hand."""

import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import safe_sparse_dot

from sklearn_curl import ContrastiveEmbedder
from tests.preprocessing.reading import reader


def gram(matrix):
    return safe_sparse_dot(matrix, matrix.T, dense_output=True)


def test_words_and_phrases_are_scikit_learns_tf_idf():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in rng.permutation(12)[: rng.integers(6)]) for _ in range(80)]
    words = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    phrases = TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 2), min_df=2).fit_transform(texts)
    features = reader(texts)(texts)
    np.testing.assert_allclose(gram(features), gram(words) + gram(phrases) / 4, atol=1e-5)

    batches = []
    ContrastiveEmbedder(
        4,
        preprocessor="words",
        augment=lambda batch: batches.append(batch.toarray()) or batch,
        similarity="noise",
        max_epochs=1,
        validation_fraction=0,
        random_state=0,
    ).fit(texts)
    assert set(map(bytes, np.vstack(batches))) == set(map(bytes, features))


def test_an_unknown_word_still_matches_itself():
    similarity = gram(reader(["red shoe", "blue shoe"])(["zx81", "ZX81.", "c64", "", ","]))
    np.testing.assert_allclose(similarity[0], [1, 1, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize(("kind", "matches"), [("words", False), ("subwords", True)])
def test_only_subwords_match_a_misspelling(kind, matches):
    read = reader(["refund", "delivery"], kind)
    assert (gram(read(["refund", "refundd"]))[0, 1] > 0.3) == matches
    assert not read([""]).any()


def test_texts_without_words_are_refused():
    with pytest.raises(ValueError, match="no words"):
        reader(["", "...", None])


def test_one_huge_word_costs_about_its_length_and_is_read_whole():
    read = reader(["a b", "c d"], "subwords")
    for letter in "x\u00f8":
        texts = [letter * 200_000 + "a"]
        tracemalloc.start()
        read(texts)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20 * len(texts[0].encode())
    assert gram(read(["x" * 999 + "a", "x" * 999 + "b"]))[0, 1] == 0


def test_the_gru_says_that_it_cuts_long_texts():
    gru = ContrastiveEmbedder(4, encoder="gru", encoder_params={"width": 4}, max_epochs=0)
    with pytest.warns(UserWarning, match="first 256 words"):
        gru.set_params(validation_fraction=0).fit(["word " * 257, *"abc"], groups=[0, 0, 1, 1])
