"""A review: the pairs within one table, the suggestions, the reasons, the refit and the report."""

import pickle
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer

from benchmarks.accuracy import review
from sklearn_curl import RecordMatcher
from tests.matching.people import (
    EVERYONE,
    MATCHES,
    OURS,
    THEIRS,
    born,
    f1,
    people,
    retyped,
    stacked,
)
from tests.models.rows import FOLDER, inputs

IDS = np.r_[:200, :50, :50]
RECORDS = retyped(EVERYONE.iloc[IDS], 0)
pairs_of = review.pairs_of


@cache
def of_one_table():
    return RecordMatcher(random_state=0).fit(RECORDS)


@cache
def of_two_tables():
    return RecordMatcher(random_state=0).fit(OURS, candidates=THEIRS)


def test_the_links_within_one_table_are_its_duplicates():
    links = of_one_table().link(RECORDS)
    assert f1(pairs_of(links), np.argwhere(np.triu(IDS[:, None] == IDS, 1))) > 0.93
    assert_allclose(
        of_one_table().score_pairs(RECORDS, None, pairs_of(links)), links.probability, atol=1e-4
    )


def test_copies_and_labels_are_linked_once_within_one_table():
    records = EVERYONE.iloc[[0, 1, 0, 2, 0, 3, 4, 4]]
    matcher = RecordMatcher().fit(records, matches=[(5, 1)], non_matches=[(7, 6)])
    assert sorted(pairs_of(matcher.link(records)).tolist()) == [[0, 2], [0, 4], [1, 5], [2, 4]]
    assert pairs_of(matcher.link(records, one_to_one=True)).tolist() == [[0, 2], [1, 5]]
    assert not len(matcher.link(records[:0]).left)


def test_no_record_of_one_table_is_in_two_links_one_to_one():
    rows = pairs_of(of_one_table().link(RECORDS, one_to_one=True)).ravel()
    assert len(set(rows)) == len(rows) > 90


@pytest.mark.parametrize("tables", [(RECORDS, None), (OURS, THEIRS)], ids=["one", "two"])
def test_the_fit_s_kept_work_gives_what_a_loaded_matcher_computes(tables):
    ours, theirs = tables
    matcher = answered(
        RecordMatcher(random_state=0),
        ours,
        theirs,
        lambda pairs: np.ptp(pairs, axis=1) % 50 == 0,
        1,
    )
    loaded, pairs = (
        pickle.loads(pickle.dumps(matcher)),
        list(combinations([0, 1, 200, 250, 251], 2)),
    )
    assert_allclose(
        *(own.link(*tables, threshold=0).probability for own in (matcher, loaded)), atol=1e-4
    )
    assert_allclose(*(own.score_pairs(*tables, pairs) for own in (matcher, loaded)), atol=1e-4)
    one, other = (dict(own.explain(*tables, pairs[1:2])[0]) for own in (matcher, loaded))
    assert one == pytest.approx(other, abs=1e-3)
    assert_array_equal(loaded.held_out_.probability, matcher.held_out_.probability)


def test_a_table_that_changed_after_the_fit_is_read_again():
    records = EVERYONE[:100].copy()
    matcher = RecordMatcher().fit(records)
    records.iloc[7] = records.iloc[3]
    assert pairs_of(matcher.link(records)).tolist() == [[3, 7]]


def test_suggestions_are_the_most_doubtful_pairs_and_some_sure_ones():
    found = of_two_tables().suggest_pairs(OURS, THEIRS, n=10)
    everything = of_two_tables().link(OURS, THEIRS, threshold=0).probability
    assert pd.DataFrame(found).columns.tolist() == ["left", "right", "probability"]
    assert len(np.unique(pairs_of(found), axis=0)) == 10
    assert set(found.probability[:8]) <= set(
        everything[np.argsort(abs(logit(everything) - 0.5))[:8]]
    )
    assert found.probability[8] > 0.5 > found.probability[9]


def test_no_suggestion_was_told_or_follows_from_what_was():
    matcher = RecordMatcher().fit(RECORDS, matches=[(0, 200), (200, 250)], non_matches=[(1, 201)])
    found = set(map(tuple, pairs_of(matcher.suggest_pairs(RECORDS, n=10**6)).tolist()))
    everything = set(map(tuple, pairs_of(matcher.link(RECORDS, threshold=0)).tolist()))
    assert not found & {(0, 200), (200, 250), (0, 250), (1, 201)}
    assert (2, 202) in found <= everything
    assert not len(matcher.suggest_pairs(RECORDS[:1]).left)
    with pytest.raises(ValueError, match="n == 0"):
        matcher.suggest_pairs(RECORDS, n=0)


def test_the_column_that_disagrees_is_the_reason_against_a_pair():
    ours = EVERYONE[:300].assign(born=born(300, 0))
    theirs = retyped(ours, 0).assign(note="seen")
    theirs.iloc[:10, :6] = ours[:10].assign(born=born(10, 1))
    theirs = theirs.rename(columns={"born": "birthday"}).iloc[:, ::-1]
    matcher = RecordMatcher().fit(ours, candidates=theirs)
    for effects in matcher.explain(ours, theirs, np.c_[:10, :10]):
        assert [abs(own) for _, own in effects] == sorted(
            (abs(own) for _, own in effects), reverse=True
        )
        effects = dict(effects)
        assert set(effects) == {*ours.columns, "note"}
        assert min(effects, key=effects.get) == "born"
        assert effects["born"] < 0 < effects["phone"]


def test_an_effect_is_about_what_emptying_the_cells_does():
    pairs = pairs_of(of_one_table().suggest_pairs(RECORDS, n=4))
    before, said, done = logit(of_one_table().score_pairs(RECORDS, None, pairs)), [], []
    for pair, log_odds, effects in zip(
        pairs, before, of_one_table().explain(RECORDS, None, pairs), strict=True
    ):
        for column, effect in effects:
            emptied = RECORDS.copy()
            emptied.loc[pair, column] = None
            said.append(effect)
            done.append(log_odds - logit(of_one_table().score_pairs(emptied, None, [pair])[0]))
    assert np.corrcoef(said, done)[0, 1] > 0.8  # there the rivals change too
    assert np.median(abs(np.subtract(said, done))) < 0.5


def test_strings_and_a_pretrained_view_can_be_explained():
    texts = OURS.fillna("").agg(" ".join, axis=1).tolist()
    matcher = RecordMatcher(pretrained=HashingVectorizer(n_features=64)).fit(
        texts, candidates=THEIRS
    )
    [[(name, effect)]] = matcher.explain(texts, matcher.index(THEIRS), MATCHES[:1])
    assert name == "text"
    assert effect > 0
    assert matcher.explain(texts, THEIRS, []) == []


def test_a_matcher_of_format_3_lists_pairs_and_says_that_it_cannot_explain():
    matcher = pickle.loads((FOLDER / "format-3" / "matcher_of_one_table.pickle").read_bytes())
    texts = inputs()["matcher_of_one_table"]
    for found in (matcher.link(texts, threshold=0), matcher.suggest_pairs(texts)):
        assert np.all(found.left < found.right)
        assert len(np.unique(pairs_of(found), axis=0)) == len(found.left) > 0
    with pytest.raises(ValueError, match="Fit it again"):
        matcher.explain(texts, None, [(0, 1)])


def test_a_refit_with_memory_compares_no_table_again(tmp_path, capsys):
    def has_searched():
        return "blocking" in capsys.readouterr().err

    ours, theirs = OURS[150:250], THEIRS[:100]
    matches = MATCHES[:10] - [150, 0]
    given = {"candidates": theirs, "matches": matches, "non_matches": np.c_[:10, :10]}
    expected = RecordMatcher(random_state=0).fit(ours, **given).link(ours, theirs, threshold=0)
    matcher = RecordMatcher(memory=tmp_path, verbose=1)
    clone(matcher).fit(ours, candidates=theirs)
    assert has_searched()
    found = clone(matcher).fit(ours, **given).link(ours, theirs, threshold=0)
    assert not has_searched()
    assert_array_equal(found.probability, expected.probability)
    for X, candidates in (ours[1:], theirs), (ours, None), (ours, ours.copy()):
        clone(matcher).fit(X, candidates=candidates)
        assert has_searched()


def test_a_fit_shows_one_bar_that_names_its_stages(capsys):
    RecordMatcher(verbose=1).fit(EVERYONE)
    shown = capsys.readouterr().err
    assert shown.count("\n") == 1
    assert all(stage in shown for stage in ("reading", "blocking", "comparing", "classifying"))


def answered(matcher, ours, theirs, are_matches, n_rounds, known=MATCHES[:0]):
    asked = MATCHES[:0]
    matcher.fit(ours, candidates=theirs, matches=known)
    for _ in range(n_rounds):
        asked = np.vstack([asked, pairs_of(matcher.suggest_pairs(ours, theirs))])
        is_match = are_matches(asked)
        given = {"matches": np.vstack([known, asked[is_match]]), "non_matches": asked[~is_match]}
        matcher.fit(ours, candidates=theirs, **given)
    return matcher


@cache
def reviewed(seed, n_known):
    """A third of the pairs that look alike are of relatives, whom only their first name betrays."""
    everyone = EVERYONE.sample(frac=1, random_state=seed, ignore_index=True)
    ours, relatives = (
        everyone[:300],
        everyone[200:300].assign(first=everyone["first"][300:400].values),
    )
    theirs = retyped(stacked(everyone[:200], relatives), seed)
    theirs = theirs.assign(first=np.r_[everyone["first"][:200], relatives["first"]])

    def are_matches(pairs):
        return (pairs[:, 0] == pairs[:, 1]) & (pairs[:, 0] < 200)

    known = np.c_[:n_known, :n_known]
    matchers = [
        answered(RecordMatcher(random_state=0), ours, theirs, are_matches, n, known) for n in (0, 3)
    ]
    return matchers[1].performance_, *(
        are_matches(pairs_of(own.link(ours, theirs))) for own in matchers
    )


@pytest.mark.parametrize("n_known", [0, 50])
def test_answers_mend_more_errors_than_they_are_about(n_known):
    runs = [reviewed(seed, n_known)[1:] for seed in range(3)]
    before, after = np.mean(
        [[len(own) + 200 - 2 * own.sum() for own in run] for run in runs], axis=0
    )
    assert before > 70
    assert after < 10


@pytest.mark.parametrize("n_known", [0, 50])
def test_the_intervals_hold_after_a_review_and_are_narrow(n_known):
    holds = []
    for report, _, is_right in (reviewed(seed, n_known) for seed in range(3)):
        for name, true in ("precision", is_right.mean()), ("recall", is_right.sum() / 200):
            low, high = report[f"{name}_low"], report[f"{name}_high"]
            assert high - 0.2 < low <= report[name] <= high
            holds.append(low <= true <= high)
    assert sum(holds) >= 5


@pytest.mark.parametrize("changed", [["street", "phone"], ["phone", "city"], ["last", "phone"]])
def test_a_round_in_which_the_doubtful_pairs_all_match_links_more_like_them(changed):
    """The doubtful pairs that it asks about are links already, so answers alone add none."""
    n_right, n_wrong = np.zeros((2, 2))
    for seed in range(2):
        ours = people(1500, seed)
        theirs = ours.copy()
        theirs.loc[:449, changed] = people(450, seed + 9)[changed].to_numpy()
        theirs = retyped(theirs, seed)
        for n_rounds in (0, 1):
            matcher = RecordMatcher(random_state=0)
            answered(matcher, ours, theirs, lambda pairs: np.equal(*pairs.T), n_rounds)
            links = matcher.link(ours, theirs)
            n_right[n_rounds] += np.sum(links.left == links.right) / 2
            n_wrong[n_rounds] += np.sum(links.left != links.right) / 2
    assert n_right[1] > n_right[0] + 12
    assert n_wrong[1] < 5


def test_a_review_alone_says_nothing_of_the_matches_that_blocking_missed():
    assert np.isnan(reviewed(0, 0)[0].candidate_recall)
    assert reviewed(0, 50)[0].candidate_recall > 0.95


@pytest.mark.parametrize("kind", ["matches", "non_matches"])
@pytest.mark.parametrize(
    "records",
    [
        EVERYONE[:24],
        EVERYONE.iloc[np.arange(24) // 2],
        [letter * 5 for letter in "abcdefghijklmnopqrstuvwx"],
    ],
    ids=["strangers", "copies", "no candidates"],
)
def test_labels_of_one_kind_on_a_tiny_table_give_a_report(records, kind):
    pairs = np.arange(24).reshape(2, 12).T
    for candidates in (None, records[:]):
        matcher = RecordMatcher().fit(records, candidates=candidates, **{kind: pairs})
        assert 0 <= matcher.report_[-1]["recall"] <= 1 or not len(matcher.held_out_.is_match)
        assert np.all(matcher.score_pairs(records, candidates, pairs) == (kind == "matches"))
        assert len(matcher.explain(records, candidates, pairs)) == 12


def test_a_matcher_with_a_learned_view_explains_and_suggests():
    matcher = pickle.loads((FOLDER / "format-4" / "matcher_with_embedder.pickle").read_bytes())
    X = inputs()["matcher_with_embedder"]
    for tables in (X[::2], X[1::2]), (X, None):
        found = matcher.suggest_pairs(*tables, n=3)
        assert_allclose(matcher.score_pairs(*tables, pairs_of(found)), found.probability, atol=1e-4)
        assert [len(own) for own in matcher.explain(*tables, pairs_of(found))] == [3, 3, 3]


def test_the_benchmark_of_reviews(tmp_path):
    review.main(["--quick", "--sets", "abt-buy", "--seeds", "0", "--results", str(tmp_path)])
    row = pd.read_json(tmp_path / "review-rare-3-quick.jsonl", lines=True).iloc[0]
    assert row["left"] <= row["left at random"]
    assert 0 <= row["recall width"] < 1
