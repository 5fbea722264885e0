"""The steps of merging groups, on rows whose hidden classes are known."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from sklearn_curl._data.graph import Groups
from sklearn_curl._training import merging
from sklearn_curl._training.merging import (
    CentreBatch,
    among_neighbours,
    are_interchangeable,
    cluster_means,
    means_and_variance,
)
from sklearn_curl._training.objective import Objective
from sklearn_curl.losses import LogisticLoss
from tests.training.test_merging import GROUP, draw


def cluster_groups(groups, embed):
    return cluster_means(*means_and_variance(groups, embed), groups.sizes)


@pytest.mark.parametrize("most_clustered", [6000, 40])
@pytest.mark.parametrize("seed", range(3))
def test_clusters_are_the_hidden_classes(seed, most_clustered, monkeypatch):
    monkeypatch.setattr(merging, "_MAX_CLUSTERED", most_clustered)
    X = draw([32], 6, seed=seed)
    cluster = cluster_groups(Groups.from_codes(GROUP), X.__getitem__)
    assert adjusted_rand_score(np.arange(120) % 6, cluster) > 0.95


def test_groups_that_the_sample_left_out_join_no_strangers(monkeypatch):
    monkeypatch.setattr(merging, "_MAX_CLUSTERED", 20)
    cluster = cluster_groups(Groups.from_codes(GROUP), draw([32], 60).__getitem__)
    assert homogeneity_score(np.arange(120) % 60, cluster) > 0.97


def test_joined_groups_hold_the_rows_of_their_parts():
    groups = Groups.from_codes(np.array([0, 1, 2, 0, 1, 2, 2, 3, 3]))
    joined = groups.joined(np.array([5, -1, 5, 2]))
    parts = [sorted(part) for part in np.split(joined.members, joined.offsets[1:-1])]
    assert parts == [[1, 4], [7, 8], [0, 2, 3, 5, 6]]


@pytest.mark.parametrize(("own", "expected"), [(0, True), (0.3, True), (1.5, False)])
def test_the_input_shows_whether_groups_have_something_of_their_own(own, expected):
    X, groups = draw([32], 6, own), Groups.from_codes(GROUP)
    assert are_interchangeable(groups, np.arange(120) % 6, X.__getitem__) == expected


def test_the_loss_against_centres_is_a_softmax_over_their_cosines():
    torch.manual_seed(0)
    raw, centres, group = torch.randn(20, 5), torch.randn(7, 5), torch.arange(20) % 7
    loss = Objective(LogisticLoss(), 0.2, True)(raw, CentreBatch(group, centres))
    cosines = torch.cosine_similarity(raw[:, None], centres, dim=2)
    assert loss == pytest.approx(
        torch.nn.functional.cross_entropy(cosines / 0.2, group) / np.log(2)
    )


@pytest.mark.parametrize("n_groups", [100, 1000, 9000])
def test_parts_move_only_among_the_documents_of_their_topic(n_groups):
    rng = np.random.default_rng(0)
    document = np.r_[-1, np.repeat(np.arange(n_groups), 6)]
    topic = document % 5
    Z = np.eye(5, dtype="f4")[topic] + 0.05 * rng.standard_normal((len(topic), 5), "f4")
    mixed = among_neighbours(Groups.from_codes(document), Z.__getitem__, rng)
    blocks = np.split(mixed.members, mixed.offsets[1:-1])
    assert 0 not in mixed.members
    assert len(set(mixed.members)) == len(mixed.members) > 0.95 * len(document)
    assert all(len(set(topic[rows])) == 1 for rows in blocks)
    n_documents = np.mean([len(set(document[rows])) for rows in blocks])
    assert n_documents == 1 if n_groups < 250 else n_documents > 2
