"""keep_input: the input's cosine beside the learned one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize
from torch import nn

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.datasets import make_latent_classes
from tests.steps import no_training

X, _, groups = make_latent_classes(50, nuisance_spread=1.0, random_state=0)
WIDE = sparse.random_array((100, 30_000), density=0.002, random_state=0, format="csr")
WIDE = WIDE + WIDE[np.arange(100) % 10]
UNIT = normalize(X + 3)


def embedder(**parameters):
    fixed = {"max_epochs": 1, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(4, **fixed | parameters)


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize(
    ("rows", "kept", "width", "error"),
    [(X, X - X.mean(axis=0), 40, 1e-5), (UNIT, UNIT, 40, 1e-5), (WIDE, WIDE, 4096, 0.09)],
    ids=["centred", "embeddings are not centred", "sketched"],
)
def test_dot_products_are_the_blend(rows, kept, width, error, share):
    learned = embedder(keep_input=0).fit_transform(rows, groups=groups)
    both = embedder(keep_input=share).fit(rows, groups=groups)
    Z = both.transform(rows)
    assert Z.shape[1] == both.n_components_ == len(both.get_feature_names_out()) == 4 + width
    expected = (1 - share) * learned @ learned.T + share * cosine_similarity(kept)
    assert_allclose(Z @ Z.T, expected, atol=error)
    assert np.std(Z @ Z.T - expected) < error / 5
    assert_array_equal(pickle.loads(pickle.dumps(both)).transform(rows), Z)


def test_every_encoder_of_text_keeps_the_same_words():
    texts = [f"a{i % 7} b{i % 11}" for i in range(100)]
    kept = [
        embedder(keep_input=1, **parameters).fit_transform(texts, groups=groups)[:, 4:]
        for parameters in ({"encoder": "gru"}, {"preprocessor": "words"})
    ]
    assert_array_equal(*(Z @ Z.T > 0 for Z in kept))


def test_the_sketch_stores_no_weights():
    plain, kept = (
        len(pickle.dumps(embedder(keep_input=a).fit(WIDE, groups=groups))) for a in (0, 1)
    )
    assert kept - plain < 100


def test_a_search_over_it_trains_once(tmp_path):
    cached = embedder(memory=tmp_path, keep_input=0).fit(X, groups=groups)
    with no_training():
        assert cached.set_params(keep_input=0.5).fit(X, groups=groups).keep_input_ == 0.5
        with pytest.raises(pytest.fail.Exception):
            cached.set_params(temperature=0.123).fit(X, groups=groups)


@pytest.mark.parametrize("share", [-0.1, 1.5, None, True])
def test_other_shares_are_refused(share):
    with pytest.raises(ValueError, match=r"keep_input must be 'auto' or a number in \[0, 1\]"):
        embedder(keep_input=share).fit(X, groups=groups)


def test_token_ids_cannot_be_kept():
    with pytest.raises(ValueError, match="ids of tokens"):
        embedder(encoder=nn.EmbeddingBag(50, 4), keep_input=0.5).fit(groups[:, None], groups=groups)
