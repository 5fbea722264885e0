"""Fitting the scorers to the labels: first in folds, which weigh them, and then for good."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
from scipy import sparse

from .._data.rows import spread_sample
from .._utils.progress import progress
from .blend import Blend
from .folds import Fold
from .heads import Head, Scores
from .scorers import Scorer, Setting
from .scorers.base import Lesson, Material
from .scorers.means import ClassMeans
from .sources import Batch
from .stacking import Evidence, Stack, by_prior
from .threads import CONTEXTS

_MOST_JUDGED = 4000  # labels; more would not change the weights
_MOST_SCORES = 2**23  # of a scorer, for all judged rows and classes
_TEACHER_SHARPNESS = 2.0  # times its log odds; sharper changed nothing


@dataclass
class Trial:
    """A fold, with the heads that were fitted without it.

    ``batch`` has the groups of its held-out rows, and those are at the ``places``. The first
    ``n_judged`` of them weigh the scorers.
    """

    fold: Fold
    lesson: Lesson
    batch: Batch
    places: np.ndarray
    n_judged: int
    heads: dict[str, Head] = field(default_factory=dict)


@dataclass
class Fitting:
    """``Y`` has the classes of the materials' labelled rows. Those after ``n_true`` are seeds."""

    setting: Setting
    scorers: list[Scorer]
    whole: Material
    halves: list[Material]
    Y: sparse.csr_array
    n_true: int
    verbose: int
    trials: list[Trial] = field(default_factory=list, init=False)
    evidence: Evidence | None = field(default=None, init=False)

    @property
    def teachers(self) -> list[Scorer]:
        return [scorer for scorer in self.scorers if not scorer.is_taught]

    def served(self, context: str | None) -> list[Scorer]:
        """The scorers that a prediction may use."""
        allowed = CONTEXTS[: CONTEXTS.index(context) + 1]
        scorers = [scorer for scorer in self.scorers if scorer.context in allowed]
        return [s for s in scorers if not (self.setting.distill and s.needs_pretrained)]

    def cross_validate(self, folds: Sequence[Fold], rng: np.random.RandomState) -> None:
        """Score every scorer on labels that it has not seen, if there are enough for that."""
        room = np.clip(_MOST_SCORES // self.Y.shape[1], 1000, _MOST_JUDGED) / max(1, self.n_true)
        folds = [replace(fold, held=rng.permutation(fold.held)) for fold in folds]
        self.trials = [self._trial(fold, int(np.ceil(room * len(fold.held)))) for fold in folds]
        if not self.trials or not (evidence := self._no_scores_yet()).can_weigh():
            self.trials = []
            return
        self.evidence = evidence
        self._try(self.teachers, None, "folds of the labels")
        students = [s for s in self.served(self.setting.context) if s.is_taught]
        if students:
            self._try(students, evidence.stacks_by_fold(self.teachers), "folds of the student")

    def final_blend(self) -> Blend:
        lesson = self._lesson(self.whole, np.zeros(self.n_true, bool))
        heads = {scorer.name: scorer.fit(lesson) for scorer in self.teachers}
        sample = self._sample()

        def weigh(scorers: Sequence[Scorer]) -> Stack:
            if self.evidence is None:
                return by_prior(scorers, Scores(sample, heads), self.setting.task)
            return self.evidence.stack(scorers)

        if students := [s for s in self.served(self.setting.context) if s.is_taught]:
            lesson.taught = self._teach(lesson, heads, weigh(self.teachers))
            heads |= {scorer.name: scorer.fit(lesson) for scorer in students}
        return self._blend(heads, weigh)

    def held_out_blends(self) -> Iterator[tuple[Trial, Blend]]:
        """For each fold, a blend that its rows had no part in."""
        for number, trial in enumerate(self.trials):

            def weigh(scorers: Sequence[Scorer], number: int = number) -> Stack:
                assert self.evidence is not None
                return self.evidence.stacks_by_fold(scorers)[number]

            yield trial, self._blend(trial.heads, weigh)

    def _blend(self, heads: dict[str, Head], weigh: Callable[[Sequence[Scorer]], Stack]) -> Blend:
        context, sources = self.setting.context, self.whole.corpus.sources
        if self.setting.distill:
            sources = sources.without_pretrained()
        alone = self.served(None)
        return Blend(
            sources,
            heads,
            weigh(alone),
            None if context is None else weigh(self.served(context)),
            context,
            weigh([scorer for scorer in alone if isinstance(scorer, ClassMeans)]).shares,
            is_multilabel=self.setting.task.is_multilabel,
        )

    def _lesson(self, material: Material, hidden: np.ndarray) -> Lesson:
        used = np.setdiff1d(np.arange(self.Y.shape[0]), np.flatnonzero(hidden))
        is_visible = np.ones(len(material.corpus.threads), bool)
        return Lesson(material, self.setting.task, used, self.Y[used], is_visible)

    def _trial(self, fold: Fold, n_judged: int) -> Trial:
        material = self.halves[fold.half]
        lesson, held = self._lesson(material, fold.hidden), material.labelled[fold.held]
        rows = material.corpus.threads.with_mates(held)
        lesson.is_visible[rows] = False
        batch, places = material.corpus.subset(rows), np.searchsorted(rows, held)
        return Trial(fold, lesson, batch, places, min(n_judged, len(held)))

    def _no_scores_yet(self) -> Evidence:
        Ys = [self.Y[trial.fold.held[: trial.n_judged]].toarray() > 0 for trial in self.trials]
        is_fair = [
            ~Y[:, trial.lesson.Y.sum(axis=0) == 0].any(axis=1) | self.setting.task.is_multilabel
            for Y, trial in zip(Ys, self.trials, strict=True)
        ]
        folds = np.repeat(np.arange(len(Ys)), list(map(len, Ys)))
        return Evidence(self.setting.task, np.concatenate(Ys), folds, np.concatenate(is_fair))

    def _try(self, scorers: list[Scorer], teachers: dict[int, Stack] | None, name: str) -> None:
        """Fit these scorers in every fold, and add their scores to the evidence."""
        assert self.evidence is not None
        parts: dict[str, list[np.ndarray]] = {scorer.name: [] for scorer in scorers}
        numbered = progress(enumerate(self.trials), self.verbose, name)
        for half, trials in groupby(numbered, lambda pair: pair[1].fold.half):
            for number, trial in trials:
                lesson = replace(trial.lesson, shared={})
                if teachers is not None:
                    lesson.taught = self._teach(lesson, trial.heads, teachers[number])
                trial.heads |= {scorer.name: scorer.fit(lesson) for scorer in scorers}
                scores, judged = Scores(trial.batch, trial.heads), trial.places[: trial.n_judged]
                for key, part in parts.items():
                    part.append(scores[key][judged].astype(np.float32))
                trial.batch.forget_views()
            self.halves[half].forget()
        self.evidence.scores |= {key: np.concatenate(part) for key, part in parts.items()}

    def _teach(self, lesson: Lesson, heads: dict[str, Head], teacher: Stack) -> np.ndarray:
        margins = teacher.blend(Scores(lesson.material.corpus, heads)) - teacher.threshold
        return self.setting.task.probabilities(_TEACHER_SHARPNESS * margins.astype(np.float32))

    def _sample(self) -> Batch:
        """Some whole groups, to see how scores spread."""
        threads = self.whole.corpus.threads
        groups = spread_sample(
            np.arange(len(threads.sizes)), 1 + 2000 * len(threads.sizes) // len(threads)
        )
        return self.whole.corpus.subset(np.flatnonzero(np.isin(threads.codes, groups)))
