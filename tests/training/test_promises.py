"""Nothing is lost or stale, and other libraries' objects work as they expect to."""

import multiprocessing
import sys
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import BatchScoring, Callback, EpochScoring, TensorBoard
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_latent_classes

X, y, groups = make_latent_classes(100, random_state=0)


def quick(**parameters):
    fixed = {"max_epochs": 2, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(8, **fixed | parameters)


@pytest.mark.parametrize("name", ["checkpoint", "memory"])
def test_a_full_disk_gives_one_warning_and_the_fit(name, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.warns(UserWarning, match=f"without its {name}.*No space") as caught:
        assert quick(**{name: tmp_path}).fit(X, groups=groups).max_epochs_ == 2
    assert len(caught) == 1
    assert not list(tmp_path.rglob("*.draft"))


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    quick(memory="~/cache", checkpoint="~/saved").fit(X, groups=groups)
    files = [path for path in tmp_path.rglob("*") if path.suffix in {".pt", ".zip"}]
    folders = {path.relative_to(tmp_path).parts[:2] for path in files}
    assert folders == {("home", "cache"), ("home", "saved")}


@pytest.mark.skipif(sys.platform != "linux" or torch.get_num_threads() > 1, reason="forks")
@pytest.mark.filterwarnings("ignore:This process.*multi-threaded")
def test_a_fork_during_another_threads_fit_does_not_hang():
    inside, forked = threading.Event(), threading.Event()

    def pause(batch):
        inside.set()
        forked.wait(30)
        return batch

    thread = threading.Thread(target=quick(augment=pause).fit, args=[X], kwargs={"groups": groups})
    thread.start()
    inside.wait(30)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: quick().fit(X, groups=groups)
    )
    child.start()
    forked.set()
    child.join(60)
    code = child.exitcode
    child.kill()
    thread.join()
    assert code == 0


def test_a_metric_set_after_fit_ranks_but_gives_no_probabilities():
    classifier = MeanClassifier().fit(X, y).set_params(metric="cosine")
    assert_allclose(
        classifier.decision_function(X), clone(classifier).fit(X, y).decision_function(X)
    )
    for call in (classifier.predict_proba, lambda X: classifier.partial_fit(X, y)):
        with pytest.raises(ValueError, match=r"metric='cosine'.*fitted for 'euclidean'"):
            call(X)


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({"encoder": nn.Linear(40, 8)}, {"encoder": nn.Linear(40, 8)}),
        ({"encoder": "mlp"}, {"encoder_params": {"widths": [7]}}),
        ({}, {"preprocessor": None}),
        ({"preprocessor": StandardScaler()}, {"preprocessor__with_std": False}),
    ],
)
def test_a_warm_start_refuses_what_it_could_only_ignore(first, change):
    embedder = clone(quick(warm_start=True, **first)).fit(X, groups=groups)
    embedder.set_params(**embedder.best_params_).fit(X, groups=groups)
    with pytest.raises(ValueError, match=f"{next(iter(change)).split('__')[0]}.*start anew"):
        embedder.set_params(**change).fit(X, groups=groups)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_module_trains_as_its_float32_copy(dtype):
    half = nn.Linear(40, 8).to(dtype)
    Z = quick(encoder=half, learning_rate=5e-5).fit_transform(X, groups=groups)
    assert half.weight.dtype == dtype
    assert_allclose(
        Z, quick(encoder=half.float(), learning_rate=5e-5).fit_transform(X, groups=groups)
    )


@pytest.mark.slow
def test_tensorboard_logs_to_its_live_writer_even_from_a_clone(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from torch.utils.tensorboard import SummaryWriter

    embedder = clone(quick(callbacks=[TensorBoard(SummaryWriter(tmp_path))])).fit(X, groups=groups)
    logged = EventAccumulator(str(tmp_path)).Reload().Scalars("Loss/train_loss")
    assert_allclose([e.value for e in logged], [h["train_loss"] for h in embedder.history_], 1e-6)


def test_a_callbacks_own_lists_do_not_carry_over_to_the_next_fit():
    class Count(Callback):
        def __init__(self):
            self.epochs = []

        def on_epoch_end(self, net, **_):
            self.epochs.append(1)
            net.history.record("count", len(self.epochs))

    embedder = quick(callbacks=[Count()]).fit(X, groups=groups).fit(X, groups=groups)
    assert embedder.history_[-1]["count"] == 2


@pytest.mark.parametrize("kind", [EpochScoring, BatchScoring])
def test_scoring_callbacks_are_refused_by_name(kind):
    with pytest.warns(UserWarning, match=f"{kind.__name__} is left out"):
        quick(callbacks=[kind("accuracy")]).fit(X, groups=groups)


def test_a_pipelines_score_with_routing_and_weights():
    with config_context(enable_metadata_routing=True):
        pipe = make_pipeline(StandardScaler(), quick()).fit(X, groups=groups)
        score = pipe.score(X, groups=groups)
    Z, is_early = pipe[0].transform(X), np.arange(200) < 50
    early, late = (pipe[1].score(Z, groups=groups, sample_weight=w) for w in (is_early, ~is_early))
    assert early != late
    assert score == pytest.approx((early + 3 * late) / 4)
