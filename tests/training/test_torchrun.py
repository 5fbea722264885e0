"""Two processes under torchrun train the model that one would. This file is also their script."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn.random_projection import GaussianRandomProjection
from skorch.callbacks import Callback, Checkpoint

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_latent_classes

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="binds gloo to the interface 'lo'"),
]

X, y, groups = make_latent_classes(1000, group_size=3, random_state=0)
MLP = {"encoder": "mlp", "encoder_params": {"widths": [32], "dropout": 0.0}}
FIRST_STEPS = {
    "dense": (X, MLP),
    "sparse": (sparse.csr_array(X * (X > 3)), {"encoder": "linear"}),
    "k negatives": (X, {**MLP, "n_negatives": 5, "loss": "hinge"}),
    "non-matches": (X, {**MLP, "dissimilar": [[i, i + 3] for i in range(0, 2900, 2)]}),
    "gru": ([f"a{g} b{i % 7}" for i, g in enumerate(groups)], {"encoder": "gru"}),
}


def embedder(**parameters):
    fixed = {"temperature": 0.3, "learning_rate": 0.01, "max_epochs": 2, "batch_size": 300}
    fixed |= {"validation_fraction": 0.03, "device": "cpu", "random_state": 0}
    return ContrastiveEmbedder(16, **fixed | parameters)


class Stop(Exception):
    pass


class FirstStep(Callback):
    def on_grad_computed(self, net, named_parameters, **_):
        self.gradients = [p.grad.to_dense().numpy().copy() for _, p in named_parameters]

    def on_batch_end(self, net, loss, **_):
        raise Stop(float(loss), self.gradients)


@cache
def watched():
    """State that is no part of the fit's key."""
    return SimpleNamespace(epochs=0, fail_at=None)


class Watch(Callback):
    """Counts the epochs that begin in this process, and can fail at one."""

    def on_epoch_begin(self, net, **_):
        if len(net.history) == watched().fail_at:
            raise Stop
        watched().epochs += 1


def first_step(case):
    rows, parameters = FIRST_STEPS[case]
    parameters = dict(parameters)
    pairs = SimilarPairs.from_groups(rows, groups, dissimilar=parameters.pop("dissimilar", None))
    with pytest.raises(Stop) as stop:
        embedder(augment=None, callbacks=[FirstStep()], **parameters).fit(pairs)
    return stop.value.args


def accuracy():
    Z = embedder(max_epochs=20, **MLP).fit(X[:1500], groups=groups[:1500]).transform(X)
    return MeanClassifier().fit(Z[:300], y[:300]).score(Z[1500:], y[1500:])


def embedded(estimator, rows=X):
    """The embedding, and the epochs that the fit ran."""
    watched().epochs = 0
    return estimator.fit_transform(rows, groups=groups)[:20], watched().epochs


def merged():
    """The embedding, and the groups that were left, where groups have nothing of their own."""
    rows = np.eye(40)[y] + np.random.default_rng(0).normal(size=X.shape) / 10
    estimator = embedder(merge_groups=True, augment=None, **MLP)
    return embedded(estimator, rows)[0], estimator.history_[-1]["n_groups"]


def error_of(estimator, rows=X):
    with pytest.raises((ValueError, Stop)) as error:
        embedded(estimator, rows)
    return str(error.value)


def rank_main(folder, rank):
    """Run all scenarios in one job, since it is slow to start. In the last, rank 1 dies."""
    results = {case: first_step(case) for case in FIRST_STEPS}
    results["accuracy"] = accuracy()

    own = folder / f"rank{rank}"
    best = Checkpoint(lambda net: len(net.history) == 1, dirname=own / "skorch", load_best=True)
    warm = embedder(warm_start=True, **MLP)
    images = embedder(encoder_params={"widths": [2]})
    results["same"] = {
        "unseeded": embedded(
            embedder(random_state=None, preprocessor=GaussianRandomProjection(30))
        ),
        "tuned": embedded(embedder(temperature="auto", max_epochs="auto", encoder="linear")),
        "load_best": embedded(embedder(callbacks=[best])),
        "warm_start": embedded(warm.fit(X, groups=groups)),
        "batch norm": embedded(images, X.reshape(-1, 1, 5, 8)),
        "merged": merged(),
        "partial_fit": warm.partial_fit(X, groups=groups).transform(X[:20]),
    }

    cached = embedder(memory=own / "cache", callbacks=[Watch()])
    results["cache"] = embedded(cached), embedded(cached)
    resumed = embedder(checkpoint=own / "checkpoint", callbacks=[Watch()])
    watched().fail_at = 2
    error_of(resumed)
    watched().fail_at = None
    results["resumed"] = embedded(resumed)
    results["other data"] = error_of(embedder(), X + rank)
    results["bad folder"] = [error_of(embedder(**{n: __file__})) for n in ("memory", "checkpoint")]
    (folder / f"results{rank}").write_bytes(pickle.dumps(results))
    torch.distributed.barrier()

    def die(batch):
        return os.kill(os.getpid(), signal.SIGKILL) if os.environ["RANK"] == "1" else batch

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the survivor must notice without torchrun
    try:
        embedded(embedder(augment=die))
    except RuntimeError:
        (folder / "noticed").touch()
        raise


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = (
        f"torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={port}"
    )
    ended = subprocess.run(
        [sys.executable, "-m", *launch.split(), __file__, folder],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert (folder / "results1").exists(), ended.stderr
    return folder, ended


@pytest.fixture(scope="module")
def ranks(job):
    return [pickle.loads((job[0] / f"results{rank}").read_bytes()) for rank in range(2)]


@pytest.mark.parametrize("case", FIRST_STEPS)
def test_loss_and_gradient_are_those_of_one_process(ranks, case):
    expected_loss, expected_gradients = first_step(case)
    for loss, gradients in (rank[case] for rank in ranks):
        assert loss == pytest.approx(expected_loss, rel=1e-5)
        for gradient, expected in zip(gradients, expected_gradients, strict=True):
            assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())


def test_accuracy_is_within_a_point_of_one_process(ranks):
    assert ranks[0]["accuracy"] == pytest.approx(accuracy(), abs=0.01)
    assert ranks[0]["accuracy"] == ranks[1]["accuracy"] > 0.9


def test_all_ranks_end_with_the_same_model(ranks):
    assert_equal(ranks[0]["same"], ranks[1]["same"])


def test_merged_groups_train_as_in_one_process(ranks):
    (Z, n_groups), (expected, n_expected) = ranks[1]["same"]["merged"], merged()
    assert n_groups == n_expected < 100
    assert_allclose(Z, expected, atol=0.02)


def test_only_the_first_rank_writes(job):
    def written(rank):
        folder = job[0] / f"rank{rank}"
        return {path.relative_to(folder).parts[0] for path in folder.rglob("*") if path.is_file()}

    assert (written(0), written(1)) == ({"skorch", "cache", "checkpoint"}, set())


def test_the_cache_and_the_checkpoint_serve_all_ranks(ranks):
    Z = ranks[0]["cache"][0][0]
    for rank in ranks:
        assert_equal([*rank["cache"], rank["resumed"]], [(Z, 2), (Z, 0), (Z, 1)])


def test_errors_reach_all_ranks(ranks):
    for rank in ranks:
        assert "different data or parameters" in rank["other data"]
        assert all("must be a folder" in message for message in rank["bad folder"])


def test_a_killed_rank_ends_the_job_with_an_error(job):
    folder, ended = job
    assert ended.returncode != 0
    assert (folder / "noticed").exists()


if __name__ == "__main__":
    rank_main(Path(sys.argv[1]), int(os.environ["RANK"]))
