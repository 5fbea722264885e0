"""Messages as people send them: with markup, signatures, headers and quotes, on any keyboard."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.dressing import dress
from sklearn_curl import ContrastiveEmbedder, FewShotClassifier
from sklearn_curl.datasets import load_docstrings
from tests.matching.people import EVERYONE, retyped
from tests.preprocessing.reading import reader


@cache
def threads():
    docs = load_docstrings()
    rows = pd.DataFrame({"text": docs.data, "thread": docs.groups, "queue": docs.target})
    rows = rows[rows.groupby("thread").text.transform("size") >= 3].groupby("thread").head(4)
    return rows[rows.thread % 2 == 0].reset_index(drop=True)


def by_two_senders(rows):
    return dress(rows.text, 2 * rows.thread + rows.groupby("thread").cumcount() % 2)


DRESSES = {
    "mail": lambda rows: dress(rows.text, rows.thread),
    "two senders": by_two_senders,
    "ticket": lambda rows: "[#" + (7 * rows.thread + 10_000).astype(str) + "] " + rows.text,
    "quote": lambda rows: rows.text + ("\n> " + rows.groupby("thread").text.shift()).fillna(""),
}


def boilerplate_of(texts, groups):
    """What a fit on these threads would remove from a text, as its file has it."""
    embedder = ContrastiveEmbedder(1, preprocessor="words", max_epochs=0, validation_fraction=0)
    state = embedder.fit(list(texts), groups=groups).__getstate__()
    return state["fitted"]["model"]["preprocessor"]["cleaner"]["boilerplate"]


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_prose_and_records_have_no_boilerplate(separator):
    assert boilerplate_of(threads().text, threads().thread) is None
    ids = np.arange(600) // 3
    records = retyped(EVERYONE.iloc[ids], 0).fillna("").agg(separator.join, axis=1)
    assert boilerplate_of(records, ids) is None


@pytest.mark.parametrize("as_table", [False, True])
def test_a_signed_message_is_embedded_like_a_bare_one(as_table):
    def rows(texts):
        return (
            pd.DataFrame({"body": texts, "size": np.arange(len(texts)) % 3}) if as_table else texts
        )

    embedder = ContrastiveEmbedder(16, max_epochs=1, validation_fraction=0, random_state=0)
    embedder.fit(rows(DRESSES["mail"](threads())), groups=threads().thread)
    embed, texts = pickle.loads(pickle.dumps(embedder)).transform, list(threads().text[:20])
    cosines = np.sum(embed(rows(dress(texts, range(9000, 9020)))) * embed(rows(texts)), axis=1)
    assert np.median(cosines) > 0.99


def test_the_classifier_can_still_use_a_subject_that_threads_repeat():
    rows = threads()
    y = np.array(["refund", "outage", "invoice"])[rows.thread % 3]
    texts = np.array(
        [f"Subject: {a}\n{b}" for a, b in zip(y, DRESSES["mail"](rows), strict=True)], object
    )
    embedder = ContrastiveEmbedder(16, max_epochs=1, validation_fraction=0)
    few, old = np.where(rows.index % 12 == 0, y, None), rows.thread % 5 > 0
    clf = FewShotClassifier(embedder, random_state=0).fit(
        texts[old], few[old], groups=rows.thread[old]
    )
    assert "whole text" in [entry["name"] for entry in clf.report_]
    assert clf.score(texts[~old], y[~old]) > 0.9


@pytest.mark.parametrize(
    "couple",
    [
        ("Işık Yıldız İzmir", "ISIK YILDIZ izmir"),  # noqa: RUF001
        ("Michał Łoś", "michal los"),
        ("Søren Ærø Åby", "soren aero aby"),
        ("Đặng Thị Hồng", "dang thi hong"),
        (
            "\u0639\u0644\u06cc \u06a9\u0631\u06cc\u0645",
            "\u0639\u064e\u0644\u064a \u0643\u0640\u0631\u064a\u0645",
        ),
        ("\u0623\u062d\u0645\u062f", "\u0627\u062d\u0645\u062f"),
        ("\u06f4\u06f8 \u0664\u0668 \u096a\u096e \u0e54\u0e58", "48 48 48 48"),
        ("Kindle™ 10³", "kindle tm 10 3"),
    ],
)
def test_every_keyboard_gives_the_same_words(couple):
    one, other = reader(list(couple))(list(couple))
    assert_array_equal(one, other)


@pytest.mark.parametrize("typed", ["06 12 34 56 78", "(061) 234-5678", "06.12.34.56.78"])
def test_digits_in_groups_are_also_one_number(typed):
    texts = ["0612345678", f"call {typed} today", "12345678", "1234.5678 or 1234\n5678"]
    phone, call, number, two_numbers = reader(texts)(texts)
    assert phone @ call > 0
    assert number @ two_numbers == 0


@pytest.mark.parametrize("bits", [4, 32])
def test_many_texts_at_once_are_embedded_as_each_is_alone(bits):
    texts = list(threads().text[:300])
    embedder = ContrastiveEmbedder(16, max_epochs=0, validation_fraction=0, weight_bits=bits)
    embedder.fit(texts[100:], groups=np.arange(200) // 2)
    alone = [embedder.transform([text])[0] for text in texts]
    assert_allclose(embedder.transform(texts), alone, atol=1e-5)


@pytest.mark.parametrize("size", [2, 3])
def test_the_key_of_a_record_is_no_ticket_number(size):
    ids = np.arange(200 * size) // size
    forms = ["{} is in stock", "buy our model {}", "see {} for sale"]
    texts = [forms[i % size].format(f"kx{n}") for i, n in enumerate(ids)]
    assert boilerplate_of(texts, ids) is None
