"""The examples that the docs build does not run."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.utils import Bunch

from tests.hub import on_the_hub

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.slow


def run(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_the_demo_beats_its_baseline(capsys):
    run("demo.py")
    *_, header, baseline, embedded, report = capsys.readouterr().out.splitlines()
    low, high, true = map(int, re.findall(r"(\d+)%", report))
    assert low - 10 < true < high + 10
    assert header.split() == ["AVG-2", "TOP-1", "TOP-3"]
    assert baseline.startswith("TF-IDF")
    top_1 = [float(line.split()[-2].removesuffix("%")) for line in (baseline, embedded)]
    assert top_1[1] > max(55, top_1[0] + 15)


def test_both_uses_of_a_pretrained_model_keep_its_quality():
    on_the_hub("sentence-transformers/all-MiniLM-L6-v2")
    names = run("pretrained_text_model.py")
    scores = names["scores"]
    assert min(scores["Frozen"], scores["Fine-tuned"]) > scores["As is"] - 0.08 > 0.2
    tuned = names["fine_tuned"]
    before, after = (
        model.embeddings.word_embeddings.weight for model in (tuned.encoder, tuned.encoder_)
    )
    assert not before.equal(after)


def test_the_review_example_on_generated_reviews(monkeypatch):
    rng = np.random.default_rng(0)
    opinions = [[f"{stem}{i}" for i in range(300)] for stem in ("bad", "good")]

    def fetch_imdb(*, subset):
        target = np.arange({"unlabeled": 1000, "train": 300, "test": 300}[subset]) % 2
        data = [" ".join(rng.choice(opinions[label], 12)) for label in target]
        return Bunch(data=data, target=None if subset == "unlabeled" else target)

    monkeypatch.setattr("sklearn_curl.datasets.fetch_imdb", fetch_imdb)
    assert run("review_sentiment.py")["scores"]["Embedded"] > 0.9
