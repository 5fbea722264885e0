"""Weighing scorers against each other, by their scores on labels that they did not see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from .heads import Scores
from .scorers import Scorer
from .targets import Task

# With no evidence, the scores of all scorers together spread by this much over the classes: the
# best class leads clearly, and a few labels can still overturn it.
_PRIOR_SCALE = 2.0
_RIDGE = 3.0  # pulls the weights towards a multiple of the prior; from 3 to 10 did as well
# A student has learned from a weighted blend already, and the log loss undervalues its scores,
# which are no log odds. So it takes more labels to move away from it. That gained a point from 5
# labels a class.
_RIDGE_BESIDE_STUDENT = 100.0
_RIDGE_IN_CONTEXT = 30.0  # there, the labels must be free to say which window counts
_CLEAR_LEAD, _LEAST_LEAD = 1.5, 6  # in standard errors by McNemar's test, and in rows
_SCALE_RIDGE = 0.05  # keeps that multiple finite when every label is predicted correctly
_INTERCEPT_RIDGE = 2.0  # so an intercept of 1 takes two labels that call for it
_MULTILABEL_INTERCEPT_RIDGE = 0.1  # there, the intercept alone says how rare a class is
# With no held-out label, nothing shows that groups follow the classes. The priors of what relies on
# that shrink by these factors.
_UNTESTED_CONTEXT, _UNTESTED_STUDENT = 0.25, 0.1
_ASKED_CONTEXT = 1.5  # unless the user says that context counts
_LEAST_SHARE = 0.02  # of the largest weight. Less changes no answer, and costs time to predict.
_MANY_ROWS = 1000  # from so many, weights from half of them are as good as any


@dataclass
class Stack:
    """A class's log odds are its intercept plus the weighted scores of some heads.

    With several labels a row, a class is predicted where they are above the ``threshold``.
    """

    weights: dict[str, float]
    intercepts: np.ndarray
    threshold: float = 0.0
    shares: dict[str, float] = field(default_factory=dict)  # the weights on one scale; not saved

    def blend(self, scores: Scores | Mapping[str, np.ndarray]) -> np.ndarray:
        return sum(w * scores[name] for name, w in self.weights.items()) + self.intercepts


@dataclass
class Evidence:
    """Held-out rows: their classes, their folds, and their scores by the name of a scorer.

    A row ``is_fair`` if its class kept a label while it was held out.
    """

    task: Task
    Y: np.ndarray
    folds: np.ndarray
    is_fair: np.ndarray
    scores: dict[str, np.ndarray] = field(default_factory=dict)
    _by_fold: dict[tuple[str, ...], dict[int, Stack]] = field(default_factory=dict, init=False)

    def can_weigh(self, rows: np.ndarray | bool = True) -> bool:
        Y = self.Y[self.is_fair & rows]
        return len(Y) > 1 and bool((Y[0] != Y).any())

    def stack(self, scorers: Sequence[Scorer], rows: np.ndarray | bool = True) -> Stack:
        """Weigh the scorers on these rows."""
        if not self.can_weigh(rows):
            return by_prior(scorers, self.scores, self.task)
        rows = self.is_fair & rows
        scores, Y = np.stack([self.scores[s.name][rows] for s in scorers]), self.Y[rows]
        # Among single labels, a class that is never the right answer here takes no part.
        takes_part = Y.any(axis=0) | self.task.is_multilabel
        judged, spreads = _standardized(scores[:, :, takes_part], self.task)
        Y, prior = Y[:, takes_part], _prior(scorers)
        if not self.task.is_multilabel:
            is_right = judged.argmax(axis=2) == Y.argmax(axis=1)
            prior = _earned(_for_the_best(prior, scorers, is_right), is_right, Y.shape[1])
        intercepts = np.zeros(len(takes_part))
        ridge = _ridge(scorers)
        weights, intercepts[takes_part] = fit_weights(judged, Y, prior, ridge, self.task)
        if not weights[np.isfinite(spreads)].any():  # none is better than chance
            weights = 1e-3 * prior
        weights[weights < _LEAST_SHARE * weights.max()] = 0
        stack = _named(scorers, weights, spreads, intercepts)
        if self.task.is_multilabel:
            blended = stack.blend({s.name: part for s, part in zip(scorers, scores, strict=True)})
            stack.threshold = _best_threshold(self.task.probabilities(blended), Y)
        return stack

    def stacks_by_fold(self, scorers: Sequence[Scorer]) -> dict[int, Stack]:
        """For each fold, weights that none of its rows had a say in."""
        stacks = self._by_fold.setdefault(tuple(scorer.name for scorer in scorers), {})
        if not stacks:
            folds = np.unique(self.folds)
            n_parts = 2 if len(self.Y) > _MANY_ROWS else len(folds)
            for own in (folds[start::n_parts] for start in range(n_parts)):
                stacks |= dict.fromkeys(
                    own.tolist(), self.stack(scorers, ~np.isin(self.folds, own))
                )
        return stacks

    def decisions(self, scorers: Sequence[Scorer]) -> np.ndarray:
        """What a blend of these scorers predicts for each row, if it is weighed without it."""
        if len(scorers) == 1 and not self.task.is_multilabel:
            return self.task.decide(self.scores[scorers[0].name])
        decided = np.zeros_like(self.Y)
        for fold, stack in self.stacks_by_fold(scorers).items():
            rows = self.folds == fold
            blended = stack.blend({name: self.scores[name][rows] for name in stack.weights})
            decided[rows] = self.task.decide(blended - stack.threshold)
        return decided


def by_prior(scorers: Sequence[Scorer], scores: Scores | Mapping, task: Task) -> Stack:
    """The weights with no evidence. ``scores`` are those of any rows, to see their spread."""
    stacked = np.stack([scores[scorer.name] for scorer in scorers])
    intercepts = np.full(stacked.shape[2], -_PRIOR_SCALE * task.is_multilabel)
    spreads = _standardized(stacked, task)[1]
    prior = _prior(scorers)
    is_asked_for = any(s.is_taught and s.context for s in scorers)  # by the parameter context
    trust = _ASKED_CONTEXT if is_asked_for else _UNTESTED_CONTEXT
    prior[[s.context is not None and not s.is_taught for s in scorers]] *= trust
    prior[[s.is_taught for s in scorers]] *= _UNTESTED_STUDENT
    return _named(scorers, _PRIOR_SCALE * prior / prior.sum(), spreads, intercepts)


def _ridge(scorers: Sequence[Scorer]) -> float:
    students = [scorer for scorer in scorers if scorer.is_taught]
    if not students:
        return _RIDGE
    return _RIDGE_IN_CONTEXT if any(s.context for s in students) else _RIDGE_BESIDE_STUDENT


def _prior(scorers: Sequence[Scorer]) -> np.ndarray:
    prior = np.array([scorer.prior for scorer in scorers], float)
    return prior / prior.sum() if prior.any() else np.full(len(prior), 1 / len(prior))


def _named(
    scorers: Sequence[Scorer], weights: np.ndarray, spreads: np.ndarray, intercepts: np.ndarray
) -> Stack:
    kept = [(s.name, w, d) for s, w, d in zip(scorers, weights, spreads, strict=True) if w > 0]
    shares = {name: float(weight / weights.sum()) for name, weight, _ in kept}
    return Stack({name: float(w / spread) for name, w, spread in kept}, intercepts, 0.0, shares)


def _standardized(scores: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Give each scorer a spread of 1, and also return the old spreads."""
    if not task.is_multilabel:  # a constant in a row changes nothing
        scores = scores - scores.mean(axis=2, keepdims=True)
    spreads = np.array([part.std() for part in scores])
    spreads[spreads < 1e-7] = np.inf  # a scorer that tells no classes apart
    return np.ascontiguousarray(scores / spreads[:, None, None], np.float32), spreads


def _for_the_best(prior: np.ndarray, scorers: Sequence[Scorer], is_right: np.ndarray) -> np.ndarray:
    """A scorer that clearly beats the students gets their prior. They cannot learn everything."""
    is_student, accuracies = np.array([s.is_taught for s in scorers]), is_right.mean(axis=1)
    best, student = accuracies.argmax(), np.argmax(accuracies + is_student)
    leads = is_right[best].astype(int) - is_right[student]
    noise = max(_LEAST_LEAD, _CLEAR_LEAD * np.sqrt(np.abs(leads).sum()))
    if not is_student.any() or leads.sum() <= noise:
        return prior
    moved = np.where(is_student, 0, prior)
    moved[best] += prior[is_student].sum()
    return moved


def _earned(prior: np.ndarray, is_right: np.ndarray, n_classes: int) -> np.ndarray:
    """Shrink the prior of a scorer that is nearer to chance than the others.

    Where the labels are all predicted correctly, the log loss would leave it as it is.
    """
    earned = prior * (is_right.mean(axis=1) - 1 / n_classes).clip(min=0.01) ** 2
    return earned / earned.sum()


def _best_threshold(probabilities: np.ndarray, Y: np.ndarray) -> float:
    """The log odds at half of the best F1, which is where F1 is highest (Lipton et al., 2014)."""
    is_hit = Y.ravel()[np.argsort(-probabilities, axis=None)]
    best = np.max(2 * is_hit.cumsum() / (np.arange(1, Y.size + 1) + Y.sum()))
    return float(logit(best / 2))


def fit_weights(
    scores: np.ndarray, Y: np.ndarray, prior: np.ndarray, ridge: float, task: Task
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the log loss of ``weights @ scores + intercepts``, with weights >= 0.

    ``scores`` has the shape (scorers, rows, classes), and a spread of 1 in each scorer. ``prior``
    sums to 1.
    """
    n_scorers, n_rows, n_classes = scores.shape
    flat = scores.reshape(n_scorers, -1)
    intercept_ridge = _MULTILABEL_INTERCEPT_RIDGE if task.is_multilabel else _INTERCEPT_RIDGE

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, scale, intercepts = point[:n_scorers], point[n_scorers], point[n_scorers + 1 :]
        logits = (weights.astype(flat.dtype) @ flat).reshape(n_rows, n_classes)
        value, errors = task.loss(logits + intercepts.astype(flat.dtype), Y)
        away = weights - scale * prior
        value += ridge / 2 * away @ away
        value += _SCALE_RIDGE / 2 * scale**2 + intercept_ridge / 2 * intercepts @ intercepts
        gradient = (
            flat @ errors.ravel() + ridge * away,
            [_SCALE_RIDGE * scale - ridge * away @ prior],
            errors.sum(axis=0) + intercept_ridge * intercepts,
        )
        return value, np.concatenate(gradient)

    start = np.concatenate([_PRIOR_SCALE * prior, [_PRIOR_SCALE], np.zeros(n_classes)])
    bounds = [(0, None)] * (n_scorers + 1) + [(None, None)] * n_classes
    options = {"maxiter": 200, "ftol": 1e-6}
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return best[:n_scorers], best[n_scorers + 1 :]
