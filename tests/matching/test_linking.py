"""Linking two tables."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import HashingVectorizer

from sklearn_curl import ContrastiveEmbedder, RecordIndex, RecordMatcher
from tests.matching.people import EVERYONE, MATCHES, OURS, THEIRS, f1, people, retyped


@cache
def fitted(n_known=0):
    return RecordMatcher(random_state=0).fit(OURS, candidates=THEIRS, matches=MATCHES[:n_known])


def pairs_of(links):
    return np.column_stack([links.left, links.right])


@pytest.mark.parametrize("n_known", [0, 30, 90])
def test_it_links_where_half_of_the_records_have_no_partner(n_known):
    links = fitted(n_known).link(OURS, THEIRS)
    assert f1(pairs_of(links), MATCHES) > 0.95
    assert pd.DataFrame(links).columns.tolist() == ["left", "right", "probability"]
    assert fitted(n_known).link(OURS, THEIRS, threshold=0).probability.sum() == pytest.approx(
        200, rel=0.1
    )


def test_it_links_tables_that_it_has_not_seen():
    new = people(300, seed=5)
    links = fitted().link(retyped(new[:200], 3), retyped(new[100:], 4))
    assert f1(pairs_of(links), np.c_[100:200, :100]) > 0.9


def test_a_record_gets_the_same_answer_alone_and_from_score_pairs():
    rows = pd.concat([OURS[195:205], retyped(EVERYONE[300:305], 7)], ignore_index=True)
    together, index = fitted().link(rows, THEIRS, threshold=0), fitted().index(THEIRS)
    for row in range(len(rows)):
        alone = fitted().link(rows[row : row + 1], index, threshold=0)
        assert_array_equal(alone.right, together.right[together.left == row])
        assert_allclose(alone.probability, together.probability[together.left == row], atol=1e-5)
    scores = fitted().score_pairs(rows, THEIRS, np.vstack([pairs_of(together), [[0, 399]]]))
    assert_allclose(scores, [*together.probability, 0], atol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.set_axis(list("abcde"), axis=1).iloc[:, ::-1],
        lambda t: t.assign(name=t["first"].fillna("") + " " + t["last"].fillna("")).iloc[:, 2:],
        lambda t: t.assign(
            first=t["last"].where(t.index % 3 == 0, t["first"]),
            last=t["first"].where(t.index % 3 == 0, t["last"]),
        ),
        lambda t: t.fillna("").agg(", ".join, axis=1).tolist(),
        lambda t: pl.read_csv(t.to_csv(index=False).encode()),
    ],
    ids=["renamed", "joined", "swapped", "strings", "polars"],
)
def test_the_other_table_may_have_other_columns(change):
    theirs = change(THEIRS)
    links = RecordMatcher(random_state=0).fit(OURS, candidates=theirs).link(OURS, theirs)
    assert f1(pairs_of(links), MATCHES) > 0.92


def test_columns_are_found_by_name_and_a_missing_one_is_named():
    shuffled = OURS.iloc[:, ::-1].assign(note="new")
    assert_array_equal(*(fitted().link(X, THEIRS).right for X in (OURS, shuffled)))
    with pytest.raises(ValueError, match="X lacks the column 'city'"):
        fitted().link(OURS.drop(columns="city"), THEIRS)


def test_an_ignored_column_does_not_count():
    embedder, ours = ContrastiveEmbedder(column_kinds={"id": "ignore"}), OURS.assign(id=OURS.index)
    matcher = RecordMatcher(embedder, random_state=0).fit(ours, candidates=THEIRS)
    assert_allclose(matcher.link(ours, THEIRS).probability, fitted().link(OURS, THEIRS).probability)


def test_a_thing_that_was_entered_three_times_is_linked_three_times():
    person = EVERYONE[250:251]
    entries = [person, person, person.assign(street=person.street.str[1:])]
    theirs = pd.concat([*entries, THEIRS[100:]], ignore_index=True)
    assert sorted(fitted().link(person, theirs).right) == [0, 1, 2]
    assert fitted().link(pd.concat([person] * 2), theirs, one_to_one=True).right.tolist() == [0, 1]


def test_nearly_empty_records_match_nothing():
    bare = pd.DataFrame({"city": [EVERYONE.city[0], None]}).reindex(columns=OURS.columns)
    assert not len(fitted().link(bare, pd.concat([bare, THEIRS])).left)
    assert len(set(fitted().cluster(pd.concat([bare, bare])))) == 4


def test_empty_input_gives_an_empty_result():
    for ours, theirs in [(OURS[:0], THEIRS), (OURS, THEIRS[:0]), ([], fitted().index(THEIRS[:0]))]:
        assert pd.DataFrame(fitted().link(ours, theirs)).shape == (0, 3)
    assert fitted().cluster(OURS[:0]).shape == fitted().score_pairs(OURS, THEIRS, []).shape == (0,)


@pytest.mark.parametrize("n_rows", [1, 2, 5, 20])
def test_a_handful_of_records(n_rows):
    ours, theirs = EVERYONE[:n_rows], EVERYONE[:n_rows].assign(first=lambda t: t["first"].str[1:])
    links = RecordMatcher().fit(ours, candidates=theirs).link(ours, theirs)
    assert_array_equal(pairs_of(links), np.c_[:n_rows, :n_rows])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"matches": [[0, 400]]}, "right row 400.*that table has 400 rows"),
        ({"matches": [0, 1]}, "shape"),
        ({"non_matches": [["a", "b"]]}, "integer row numbers"),
        ({"groups": np.arange(400)}, "groups has the clusters within X"),
        ({"candidates": np.eye(3)}, "DataFrame or a list of strings"),
        ({"candidates": THEIRS[:0]}, "candidates has no rows"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(given, words):
    matcher = RecordMatcher()
    with pytest.raises((TypeError, ValueError), match=words):
        matcher.fit(OURS, **{"candidates": THEIRS} | given)
    with pytest.raises(NotFittedError):
        matcher.link(OURS, THEIRS)


def test_the_embedder_is_kept_where_only_it_can_find_the_matches():
    words = np.random.default_rng(0).integers(60, size=(500, 5))
    ours, theirs = (
        [
            " ".join(f"{side}{w:02}{side}"[:: (-1) ** len(side)] for w in row)
            for row in words + shift
        ]
        for side, shift in (("a", 0), ("zz", 100))
    )
    matcher = RecordMatcher(random_state=0).fit(ours, candidates=theirs, matches=np.c_[:400, :400])
    loaded = pickle.loads(pickle.dumps(matcher))
    assert f1(pairs_of(loaded.link(ours[400:], theirs[400:])), np.c_[:100, :100]) > 0.7
    assert matcher.report_[0]["recall"] < 0.3


def test_a_pretrained_transformer_is_a_further_view():
    matcher = RecordMatcher(pretrained=HashingVectorizer(n_features=512), random_state=0)
    index = pickle.loads(pickle.dumps(matcher.fit(OURS, candidates=THEIRS).index(THEIRS)))
    assert f1(pairs_of(matcher.link(OURS, index)), MATCHES) > 0.95


def test_a_loaded_index_serves_many_threads():
    matcher, index = pickle.loads(pickle.dumps((fitted(), fitted().index(THEIRS))))
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda row: matcher.link(THEIRS[row : row + 1], index), range(16))
    assert [own.right[0] for own in answers] == list(range(16))


def test_a_saved_matcher_holds_no_cell():
    saved = pickle.dumps(fitted(90))
    assert not [cell for cell in OURS[:50].stack().dropna() if cell.encode() in saved]


def test_one_to_one_takes_the_likeliest_first():
    links, expected = pd.DataFrame(fitted().link(OURS, THEIRS, threshold=0.001)), {}
    for link in links.sort_values("probability", ascending=False, kind="stable").itertuples():
        if link.left not in expected and link.right not in expected.values():
            expected[link.left] = link.right
    found = fitted().link(OURS, THEIRS, threshold=0.001, one_to_one=True)
    assert len(expected) < len(links)
    assert dict(pairs_of(found).tolist()) == expected


def test_an_index_is_only_made_by_a_matcher():
    with pytest.raises(TypeError, match=r"matcher\.index\(candidates\)"):
        RecordIndex()


def test_a_table_of_empty_records_has_no_links():
    empty = THEIRS[:3].map(lambda cell: None)
    assert not len(fitted().link(OURS[:3], empty).left)
    assert not len(fitted().link(empty, THEIRS).left)


def test_an_index_can_stand_for_the_records_to_look_up():
    found, expected = (fitted().link(X, THEIRS) for X in (fitted().index(OURS), OURS))
    assert_array_equal(found.probability, expected.probability)
