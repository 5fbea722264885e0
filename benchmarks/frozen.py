"""A pretrained model that encodes no row twice, so that many draws of labels cost little."""

import numpy as np
from joblib import Memory

from benchmarks.tasks import MINILM
from sklearn_curl import Pretrained

_VECTORS = {}


def _encode(model, rows):
    return Pretrained(model).transform(rows)


class Remembered(Pretrained):
    """It looks texts up among those that it has encoded. `learn` keeps them on disk too."""

    def learn(self, texts, folder):
        if not _VECTORS.keys() >= set(texts):
            encoded = Memory(folder, verbose=0).cache(_encode)(self.model, sorted(set(texts)))
            _VECTORS.update(zip(sorted(set(texts)), encoded, strict=True))
        return self

    def fit(self, X=None, y=None):
        self.revision_ = "remembered"
        return self

    def transform(self, X):
        if new := sorted(set(X) - _VECTORS.keys()):
            _VECTORS.update(zip(new, _encode(self.model, new), strict=True))
        return np.stack([_VECTORS[text] for text in X])


def minilm_for(task, folder):
    if task.is_dressed:  # the classifier encodes what is left of them
        return Remembered(MINILM)
    return Remembered(MINILM).learn(task.train.text, folder).learn(task.test.text, folder)
