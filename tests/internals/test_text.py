"""Cleaning, splitting and counting text, where the exact strings or the shared work matter."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils import murmurhash3_32

from sklearn_curl import SimilarPairs
from sklearn_curl._data.rows import as_objects, as_rows
from sklearn_curl._preprocessing.cleaning import Cleaner, without_markup
from sklearn_curl._preprocessing.preprocessor import EncoderInput, Preprocessor, Request
from sklearn_curl._preprocessing.sharing import shared_reading
from sklearn_curl._preprocessing.text import Subwords, Terms, find_keys
from sklearn_curl._preprocessing.tokens import SPLITTERS, tokenize
from sklearn_curl._utils.warnings import collecting
from tests.preprocessing.test_messages import DRESSES, threads


@pytest.mark.parametrize(
    ("typed", "seen"),
    [
        ("<div>Hi<br>there &amp; <b>bo</b>ld</div>", "Hi\nthere & bold"),
        ("<html><style>p {margin:0}</style><p class=x>a<o:p>&nbsp;</o:p></p><!-- b -->", "a"),
        (
            "<p>a List<int> for <ann@x.example>, if a < b</p>",
            "a List<int> for <ann@x.example>, if a < b",
        ),
        ("<p>a<![if !mso]>b<![x]></p> <c", "ab\n<c"),
        ("it&#39;s at ?a=1&copy=2", "it's at ?a=1&copy=2"),
        *((text, text) for text in ["a < b and c > d", "List<int> or Map<a, b>", "x<y", "R&D"]),
    ],
)
def test_markup_is_not_text(typed, seen):
    assert without_markup(typed) == seen


@pytest.mark.parametrize("kind", DRESSES)
def test_what_threads_repeat_is_taken_from_the_messages_of_new_threads(kind):
    rows = threads().assign(sent=DRESSES[kind])
    old, new = rows[rows.thread % 5 > 0], rows[rows.thread % 5 == 0]
    pairs = SimilarPairs.from_groups(list(old.sent), old.thread)
    cleaned = Cleaner.fit(pairs.rows, pairs.graph).clean(as_objects(new.sent))
    assert np.mean([a.split() == b.split() for a, b in zip(cleaned, new.text, strict=True)]) > 0.85


def split(text, splitter=2):
    tokens = tokenize(as_rows([text]), splitter)
    return [tokens.words[i] for i in tokens.ids]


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


def test_many_texts_are_read_as_factors_of_their_matrix():
    texts = as_rows(list(threads().text[:300]))
    features = Subwords.fit_transform(texts)[0].transform(texts)
    weights = np.random.default_rng(0).standard_normal((features.shape[1], 4), "f4")
    product = features.factors().product(lambda part: part @ weights)
    np.testing.assert_allclose(product, features.matrix @ weights, atol=1e-4)
