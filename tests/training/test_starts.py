"""The weights that a linear encoder starts from."""

import numpy as np

from sklearn_curl import ContrastiveEmbedder


def test_a_wide_projection_start_keeps_the_geometry():
    X = np.random.default_rng(0).normal(size=(20, 5))
    embedder = ContrastiveEmbedder(
        8,
        encoder="linear",
        encoder_params={"start": "projection"},
        preprocessor=None,
        normalize=False,
        max_epochs=0,
        random_state=0,
    )
    Z = embedder.fit_transform(X, groups=np.arange(20) // 2)
    np.testing.assert_allclose(Z @ Z.T, X @ X.T, atol=1e-4)


def test_the_start_from_a_sample_of_many_groups_finds_the_shared_direction():
    rng, ids = np.random.default_rng(0), np.arange(80_000) // 2
    X = np.column_stack([rng.normal(size=40_000)[ids], 3 * rng.normal(size=80_000)])
    embedder = ContrastiveEmbedder(
        1, encoder_params={"start": "spectral"}, max_epochs=0, validation_fraction=0, random_state=0
    )
    weights = embedder.fit(X, groups=ids).encoder_.weight.detach()
    np.testing.assert_allclose(weights, [[1], [0]], atol=0.1)
