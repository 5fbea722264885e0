"""Input beyond a stated limit is refused before its memory is taken."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier


def zeros(*shape):
    """An array of any size that takes no memory."""
    return np.broadcast_to(np.uint8(0), shape)


@pytest.mark.parametrize(
    ("make", "what"),
    [
        (lambda: ["a " * 5_000_001, "b", "c", "d"], "characters"),
        (lambda: pd.DataFrame({"x": ["a " * 5_000_001, "b", "c", "d"], "y": 1}), "characters"),
        (lambda: zeros(4, 10**9), "columns"),
        (lambda: sparse.csr_array((4, 2**30)), "sparse columns"),
        (lambda: zeros(4, 30_000, 30_000, 3), "pixels"),
        (lambda: zeros(4, 2, 10**9), "pixels"),
    ],
)
def test_large_rows(make, what):
    X, groups = make(), [0, 0, 1, 1]
    for estimator in (ContrastiveEmbedder(), FewShotClassifier()):
        tracemalloc.start()
        with pytest.raises(ValueError, match=f"{what}.*, but the limit is"):
            estimator.fit(X, groups, groups=groups)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**28


def test_many_classes():
    y = np.arange(10_002) // 2
    with pytest.raises(ValueError, match="5,001 classes, but the limit is 5,000"):
        FewShotClassifier().fit(zeros(len(y), 3), y, groups=y)
