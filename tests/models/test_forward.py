"""The forward pass in numpy: against torch, and in either precision."""

import numpy as np
import pytest
import torch
from scipy import sparse

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.datasets import make_latent_classes


def untrained(**parameters):
    fixed = {"encoder": "linear", "max_epochs": 0, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(8, **fixed | parameters)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("widths", [None, [7], [6] * 5])
def test_numpy_agrees_with_the_torch_module(widths, container):
    X, _, groups = make_latent_classes(50, random_state=0)
    parameters = {"encoder": "mlp", "encoder_params": {"widths": widths}} if widths else {}
    embedder = untrained(preprocessor=None, normalize=False, max_epochs=2, **parameters)
    Z = embedder.fit_transform(container(X), groups=groups)
    expected = embedder.encoder_(torch.tensor(X, dtype=torch.float32)).detach()
    np.testing.assert_allclose(Z, expected, atol=1e-4)


@pytest.mark.parametrize("offset", [0, 2, 1e5])
@pytest.mark.parametrize(
    "parameters", [{}, {"normalize": False}, {"preprocessor": None}, {"encoder": "mlp"}]
)
def test_float32_agrees_with_float64(offset, parameters):
    X, _, groups = make_latent_classes(2100, random_state=0)
    X = (X + offset).astype(np.float32)
    embedder = untrained(**parameters).fit(X, groups=groups)
    np.testing.assert_allclose(
        embedder.transform(X),
        embedder.transform(X.astype(float)),
        atol=5e-3 if offset > 9 else 1e-5,
    )

    for bad, name in [(np.nan, "NaN"), (np.inf, "infinity")]:
        X[-1, 3] = bad
        with pytest.raises(ValueError, match=name):
            embedder.transform(X)
