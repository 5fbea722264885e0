"""Write model files that refer to a pretrained model, and the tiny one that they refer to.

    python -m tests.models.generate_pretrained

As with ``generate.py``, never rewrite or delete the files of a released format, nor that model.
"""

import os
import pickle

import numpy as np

from sklearn_curl import ContrastiveEmbedder, Pretrained
from sklearn_curl._model.format import FORMAT
from tests.hub import write_tiny_bert
from tests.models.generate import fit
from tests.models.rows import FOLDER, GROUPS, inputs, output

MODEL = "tiny-bert"  # relative to FOLDER
FITS = {
    "pretrained": lambda X: Pretrained(MODEL).fit(),
    "on_pretrained": lambda X: ContrastiveEmbedder(
        3, preprocessor=Pretrained(MODEL), encoder="linear", keep_input=0.5, random_state=0
    ).fit(X, groups=GROUPS),
    "few_shot_pretrained": lambda X: fit("few_shot", X, pretrained=MODEL),
}

if __name__ == "__main__":
    os.chdir(FOLDER)
    texts, folder = inputs()["text"], FOLDER / f"format-{FORMAT}"
    if not (FOLDER / MODEL).exists():
        write_tiny_bert(FOLDER / MODEL, texts)
    for name, fitted in FITS.items():
        estimator = fitted(texts)
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator, protocol=4))
        np.save(folder / f"{name}.npy", output(estimator, texts))
