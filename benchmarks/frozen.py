"""A pretrained model that encodes no row twice, so that many draws of labels cost little."""

import numpy as np
from joblib import Memory

from sklearn_curl import Pretrained


def _encode(model, rows):
    return Pretrained(model).transform(rows)


class Remembered(Pretrained):
    """It looks texts up among those that `learn` was given."""

    vectors = {}  # noqa: RUF012 (shared on purpose)

    def learn(self, texts, cache):
        encoded = Memory(cache, verbose=0).cache(_encode)(self.model, list(texts))
        self.vectors.update(zip(texts, encoded, strict=True))
        return self

    def fit(self, X=None, y=None):
        return self

    def transform(self, X):
        return np.stack([self.vectors[text] for text in X])
