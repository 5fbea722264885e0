"""A whole fit of the few-shot classifier: from the learned sources and the labels to a model."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch

from .._data.hashing import row_digests
from .._data.rows import take
from .._data.seen_rows import SeenRows
from .abstaining import ALONE, IN_CONTEXT, Outcomes
from .blend import Blend
from .descriptions import Phrases
from .explaining import typical_row
from .fitting import Fitting
from .folds import deal_folds
from .held_out import hold_out
from .learning import Learning, plain_views
from .report import Entry, report
from .scorers import Setting, scorers_for
from .scorers.base import Material
from .scorers.described import Descriptions, seed_rows
from .sources import Batch
from .targets import Targets, task_for


@dataclass
class FewShotModel:
    """All that a fit leaves. ``typical`` is the mean row, if rows are numbers."""

    classes: np.ndarray
    report: list[Entry]
    held_out: Bunch
    blend: Blend
    outcomes: dict[str, Outcomes]  # by the way of asking
    labelled: SeenRows
    typical: np.ndarray | None

    @property
    def main_outcomes(self) -> Outcomes | None:
        """Those of the way of asking that the report is about."""
        return self.outcomes.get(ALONE if self.blend.context is None else IN_CONTEXT)


@dataclass
class Labels:
    """The targets, with their ``rows`` in the corpus and the codes of their ``groups`` in X."""

    targets: Targets
    rows: np.ndarray
    groups: np.ndarray
    phrases: Phrases | None


def fit_model(
    learning: Learning, labels: Labels, context: str | None, distill: bool, seed: int, verbose: int
) -> FewShotModel:
    corpus, targets, rng = learning.whole, labels.targets, np.random.RandomState(seed)
    described = [] if labels.phrases is None else labels.phrases.readers(corpus)
    task, (n_labels, n_classes) = task_for(targets.is_multilabel), targets.Y.shape
    views = plain_views(corpus)
    setting = Setting(corpus, views, task, n_labels, n_classes, described, context, distill)
    fitting = _start(setting, learning, labels, verbose)

    ties, digests = [corpus.threads.codes[labels.rows], labels.groups], np.zeros(0, np.uint64)
    if n_labels:
        digests = row_digests(take(corpus.rows, labels.rows))
        copies = np.unique(digests, return_inverse=True)[1]
        folds = deal_folds(targets.Y, ties, copies, learning.half[labels.rows], rng)
        fitting.cross_validate(list(folds), rng)

    blend = fitting.final_blend()
    held_out, evidence = hold_out(fitting, blend), fitting.evidence
    if learning.caveat and evidence is not None:
        warnings.warn(learning.caveat, stacklevel=3)
        unknown = np.full_like(held_out.probabilities, np.nan)
        held_out, evidence = replace(held_out, probabilities=unknown, outcomes={}), None
    judged = [row for trial in fitting.trials for row in trial.fold.held[: trial.n_judged]]
    groups = np.where(labels.groups >= 0, -1 - labels.groups, ties[0])[judged]
    stack = blend.in_context or blend.alone
    return FewShotModel(
        targets.classes,
        report(fitting.served(context), stack, evidence, groups),
        held_out.as_bunch(targets),
        replace(blend.compact(), correlation=held_out.correlation),
        held_out.outcomes,
        SeenRows([]).with_rows(digests),
        typical_row(corpus.rows),
    )


def _start(setting: Setting, learning: Learning, labels: Labels, verbose: int) -> Fitting:
    """Choose the scorers. A class that has only a description gets its surest rows as labels."""
    scorers, phrases, Y = scorers_for(setting), labels.phrases, labels.targets.Y

    def material(corpus: Batch, rows: np.ndarray) -> Material:
        if phrases is None:
            return Material(corpus, rows, None, None)
        classes = phrases.classes(labels.targets.classes)
        return Material(corpus, rows, phrases.read_like(corpus), classes)

    rows = labels.rows
    if phrases is not None:
        is_described = np.isin(labels.targets.classes, phrases.owners)
        unlabeled = np.flatnonzero(is_described & (Y.sum(axis=0) == 0))
        describers = [scorer for scorer in scorers if isinstance(scorer, Descriptions)]
        seeds, seed_classes = seed_rows(describers, material(learning.whole, rows), unlabeled)
        rows, Y = np.concatenate([rows, seeds]), sparse.vstack([Y, seed_classes], "csr")
    whole, *halves = (material(corpus, rows) for corpus in (learning.whole, *learning.halves))
    return Fitting(setting, scorers, whole, halves, Y, len(labels.rows), verbose)
