"""Write the model files that every later version must load, with their expected outputs.

    python -m tests.models.generate

Run it once for each new format. Never rewrite or delete the files of a released format.
"""

import pickle
import warnings
from unittest.mock import patch

import numpy as np
import torch
from sklearn import config_context
from sklearn.feature_extraction.text import HashingVectorizer
from torch.nn.utils.rnn import pack_sequence

from sklearn_curl import (
    ContrastiveEmbedder,
    FewShotClassifier,
    MeanClassifier,
    NoSimilarityWarning,
    RecordMatcher,
)
from sklearn_curl._model.format import FORMAT
from sklearn_curl.encoders import CNNEncoder, GRUEncoder, LinearEncoder, MLPEncoder
from tests.models.rows import FOLDER, GROUPS, inputs, output


def fit_few_shot(kind, X, **parameters):
    encoder = {
        "image": {"encoder_params": {"widths": [2, 3]}},
        "gru": {"encoder": "gru", "encoder_params": {"width": 4}},
        "documents": {"similarity": "parts"},
    }.get(kind, {"encoder": "linear"})
    embedder = ContrastiveEmbedder(3, max_epochs=2, device="cpu", **encoder)
    labels = np.where(np.arange(48) % 2, None, np.array(["a", "b", "c"])[GROUPS % 3])
    if kind == "several":
        labels = [
            None if label is None else [label, "d"][: 1 + i % 4 // 2]
            for i, label in enumerate(labels)
        ]
    parameters |= {
        "context": {"context": "before"},
        "distilled": {"distill": True, "pretrained": HashingVectorizer(n_features=16)},
        "warm": {"warm_start": True},
        "several": {"context": "all"},
        "names": {"descriptions": {"a": "lost card", "e": ["fee", "rate"]}},
    }.get(kind, {})
    classifier = FewShotClassifier(**{"embedder": embedder, "random_state": 0} | parameters)
    with warnings.catch_warnings(action="ignore", category=NoSimilarityWarning):
        return classifier.fit(X, labels, groups=None if kind == "no_groups" else GROUPS)


def fit(name, X, pretrained=None):
    if name.endswith("classifier"):
        with config_context(enable_metadata_routing=True):
            classifier = MeanClassifier("cosine").set_fit_request(sample_weight=True)
        return classifier.fit(X, np.array(["a", "b", "c"])[GROUPS % 3])
    if name == "matcher":
        return RecordMatcher(random_state=0).fit(
            X[::2], candidates=X[1::2], matches=np.c_[:24, :24]
        )
    if name == "matcher_with_embedder":  # and it has not seen the last records
        matcher = RecordMatcher(ContrastiveEmbedder(3, max_epochs=2, device="cpu"), random_state=0)
        with (
            patch.multiple("sklearn_curl._matching.fitting", _LEAST_FOR_EMBEDDER=1, _LEAST_GAIN=-9),
            patch("sklearn_curl._matching.fitting.held_out_log_odds", lambda X, *_: (X[:, 0], 0.5)),
            patch("sklearn_curl._matching.learning._N_TREES", 3),
        ):
            return matcher.fit(X[:36:2], candidates=X[1:36:2], matches=np.c_[:18, :18])
    if name == "matcher_of_one_table":
        return RecordMatcher(random_state=0).fit(X, groups=GROUPS)
    if name.startswith("few_shot"):
        return fit_few_shot(name.removeprefix("few_shot_"), X, pretrained=pretrained)
    parameters = {
        "dense": {"encoder": "mlp", "encoder_params": {"widths": [5, 4]}},
        "streamed": {"encoder": "linear", "preprocessor": None},
        "words": {"preprocessor": "words"},
        "rounded": {"weight_bits": 4},
        "kept_input": {"keep_input": 0.5},
        "plain_table": {"encoder": "linear"},
        "image": {"encoder_params": {"widths": [2, 3]}},
        "signal": {"encoder_params": {"widths": [2]}},
        "gru": {"encoder": "gru", "encoder_params": {"width": 4}},
    }.get(name, {})
    embedder = ContrastiveEmbedder(3, max_epochs=2, device="cpu", random_state=0, **parameters)
    if name == "two_precisions":  # which "auto" gives to a large table only
        with patch("sklearn_curl._model.model.choose_bits", return_value=2):
            return embedder.fit(X, groups=GROUPS)
    return (embedder.partial_fit if name == "streamed" else embedder.fit)(X, groups=GROUPS)


def encoders():
    """The built-in encoders as a user would pass them in, each with a batch."""
    waves = torch.arange(96.0).sin()
    return {
        "LinearEncoder": (LinearEncoder(6, 3), waves.view(-1, 6)),
        "MLPEncoder": (MLPEncoder(6, 3, widths=[5, 4]), waves.view(-1, 6)),
        "CNNEncoder": (CNNEncoder(3, 3, widths=[2, 3]), waves.view(2, 3, 4, 4)),
        "GRUEncoder": (GRUEncoder(5, 3, width=4), pack_sequence(torch.arange(5).split(3))),
    }


if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    for name, X in inputs().items():
        estimator = fit(name, X)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator, protocol=4))
        np.save(folder / f"{name}.npy", output(estimator, X))
    X = inputs()["matcher"]
    index = pickle.loads((folder / "matcher.pickle").read_bytes()).index(X[1::2])
    (folder / "index.pickle").write_bytes(pickle.dumps(index, protocol=4))
    for name, (encoder, batch) in encoders().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(encoder.eval(), protocol=4))
        np.save(folder / f"{name}.npy", encoder(batch).detach().numpy())
