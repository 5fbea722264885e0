"""Write model files of few-shot classifiers that hold the user's own estimators.

    python -m tests.models.generate_composed

As with ``generate.py``, never rewrite or delete the files of a released format.
"""

import pickle
import warnings

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

from sklearn_curl._model.format import FORMAT
from tests.models.generate import fit, fit_few_shot
from tests.models.rows import FOLDER, inputs, output

FLATTEN = FunctionTransformer(np.reshape, kw_args={"shape": (-1, 48)})
# The name of each file's rows, and its parameters
COMPOSED = {
    "few_shot_frozen": ("text", lambda X: {"embedder": FrozenEstimator(fit("text", X))}),
    "few_shot_pictures": ("image", lambda X: {"pretrained": FLATTEN}),
}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The frozen embedder")
    folder = FOLDER / f"format-{FORMAT}"
    for name, (kind, parameters) in COMPOSED.items():
        X = inputs()[kind]
        classifier = fit_few_shot(name, X, **parameters(X))
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(classifier, protocol=4))
        np.save(folder / f"{name}.npy", output(classifier, X))
