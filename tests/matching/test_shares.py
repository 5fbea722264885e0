"""With nothing known, the matcher is right whether many records have a match, or few, or none."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

from benchmarks.accuracy import shares
from sklearn_curl import RecordMatcher
from tests.matching.people import (
    EVERYONE,
    born,
    clusters_of,
    f1,
    links_of,
    people,
    retyped,
    stacked,
)


@pytest.mark.parametrize("n_duplicates", [0, 15, 100, 400])
def test_the_probabilities_sum_to_the_number_of_matches(n_duplicates):
    totals = []
    for seed in range(3):
        everyone = people(800, seed)
        ours = retyped(everyone[:400], 1)
        theirs = retyped(everyone[400 - n_duplicates : 800 - n_duplicates], 2)
        links = RecordMatcher().fit(ours, candidates=theirs).link(ours, theirs, threshold=0)
        totals.append(links.probability.sum())
    assert np.mean(totals) == pytest.approx(n_duplicates, rel=0.1, abs=4)


@pytest.mark.parametrize(
    "columns", [["first", "last", "city"], ["first", "last"], ["street", "phone"]]
)
def test_a_table_of_different_people_stays_apart(columns):
    records = EVERYONE[columns].drop_duplicates()
    assert len(set(clusters_of(records))) > 0.98 * len(records)


def test_a_few_duplicates_are_found():
    ids = np.r_[:600, :20]
    assert adjusted_rand_score(ids, clusters_of(retyped(EVERYONE.iloc[ids], 0))) > 0.85


@pytest.mark.parametrize("n_entries", [9, 20, 150])
def test_a_person_who_was_entered_many_times_is_one_cluster(n_entries):
    ids = np.r_[np.repeat(range(3), n_entries), 3:300, 3:60]
    assert adjusted_rand_score(ids, clusters_of(retyped(EVERYONE.iloc[ids], 0))) > 0.9


@pytest.mark.parametrize("n_visits", [30, 70])
def test_a_record_gets_all_of_its_many_matches(n_visits):
    ids = np.r_[np.repeat(range(5), n_visits), 200:400]
    found = links_of(EVERYONE[:200], retyped(EVERYONE.iloc[ids], 0))
    assert f1(found, np.c_[ids, : len(ids)][ids < 5]) > 0.93


def household(table, **more):
    """Other people at the same address, with the same surname and telephone."""
    return table.assign(first=np.roll(table["first"], 7), born=born(len(table), 9), **more)


@pytest.mark.parametrize("n_duplicates", [0, 100])
def test_relatives_are_not_merged(n_duplicates):
    table = EVERYONE[:400].assign(born=born(400, 0))
    ids = clusters_of(
        stacked(table, household(table[:100]), retyped(table[200:][:n_duplicates], 0))
    )
    assert np.mean(ids[:100] == ids[400:500]) < 0.15
    assert np.sum(ids[200:][:n_duplicates] == ids[500:]) >= 0.9 * n_duplicates


def test_relatives_are_not_linked():
    table = EVERYONE[:400].assign(born=born(400, 0))
    theirs = stacked(retyped(table[:200], 0), household(table[200:240]), table[300:])
    assert f1(links_of(table[:300], theirs), np.c_[:200, :200]) > 0.95


@pytest.mark.parametrize(
    "placeholders",
    [
        {"street": "No fixed address", "phone": "00000000", "born": "1900-01-01"},
        {"street": "unknown", "city": "unknown", "phone": "99999999"},
        {"street": "c/o Head Office, Accounts Department", "phone": "12345678"},
    ],
)
def test_strangers_with_the_same_placeholders_stay_apart(placeholders):
    table = EVERYONE[:400].assign(born=born(400, 0))
    table.loc[200:214, list(placeholders)] = list(placeholders.values())
    assert len(set(clusters_of(stacked(table, retyped(table[:100], 0)))[200:215])) >= 14


@pytest.mark.parametrize(
    "variants",
    [
        "ABCD",
        ["2019", "2020", "2021"],
        ["I", "II", "III"],
        ["VII", "VIII", "XIII"],
        ["XL", "XXL", "L"],
    ],
)
def test_an_exact_match_rules_out_its_variants(variants):
    halls = EVERYONE["last"].unique()[:40]
    theirs = [f"{hall} Hall part {variant}" for hall in halls for variant in variants]
    found = links_of([f"{hall} hall, part {variants[0]}" for hall in halls], theirs)
    assert f1(found, np.c_[:40, : len(theirs) : len(variants)]) > 0.9


def test_equally_good_candidates_get_equal_probabilities():
    """The two differ in a column that the other table lacks, whose values are equally common."""
    table = EVERYONE[["street", "phone"]].assign(town=np.resize(["xxxxx", "yyyyy"], 600))
    theirs = stacked(table, table[:20].assign(town=np.resize(["yyyyy", "xxxxx"], 20)))
    ours = table[["street", "phone"]][:150]
    matcher = RecordMatcher().fit(ours, candidates=theirs)
    one, other = (matcher.score_pairs(ours, theirs, np.c_[:20, i : i + 20]) for i in (0, 600))
    assert_allclose(one, other, atol=0.03)  # their rivals differ a little


@pytest.mark.parametrize("n_words", [20, 300])
@pytest.mark.parametrize("shape", ["{head} {own}", "{head} {own} {head}"])
def test_a_long_cell_is_read_whole(shape, n_words):
    head = " ".join(people(n_words, 3).street)
    texts = [shape.format(head=head, own=" ".join(row)) for row in EVERYONE[:100].to_numpy()]
    assert len(set(clusters_of(texts))) > 95


@pytest.mark.parametrize("spelling", [None, "%d/%m/%Y", "%m/%d/%Y", "%d %B %Y", "%Y%m%d"])
def test_a_date_matches_however_it_is_spelled(spelling):
    names = people(600).pipe(lambda own: own.city + " " + np.roll(own.city, 1))
    table = pd.DataFrame({"name": names, "born": born(600, 0)})
    ours, theirs = table[:400], stacked(table[:200], table[400:])
    days = pd.to_datetime(theirs.born)
    respelled = theirs.assign(born=days.dt.strftime(spelling) if spelling else days)
    for fitted_on in (theirs, respelled):
        links = RecordMatcher().fit(ours, candidates=fitted_on).link(ours, respelled)
        assert f1(np.c_[links.left, links.right], np.c_[:200, :200]) > 0.95


def test_empty_rows_do_not_make_nearly_empty_ones_match():
    records = stacked(EVERYONE[:150], retyped(EVERYONE[:50], 0), EVERYONE[:50][["city"]])
    assert len(set(clusters_of(records.reindex(range(650)))[200:250])) == 50


def test_a_matcher_that_saw_no_duplicate_finds_those_of_another_table():
    ids = np.repeat(range(150), 4)
    clusters = RecordMatcher().fit(people(300, 4)).cluster(retyped(EVERYONE.iloc[ids], 0))
    assert adjusted_rand_score(ids, clusters) > 0.9


def test_identical_rows_take_linear_memory_or_are_refused():
    copies = people(1, 7).iloc[np.zeros(10_000, int)]
    ours, theirs = stacked(EVERYONE[:100], copies), stacked(retyped(EVERYONE[:100], 0), copies)
    matcher = RecordMatcher().fit(ours, candidates=theirs)
    tracemalloc.start()
    links, ids = matcher.link(ours, theirs, one_to_one=True), matcher.cluster(ours)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.mean(links.left == links.right) > 0.99
    assert len(set(ids[100:])) == 1
    assert peak < 50e6
    with pytest.raises(ValueError, match=r"Row 100 of X is there 10,000 times.*one_to_one"):
        matcher.link(ours, theirs)


def test_the_benchmark_of_shares(tmp_path):
    shares.main(["--quick", "--sets", "abt-buy", "--results", str(tmp_path)])
    assert pd.read_json(tmp_path / "shares-quick.jsonl", lines=True)["ours"].item() > 90
