"""A pretrained text model, frozen as the preprocessor and fine-tuned as the encoder."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.preprocessing import FunctionTransformer
from skorch.hf import HuggingfacePretrainedTokenizer

from sklearn_curl import ContrastiveEmbedder
from tests.hub import on_the_hub

pytestmark = pytest.mark.slow

NAME = "sentence-transformers/all-MiniLM-L6-v2"
# A group joins two unrelated things, so the pretrained model has something to learn.
THINGS = [
    ["cat", "piano", "river", "bread", "doctor", "train"],
    ["tax", "moon", "shoe", "rain", "chess", "glass"],
]
PHRASES = ["the {}", "a story about my {}", "{} again"]
TEXTS = [phrase.format(thing) for side in THINGS for thing in side for phrase in PHRASES]
GROUPS = np.arange(len(TEXTS)) // 3 % 6
NEW = [f"look at that {thing}" for side in THINGS for thing in side]


@pytest.fixture(scope="module")
def model():
    library = pytest.importorskip("sentence_transformers")
    return library.SentenceTransformer(on_the_hub(NAME), device="cpu")


def embedder(**parameters):
    return ContrastiveEmbedder(validation_fraction=0, device="cpu", random_state=0, **parameters)


def matches(Z):
    """How many new texts of the first side are nearest to their partner of the second."""
    return int(((Z[:6] @ Z[6:].T).argmax(axis=1) == np.arange(6)).sum())


def test_frozen_as_the_preprocessor(model):
    frozen = embedder(n_components=8, preprocessor=FunctionTransformer(model.encode), max_epochs=40)
    Z = frozen.fit(TEXTS, groups=GROUPS).transform(NEW)
    assert matches(model.encode(NEW)) <= 3
    assert matches(Z) == 6
    assert_allclose(pickle.loads(pickle.dumps(frozen)).transform(NEW), Z, atol=1e-5)


@pytest.mark.parametrize("wrapped", [True, False], ids=["SentenceTransformer", "AutoModel"])
def test_untrained_it_gives_the_embedding_of_its_own_library(model, wrapped):
    encoder = model if wrapped else model[0].auto_model
    tokenizer = HuggingfacePretrainedTokenizer(model.tokenizer, max_length=16)
    untrained = embedder(encoder=encoder, preprocessor=tokenizer, max_epochs=0)
    assert_allclose(untrained.fit_transform(TEXTS, groups=GROUPS), model.encode(TEXTS), atol=1e-5)


def test_fine_tuned_as_the_encoder_and_cached(model, tmp_path):
    start = {name: weight.clone() for name, weight in model.state_dict().items()}
    tokenizer = HuggingfacePretrainedTokenizer(NAME, max_length=16)
    tuned = embedder(encoder=model, preprocessor=tokenizer, learning_rate=2e-4, max_epochs=8)
    Z = tuned.set_params(memory=tmp_path).fit(TEXTS, groups=GROUPS).transform(NEW)
    assert Z.shape == (12, 384)
    assert matches(Z) == 6
    assert all(torch.equal(weight, start[name]) for name, weight in model.state_dict().items())
    history = tuned.history_
    assert tuned.fit(TEXTS, groups=GROUPS).history_ == history  # with the same durations
    assert_allclose(tuned.transform(NEW), Z, atol=1e-5)


def test_a_sentence_transformer_needs_no_preprocessor_and_keeps_its_prompt(model):
    prompted = copy.deepcopy(model).half()
    prompted.prompts, prompted.default_prompt_name = {"query": "query: "}, "query"
    prompted.truncate_dim = 64
    untrained = embedder(encoder=prompted, max_epochs=0, normalize=False).fit(TEXTS, groups=GROUPS)
    assert_allclose(untrained.transform(NEW), prompted.float().encode(NEW), atol=1e-5)
