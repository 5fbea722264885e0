"""Write model files of fits that hold more than weights: trials, the user's objects, an optimiser.

    python -m tests.models.generate_fits

Each file has the expected output and the fitted attributes beside it. As with ``generate.py``,
never rewrite or delete the files of a released format.
"""

import json
import pickle

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import FunctionTransformer
from skorch.callbacks import EarlyStopping, GradientNormClipping
from torch import nn

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl._model.format import FORMAT
from sklearn_curl.losses import HingeLoss
from sklearn_curl.plotting import BoundRecorder
from tests.models.rows import FOLDER, GROUPS, inputs


def cases():
    """The rows, groups and parameters of each fit."""
    rows, many = inputs(), np.arange(400) // 2
    waves = np.sin(np.outer(1 + many, np.arange(1, 7)) + np.arange(400)[:, None] % 2 / 8)
    dated = rows["table"].assign(
        day=pd.Timestamp("2020-02-27") + pd.to_timedelta(GROUPS, "D"),
        wait=pd.to_timedelta(GROUPS % 5, "h"),
    )
    recorder = BoundRecorder(rows["dense"], GROUPS % 3)
    callbacks = [EarlyStopping("train_loss"), GradientNormClipping(1.0), recorder]
    module = nn.Sequential(nn.Linear(6, 5), nn.Tanh(), nn.Linear(5, 3))
    linear, mlp = {"encoder": "linear"}, {"encoder": "mlp", "encoder_params": {"widths": [4]}}
    noted = pd.DataFrame({"size": waves[:, 0], "note": [f"n{i * 7919 % 401}" for i in range(400)]})
    counter = CountVectorizer(analyzer=list)
    lookup = nn.Sequential(nn.Embedding(11, 2), nn.Flatten(), nn.Linear(4, 3))
    return {
        "sketched_table": (noted, many, linear),
        "own_tokens": ([text.split() for text in rows["text"]], GROUPS, {"preprocessor": counter}),
        "own_lookup": (np.column_stack([GROUPS % 11, GROUPS % 7]), GROUPS, {"encoder": lookup}),
        "tuned": (waves, many, linear),
        "own_module": (rows["dense"], GROUPS, {"encoder": module, "loss": HingeLoss(0.5)}),
        "own_transformer": (
            rows["dense"],
            GROUPS,
            {**linear, "preprocessor": FunctionTransformer(np.tanh)},
        ),
        "callbacks": (rows["dense"], GROUPS, {**linear, "callbacks": callbacks}),
        "warm_start": (rows["dense"], GROUPS, {**mlp, "warm_start": True}),
        "warm_start_text": (rows["text"], GROUPS, {**mlp, "warm_start": True}),
        "dated_table": (dated, GROUPS, {}),
        "dated_plain_table": (dated.drop(columns="title"), GROUPS, linear),
    }


def fitted_attributes(estimator):
    """The public fitted attributes, as JSON would hold them."""
    public = {k: v for k, v in vars(estimator).items() if k.endswith("_") and k[0] != "_"}
    return json.loads(json.dumps(public, default=lambda value: value.tolist()))


if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    for name, (X, groups, parameters) in cases().items():
        embedder = ContrastiveEmbedder(3, max_epochs=2, device="cpu", random_state=0, **parameters)
        embedder.fit(X, groups=groups)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(embedder, protocol=4))
        (folder / f"{name}.json").write_text(json.dumps(fitted_attributes(embedder)) + "\n")
        np.save(folder / f"{name}.npy", embedder.transform(X))
