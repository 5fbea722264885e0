"""The matcher's parts against references, and the paths that only large tables take."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.metrics import adjusted_rand_score

from benchmarks.prior import train
from sklearn_curl import RecordMatcher
from sklearn_curl._matching import blocking, prior
from sklearn_curl._matching.clusters import agglomerate
from tests.matching.people import (
    MATCHES,
    OURS,
    THEIRS,
    f1,
    links_of,
)
from tests.matching.test_linking import fitted, pairs_of
from tests.models.test_files import names_in


def test_numpy_computes_what_torch_trained():
    example = train.generated_example(1)
    inputs = example.round(0).inputs(slice(200))
    shipped, module = (
        prior.load_networks()[0],
        train.Network(*(inputs[i].shape[-1] for i in (0, 2, 3))),
    )
    expected = []
    for member in range(train.N_MEMBERS):
        module.load_state_dict({name: torch.tensor(own[member]) for name, own in shipped.items()})
        expected.append(module(*map(torch.tensor, inputs)).detach().clip(-12, 12).numpy())
    assert_allclose(prior.forward(shipped, *inputs), np.mean(expected, axis=0), atol=1e-4)


@pytest.mark.slow
def test_a_short_training_makes_a_prior_that_matches_records(monkeypatch, tmp_path):
    monkeypatch.setattr(train, "N_MEMBERS", 1)
    monkeypatch.setattr(prior, "SHIPPED", tmp_path / "prior.npz")
    with torch.random.fork_rng(devices=[]):
        train.main(
            ["--jobs", "25", "--epochs", "10", "--processes", "1", "--output", str(prior.SHIPPED)]
        )
    assert f1(links_of(OURS, THEIRS), MATCHES) > 0.6


def test_one_link_does_not_chain_two_things():
    within = [(a + start, b + start) for start in (0, 3) for a, b in [(0, 1), (0, 2), (1, 2)]]
    pairs, start = np.array([*within, (2, 3)]), np.arange(6)
    clusters = agglomerate(pairs, np.array([0.99] * 6 + [0.9]), start, np.full((1, 6), -1), 0.5, 2)
    assert adjusted_rand_score(clusters, [0, 0, 0, 1, 1, 1]) == 1


@pytest.mark.parametrize("seed", range(5))
def test_with_all_pairs_it_is_average_linkage(seed):
    from scipy.cluster.hierarchy import fcluster, linkage

    pairs, start = np.column_stack(np.triu_indices(25, 1)), np.arange(25)
    probabilities = np.random.default_rng(seed).random(len(pairs))
    expected = fcluster(linkage(1 - probabilities, "average"), 0.45, "distance")
    found = agglomerate(pairs, probabilities, start, np.full((1, 25), -1), 0.55, 2)
    assert adjusted_rand_score(expected, found) == 1


def test_the_candidates_are_those_of_brute_force():
    left, right = fitted()._both(OURS, THEIRS)
    found = fitted().link(OURS, THEIRS, threshold=0)
    cosines = (left.terms @ right.terms.T).toarray()
    is_found = np.zeros(cosines.shape, bool)
    is_found[found.left, found.right] = True
    nearest = np.argsort(-cosines)[:, :5]
    assert np.take_along_axis(is_found, nearest, axis=1).mean() > 0.995


def test_the_rarest_terms_are_those_of_a_plain_loop(monkeypatch):
    monkeypatch.setattr(blocking, "BUDGET", 60)
    left, right = fitted()._both(OURS, THEIRS)
    counts = (right.terms > 0).sum(axis=0)
    kept = blocking.rarest(left.terms, blocking.inverted(right.terms, right))
    for row in range(200, 240):
        terms = sorted(left.terms[[row]].indices, key=lambda term: counts[term])
        expected = [term for i, term in enumerate(terms) if counts[terms[: i + 1]].sum() <= 60]
        assert sorted(expected) == sorted(kept[[row]].indices)


@pytest.mark.parametrize("pretrained", [None, HashingVectorizer(n_features=512)])
def test_an_index_saves_as_plain_arrays_and_outlives_a_refit(monkeypatch, pretrained):
    monkeypatch.setattr(blocking, "MOST_EXACT", 10)
    matcher = RecordMatcher(pretrained=pretrained, random_state=0).fit(OURS, candidates=THEIRS)
    expected, index = matcher.link(OURS, THEIRS), matcher.index(THEIRS)
    assert (index.__getstate__()["graph"] is None) == (pretrained is None)
    saved = pickle.dumps((matcher, index))
    ours = {name for name in names_in(saved) if name.startswith("sklearn_curl")}
    assert ours == {"sklearn_curl.RecordMatcher", "sklearn_curl.RecordIndex"}
    matcher, index = pickle.loads(saved)
    assert_allclose(matcher.link(OURS, index).probability, expected.probability, atol=1e-4)
    matcher.fit(OURS[100:], candidates=THEIRS[:300])
    assert f1(pairs_of(matcher.link(OURS, index)), MATCHES) > 0.93


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_threads_and_a_dask_cluster_give_the_same_links(monkeypatch, capsys):
    from distributed import Client

    expected = fitted().link(OURS, THEIRS).probability
    monkeypatch.setattr("sklearn_curl._matching.comparison._CHUNK_ROWS", 150)
    monkeypatch.setattr("sklearn_curl._matching.comparison._CHUNK_CELLS", 5000)
    matcher = pickle.loads(pickle.dumps(fitted())).set_params(n_jobs=2, verbose=1)
    assert_allclose(matcher.link(OURS, THEIRS).probability, expected, atol=1e-5)
    assert "blocking" in capsys.readouterr().err
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None), parallel_config("dask"):
        assert_allclose(matcher.link(OURS, THEIRS).probability, expected, atol=1e-5)


def test_a_table_of_categories_is_blocked_by_their_combinations(monkeypatch):
    monkeypatch.setattr("sklearn_curl._matching.blocking.BUDGET", 100)  # less than any level has
    levels = np.random.default_rng(0).integers(4, size=(1000, 16))
    theirs = pd.DataFrame(levels).apply(lambda own: own.map(lambda n: f"c{own.name}v{n}"))
    ours = theirs[:100].copy()
    ours[0] = "c0v0"
    candidates = RecordMatcher().fit(ours, candidates=theirs).link(ours, theirs, threshold=0)
    assert np.sum(candidates.left == candidates.right) > 95
