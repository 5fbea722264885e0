"""Sharpening class means with unlabeled groups: soft k-means, started at the labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..._data.ids import one_hot
from ..._data.labels import row_chunks
from ..._data.rows import unit_length
from ..heads import Linear
from ..sources import LEARNED
from .base import Lesson, Scorer, Setting
from .means import ClassMeans, by_cosine

_TEMPERATURE = 0.06  # of the assignment by cosine; 0.04 to 0.07 did about as well
# One round suits groups that follow the classes loosely, and more suit those that follow them well.
_ROUNDS = {"refined once": 1, "refined": 7}


@dataclass
class RefinedMeans(ClassMeans):
    """Class means of a learned embedding, after some rounds on the means of the groups."""

    rounds: int

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        if not setting.has_groups or setting.task.is_multilabel:
            return
        for name in [name for name in LEARNED.values() if name in setting.views]:
            for suffix, rounds in _ROUNDS.items():
                yield cls(f"{name}, {suffix}", [setting.views[name]], 0, rounds)

    def fit(self, lesson: Lesson) -> Linear:
        (view,) = self.views
        key = "rounds", view.name
        if key not in lesson.shared:
            lesson.shared[key] = list(islice(self._rounds(lesson), max(_ROUNDS.values())))
        return by_cosine(view, lesson.shared[key][self.rounds - 1])

    def _rounds(self, lesson: Lesson) -> Iterator[np.ndarray]:
        (view,), material = self.views, lesson.material
        threads, key = material.corpus.threads, ("means of the groups", view.name)
        if key not in material.shared:
            material.shared[key] = unit_length(threads.totals(material.corpus.view(view)))
        groups, is_group = material.shared[key], threads.sizes > 1
        own = threads.codes[lesson.rows]
        own_groups = one_hot(np.where(is_group[own], own, -1), len(groups))
        is_free = is_group.copy()
        is_free[own] = is_free[threads.codes[~lesson.is_visible]] = False
        labelled = lesson.Y.T @ (lesson.examples(view) + own_groups @ groups)
        return refined_sums(labelled, groups[is_free])


def refined_sums(labelled: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each class's sum after one more round. The ``labelled`` sums always stay in it.

    ``groups`` has the unit means of the groups that hold no labelled row.
    """
    sums = labelled
    while True:
        means, sums = unit_length(sums).T / np.float32(_TEMPERATURE), labelled.copy()
        for chunk in row_chunks(len(groups), len(labelled)):
            shares = groups[chunk] @ means
            np.exp(shares, out=shares)  # at most e**17, which float32 holds
            sums += shares.T @ (groups[chunk] / shares.sum(axis=1, keepdims=True))
        yield sums
