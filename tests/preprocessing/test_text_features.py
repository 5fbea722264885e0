"""The built-in features for text and tables, against scikit-learn's and by hand."""

import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from sklearn_curl._data.rows import as_rows
from sklearn_curl._preprocessing.table import Table, plan_columns
from sklearn_curl._preprocessing.text import Subwords, Words


def gram(matrix):
    return (matrix @ matrix.T).toarray()


def test_words_and_phrases_are_scikit_learns_tf_idf():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{i}" for i in rng.permutation(12)[: rng.integers(6)]) for _ in range(80)]
    words = TfidfVectorizer(sublinear_tf=True).fit_transform(texts)
    phrases = TfidfVectorizer(sublinear_tf=True, ngram_range=(2, 2), min_df=2).fit_transform(texts)
    step, features = Words.fit_read(as_rows(texts))
    np.testing.assert_allclose(gram(features.matrix), gram(words) + gram(phrases) / 4, atol=1e-5)
    assert (step.read(as_rows(texts)).matrix != features.matrix).nnz == 0


def test_an_unknown_word_still_matches_itself():
    step, _ = Words.fit_read(as_rows(["red shoe", "blue shoe"]))
    similarity = gram(step.read(as_rows(["zx81", "ZX81!", "c64", "", "?"])).matrix)
    np.testing.assert_allclose(similarity[0], [1, 1, 0, 0, 0], atol=1e-6)


@pytest.mark.parametrize(("kind", "matches"), [(Words, False), (Subwords, True)])
def test_only_subwords_match_a_misspelling(kind, matches):
    step, _ = kind.fit_read(as_rows(["refund", "delivery"]))
    assert (gram(step.read(as_rows(["refund", "refundd"])).matrix)[0, 1] > 0.3) == matches
    assert step.read(as_rows([""])).matrix.nnz == 0


def test_texts_without_words_are_refused():
    with pytest.raises(ValueError, match="no words"):
        Words.fit_read(as_rows(["", "...", None]))


def test_the_kind_of_each_column():
    columns = {
        "number": [
            [1.5, None] * 10,
            [f"{i}.5" for i in range(19)] + ["3 gbp"],
            pd.Series([1, None] * 10, dtype=object),
            [datetime.date(2020, 1, i + 1) for i in range(20)],
        ],
        "category": [["A+", "A-"] * 10, pd.Categorical([1, 2] * 10)],
        "text": [[f"item {i}" for i in range(20)], [str(10_000 + i) for i in range(20)]],
    }
    frame = pd.DataFrame(dict(enumerate(c for some in columns.values() for c in some)))
    expected = [kind for kind, some in columns.items() for _ in some]
    assert [plan["kind"] for plan in plan_columns(frame)] == expected


def test_a_column_may_change_dtype_after_fit():
    frame = pd.DataFrame(
        {
            "name": [f"item {i}" for i in range(20)],
            "code": pd.Categorical([1, 2] * 10),
            "size": range(20),
        }
    )
    step, features = Table.fit_read(frame, Words)
    later = step.read(frame.astype({"code": float, "size": str}))
    assert (later.matrix != features.matrix).nnz == 0


@pytest.mark.parametrize("cell", [[1, 2], np.ones(2), 1j])
def test_a_cell_must_hold_one_real_value(cell):
    with pytest.raises(TypeError, match="Column 'odd' holds"):
        plan_columns(pd.DataFrame({"odd": [cell, cell]}))
