"""Pretrained on simulated hardware: with bfloat16, without it, and with a GPU that fails."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_curl import Pretrained
from tests.estimators.test_pretrained import TEXTS
from tests.hub import write_tiny_bert

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def text_folder(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("text"), TEXTS)


@pytest.mark.parametrize("least_cosine", [0.99, 1.1])
def test_many_texts_take_bfloat16_only_if_it_keeps_their_vectors(
    text_folder, monkeypatch, least_cosine
):
    texts = [" ".join(TEXTS[j % len(TEXTS)] for j in range(i % 9 + 1)) + f" {i}" for i in range(60)]
    exact = np.vstack([Pretrained(text_folder).transform([text]) for text in texts])
    monkeypatch.setattr("sklearn_curl._pretrained.text.computes_in_bfloat16", lambda _: True)
    monkeypatch.setattr("sklearn_curl._pretrained.text._LEAST_COSINE", least_cosine)
    assert_allclose(Pretrained(text_folder).transform(texts), exact, atol=2e-6)
    monkeypatch.setattr("sklearn_curl._pretrained.text._MANY_CHARACTERS", 100)
    vectors = Pretrained(text_folder).transform(texts)
    assert_allclose(vectors, exact, atol=0.05)
    assert np.allclose(vectors, exact, rtol=0, atol=2e-6) == (least_cosine > 1)


def test_a_book_is_read_at_64_places_up_to_its_end(text_folder, monkeypatch):
    from sentence_transformers import SentenceTransformer

    seen, encode = [], SentenceTransformer.encode
    spy = lambda self, rows, **more: seen.extend(rows) or encode(self, rows, **more)  # noqa: E731
    monkeypatch.setattr(SentenceTransformer, "encode", spy)
    monkeypatch.setattr("sklearn_curl._pretrained.text.computes_in_bfloat16", lambda _: False)
    Pretrained(text_folder).transform(["card " * 30_000 + "lost " * 30_000])
    assert len(seen) == 64
    assert 30 <= sum("lost" in part for part in seen) <= 34


def test_a_forked_worker_encodes_without_cuda(text_folder, monkeypatch):
    def refuse():
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess.")

    expected = Pretrained(text_folder, device="cpu").transform(TEXTS)
    monkeypatch.setattr("sklearn_curl._torch.devices._is_present", lambda device: True)
    monkeypatch.setattr(torch.cuda, "init", refuse)
    assert_array_equal(Pretrained(text_folder, device="cuda").transform(TEXTS), expected)
