"""What the blend of each fold says of its held-out rows, in every way of asking."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.utils import Bunch

from .abstaining import ALONE, IN_CONTEXT, POOLED, Outcomes, judge, measure
from .blend import Blend, independent_rows
from .fitting import Fitting
from .targets import Targets, Task
from .threads import GROUP, Threads

_LEAST_POOLED = 10  # held-out rows with a group; with fewer, pooling adds no confidence
_LEAST_CORRELATION = 0.02  # so that even a huge group counts for at most 50 rows


@dataclass
class HeldOut:
    """Each labelled row's probabilities, which are NaN if it could not be held out."""

    probabilities: np.ndarray
    outcomes: dict[str, Outcomes]
    correlation: float = 1.0

    def as_bunch(self, targets: Targets) -> Bunch:
        Y = targets.Y
        labels = (
            Y.toarray().astype(np.int8) if targets.is_multilabel else targets.classes[Y.indices]
        )
        return Bunch(rows=targets.rows, labels=labels, probabilities=self.probabilities)


def hold_out(fitting: Fitting, final: Blend) -> HeldOut:
    result = HeldOut(np.full((fitting.n_true, fitting.Y.shape[1]), np.nan, np.float32), {})
    if fitting.evidence is None:
        return result
    with_groups = POOLED if final.context is None else IN_CONTEXT
    measured: dict[str, list[np.ndarray]] = {ALONE: [], with_groups: []}
    sizes = []
    for trial, blend in fitting.held_out_blends():
        batch, threads = trial.batch, trial.batch.threads
        no_groups = Threads(np.full(len(threads), -1))
        alone = together = measure(blend, replace(batch, threads=no_groups))
        if final.context is not None:
            together = measure(blend, batch)
        log_odds = np.hsplit(together[trial.places], 3)[0]
        result.probabilities[trial.fold.held] = blend.task.probabilities(log_odds)
        if final.context is None:
            together = threads.means(GROUP, alone)
        judged = trial.places[: trial.n_judged]
        measured[ALONE].append(alone[judged])
        measured[with_groups].append(together[judged])
        sizes.append(threads.group_sizes[judged])
        batch.forget_views()

    Y, is_fair = fitting.evidence.Y, fitting.evidence.is_fair
    for way, parts in measured.items():
        values, n_pooled = np.concatenate(parts), np.ones(len(Y))
        if way == POOLED:
            n_pooled = np.concatenate(sizes)
            log_odds = np.hsplit(values, 3)[0][is_fair]
            result.correlation = _correlation(log_odds, Y[is_fair], n_pooled[is_fair], final.task)
        calibrated = replace(final, correlation=result.correlation)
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
