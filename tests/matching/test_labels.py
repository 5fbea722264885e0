"""Links and clusters obey what fit was told, and the report claims no more than that shows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from sklearn_curl import ContrastiveEmbedder, RecordMatcher
from tests.matching.people import (
    EVERYONE,
    MATCHES,
    OURS,
    THEIRS,
    clusters_of,
    f1,
    links_of,
    retyped,
    stacked,
)

IDS = np.r_[:200, :50, :50]  # the first fifty are there three times
RECORDS = retyped(EVERYONE.iloc[IDS], 0)


def test_given_matches_are_joined_however_unlike():
    ids = clusters_of(RECORDS, matches=[(100, 101), (102, 101)])
    assert ids[100] == ids[101] == ids[102] != ids[103]
    assert (0, 399) in map(tuple, links_of(OURS, THEIRS, matches=[(0, 399)]))


def test_non_matches_share_no_cluster_even_through_a_third_record():
    ids = clusters_of(RECORDS, non_matches=np.c_[:5, 200:205])
    assert np.all(ids[:5] != ids[200:205])
    assert np.mean((ids[250:255] == ids[:5]) | (ids[250:255] == ids[200:205])) > 0.5


def test_a_non_match_is_no_link_and_leaves_its_records_free():
    theirs = stacked(EVERYONE[:100], retyped(EVERYONE[:100], 0))
    matcher = RecordMatcher().fit(EVERYONE[:100], candidates=theirs, non_matches=[(0, 0)])
    for one_to_one in (False, True):
        links = matcher.link(EVERYONE[:100], theirs, one_to_one=one_to_one)
        assert links.right[links.left == 0].tolist() == [100]
    assert matcher.score_pairs(EVERYONE[:100], theirs, [(0, 0)]) == 0


@pytest.mark.parametrize(
    "given", [{"non_matches": [(0, 2)]}, {"groups": ["a", None, "b", None, None]}]
)
def test_labels_tell_copies_apart(given):
    assert clusters_of(EVERYONE.iloc[[0, 1, 0, 1, 0]], **given).tolist() == [0, 1, 2, 1, 0]


def test_different_groups_never_join():
    groups = np.full(300, None)
    groups[:5], groups[200:205] = range(5), range(5, 10)
    ids = clusters_of(RECORDS, groups=groups)
    assert np.all(ids[:5] != ids[200:205])


def test_labels_find_their_records_in_a_saved_matcher_and_a_changed_table():
    matcher = RecordMatcher().fit(RECORDS, matches=[(100, 101)], non_matches=[(0, 200)])
    changed = stacked(EVERYONE[300:400], RECORDS)[::-1]
    ids = pickle.loads(pickle.dumps(matcher)).cluster(changed)[::-1][100:]
    assert ids[100] == ids[101]
    assert ids[0] != ids[200]


@pytest.mark.parametrize("blank", ["", "  ", None, pd.NA])
def test_a_blank_id_is_missing(blank):
    groups = [f"P{own}" if own < 20 else blank for own in IDS]
    assert adjusted_rand_score(IDS, clusters_of(RECORDS, groups=groups)) > 0.9


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            {"matches": [(0, 1), (2, 1)], "non_matches": [(2, 0)]},
            r"0 and 2 are in non_matches.*\[0, 1, 2\]",
        ),
        ({"groups": [7, 7, None, None], "non_matches": [(0, 1)]}, "0 and 1 are in non_matches"),
        (
            {"groups": [7, None, None, 8], "matches": [(0, 2), (2, 3)]},
            r"0 and 3 have different groups.*\[0, 2, 3\]",
        ),
    ],
)
def test_labels_that_contradict_each_other_are_named(given, words):
    with pytest.raises(ValueError, match=words):
        RecordMatcher().fit(EVERYONE[:4], **given)


def test_a_pair_that_is_marked_both_ways_is_unlabelled():
    with pytest.warns(UserWarning, match=r"\(230, 30\) is marked both"):
        both = RecordMatcher().fit(
            OURS, candidates=THEIRS, matches=MATCHES[30:31], non_matches=MATCHES[30:31]
        )
    plain = RecordMatcher().fit(OURS, candidates=THEIRS)
    assert_allclose(both.link(OURS, THEIRS).probability, plain.link(OURS, THEIRS).probability)


def editions():
    """Only labels can tell that a record with another flag is another thing."""
    rng = np.random.default_rng(0)
    ours = EVERYONE[:400].assign(flag=rng.choice(["left", "right"], 400))
    is_match = rng.random(400) < 0.7
    flags = ours.flag.where(is_match, ours.flag.map({"left": "right", "right": "left"}))
    return ours, retyped(EVERYONE[:400], 0).assign(flag=flags), np.c_[:400, :400], is_match


def test_labelled_pairs_teach_what_the_prior_cannot_know():
    ours, theirs, pairs, is_match = editions()
    given = {"matches": pairs[:150][is_match[:150]], "non_matches": pairs[:150][~is_match[:150]]}
    matcher = RecordMatcher(random_state=0).fit(ours, candidates=theirs, **given)
    for own in (matcher, pickle.loads(pickle.dumps(matcher))):
        assert np.mean((own.score_pairs(ours, theirs, pairs[150:]) > 0.5) == is_match[150:]) > 0.95
    assert matcher.report_[-1]["precision"] > 0.95 > 0.85 > matcher.report_[0]["precision"]


def test_matches_alone_give_no_precision():
    ours, theirs, pairs, is_match = editions()
    report = (
        RecordMatcher(random_state=0)
        .fit(ours, candidates=theirs, matches=pairs[is_match][:60])
        .report_
    )
    assert [entry["name"] for entry in report] == ["TF-IDF", "matcher"]
    assert np.isnan(report[-1]["precision"])
    assert report[-1]["recall"] > 0.85


def test_the_report_is_of_held_out_matches():
    assert np.isnan(RecordMatcher().fit(OURS, candidates=THEIRS).report_[-1]["recall"])
    misled = RecordMatcher(random_state=0).fit(OURS, candidates=THEIRS, matches=np.c_[:60, 300:360])
    assert misled.report_[-1]["recall"] < 0.2


@pytest.mark.parametrize("n_known", [10, 30, 90])
def test_more_matches_do_not_make_it_worse(n_known):
    without = f1(links_of(OURS, THEIRS), MATCHES)
    for seed in range(3):
        known = np.random.default_rng(seed).permutation(MATCHES)[:n_known]
        assert f1(links_of(OURS, THEIRS, matches=known), MATCHES) > without - 0.01


def test_a_wrong_parameter_of_the_embedder_is_named_before_it_is_needed():
    with pytest.raises(ValueError, match="loss"):
        RecordMatcher(ContrastiveEmbedder(loss="nonsense")).fit(EVERYONE[:50])
