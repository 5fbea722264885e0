"""Heads that are trained on the labels, and take over from class means as labels grow."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..._data.ids import one_hot
from ..._data.rows import unit_length
from ..heads import Linear
from ..sources import INPUT, PLACE, PLACE_IN_WHOLE, PRETRAINED
from ..threads import GROUP, NEXT, RECENT, SO_FAR
from ..views import View
from .base import Lesson, Scorer, Setting
from .ridge import fit_ridge, frequent_columns

MAX_CLASSES = 256  # a table of words by classes would be too large beyond that
# Rows have a length of about 1 in each view. More steps changed no accuracy.
_ALPHA, _STEPS = 1.0, 25
_GROUP_ALPHA = 0.3  # a group's words are less noisy than a row's
_PRIOR = 1.0
_PLACE_PRIOR = 0.3
WINDOWS_FOR = {"before": (SO_FAR, RECENT), "all": (RECENT, NEXT, GROUP)}
PLACES = {"before": View(PLACE, PLACE, "euclidean")}
PLACES["all"] = View(PLACE_IN_WHOLE, PLACE_IN_WHOLE, "euclidean")


def frozen_views(setting: Setting, with_pretrained: bool) -> list[View]:
    """The views that no embedder shaped. A learned one has memorised the rows that it would fit."""
    names = (INPUT, PRETRAINED) if with_pretrained else (INPUT,)
    return [setting.views[name] for name in names if name in setting.views]


def context_views(setting: Setting, context: str, with_pretrained: bool) -> list[View]:
    """The windows of one dense source, the pretrained one if it may be, and the row's place."""
    dense = [v for v in setting.dense_views() if with_pretrained or v.source != PRETRAINED]
    dense.sort(key=lambda view: view.source != PRETRAINED)
    windows = [view.through(window) for view in dense[:1] for window in WINDOWS_FOR[context]]
    return [*windows, PLACES[context]]


@dataclass
class TrainedHead(Scorer):
    """A ridge regression from the labelled rows to their classes."""

    part = "head"

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        has_few_labels = setting.n_labels < 2 * setting.n_classes and not setting.task.is_multilabel
        if has_few_labels or setting.n_classes > MAX_CLASSES:
            return
        served = not setting.distill
        yield cls("head", frozen_views(setting, served), _PRIOR)
        if setting.distill and PRETRAINED in setting.views:
            yield cls("teacher's head", frozen_views(setting, True), _PRIOR)
        if not setting.has_groups:
            return
        for context, place in PLACES.items():
            yield cls(place.name, [place], _PLACE_PRIOR)
            # The teacher reads whole groups, and may always use the pretrained model.
            with_pretrained = served or context != setting.context
            if context in ("all", setting.context):
                views = frozen_views(setting, with_pretrained)
                views += context_views(setting, context, with_pretrained)
                yield cls(f"head, {context}", views, _PRIOR)

    def fit(self, lesson: Lesson) -> Linear:
        parts = [frequent_columns(lesson.examples(view), 1) for view in self.views]
        weights = np.ones(len(lesson.used))
        return fit_ridge(self.views, parts, lesson.Y.toarray(), weights, _ALPHA, _STEPS)


@dataclass
class HeadOfGroups(Scorer):
    """A ridge regression from the words of whole groups to the shares of their labels.

    It learns from a label on "yes, please" what the rest of that thread says.
    """

    part = "head"

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        has_words = INPUT in setting.views and sparse.issparse(setting.corpus[INPUT])
        if has_words and setting.has_groups and setting.n_classes <= MAX_CLASSES:
            yield cls("head of groups", [setting.views[INPUT]], _PRIOR)

    def fit(self, lesson: Lesson) -> Linear:
        (view,), material = self.views, lesson.material
        threads, key = material.corpus.threads, ("means of the groups", view.name)
        if key not in material.shared:
            material.shared[key] = unit_length(threads.totals(material.corpus.view(view)))
        groups, codes, counts = np.unique(
            threads.codes[lesson.rows], return_inverse=True, return_counts=True
        )
        shares = (one_hot(codes).T @ lesson.Y).toarray() / counts[:, None]
        part = frequent_columns(material.shared[key][groups], 1)
        return fit_ridge(self.views, [part], shares, counts, _GROUP_ALPHA, _STEPS)

    @property
    def needs_groups(self) -> bool:
        return True
