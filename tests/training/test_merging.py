"""Groups of one hidden class are joined, and groups that are classes of their own are not."""

import numpy as np
import pytest
from skorch.callbacks import Callback

from sklearn_curl import ContrastiveEmbedder, SimilarPairs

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


def n_groups(embedder):
    return [epoch.get("n_groups") for epoch in embedder.history_]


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


def test_asked_for_beside_a_number_of_negatives_it_keeps_that_number():
    embedder = ContrastiveEmbedder(8, n_negatives=3, merge_groups=True, **QUICK)
    last = embedder.fit(draw([32], 6), groups=GROUP).history_[-1]
    assert last["n_groups"] < 60
    assert last["chance_loss"] == pytest.approx(2)


class StopOnce(Callback):
    """Interrupts the fifth epoch of the first fit, and any later fit that starts anew."""

    def __init__(self, flag):
        self.flag = flag

    def on_epoch_begin(self, net, **_):
        if len(net.history) == (1 if self.flag.exists() else 5):
            self.flag.touch()
            raise InterruptedError


def test_a_fit_resumes_between_two_merges(tmp_path):
    X, given = draw([32], 6), QUICK | {"max_epochs": 21, "merge_groups": True, "random_state": 0}
    whole = ContrastiveEmbedder(8, **given).fit(X, groups=GROUP)
    stop = StopOnce(tmp_path / "stopped")
    broken = ContrastiveEmbedder(8, **given, checkpoint=tmp_path, callbacks=[stop])
    with pytest.raises(InterruptedError):
        broken.fit(X, groups=GROUP)
    np.testing.assert_array_equal(broken.fit(X, groups=GROUP).transform(X), whole.transform(X))
