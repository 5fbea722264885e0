"""A pretrained model that encodes no row twice, so that many draws of labels cost little."""

from functools import cache

import numpy as np
from joblib import Memory

from sklearn_curl import Pretrained


@cache
def _store():
    return {}


def _encode(model, rows):
    return Pretrained(model).transform(rows)


class Remembered(Pretrained):
    """It looks texts up among those that `learn` was given."""

    @property
    def vectors(self):
        return _store()

    def learn(self, texts, folder):
        encoded = Memory(folder, verbose=0).cache(_encode)(self.model, list(texts))
        self.vectors.update(zip(texts, encoded, strict=True))
        return self

    def fit(self, X=None, y=None):
        self.revision_ = "remembered"
        return self

    def transform(self, X):
        return np.stack([self.vectors[text] for text in X])
