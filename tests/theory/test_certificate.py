"""The certificate: its coverage on models with a known accuracy, and what it takes as evidence."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import FunctionTransformer, normalize

from benchmarks.safety.certificate_simulation import WELL_SEPARATED, simulate
from sklearn_curl import SimilarPairs
from sklearn_curl.theory import certify

IDENTITY = FunctionTransformer()


def grouped_rows(n_groups=400, size=3, n_classes=40):
    rng = np.random.RandomState(0)
    groups = np.repeat(np.arange(n_groups), size)
    centres = rng.normal(size=(n_classes, 16))[rng.randint(n_classes, size=n_groups)]
    return normalize(centres[groups] + 0.3 * rng.normal(size=(len(groups), 16))), groups


def bound(X, groups, embedder=IDENTITY, **settings):
    pairs = SimilarPairs.from_groups(X, groups)
    return certify(embedder, pairs, random_state=0, **settings).accuracy_lower_bound


def test_simulated_certificates_are_true_and_useful():
    outcomes = [simulate(seed) for seed in range(20)]
    assert all(o.bound <= o.bound_knowing_classes <= o.accuracy + 1e-12 for o in outcomes)
    assert np.median([o.bound for o in outcomes if o.accuracy >= WELL_SEPARATED]) > 0.7
    assert all(o.bound_on_random_pairs == 0 for o in outcomes)


def test_rare_rows_that_ruin_the_class_means_are_accounted_for():
    # 90% of rows match their group mates, yet the other 10% turn every class mean to one side.
    rng, n_classes = np.random.RandomState(0), 50
    common = np.column_stack([0.02 * np.eye(n_classes), np.full(n_classes, 0.1)])
    rare = np.column_stack([np.zeros((n_classes, n_classes)), np.linspace(-1, 1, n_classes)])
    means = 0.9 * common + 0.1 * rare
    wins = [np.diag(s)[:, None] > s for s in (common @ means.T, rare @ means.T)]
    accuracy = (0.9 * wins[0] + 0.1 * wins[1]).sum() / (n_classes * (n_classes - 1))
    groups = np.arange(8000) // 2
    classes = rng.randint(n_classes, size=4000)[groups]
    X = np.where(rng.random_sample((8000, 1)) < 0.9, common[classes], rare[classes])
    assert bound(X, groups, max_norm=1) <= accuracy < 0.7


def test_more_confidence_costs_and_more_knowledge_pays():
    X, groups = grouped_rows(n_classes=4)
    plain = bound(X, groups)
    assert bound(X, groups, delta=1e-4) < plain < 0.75
    assert bound(X, groups, max_classes=4) == pytest.approx(plain / 0.75)


def test_a_constant_embedder_certifies_nothing():
    pairs = SimilarPairs.from_groups(np.arange(400)[:, None], np.arange(400) // 4)
    certificate = certify(FunctionTransformer(np.ones_like), pairs, random_state=0)
    assert certificate.accuracy_lower_bound == 0
    assert "nothing better than guessing" in repr(certificate)


def test_lengths_are_removed_and_reported_unless_they_are_bounded():
    X, groups = grouped_rows()
    lengths = np.random.RandomState(1).lognormal(size=(len(X), 1))
    unit, raw = (
        certify(IDENTITY, SimilarPairs.from_groups(rows, groups), random_state=0)
        for rows in (X.astype(np.float32), X * lengths)
    )
    assert raw.accuracy_lower_bound == pytest.approx(unit.accuracy_lower_bound, abs=1e-6)
    assert (unit.normalized, raw.normalized) == (False, True)
    assert "Normalizer" in repr(raw)
    for phrase in ["latent-class model", "exact class means", "never seen"]:
        assert phrase in " ".join(unit.assumptions)
    assert bound(7 * X, groups, max_norm=7) == pytest.approx(unit.accuracy_lower_bound, abs=1e-3)
    assert bound(X * lengths, groups, max_norm=lengths.max()) < unit.accuracy_lower_bound - 0.1


def test_text_in_a_tuple():
    topics = np.random.RandomState(0).randint(30, size=300)
    left, right = ([f"topic{t} {side}{i}" for i, t in enumerate(topics)] for side in "lr")
    vectorizer = TfidfVectorizer().fit([f"topic{t}" for t in range(30)])
    assert certify(vectorizer, (left, right), random_state=0).accuracy_lower_bound > 0.8


def test_repeated_pairs_are_no_further_evidence():
    X, _ = grouped_rows(n_groups=60, size=2)
    left, right = np.tile(X[::2], (50, 1)), np.tile(X[1::2], (50, 1))
    assert certify(IDENTITY, (left, right), random_state=0).n_groups == 60


def test_one_informative_edge_is_used_from_each_chain():
    chains = np.arange(120).reshape(30, 4)
    edges = np.vstack([chains[:, :2], chains[:, 1:3], chains[:, 2:], [[120, 120], [3, 4]]])
    weights = np.append(np.ones(91), 0)
    seen = []
    spy = FunctionTransformer(lambda X: seen.append(X[:, 0]) or X)
    certify(spy, SimilarPairs.from_edges(np.arange(121)[:, None], edges, weights), random_state=0)
    used = np.concatenate(seen).reshape(-1, 2)
    assert sorted(used[:, 0] // 4) == list(range(30))
    assert np.all(used[:, 1] == used[:, 0] + 1)


def test_groups_sorted_by_class_are_compared_at_random():
    classes = np.arange(1200) // 30
    noise = 0.001 * np.random.RandomState(0).normal(size=(1200, 40))
    assert bound(np.eye(40)[classes] + noise, np.arange(1200) // 3) > 0.85


def test_huge_groups_are_sampled():
    groups, seen = np.repeat(np.arange(21), 1000), []
    bound(
        np.c_[groups, np.arange(len(groups))],
        groups,
        FunctionTransformer(lambda X: seen.append(X[:, 0]) or X),
    )
    assert sorted(np.bincount(np.concatenate(seen), minlength=21)) == [0] + [256] * 20


@pytest.mark.parametrize("delta", [0, 1, -0.1, 95, np.nan])
def test_delta_out_of_range(delta):
    with pytest.raises(ValueError, match="between 0 and 1"):
        bound(*grouped_rows(), delta=delta)


def test_bad_input():
    X, groups = grouped_rows()
    for ids in (groups % 19, 0 * groups, np.arange(len(X))):
        with pytest.raises(ValueError, match="Too few pairs"):
            bound(X, ids)
    with pytest.raises(ValueError, match="Too few pairs"):
        certify(IDENTITY, (X, X))
    for value in (np.nan, np.inf):
        with pytest.raises(ValueError, match="embedder's output contains NaN or infinity"):
            bound(X, groups, FunctionTransformer(lambda rows, v=value: rows * v))
    with pytest.raises(ValueError, match="must bound every embedding"):
        bound(X, groups, max_norm=0.9)
    with pytest.raises(ValueError, match="max_classes"):
        bound(X, groups, max_classes=1)
    with pytest.raises(TypeError, match="transform method"):
        bound(X, groups, embedder=X)
