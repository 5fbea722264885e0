"""Load saved models and predict, where torch and skorch cannot be imported.

    python -m tests.models.serve

``.ci/run`` runs this in an environment without them, and a test runs it with their import blocked.
"""

import importlib.util
import pickle
import sys

import numpy as np

import sklearn_curl
from tests.models.rows import FOLDER, GROUPS, check_index, inputs, output

NEED_TORCH = {"gru", "image", "signal"}
MAY_NEED_TORCH = {"few_shot_gru", "few_shot_image"}  # if the embedding got any weight


def error_of(function, *arguments):
    try:
        function(*arguments)
    except ModuleNotFoundError as error:
        return str(error)
    return "no error"


def main():
    assert not any(map(importlib.util.find_spec, ["torch", "skorch"])), "torch or skorch is there"
    rows, n_served = inputs(), 0
    for path in sorted(FOLDER.glob("format-*/*.pickle")):
        if path.stem not in rows:
            continue
        estimator, X = pickle.loads(path.read_bytes()), rows[path.stem]
        if path.stem in MAY_NEED_TORCH and "needs torch, which" in error_of(output, estimator, X):
            continue
        if path.stem in NEED_TORCH:
            assert "needs torch, which" in error_of(output, estimator, X)
            continue
        estimator = pickle.loads(pickle.dumps(estimator))
        np.testing.assert_allclose(
            output(estimator, X), np.load(path.with_suffix(".npy")), atol=1e-5
        )
        n_served += 1

    assert "tqdm" not in sys.modules  # only the index needs it
    check_index(FOLDER / "format-3/index.pickle")
    embedder = pickle.loads((FOLDER / "format-1/text.pickle").read_bytes())
    Z = embedder.set_params(device="auto").transform(100 * rows["text"])  # enough for threads
    assert sklearn_curl.MeanClassifier("cosine").fit(Z[:48], np.arange(48)).predict(Z[48:49]) == 0
    assert "fit needs torch and skorch" in error_of(embedder.fit, rows["text"], GROUPS)
    assert "score needs torch and skorch" in error_of(embedder.score, rows["text"])
    assert "encoder_ needs torch" in error_of(getattr, embedder, "encoder_")
    assert "BoundRecorder needs torch" in error_of(getattr, sklearn_curl.plotting, "BoundRecorder")
    for name in ("encoders", "losses"):
        assert f"{name} needs torch" in error_of(getattr, sklearn_curl, name)
    for name in ("datasets", "metrics", "theory"):
        assert getattr(sklearn_curl, name).__all__
    print(f"{n_served} models predict without torch.")


if __name__ == "__main__":
    main()
