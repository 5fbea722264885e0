"""Dense float32 rows under a linear encoder take a shortcut, which must change no result."""

import numpy as np
import pytest

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.datasets import make_latent_classes


@pytest.mark.parametrize("offset", [0, 2, 1e5])
@pytest.mark.parametrize("parameters", [{}, {"normalize": False}, {"preprocessor": None}])
def test_float32_agrees_with_float64(offset, parameters):
    X, _, groups = make_latent_classes(2100, random_state=0)
    X = (X + offset).astype(np.float32)
    embedder = ContrastiveEmbedder(
        8, encoder="linear", max_epochs=0, validation_fraction=0, random_state=0, **parameters
    ).fit(X, groups=groups)
    np.testing.assert_allclose(
        embedder.transform(X),
        embedder.transform(X.astype(float)),
        atol=5e-3 if offset > 9 else 1e-5,
    )

    for bad, name in [(np.nan, "NaN"), (np.inf, "infinity")]:
        X[-1, 3] = bad
        with pytest.raises(ValueError, match=name):
            embedder.transform(X)
