"""Devices. Tests of a GPU skip where there is none; a simulated one always runs."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skorch.callbacks import Callback
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl._torch.devices import find_device
from sklearn_curl._training.distributed import backend_for
from sklearn_curl.datasets import make_latent_classes

X, y, groups = make_latent_classes(200, n_classes=4, random_state=0)
TEXTS = [
    f"class{label} group{group} row{i}"
    for i, (label, group) in enumerate(zip(y, groups, strict=True))
]
CASES = {
    "dense": (X, {"encoder": "mlp"}),
    "sparse": (sparse.csr_array(X), {"encoder": "mlp"}),
    "text": (TEXTS, {}),
    "gru": (TEXTS, {"encoder": "gru", "encoder_params": {"width": 8}}),
    "image": (X.reshape(-1, 1, 5, 8), {"encoder_params": {"widths": [4, 4]}}),
    "own": (X, {"encoder": nn.Linear(40, 8)}),
}


def needs(name):
    absent = not getattr(torch, name).is_available()
    return pytest.param(name, marks=pytest.mark.skipif(absent, reason=f"no {name} device"))


DEVICES = ["cpu", needs("cuda"), needs("mps")]


def embedder(device, **parameters):
    fixed = {"max_epochs": 3, "batch_size": 100, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(8, device=device, **fixed | parameters)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_trains_and_then_predicts_the_same_on_the_cpu(case, device):
    rows, parameters = CASES[case]
    fitted = embedder(device, **parameters).fit(rows, groups=groups)
    assert fitted.history_[-1]["train_loss"] < fitted.history_[0]["train_loss"]
    assert all(parameter.is_cpu for parameter in fitted.encoder_.parameters())
    on_cpu = pickle.loads(pickle.dumps(fitted)).set_params(device="cpu")
    assert_allclose(on_cpu.transform(rows), fitted.transform(rows), atol=0.01)


def test_the_cnn_trains_alike_in_bfloat16_and_float32(monkeypatch):
    def losses(has_bfloat16):
        monkeypatch.setattr(
            "sklearn_curl._training.net.computes_in_bfloat16", lambda device: has_bfloat16
        )
        rows, parameters = CASES["image"]
        fitted = embedder("cpu", **parameters).fit(rows, groups=groups)
        assert {weight.dtype for weight in fitted.encoder_.parameters()} == {torch.float32}
        return [epoch["train_loss"] for epoch in fitted.history_]

    mixed, full = losses(True), losses(False)
    assert mixed != full
    assert_allclose(mixed, full, rtol=0.03)


@pytest.mark.parametrize("device", DEVICES)
def test_tunes_and_checkpoints(device, tmp_path):
    estimator = ContrastiveEmbedder(8, encoder="linear", device=device, checkpoint=tmp_path)
    Z = estimator.set_params(random_state=0).fit_transform(X, groups=groups)
    assert MeanClassifier().fit(Z[:200], y[:200]).score(Z[200:], y[200:]) > 0.9
    assert_allclose(estimator.fit_transform(X, groups=groups), Z, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_resident_rows_train_like_streamed_ones(device, monkeypatch):
    results = []
    for room in (True, False):
        monkeypatch.setattr("sklearn_curl._torch.batches.has_room", lambda *_, room=room: room)
        results.append(embedder(device, encoder="mlp").fit_transform(X, groups=groups))
    assert_allclose(*results, atol=1e-3)


class Enough(Exception):
    pass


@pytest.fixture(scope="module")
def faults():
    command = [sys.executable, "-m", "tests.devices.simulated"]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


@pytest.mark.slow
def test_every_encoder_loss_and_input_on_a_strict_simulated_device(faults):
    assert len(faults) > 20
    assert not any(faults.values()), "\n".join(f"{k}: {v}" for k, v in faults.items() if v)


def test_auto_is_cuda_or_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.mps, "is_available", lambda: True)
    for has_cuda, expected in [(False, "cpu"), (True, "cuda")]:
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_cuda=has_cuda: has_cuda)
        assert find_device("auto").type == expected


@pytest.mark.parametrize(
    ("has_nccl", "n_gpus", "uses_nccl"), [(True, 2, True), (True, 1, False), (False, 2, False)]
)
def test_nccl_is_used_only_where_it_can_run(monkeypatch, has_nccl, n_gpus, uses_nccl):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: n_gpus)
    assert ("nccl" in backend_for(torch.device("cuda"))) == uses_nccl


def test_a_sparse_gradient_needs_no_sorting():
    """To coalesce it would make the host wait for a GPU."""

    class Check(Callback):
        def on_grad_computed(self, net, **_):
            raise Enough(net.module_.weight.grad.is_coalesced())

    with pytest.raises(Enough, match="True"):
        embedder("cpu", callbacks=[Check()]).fit(TEXTS, groups=groups)


@pytest.mark.parametrize("device", [needs("cuda")])
def test_the_generator_of_a_gpu_is_left_as_it_was(device):
    before = torch.cuda.get_rng_state()
    embedder(device, encoder="mlp", augment=0.2).fit(X, groups=groups)
    assert_array_equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize(
    ("device", "words"),
    [("cuda:63", "is not available"), ("gpu", "not a torch device"), (None, "not a torch device")],
)
def test_an_absent_device_is_named(device, words):
    with pytest.raises(ValueError, match=f"device={device!r}.*{words}"):
        embedder(device).fit(X, groups=groups)


def fill_the_gpu(batch):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize("greedy", [fill_the_gpu, lambda batch: torch.empty(2**58)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_out_of_memory_gives_advice(method, greedy):
    with pytest.raises(MemoryError, match="Lower batch_size"):
        getattr(embedder("cpu", augment=greedy), method)(X, groups=groups)


def test_weights_that_cannot_fit_are_refused_with_their_size():
    with pytest.raises(ValueError, match=r"weights would need [\d,.]+ GB"):
        ContrastiveEmbedder(10**9, device="cpu").fit(X, groups=groups)


def test_logits_that_cannot_fit_are_refused_with_their_size():
    n = 2_000_000
    rows = np.arange(n, dtype=np.float32)[:, None]
    with pytest.raises(ValueError, match=r"logits of a batch would need 16,000.0 GB"):
        embedder("cpu", batch_size=n, encoder="mlp").fit(rows, groups=np.arange(n) // 2)


def test_a_forked_worker_predicts_without_cuda(monkeypatch):
    def refuse():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")

    fitted = embedder("cpu", encoder="linear").fit(X, groups=groups)
    expected = fitted.transform(X)
    monkeypatch.setattr("sklearn_curl._torch.devices._is_present", lambda device: True)
    monkeypatch.setattr(torch.cuda, "init", refuse)
    assert_array_equal(fitted.set_params(device="cuda").transform(X), expected)
