"""A whole fit, from the features on: base estimators, stacking, student, and the report.

Each step is taken in every fold, and once more with all labels. The folds weigh the base estimators
and measure the result, and the last fit predicts.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from .._classification import cross_fit
from .._data.hashing import SeenRows
from .._data.labels import Targets
from .._utils.progress import progress, show_stage
from .._utils.threads import run_in_threads
from .._utils.warnings import at_the_call
from .base_estimators import PHRASES, Base, Setting, base_estimators
from .corpus import CONTEXTS, Corpus
from .descriptions import Phrases, seed_rows
from .explaining import typical_row
from .extraction import Extracted
from .features import INPUT, KERNEL, PRETRAINED
from .folds import Fold, split_labels
from .model import FewShotModel
from .predictor import Predictor, Task
from .report import HeldOut, HeldRows, gain_from_all_labels, hold_out, report
from .stacking import OutOfFold, Stack, key_of

_MOST_JUDGED = 4000  # labels; more would not change the weights
_MOST_SCORES = 2**23  # of a base estimator, for all judged rows and classes
_SAMPLE_ROWS = 2000  # enough for the spread of the scores, and for the classes' shares
# With one label a class, nothing shows whether the groups follow the classes. Threads of text are
# trusted to, which gained 7 points. On tables trust gained nothing, and it can lose much.
_TRUST_IN_GROUPS_OF_NUMBERS = 0.02
# Where groups mix the classes, copying labels and pooling scores lose up to 10 points, and a few
# labels may not show it. But then the rows of a group get unlike scores. Groups that follow the
# classes reach these correlations; a short text says less of its class than a row of numbers.
_FULL_AGREEMENT_OF_NUMBERS, _FULL_AGREEMENT_OF_TEXTS = 0.6, 0.1


@dataclass
class Labels:
    """The targets, and the codes of their ``groups`` in X. ``class_weights`` of None balance."""

    targets: Targets
    groups: np.ndarray
    phrases: Phrases | None
    class_weights: np.ndarray | None


def fit_model(
    corpus: Corpus,
    features: Extracted,
    labels: Labels,
    context: str | None,
    distill: bool,
    seed: int,
    verbose: int,
) -> FewShotModel:
    targets = labels.targets
    described = [] if labels.phrases is None else labels.phrases.readers(features.whole)
    setting = Setting(features, targets, described, context, distill)
    bases = base_estimators(setting)
    teachers = [base for base in bases if not base.is_student]
    final, folds, held, out_of_fold = _start_folds(corpus, features, labels, bases, seed)
    numbered: list[tuple[int | None, Fold]] = [*enumerate(folds), (None, final)]

    # The base estimators, and their out-of-fold scores
    steps = progress(numbered, verbose, "folds of the labels")
    run_in_threads(partial(fold.fit, teachers) for _, fold in steps)
    _score_held_rows(teachers, folds, held, out_of_fold)
    if setting.has_groups:
        out_of_fold.agreement = _agreement(final, teachers, are_numbers=KERNEL in features.views)
    allowed = out_of_fold.eligible(_allowed(bases, context, distill))
    bases = [base for base in bases if base in allowed or not base.must_lead]
    students = [base for base in allowed if base.is_student]

    # Their stack is the teacher. It estimates the classes' shares, and labels all rows.
    def teach(fold: Fold, teacher: Stack) -> None:
        fold.weigh_classes(teacher, final.Y, labels.class_weights)
        if students:
            fold.teach(teacher, students)

    steps = progress(numbered, verbose, "folds of the student")
    run_in_threads(partial(teach, fold, out_of_fold.stack(teachers, k)) for k, fold in steps)
    _score_held_rows(students, folds, held, out_of_fold)

    # A second stack weighs the students against the base estimators that a prediction may use.
    *of_folds, predictor = (_predictor(*pair, bases, out_of_fold, setting) for pair in numbered)
    held_out = hold_out(of_folds, held, out_of_fold, targets)
    predictor = replace(predictor.quantized(), correlation=held_out.correlation)

    show_stage("report")
    is_measured = bool(folds)
    if features.caveat and is_measured:
        warnings.warn(features.caveat, stacklevel=at_the_call())
        held_out, is_measured = HeldOut.unknown(targets.Y), False
    groups = np.where(labels.groups >= 0, -1 - labels.groups, corpus.threads.codes[corpus.labelled])
    judged = [label for rows in held for label in rows.labels[: rows.n_judged]]
    offsets = [fold.offsets for fold in folds]
    gain = gain_from_all_labels(final, folds, out_of_fold)
    return FewShotModel(
        targets.classes,
        report(
            allowed, out_of_fold, offsets, groups[judged], gain, setting.has_groups, is_measured
        ),
        held_out.as_bunch(targets),
        predictor,
        held_out.outcomes,
        SeenRows([]).with_rows(corpus.digests[corpus.labelled]),
        typical_row(corpus.rows),
        targets.is_matrix,
    )


def _agreement(final: Fold, teachers: Sequence[Base], are_numbers: bool) -> float:
    """How far the groups seem to follow the classes, from nearly 0 to 1."""
    # An embedding makes any group's rows agree, and two short texts share too few words to show it.
    sources = {INPUT, PRETRAINED, KERNEL} if are_numbers else {PRETRAINED}
    fair = [b for b in teachers if b.context is None and {v.source for v in b.views} <= sources]
    if not fair:
        return 1.0
    agreement = final.agreement(max(fair, key=lambda base: base.prior))
    full = _FULL_AGREEMENT_OF_NUMBERS if are_numbers else _FULL_AGREEMENT_OF_TEXTS
    return float(np.clip(agreement / full, 0.1, 1) ** 3)


def _allowed(bases: Sequence[Base], context: str | None, distill: bool) -> list[Base]:
    """The base estimators that read no more than a prediction may."""
    contexts = CONTEXTS[: CONTEXTS.index(context) + 1]
    return [b for b in bases if b.context in contexts and not (distill and b.needs_pretrained)]


def _start_folds(
    corpus: Corpus, features: Extracted, labels: Labels, bases: Sequence[Base], seed: int
) -> tuple[Fold, list[Fold], list[HeldRows], OutOfFold]:
    """Give the fold with all labels, and the others with the rows that they hold out.

    There are no others if they could not tell two classes apart.
    """
    targets, threads, rng = labels.targets, corpus.threads, np.random.RandomState(seed)
    task, (n_labels, n_classes) = Task(targets.is_multilabel), targets.Y.shape
    batches = [*features.halves, features.whole]
    sampled = threads.sample(corpus.digests, _SAMPLE_ROWS)
    samples = [batch.subset(sampled) for batch in batches]
    phrases = [labels.phrases.like(b, targets.classes) if labels.phrases else None for b in batches]

    def start(half: int, rows: np.ndarray, Y: sparse.csr_array, held: np.ndarray) -> Fold:
        is_visible = ~np.isin(threads.codes, threads.codes[held])
        return Fold(task, batches[half], samples[half], rows, Y, is_visible, phrases[half])

    rows, Y, none = corpus.labelled, targets.Y, corpus.labelled[:0]
    if describers := [base for base in bases if base.learns_from == PHRASES and not base.window]:
        seeds, seed_classes = seed_rows(describers, start(-1, rows, Y, none))
        rows, Y = np.concatenate([rows, seeds]), sparse.vstack([Y, seed_classes], "csr")

    ties = [threads.codes[corpus.labelled], labels.groups]
    copies = np.unique(corpus.digests[corpus.labelled], return_inverse=True)[1]
    half = features.half[corpus.labelled]
    splits = list(split_labels(targets.Y, ties, copies, half, rng)) if n_labels else []
    share_judged = np.clip(_MOST_SCORES // n_classes, 1000, _MOST_JUDGED) / max(1, n_labels)
    folds, held, is_fair = [], [], [np.zeros(0, bool)]
    for split in splits:
        used = np.setdiff1d(np.arange(len(rows)), np.flatnonzero(split.hidden))
        folds.append(start(split.half, rows[used], Y[used], rows[split.held]))
        held.append(
            HeldRows.of(batches[split.half], rows, rng.permutation(split.held), share_judged)
        )
        is_lacking = (Y[used].sum(axis=0) == 0) & (not task.is_multilabel)
        is_fair.append(Y[held[-1].labels[: held[-1].n_judged]] @ is_lacking == 0)

    judged = np.array([label for own in held for label in own.labels[: own.n_judged]], int)
    numbers = np.repeat(np.arange(len(held)), [own.n_judged for own in held])
    trust = _TRUST_IN_GROUPS_OF_NUMBERS if KERNEL in features.views else 1.0
    out_of_fold = OutOfFold(task, Y[judged].toarray() > 0, numbers, np.concatenate(is_fair), trust)
    if not out_of_fold.can_weigh():
        folds, held = [], []
    return start(-1, rows, Y, none), folds, held, out_of_fold


def _score_held_rows(
    bases: Sequence[Base], folds: list[Fold], held: list[HeldRows], out_of_fold: OutOfFold
) -> None:
    if not (bases and folds):
        return
    scores = cross_fit(
        out_of_fold.folds, lambda k: folds[k].scores(bases, held[k].batch)[held[k].judged]
    )
    out_of_fold.scores |= {key_of(base): scores[:, i] for i, base in enumerate(bases)}


def _predictor(
    number: int | None, fold: Fold, bases: list[Base], out_of_fold: OutOfFold, setting: Setting
) -> Predictor:
    """What a fold predicts with. The rows of the fold of that ``number`` had no part in it."""
    for_single_rows = _allowed(bases, None, setting.distill)
    alone = out_of_fold.stack(for_single_rows, number)
    in_context = out_of_fold.stack(_allowed(bases, setting.context, setting.distill), number)
    means = out_of_fold.stack([base for base in for_single_rows if base.is_class_means], number)
    sources = fold.corpus.sources
    return Predictor(
        sources.without_pretrained() if setting.distill else sources,
        fold.stacked(alone).plus(fold.offsets),
        None if setting.context is None else fold.stacked(in_context).plus(fold.offsets),
        setting.context,
        fold.nearness(means),
        alone.threshold,
        in_context.threshold,
        setting.targets.is_multilabel,
    )
