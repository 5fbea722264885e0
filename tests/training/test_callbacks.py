"""skorch's callbacks work, and skorch's habits do not leak out of a fit."""

import json
import random
import signal

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from skorch import callbacks
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_latent_classes

X, y, groups = make_latent_classes(200, nuisance_spread=1.0, random_state=0)


def embedder(*given, **parameters):
    fixed = {"n_components": 4, "encoder": "linear", "temperature": 0.3, "learning_rate": 0.01}
    fixed |= {"batch_size": 100, "max_epochs": 4, "validation_fraction": 0, "device": "cpu"}
    return ContrastiveEmbedder(callbacks=list(given), random_state=0, **fixed | parameters)


def column(fitted, name):
    return [row[name] for row in fitted.history_]


def spy(hook, look):
    """A callback that notes ``look(net)`` at a hook, and the list of its notes."""
    notes = []
    methods = {hook: lambda self, net, **_: notes.append(look(net))}
    return type("Spy", (callbacks.Callback,), methods)(), notes


def test_early_stopping_ends_the_fit_and_not_the_program():
    never_enough = callbacks.EarlyStopping("train_loss", patience=2, threshold=0.9)
    assert embedder(never_enough, max_epochs=20).fit(X, groups=groups).max_epochs_ == 3


def test_early_stopping_loads_the_best_weights():
    stop = callbacks.EarlyStopping("train_loss", patience=2, threshold=0.9, load_best=True)
    watcher, embeddings = spy("on_epoch_end", lambda net: net.transform(X))
    fitted = embedder(watcher, stop, max_epochs=20).fit(X, groups=groups)
    assert_allclose(fitted.transform(X), embeddings[0], atol=1e-6)
    assert not np.allclose(embeddings[0], embeddings[-1])


def test_early_stopping_does_not_cut_short_the_epochs_on_all_groups():
    class Fall(callbacks.Callback):
        def on_epoch_end(self, net, **_):
            net.history.record("valid_fall", 0 * net.history[-1, "valid_loss"] - len(net.history))

    auto = {"max_epochs": "auto", "validation_fraction": 0.3, "encoder": "mlp"}
    stop = callbacks.EarlyStopping("valid_fall", patience=1)
    fitted = embedder(Fall(), stop, **auto | {"learning_rate": 3e-4}).fit(X, groups=groups)
    assert np.isnan(column(fitted, "valid_loss")).sum() > 1


def test_monitor_without_held_out_groups_says_what_to_do():
    with pytest.raises(ValueError, match="EarlyStopping monitors held-out groups"):
        embedder(callbacks.EarlyStopping()).fit(X, groups=groups)


@pytest.mark.parametrize(("every", "factor"), [("epoch", 0.5), ("batch", 0.5**4)])
def test_scheduler_alone_sets_the_rate(every, factor):
    scheduler = callbacks.LRScheduler("ExponentialLR", gamma=0.5, step_every=every)
    watcher, rates = spy(
        "on_batch_begin", lambda net: net.optimizer_.param_groups[0]["lr"] * net.optimizer_.pace
    )
    embedder(scheduler, watcher).fit(X, groups=groups)
    assert_allclose(rates[::4], 0.01 * factor ** np.arange(4))


def test_skorch_checkpoint_saves_and_loads_the_best_epoch(tmp_path):
    second = callbacks.Checkpoint(
        lambda net: len(net.history) == 2, dirname=tmp_path, load_best=True
    )
    watcher, embeddings = spy("on_epoch_end", lambda net: net.transform(X))
    fitted = embedder(second, watcher).fit(X, groups=groups)
    assert_allclose(fitted.transform(X), embeddings[1], atol=1e-6)
    assert len(json.loads((tmp_path / "history.json").read_text())) == 2
    assert torch.equal(torch.load(tmp_path / "params.pt")["weight"], fitted.encoder_.weight)


@pytest.mark.parametrize("encoder", ["linear", "mlp"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gradients_are_clipped(container, encoder):
    def norm(net):
        return torch.cat([p.grad.to_dense().flatten() for p in net.module_.parameters()]).norm()

    watcher, norms = spy("on_grad_computed", norm)
    clip = callbacks.GradientNormClipping(0.001)
    embedder(clip, watcher, encoder=encoder, max_epochs=1).fit(container(X), groups=groups)
    assert_allclose(norms, 4 * [0.001], rtol=1e-3)


@pytest.mark.parametrize("total", ["auto", "count"])
def test_progress_bar_knows_the_steps(total):
    watcher, bars = spy("on_epoch_end", lambda net: net.callbacks_[0][1].pbar_)
    embedder(callbacks.ProgressBar(total), watcher).fit(X, groups=groups)
    assert (bars[-1].n, bars[-1].total) == (4, 4)
    assert "tensor" not in bars[-1].postfix


class Interrupt(callbacks.Callback):
    count = 0

    def on_batch_end(self, net, **_):
        Interrupt.count += 1
        signal.raise_signal(signal.SIGINT)


@pytest.fixture
def interrupt():
    Interrupt.count = 0
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield Interrupt()
    signal.signal(signal.SIGINT, before)


def test_sigint_stops_a_fit_and_leaves_it_unfitted(interrupt):
    estimator = embedder(callbacks.EarlyStopping("train_loss"), interrupt)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, groups=groups)
    assert Interrupt.count == 1
    assert not [name for name in vars(estimator) if name.endswith("_")]


def test_sigint_stops_a_search(interrupt):
    pipeline = Pipeline([("embed", embedder(interrupt)), ("clf", MeanClassifier())])
    search = GridSearchCV(pipeline, {"embed__n_components": [2, 4]}, cv=2)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y, embed__pairs=SimilarPairs.from_groups(X, groups))
    assert Interrupt.count == 1


def test_every_epoch_trains_on_whole_batches():
    watcher, sizes = spy(
        "on_batch_end", lambda net: net.history[-1, "batches", -1, "train_batch_size"]
    )
    fitted = embedder(watcher).fit(X, groups=groups)
    assert sizes == 16 * [100]
    assert not any("batches" in row for row in fitted.history_)


def test_records_of_batches_do_not_pile_up():
    watcher, counts = spy("on_train_end", lambda net: [len(row["batches"]) for row in net.history])
    embedder(watcher).fit(X, groups=groups)
    assert counts == [[1, 1, 1, 4]]


def test_a_callback_that_embeds_does_not_turn_dropout_off():
    dropping = {"encoder": "mlp", "encoder_params": {"dropout": 0.5, "widths": [16]}}
    watcher, _ = spy("on_batch_end", lambda net: net.transform(X[:2]))
    watched, alone = (embedder(*given, **dropping) for given in ([watcher], []))
    assert_array_equal(*(e.fit_transform(X, groups=groups) for e in (watched, alone)))


def test_nan_loss_raises_with_advice():
    class Broken(nn.Module):
        def forward(self, positive, negatives):
            return positive.mean() * torch.nan

    with pytest.raises(ValueError, match=r"diverged.*learning_rate"):
        embedder(loss=Broken()).fit(X, groups=groups)


def test_modules_and_callbacks_are_copied():
    module, stop = nn.Linear(X.shape[1], 4), callbacks.EarlyStopping("train_loss")
    start = module.weight.detach().clone()
    twice = embedder(stop, encoder=module).fit(X[::-1] ** 2, groups=groups).fit(X, groups=groups)
    once = embedder(stop, encoder=module).fit(X, groups=groups)
    assert_array_equal(twice.transform(X), once.transform(X))
    assert torch.equal(module.weight, start)
    assert stop.dynamic_threshold_ is None


def test_global_generators_are_neither_read_nor_changed():
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    results = []
    with torch.random.fork_rng(devices=[]):
        for seed in (1, 2):
            torch.manual_seed(seed)
            before = states()
            results.append(embedder(encoder="mlp", augment=0.2).fit_transform(X, groups=groups))
            assert states() == before
    assert_array_equal(*results)


def test_a_callback_gets_the_gradient_of_a_table_and_changes_no_weight():
    """With no callback, a step of over a million values is taken in pieces."""
    rows = sparse.random_array((40, 3000), density=0.1, random_state=0, format="csr")
    watcher, seen = spy("on_grad_computed", lambda net: net.module_.weight.grad is not None)
    wide = {"n_components": 512, "max_epochs": 2, "weight_bits": 32, "augment": None}
    watched, alone = (
        embedder(*given, **wide).fit(rows, groups=np.arange(40) // 2) for given in ([watcher], [])
    )
    assert set(seen) == {True}
    assert_array_equal(watched.transform(rows), alone.transform(rows))
