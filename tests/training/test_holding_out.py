"""Which rows are held out, as the encoder sees them."""

import warnings

import numpy as np
from skorch.callbacks import Callback
from torch import nn

from sklearn_curl import ContrastiveEmbedder, NothingLearnedWarning, SimilarPairs


def split(pairs):
    """The values of the rows that an epoch trains on, and of those that it is scored on."""
    seen = {True: set(), False: set()}

    def note(module, inputs):
        seen[module.training].update(inputs[0][:, 0].int().tolist())

    class Watch(Callback):
        def on_epoch_begin(self, net, **_):
            self.hook = net.module_.register_forward_pre_hook(note)

        def on_epoch_end(self, net, **_):
            self.hook.remove()

    fixed = {"temperature": 0.5, "learning_rate": 0.01, "max_epochs": 1, "random_state": 0}
    with warnings.catch_warnings(action="ignore", category=NothingLearnedWarning):
        ContrastiveEmbedder(
            encoder=nn.Linear(1, 2), preprocessor=None, augment=None, callbacks=[Watch()], **fixed
        ).fit(pairs)
    assert not seen[True] & seen[False]
    return sorted(seen[True]), sorted(seen[False])


def split_groups(ids):
    """The ids of those rows."""
    rows = np.arange(len(ids), dtype=float)[:, None]
    return (ids[part] for part in split(SimilarPairs.from_groups(rows, ids)))


def test_whole_groups_are_held_out():
    train, held = map(set, split_groups(np.arange(600) % 200))
    assert (len(train), len(held)) == (180, 20)
    assert not train & held


def test_of_a_few_large_groups_some_rows_are_held_out():
    train, held = map(np.bincount, split_groups(np.arange(300) % 3))
    assert (train.tolist(), held.tolist()) == ([90] * 3, [10] * 3)


def test_small_groups_beside_the_large_ones_stay_in_training():
    train, held = split_groups(np.concatenate([np.arange(300) % 3, 3 + np.arange(40) // 2]))
    assert (len(set(train)), np.bincount(held).tolist()) == (23, [10] * 3)


def test_held_out_pairs_share_no_row_with_training_pairs():
    a, b, c = (np.arange(100.0)[:, None] + offset for offset in (0, 100, 200))
    train, held = split(SimilarPairs(np.vstack([a, b]), np.vstack([b, c])))
    assert (len(train), len(held)) == (3 * 90, 3 * 10)  # chains of three rows
