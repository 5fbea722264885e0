"""Groups of one hidden class are joined, and groups that are classes of their own are not."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score, homogeneity_score

from sklearn_curl import ContrastiveEmbedder, SimilarPairs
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
from sklearn_curl._training.trainer import Trainer
from sklearn_curl.losses import LogisticLoss

GROUP = np.arange(480) // 4
QUICK = {"temperature": 0.2, "learning_rate": 0.01, "max_epochs": 4, "validation_fraction": 0}


def draw(shape, n_classes, own=0.0, seed=0):
    """Rows around their class's centre. ``own`` is the spread of what only a group shares."""
    rng = np.random.default_rng(seed)
    centres, styles = rng.normal(size=(n_classes, *shape)), rng.normal(size=(120, *shape))
    return centres[GROUP % n_classes] + own * styles[GROUP] + 0.5 * rng.normal(size=(480, *shape))


def cnn(**parameters):
    small = {"encoder": "cnn", "encoder_params": {"widths": [8]}, "random_state": 0}
    return ContrastiveEmbedder(8, **small | QUICK | parameters)


def cluster_groups(groups, embed):
    return cluster_means(*means_and_variance(groups, embed), groups.sizes)


def n_groups(embedder):
    return [epoch.get("n_groups") for epoch in embedder.history_]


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


def test_a_cnn_merges_groups_that_share_classes_and_says_so():
    embedder = cnn().fit(draw([3, 1, 1], 6) + np.zeros((4, 4)), groups=GROUP)
    assert n_groups(embedder)[0] == 120
    assert 6 <= n_groups(embedder)[-1] < 40
    assert embedder.best_params_["merge_groups"] is True


def test_auto_leaves_groups_that_an_untrained_network_cannot_yet_tell_apart():
    X = draw([3, 8, 8], 120)
    auto, forced = (cnn(merge_groups=value).fit(X, groups=GROUP) for value in ("auto", True))
    assert n_groups(auto) == [120] * 4
    assert auto.best_params_["merge_groups"] is False
    assert min(n_groups(forced)) < 100


@pytest.mark.parametrize("given", [{"n_negatives": 4}, {"block_size": 2}, {"encoder": "mlp"}])
def test_auto_leaves_the_papers_method_and_other_encoders_unchanged(given):
    X = draw([3, 1, 1], 6) + np.zeros((4, 4))
    auto, off = (cnn(merge_groups=v, **given).fit(X, groups=GROUP) for v in ("auto", False))
    np.testing.assert_array_equal(auto.transform(X), off.transform(X))


def test_pairs_merge_unless_they_share_rows():
    X, embedder = draw([32], 6), ContrastiveEmbedder(8, merge_groups=True, **QUICK)
    assert n_groups(embedder.fit(SimilarPairs(X[::2], X[1::2])))[-1] < 60
    with pytest.raises(ValueError, match="share no row"):
        embedder.fit(SimilarPairs.from_edges(X, [[0, 1], [1, 2], [4, 5]]))


def test_held_out_groups_join_the_merged_ones_for_the_last_epochs():
    embedder = ContrastiveEmbedder(merge_groups=True, random_state=0).fit(
        draw([32], 6), groups=GROUP
    )
    assert n_groups(embedder)[0] == 108
    assert n_groups(embedder)[-1] < 40


def test_the_loss_against_centres_is_a_softmax_over_their_cosines():
    torch.manual_seed(0)
    raw, centres, group = torch.randn(20, 5), torch.randn(7, 5), torch.arange(20) % 7
    loss = Objective(LogisticLoss(), 0.2, True)(raw, CentreBatch(group, centres))
    cosines = torch.cosine_similarity(raw[:, None], centres, dim=2)
    assert loss == pytest.approx(
        torch.nn.functional.cross_entropy(cosines / 0.2, group) / np.log(2)
    )


def test_asked_for_beside_a_number_of_negatives_it_keeps_that_number():
    embedder = ContrastiveEmbedder(8, n_negatives=3, merge_groups=True, **QUICK)
    last = embedder.fit(draw([32], 6), groups=GROUP).history_[-1]
    assert last["n_groups"] < 60
    assert last["chance_loss"] == pytest.approx(2)


def test_a_fit_resumes_between_two_merges(tmp_path, monkeypatch):
    X, given = draw([32], 6), QUICK | {"max_epochs": 21, "merge_groups": True, "random_state": 0}
    whole = ContrastiveEmbedder(8, **given).fit(X, groups=GROUP)
    broken, epoch = ContrastiveEmbedder(8, **given, checkpoint=tmp_path), Trainer._epoch

    def stop_after_four(trainer, *arguments):
        if len(trainer.net.history) == 4:
            raise KeyboardInterrupt
        epoch(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_epoch", stop_after_four)
        with pytest.raises(KeyboardInterrupt):
            broken.fit(X, groups=GROUP)
    np.testing.assert_array_equal(broken.fit(X, groups=GROUP).transform(X), whole.transform(X))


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
