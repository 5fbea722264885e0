"""The commands that make the matcher's prior, and that measure it."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from benchmarks.accuracy import shares
from benchmarks.prior import train
from sklearn_curl._matching import prior
from tests.matching.people import MATCHES, OURS, THEIRS, f1, links_of


def test_numpy_computes_what_torch_trained():
    example = train.generated_example(1)
    inputs = example.round(0).inputs(slice(200))
    shipped, module = (
        prior.load_networks()[0],
        train.Network(*(inputs[i].shape[-1] for i in (0, 2, 3))),
    )
    expected = []
    for member in range(train.N_MEMBERS):
        module.load_state_dict({name: torch.tensor(own[member]) for name, own in shipped.items()})
        expected.append(module(*map(torch.tensor, inputs)).detach().clip(-12, 12).numpy())
    assert_allclose(prior.forward(shipped, *inputs), np.mean(expected, axis=0), atol=1e-4)


@pytest.mark.slow
def test_a_short_training_makes_a_prior_that_matches_records(monkeypatch, tmp_path):
    monkeypatch.setattr(train, "N_MEMBERS", 1)
    monkeypatch.setattr(prior, "SHIPPED", tmp_path / "prior.npz")
    with torch.random.fork_rng(devices=[]):
        train.main(
            ["--jobs", "25", "--epochs", "10", "--processes", "1", "--output", str(prior.SHIPPED)]
        )
    assert f1(links_of(OURS, THEIRS), MATCHES) > 0.6


def test_the_benchmark_of_shares(tmp_path):
    shares.main(["--quick", "--sets", "abt-buy", "--results", str(tmp_path)])
    assert pd.read_json(tmp_path / "shares-quick.jsonl", lines=True)["ours"].item() > 90
