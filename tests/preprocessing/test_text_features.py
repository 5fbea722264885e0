"""The built-in features for text, against scikit-learn's and by hand."""

import tracemalloc

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.utils import murmurhash3_32

from sklearn_curl._data.rows import as_rows
from sklearn_curl._preprocessing.preprocessor import EncoderInput, Preprocessor, Request
from sklearn_curl._preprocessing.sharing import shared_reading
from sklearn_curl._preprocessing.text import Subwords, Terms, Words, WordSequences, find_keys
from sklearn_curl._preprocessing.tokens import SPLITTERS, tokenize
from sklearn_curl._utils.warnings import collecting


def split(text, splitter=2):
    tokens = tokenize(as_rows([text]), splitter)
    return [tokens.words[i] for i in tokens.ids]


def gram(matrix):
    return (matrix @ matrix.T).toarray()


def test_words_and_phrases_are_scikit_learns_tf_idf():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in rng.permutation(12)[: rng.integers(6)]) for _ in range(80)]
    words = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    phrases = TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 2), min_df=2).fit_transform(texts)
    step, features = Words.fit_transform(as_rows(texts))
    np.testing.assert_allclose(gram(features.matrix), gram(words) + gram(phrases) / 4, atol=1e-5)
    assert (step.transform(as_rows(texts)).matrix != features.matrix).nnz == 0


def test_an_unknown_word_still_matches_itself():
    step, _ = Words.fit_transform(as_rows(["red shoe", "blue shoe"]))
    similarity = gram(step.transform(as_rows(["zx81", "ZX81.", "c64", "", ","])).matrix)
    np.testing.assert_allclose(similarity[0], [1, 1, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize(("kind", "matches"), [(Words, False), (Subwords, True)])
def test_only_subwords_match_a_misspelling(kind, matches):
    step, _ = kind.fit_transform(as_rows(["refund", "delivery"]))
    assert (gram(step.transform(as_rows(["refund", "refundd"])).matrix)[0, 1] > 0.3) == matches
    assert step.transform(as_rows([""])).matrix.nnz == 0


def test_texts_without_words_are_refused():
    with pytest.raises(ValueError, match="no words"):
        Words.fit_transform(as_rows(["", "...", None]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("C++, C# and F#.", ["c++", "c#", "and", "f#"]),
        (
            "type AB- or O+; pre- and post-op",
            ["type", "ab-", "or", "o+", "pre", "and", "post", "op"],
        ),
        ("-5.25 to \u22123, pages 3-5", ["-5.25", "to", "-3", "pages", "3", "5"]),
        ("ok :) no :-( 5% < $9?", ["ok", ":)", "no", ":-(", "5", "%", "<", "$", "9", "?"]),
        ("a \u2260 b \u2b50 \u20ac", ["a", "\u2260", "b", "\u2b50", "\u20ac"]),
        ("\U0001f1e9\U0001f1ea \u2764\ufe0f", ["\U0001f1e9\U0001f1ea", "\u2764"]),
        ("Ver\u00adsi\u200bche\u200drung Caf\u00e9", ["versicherung", "cafe"]),
        ("\x1b[1;31merror\x1b[0m", ["error"]),
        ("KX-TG1034 a4/b", ["kx", "tg1034", "a4", "b", "kxtg1034", "a4b"]),
    ],
)
def test_signs_that_carry_meaning_are_kept_and_invisible_marks_are_not(text, words):
    assert list(split(text)) == words


def test_ascii_is_split_alike_on_its_own_and_beside_other_letters():
    rng = np.random.default_rng(0)
    for _ in range(300):
        text = "".join(rng.choice([*"aBd19 -+#.:;()/$?"], 12))
        assert sorted([*split(text), "\u00f8"]) == sorted(split(f"{text} \u00f8"))


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_splitting_piece_by_piece_equals_splitting_the_whole_text(splitter, monkeypatch):
    monkeypatch.setattr("sklearn_curl._preprocessing.tokens._MAX_PIECES", 300)
    rng = np.random.default_rng(0)
    alphabet = [
        *'",aaBd119  --+#.:;()/_\n\x1c\xa0\u0301\u00a8\u200b\u2013\u4e2d\u3000\u00df',
        "\x1b[1m",
    ]
    texts = ["".join(rng.choice(alphabet[: rng.choice([23, 99])], 14)) for _ in range(3000)]
    tokens = tokenize(as_rows(texts), splitter)
    for text, ids in zip(texts, np.split(tokens.ids, tokens.indptr[1:-1]), strict=True):
        words, more = SPLITTERS[splitter](text)
        assert [tokens.words[i] for i in ids] == [*words, *more]


def test_one_huge_word_costs_about_its_length_and_is_read_whole():
    step, _ = Subwords.fit_transform(as_rows(["a b", "c d"]))
    for letter in "x\u00f8":
        texts = as_rows([letter * 200_000 + "a"])
        tracemalloc.start()
        step.transform(texts)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20 * len(texts[0].encode())
    assert gram(step.transform(as_rows(["x" * 999 + "a", "x" * 999 + "b"])).matrix)[0, 1] == 0


def test_the_gru_says_that_it_cuts_long_texts():
    with pytest.warns(UserWarning, match="first 256 words"):
        WordSequences.fit_transform(as_rows(["word " * 257]))


@pytest.mark.parametrize(("n_keys", "n_known"), [(5, 1), (50, 300), (2000, 3000), (9000, 3000)])
def test_keys_are_found_as_a_dict_finds_them(n_keys, n_known):
    rng = np.random.default_rng(0)
    pool = np.append(-1, rng.integers(2**62, size=2 * n_known))
    known, keys = np.unique(pool[-n_known:]), rng.choice(pool, n_keys)
    places = {key: place for place, key in enumerate(known)}
    assert find_keys(keys, known).tolist() == [places.get(key, -1) for key in keys]


def test_preprocessors_share_their_reading_and_each_still_warns(monkeypatch):
    texts = as_rows(["<b>red</b> shoe", "blue shoe " * 200])
    others = as_rows(["green hat", "red hat"])
    with collecting():
        readers = [
            Preprocessor.fit_transform(rows, Request(kind, 0, EncoderInput(word_order=in_order)))[0]
            for rows, kind, in_order in [
                (texts, "words", False),
                (texts, "words", False),
                (others, "subwords", False),
                (texts, "auto", True),
            ]
        ]
    alone, calls = [reader.transform(texts).matrix for reader in readers[:3]], []
    monkeypatch.setattr(
        "sklearn_curl._preprocessing.text.tokenize",
        lambda *given: calls.append(given) or tokenize(*given),
    )
    with shared_reading():
        shared = [reader.transform(texts).matrix for reader in readers[:3]]
        assert len(calls) == 1
        assert (readers[0].transform(others).matrix != shared[0]).nnz
        with collecting():
            readers[3].transform(texts)
        with pytest.warns(UserWarning, match="first 256 words"):
            readers[3].transform(texts)
    assert shared[0] is shared[1]
    assert all((one != other).nnz == 0 for one, other in zip(alone, shared, strict=True))


def test_equal_requests_share_a_fit():
    texts = as_rows(["red shoe", "blue shoe"])
    with shared_reading():
        first, again, other = (
            Preprocessor.fit_transform(texts, Request(kind, seed))[0]
            for kind, seed in [("words", 0), ("words", 1), ("subwords", 0)]
        )
    assert first is again
    assert (first.text_step, other.text_step) == ("words", "subwords")
    assert Preprocessor.fit_transform(texts, Request("words", 0))[0] is not first


@pytest.mark.parametrize("n_words", [20, 2000])
def test_subwords_are_scikit_learns_character_runs(n_words):
    rng = np.random.default_rng(0)
    letters = [*"abcd\u0431\u03b2\U00010428"]
    words = sorted({"".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(n_words)})
    terms = Terms.of(tokenize(as_rows(words)), subwords=True)
    runs = CountVectorizer(analyzer="char_wb", ngram_range=(3, 4)).fit(words)
    expected = runs.transform(words) @ [
        abs(murmurhash3_32(run)) % 2**30 for run in runs.get_feature_names_out()
    ]
    n = len(words)
    ours = terms.counts()[:, n:].astype(np.int64) @ (terms.keys[n:] - 2**32)
    assert ours.tolist() == expected.tolist()
