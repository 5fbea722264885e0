"""What the folds say of their held-out rows, and the report of each part's accuracy on those."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from sklearn.utils import Bunch

from .._classification import cross_fit
from .._data.ids import one_hot
from .._data.labels import Targets, micro_f1_terms
from .abstaining import ALONE, IN_CONTEXT, POOLED, Outcomes, judge, measure
from .base_estimators import Base
from .corpus import GROUP, Threads
from .features import Batch
from .folds import Fold
from .model import Entry
from .predictor import Predictor, Task, independent_rows
from .stacking import OutOfFold

_LEAST_POOLED = 10  # held-out rows with a group; with fewer, pooling adds no confidence
_LEAST_CORRELATION = 0.02  # so that even a huge group counts for at most 50 rows
_LEVEL = 0.9
# A fold lacks a group of each class that it is asked about, so it does worse than the final fit.
# The odds of knowing a class grow as a power of n / (n + _SATURATION) with its n labelled groups.
# That was fitted on the benchmarks' validation rows. The interval allows up to the highest power.
_SATURATION, _USUAL_POWER, _HIGHEST_POWER = 10, 1.8, 4.0
_MOST_USUAL_GAIN = 2.0  # what a second label a class brought on the validation rows
_WORTH_OF_A_DESCRIPTION = 4  # in labelled groups
# What each entry "blend without …" leaves out
_PARTS: dict[str, Callable[[Base], bool]] = {
    "groups": lambda base: base.needs_groups,
    "context": lambda base: base.context is not None,
    "student": lambda base: base.is_student,
    "head": lambda base: base.part == "head",
    "descriptions": lambda base: base.part == "descriptions",
}


@dataclass
class HeldRows:
    """The numbers of a fold's held-out ``labels``, and their ``places`` in a batch of their groups.

    The first ``n_judged`` of them weigh the base estimators, and make the report.
    """

    labels: np.ndarray
    batch: Batch
    places: np.ndarray
    n_judged: int

    @classmethod
    def of(cls, corpus: Batch, labelled: np.ndarray, labels: np.ndarray, share: float) -> Self:
        rows = corpus.threads.with_mates(labelled[labels])
        n_judged = int(np.ceil(min(1, share) * len(labels)))
        return cls(labels, corpus.subset(rows), np.searchsorted(rows, labelled[labels]), n_judged)

    @property
    def judged(self) -> np.ndarray:
        return self.places[: self.n_judged]


@dataclass
class HeldOut:
    """Each labelled row's probabilities and answer, which are NaN if it could not be held out."""

    probabilities: np.ndarray
    decided: np.ndarray
    outcomes: dict[str, Outcomes] = field(default_factory=dict)
    correlation: float = 1.0

    @classmethod
    def unknown(cls, Y: sparse.csr_array) -> Self:
        return cls(np.full(Y.shape, np.nan, np.float32), np.full(Y.shape, np.nan, np.float32))

    def as_bunch(self, targets: Targets) -> Bunch:
        is_known = ~np.isnan(self.decided).any(axis=1)
        if targets.is_matrix:
            labels = targets.Y.toarray().astype(np.int8)
            predictions = self.decided.astype(np.int8) if is_known.all() else self.decided
        else:
            labels = targets.classes[targets.Y.indices]
            predictions = targets.classes[self.decided.argmax(axis=1)]
            if not is_known.all():
                predictions = np.where(is_known, predictions, np.array(None))
        return Bunch(
            rows=targets.rows,
            labels=labels,
            predictions=predictions,
            probabilities=self.probabilities,
        )


def hold_out(
    predictors: list[Predictor], held: list[HeldRows], out_of_fold: OutOfFold, targets: Targets
) -> HeldOut:
    Y, is_fair, task = out_of_fold.Y, out_of_fold.is_fair, out_of_fold.task
    result = HeldOut.unknown(targets.Y)
    if not predictors:
        return result
    with_groups = POOLED if predictors[0].context is None else IN_CONTEXT
    measured: dict[str, list[np.ndarray]] = {ALONE: [], with_groups: []}
    for predictor, rows in zip(predictors, held, strict=True):
        batch, threads = rows.batch, rows.batch.threads
        no_groups = Threads(np.full(len(threads), -1))
        alone = asked = measure(
            predictor, replace(batch, threads=no_groups, views=dict(batch.views))
        )
        if with_groups == POOLED:
            together = threads.means(GROUP, alone)
        else:
            together = asked = measure(predictor, batch)
        log_odds, margins, _ = np.hsplit(asked[rows.places], 3)
        result.decided[rows.labels] = task.decide(margins)
        result.probabilities[rows.labels] = task.probabilities(log_odds)
        measured[ALONE].append(alone[rows.judged])
        measured[with_groups].append(together[rows.judged])

    for way, parts in measured.items():
        values, n_pooled = np.concatenate(parts), np.ones(len(Y))
        if way == POOLED:
            n_pooled = np.concatenate([own.batch.threads.group_sizes[own.judged] for own in held])
            log_odds = np.hsplit(values, 3)[0][is_fair]
            result.correlation = _correlation(log_odds, Y[is_fair], n_pooled[is_fair], task)
        calibrated = replace(predictors[0], correlation=result.correlation)
        decided, confidence, nearness = judge(calibrated, values, n_pooled)
        result.outcomes[way] = Outcomes(confidence, nearness, (decided == Y).all(axis=1))
    return result


def _correlation(log_odds: np.ndarray, Y: np.ndarray, n_pooled: np.ndarray, task: Task) -> float:
    """The correlation under which the pooled probabilities have the least log loss."""
    if np.sum(n_pooled > 1) < _LEAST_POOLED:
        return 1.0

    def loss(correlation: float) -> float:
        return task.loss(log_odds * independent_rows(n_pooled, correlation), Y)[0]

    return float(minimize_scalar(loss, bounds=(_LEAST_CORRELATION, 1), method="bounded").x)


def report(
    bases: Sequence[Base],
    out_of_fold: OutOfFold,
    offsets: list[np.ndarray],
    groups: np.ndarray,
    gain: float,
    has_groups: bool,
    is_measured: bool,
) -> list[Entry]:
    """Each fold has ``offsets`` for its log odds, and each held-out row a code in ``groups``."""

    def entry(name: str, weight: float, members: Sequence[Base]) -> Entry:
        def decide(fold: int) -> np.ndarray:
            stack = out_of_fold.stack(members, without=fold)
            log_odds = out_of_fold.log_odds(stack, out_of_fold.folds == fold) + offsets[fold]
            return out_of_fold.task.decide(log_odds - stack.threshold)

        figures = dict.fromkeys(("accuracy", "low", "high"), np.nan)
        if is_measured:
            figures = accuracy_of(cross_fit(out_of_fold.folds, decide), out_of_fold.Y, groups)
            chance = 0 if out_of_fold.task.is_multilabel else 1 / out_of_fold.Y.shape[1]
            usual = min(gain**_USUAL_POWER, _MOST_USUAL_GAIN)
            figures["accuracy"] = _raised(figures["accuracy"], usual, chance)
            figures["high"] = _raised(figures["high"], gain**_HIGHEST_POWER, chance)
        return {"name": name, "weight": weight, **figures}

    by_name, blend = defaultdict(list), out_of_fold.stack(bases)
    for base in sorted(bases, key=lambda base: base.context is not None):
        by_name["context" if base.context else base.part].append(base)
    entries = [entry(name, blend.share_of(own), own) for name, own in by_name.items()]
    for part, belongs in _PARTS.items():
        rest = [base for base in bases if not belongs(base)]
        if is_measured and 0 < len(rest) < len(bases) and (has_groups or part != "groups"):
            entries.append(entry(f"blend without {part}", 0.0, rest))
    return [*entries, entry("blend", 1.0, bases)]


def gain_from_all_labels(final: Fold, folds: list[Fold], out_of_fold: OutOfFold) -> float:
    """How much further along the learning curve the final fit is than the folds, as a factor."""

    def progress(fold: Fold) -> np.ndarray:
        groups = one_hot(fold.corpus.threads.codes[fold.rows])
        n_groups = (groups.T @ fold.Y).sign().sum(axis=0).clip(min=0.5)
        if fold.phrases is not None:
            n_groups += _WORTH_OF_A_DESCRIPTION * (fold.phrases.Y.sum(axis=0) > 0)
        return np.log(n_groups / (n_groups + _SATURATION))

    if not folds:
        return 1.0
    gains = progress(final) - np.array([progress(fold) for fold in folds])
    return float(np.exp(gains[out_of_fold.folds][out_of_fold.Y].mean()))


def _raised(accuracy: float, factor: float, chance: float) -> float:
    """Multiply the odds of knowing a row's class. What guessing gets right does not grow.

    A fold can do worse than guessing, since a held-out row's class is the one that it is short of.
    The final fit has no such handicap.
    """
    if accuracy <= chance:
        return chance
    known, unknown = factor * (accuracy - chance), 1 - accuracy
    return 1 - (1 - chance) * unknown / (known + unknown)


def accuracy_of(decided: np.ndarray, Y: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Wilson's interval, for as many independent rows as the groups are worth."""
    codes = np.unique(groups, return_inverse=True)[1]
    hits, totals = (np.bincount(codes, terms) for terms in micro_f1_terms(decided, Y))
    share, n_groups = hits.sum() / totals.sum(), len(hits)
    variance = np.sum((hits - share * totals) ** 2) / totals.sum() ** 2
    variance *= n_groups / max(1, n_groups - 1)
    n = n_groups
    if variance > 0:
        n = np.clip(share * (1 - share) / variance, min(n_groups, totals.sum()), totals.sum())
    z = stats.t.ppf((1 + _LEVEL) / 2, max(1, n_groups - 1))
    middle = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z / (1 + z**2 / n) * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = np.clip([middle - reach, middle + reach], [0, share], [share, 1])
    return {"accuracy": float(share), "low": float(low), "high": float(high)}
