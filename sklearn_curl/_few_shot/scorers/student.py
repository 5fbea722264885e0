"""The student: a teacher that sees whole groups labels every row, and a linear model learns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..heads import Linear
from ..sources import PRETRAINED, WHOLE_TEXT
from .base import Lesson, Scorer, Setting
from .ridge import fit_ridge, frequent_columns
from .trained import MAX_CLASSES, context_views, frozen_views

_ALPHA, _STEPS = 2.0, 12  # from 1 to 5 did as well, and more steps changed nothing
_LEAST_ROWS = 3  # that have a word; rarer words double the table and add nothing
_PRIOR = 50.0  # it has learned from all the other scorers, which together have about 10
_LABEL_WEIGHT = 5.0  # of a true label, against one of the teacher's


@dataclass
class Student(Scorer):
    """A ridge regression from all rows to the teacher's probabilities. True labels stay."""

    part = "student"
    is_taught = True

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        has_unlabeled = len(setting.corpus.threads) > setting.n_labels
        teacher_knows_more = setting.has_groups or PRETRAINED in setting.views or setting.described
        is_affordable = setting.n_classes <= MAX_CLASSES or setting.distill
        if not (has_unlabeled and teacher_knows_more and is_affordable):
            return
        views = frozen_views(setting, not setting.distill)
        yield cls("student", views, _PRIOR)
        if WHOLE_TEXT in setting.views:
            yield cls("student of the whole text", [setting.views[WHOLE_TEXT]], _PRIOR / 4)
        if setting.context is not None and setting.has_groups:
            around = context_views(setting, setting.context, not setting.distill)
            yield cls(f"student, {setting.context}", views + around, _PRIOR)

    def fit(self, lesson: Lesson) -> Linear:
        assert lesson.taught is not None
        material, parts = lesson.material, []
        for view in self.views:
            key = "frequent", view.name
            if key not in material.shared:
                material.shared[key] = frequent_columns(material.corpus.view(view), _LEAST_ROWS)
            parts.append(material.shared[key])
        Y, weights = lesson.taught.copy(), lesson.is_visible.astype(np.float32)
        Y[lesson.rows], weights[lesson.rows] = lesson.Y.toarray(), _LABEL_WEIGHT
        return fit_ridge(self.views, parts, Y, weights, _ALPHA, _STEPS)
