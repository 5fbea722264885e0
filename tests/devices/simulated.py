"""A strict simulated accelerator, and the fits that are run on it.

    python -m tests.devices.simulated

Its tensors hold real values on the CPU. As on CUDA, an operation that mixes them with the host's
raises, and so does numpy. It also counts the values that are read back. It relies on private parts
of the pinned torch, and registers itself for good, so it runs in a process of its own.
"""

import io
import json
import pickle
import traceback
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from skorch.callbacks import Callback
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, NothingLearnedWarning, SimilarPairs
from sklearn_curl._torch import batches, devices
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.losses import LogisticLoss

NAME = "sim"
# Operations whose result, or its size, the host has to wait for
WAITS = {"_local_scalar_dense", "nonzero", "_coalesce", "_unique2", "masked_select", "bincount"}
reads = []


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        strided = {} if host.is_sparse else {"strides": host.stride()}
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, dtype=host.dtype, layout=host.layout, device=f"{NAME}:0", **strided
        )
        tensor.host = host
        return tensor

    def tolist(self):
        return self.cpu().tolist()

    def __deepcopy__(self, memo):
        twin = OnDevice(self.host.clone()).requires_grad_(self.requires_grad)
        return nn.Parameter(twin, self.requires_grad) if isinstance(self, nn.Parameter) else twin

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


def dispatch(operation, args, kwargs):
    name = operation.overloadpacket.__name__
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_device = {id(tensor.host): tensor for tensor in tensors if isinstance(tensor, OnDevice)}
    target = kwargs.get("device")
    stays = bool(on_device) if target is None else torch.device(target).type == NAME
    if not (on_device or stays):
        return operation(*args, **kwargs)
    if name == "copy_":
        stays = isinstance(args[0], OnDevice)
    elif name != "_to_copy" and any(t.ndim and not isinstance(t, OnDevice) for t in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device in {operation}")
    if name in WAITS or not stays:
        reads.append(name)

    args, kwargs = tree_map_only(OnDevice, lambda tensor: tensor.host, (args, kwargs))
    if target is not None:
        kwargs["device"] = torch.device("cpu")
    result = KERNELS.get(name, operation)(*args, **kwargs)
    if not stays:
        return result
    written = on_device if operation._schema.is_mutable else {}
    return tree_map_only(
        torch.Tensor, lambda t: written[id(t)] if id(t) in written else OnDevice(t), result
    )


def gru_cell(inputs, hidden, state, input_bias, hidden_bias):
    """The fused cell, which has no kernel for the CPU. Its workspace is its three operands."""
    operands = inputs + input_bias, hidden + hidden_bias, state
    return new_state(*operands), torch.cat(operands, dim=1)


def new_state(inputs, hidden, state):
    reset, update, _ = (inputs + hidden).sigmoid().chunk(3, dim=1)
    candidate = (inputs.chunk(3, dim=1)[2] + reset * hidden.chunk(3, dim=1)[2]).tanh()
    return torch.lerp(candidate, state, update)


def gru_cell_backward(upstream, workspace, has_bias):
    width = upstream.shape[1]
    inputs, hidden, state = workspace.split([3 * width, 3 * width, width], dim=1)
    reset, update, _ = (inputs + hidden).sigmoid().chunk(3, dim=1)
    recalled = hidden[:, -width:]
    candidate = (inputs[:, -width:] + reset * recalled).tanh()
    of_candidate = upstream * (1 - update) * (1 - candidate.square())
    of_gates = [
        of_candidate * recalled * reset * (1 - reset),
        upstream * (state - candidate) * update * (1 - update),
    ]
    of_inputs, of_hidden = (torch.cat([*of_gates, of_candidate * k], dim=1) for k in (1, reset))
    return of_inputs, of_hidden, upstream * update, of_inputs.sum(dim=0), of_hidden.sum(dim=0)


KERNELS = {"_thnn_fused_gru_cell": gru_cell, "_thnn_fused_gru_cell_backward": gru_cell_backward}


class Simulation(TorchDispatchMode):
    """Catches the operations that make a tensor on the device from none."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


class NoReads(Callback):
    """From the first step of an epoch to its last, the host may not wait."""

    def on_epoch_begin(self, net, **_):
        reads.clear()

    def on_batch_end(self, net, loss, **_):
        assert isinstance(loss, OnDevice)
        assert not reads, f"a step read values back: {reads}"


class Tokenizer:
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        ids = np.array([[ord(letter) for letter in text[:8]] for text in X])
        return {"ids": ids, "attention_mask": np.ones_like(ids), "modality": "text"}


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(128, 4)

    def forward(self, ids, attention_mask, modality):
        return {"last_hidden_state": self.table(ids)}


X, y, groups = make_latent_classes(60, n_classes=4, random_state=0)
TEXTS = [
    f"c{label} g{group} row{i}" for i, (label, group) in enumerate(zip(y, groups, strict=True))
]
LINEAR, MLP = (
    {"encoder": "linear"},
    {"encoder": "mlp", "encoder_params": {"widths": [8], "dropout": 0}},
)
CNN = {"encoder_params": {"widths": [2, 2]}, "augment": 0.0}
NON_MATCHES = {"dissimilar": [[i, i + 2] for i in range(0, 100, 3)]}
CASES = {
    "linear": (X, LINEAR),
    "mlp": (X, MLP),
    "resident rows": (X, MLP),
    "sparse": (sparse.csr_array(X), MLP),
    "text": (TEXTS, {"keep_input": 0.5, "weight_bits": 8}),
    "table": (pd.DataFrame({"text": TEXTS, "size": X[:, 0]}), {}),
    "gru": (TEXTS, {"encoder": "gru", "encoder_params": {"width": 4}}),
    "images": (X.reshape(-1, 1, 5, 8), CNN),
    "signals": (X.reshape(-1, 2, 20), CNN),
    "own module": (sparse.csr_array(X), {"encoder": nn.Linear(40, 4)}),
    "own ids": (np.c_[y, groups], {"encoder": nn.EmbeddingBag(60, 4)}),
    "tokenizer": (TEXTS, {"encoder": Tokens(), "preprocessor": Tokenizer()}),
    "own augment": (X, {**LINEAR, "augment": lambda batch: 2 * batch}),
    "noise": (X, {**LINEAR, "similarity": "noise"}),
    "few negatives": (X, {**LINEAR, "n_negatives": 3, "block_size": 1}),
    "non-matches": (X, {**LINEAR, **NON_MATCHES}),
    "all pairs": (X, {**LINEAR, "loss": "all_pairs", **NON_MATCHES}),
    "all pairs, few negatives": (X, {**LINEAR, "loss": "all_pairs", "n_negatives": 2}),
    "hinge": (X, {**LINEAR, "loss": "hinge", "normalize": False}),
    "spectral": (X, {**LINEAR, "loss": "spectral"}),
    "debiased": (X, {**LINEAR, "loss": "debiased"}),
    "merged": (
        np.eye(40)[y] + np.random.default_rng(0).normal(size=X.shape) / 20,
        {**LINEAR, "merge_groups": True, "max_epochs": 2},
    ),
    "tuned": (X, {**LINEAR, "temperature": "auto", "max_epochs": "auto", "batch_size": 120}),
}


def check(case):
    """Fit, train on, transform and score on the device, and compare with the CPU."""
    rows, parameters = CASES[case]
    settings = {"temperature": 0.3, "learning_rate": 0.01, "max_epochs": 1, "batch_size": 48}
    settings |= {"augment": None, "validation_fraction": 0.2, "random_state": 0} | parameters
    pairs = SimilarPairs.from_groups(rows, groups, dissimilar=settings.pop("dissimilar", None))
    batches.has_room = lambda *_: case == "resident rows"
    embedder = ContrastiveEmbedder(4, device=f"{NAME}:0", callbacks=[NoReads()], **settings)
    embedder.fit(pairs)
    if case == "merged":
        assert embedder.best_params_["merge_groups"]
    if case == "mlp":
        embedder.partial_fit(pairs).partial_fit(pairs)
        FewShotClassifier(embedder).fit(rows, y, groups=groups).predict(rows)
    reads.clear()
    Z, score = embedder.transform(rows), embedder.score(pairs)
    assert reads, "the prediction did not run on the device"
    assert all(parameter.is_cpu for parameter in embedder.encoder_.parameters())
    np.testing.assert_allclose(Z, embedder.set_params(device="cpu").transform(rows), atol=1e-4)
    if case != "noise":  # the two devices draw other noise
        np.testing.assert_allclose(score, embedder.score(pairs), atol=0.02)


def on_device(**given):
    fixed = {"max_epochs": 1, "validation_fraction": 0, "random_state": 0, "device": f"{NAME}:0"}
    return ContrastiveEmbedder(4, **fixed | given)


class Scaled:
    """A user's object that keeps a tensor on the device."""

    def __init__(self):
        self.factor = torch.ones(1).to(f"{NAME}:0")

    def __call__(self, batch):
        return batch * self.factor

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X * self.factor.cpu().numpy()


def a_file_holds_no_tensor_of_the_device():
    class Strict(pickle.Pickler):
        def persistent_id(self, value):
            assert not isinstance(value, OnDevice)

    loss = LogisticLoss()
    loss.register_buffer("count", torch.ones(1).to(f"{NAME}:0"))
    module = nn.Linear(40, 4).to(f"{NAME}:0")
    embedder = on_device(encoder=module, loss=loss, augment=Scaled(), preprocessor=Scaled())
    Strict(io.BytesIO()).dump(embedder.fit(X, groups=groups))
    assert isinstance(loss.count, OnDevice)


def a_changed_encoder_counts_on_the_device():
    embedder = on_device(encoder="linear").fit(X, groups=groups)
    encoder, before = embedder.encoder_, embedder.transform(X)
    encoder.weight.data.neg_()
    np.testing.assert_allclose(embedder.transform(X), -before, atol=1e-5)


def an_unknown_id_never_reaches_the_device():
    ids = np.c_[y, groups]
    embedder = on_device(encoder=nn.EmbeddingBag(60, 4)).fit(ids, groups=groups)
    KERNELS.update(dict.fromkeys(["_embedding_bag", "_embedding_bag_forward_only"]))
    try:
        for call in (embedder.transform, lambda rows: embedder.fit(rows, groups=groups)):
            with pytest.raises(ValueError, match="an id that the encoder"):
                call(ids + 1)
    finally:
        del KERNELS["_embedding_bag"], KERNELS["_embedding_bag_forward_only"]


def the_device_may_be_the_default():
    torch.set_default_device(f"{NAME}:0")
    try:
        for given in ({}, {"encoder": "gru", "encoder_params": {"width": 4}}):
            Z = on_device(augment=0.2, **given).fit_transform(TEXTS, groups=groups)
            assert np.isfinite(Z).all()
    finally:
        torch.set_default_device(None)


CHECKS = {case: partial(check, case) for case in CASES} | {
    function.__name__: function
    for function in (
        a_file_holds_no_tensor_of_the_device,
        a_changed_encoder_counts_on_the_device,
        an_unknown_id_never_reaches_the_device,
        the_device_may_be_the_default,
    )
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", NothingLearnedWarning)
    _setup_privateuseone_for_python_backend(NAME)
    devices._is_present = lambda device: True
    faults = dict.fromkeys(CHECKS, "")
    for case, run in CHECKS.items():
        try:
            with Simulation(), torch.autograd.set_multithreading_enabled(False):
                run()
        except Exception:
            faults[case] = traceback.format_exc()
    print(json.dumps(faults))
