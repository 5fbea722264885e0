"""checkpoint=: an interrupted fit resumes, to the result of an unbroken one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from scipy import sparse
from sklearn.random_projection import GaussianRandomProjection
from skorch import callbacks
from skorch.history import History
from torch.optim.lr_scheduler import OneCycleLR

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.datasets import make_latent_classes

X, _, groups = make_latent_classes(200, nuisance_spread=1.0, random_state=0)


def embedder(**parameters):
    fixed = {"n_components": 4, "encoder": "mlp", "temperature": 0.3, "learning_rate": 0.01}
    fixed |= {"encoder_params": {"widths": [16], "dropout": 0.1}, "batch_size": 32}
    fixed |= {"max_epochs": 6, "validation_fraction": 0.3, "device": "cpu", "random_state": 0}
    return ContrastiveEmbedder(**fixed | parameters)


@pytest.fixture
def epochs_run(monkeypatch):
    """Fit, and return how many epochs that took. With ``most``, interrupt the one after those."""
    record = History.record  # a callback would miss the trials, and change how a fit runs

    def fit(estimator, rows=X, ids=groups, most=None):
        done = []

        def counted(history, name, value):
            record(history, name, value)
            if name == "train_loss":
                if len(done) == most:
                    raise KeyboardInterrupt
                done.append(1)

        monkeypatch.setattr(History, "record", counted)
        try:
            estimator.fit(rows, groups=ids)
        except KeyboardInterrupt:
            return None
        return len(done)

    return fit


CASES = {
    "explicit epochs": {},
    "auto epochs": {"max_epochs": "auto"},
    "sparse": {"encoder": "linear", "encoder_params": None, "learning_rate": 0.3},
    "images": {"encoder": "cnn", "encoder_params": {"widths": [4]}, "validation_fraction": 0},
    "random preprocessor": {"preprocessor": GaussianRandomProjection(30)},
    "callbacks": {
        "max_epochs": 30,
        "callbacks": [
            callbacks.LRScheduler(OneCycleLR, max_lr=0.05, total_steps=400, step_every="batch"),
            callbacks.EarlyStopping(patience=3, threshold=0.05, load_best=True),
        ],
    },
}


@pytest.mark.parametrize("case", CASES)
def test_interrupted_after_every_epoch_equals_unbroken(case, tmp_path, epochs_run):
    rows = {"sparse": sparse.csr_array(X), "images": X.reshape(-1, 1, 5, 8)}.get(case, X)
    unbroken, broken = embedder(**CASES[case]), embedder(checkpoint=tmp_path, **CASES[case])
    n_epochs = epochs_run(unbroken, rows)
    assert unbroken.max_epochs_ > 3
    outcomes = [epochs_run(broken, rows, most=1) for _ in range(n_epochs)]
    assert outcomes == (n_epochs - 1) * [None] + [1]
    assert_array_equal(broken.transform(rows), unbroken.transform(rows))
    assert_equal(*([row | {"dur": 0} for row in e.history_] for e in (broken, unbroken)))
    assert broken.validation_score_ == pytest.approx(unbroken.validation_score_, nan_ok=True)


def test_trials_are_not_repeated(tmp_path, epochs_run):
    unbroken, broken = embedder(temperature="auto"), embedder(temperature="auto")
    n_epochs = epochs_run(unbroken)
    epochs_run(broken.set_params(checkpoint=tmp_path), most=n_epochs - 2)
    assert epochs_run(broken) == 2
    assert broken.trials_ == unbroken.trials_ != []


def test_an_unseeded_fit_resumes_and_a_finished_one_is_kept(tmp_path, epochs_run):
    estimator = embedder(checkpoint=tmp_path, random_state=None, validation_fraction=0)
    epochs_run(estimator, most=4)
    assert epochs_run(estimator) == 2
    first = estimator.transform(X)
    assert epochs_run(estimator) == 0
    assert_array_equal(estimator.transform(X), first)


def flip_a_weight(data, fitted):
    at = data.index(fitted.encoder_.first.weight.detach().numpy().tobytes())
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data, _: b"", lambda data, _: data[: len(data) // 2], flip_a_weight]
)
def test_a_damaged_checkpoint_is_not_trusted(damage, tmp_path, epochs_run):
    estimator = embedder(checkpoint=tmp_path)
    expected = estimator.fit_transform(X, groups=groups)
    (file,) = tmp_path.glob("*.pt")
    file.write_bytes(damage(file.read_bytes(), estimator))
    with pytest.warns(UserWarning, match="is damaged"):
        assert epochs_run(estimator) == 6
    assert_array_equal(estimator.transform(X), expected)


def test_other_data_or_parameters_never_resume(tmp_path, epochs_run):
    def new(**parameters):
        return embedder(checkpoint=tmp_path, max_epochs=2, validation_fraction=0, **parameters)

    nudged = X.copy()
    nudged[-1, -1] += 0.001
    assert epochs_run(new()) == 2
    assert epochs_run(new(), rows=nudged) == 2
    assert epochs_run(new(), ids=np.roll(groups, 1)) == 2
    assert epochs_run(new(temperature=0.31)) == 2
    assert epochs_run(new(random_state=1)) == 2
    assert epochs_run(new(callbacks=[callbacks.GradientNormClipping(0.1)])) == 2
    assert epochs_run(new(verbose=1), rows=X.copy()) == 0


def test_a_file_in_place_of_the_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="checkpoint must be a folder"):
        embedder(checkpoint=tmp_path / "file").fit(X, groups=groups)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing torch")
def test_sigkill_loses_only_the_current_epoch(tmp_path):
    command = [sys.executable, "-m", "benchmarks.safety.kills", "--quick", "--results", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=300)
