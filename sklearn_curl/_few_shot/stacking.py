"""Stacking: weighing the base estimators by their out-of-fold scores.

It is a logistic regression with one weight for each base estimator, which cannot be negative and is
pulled towards a prior. scikit-learn's StackingClassifier would fit classes × classes for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit, softmax

from .base_estimators import Base
from .features import View
from .predictor import Task

# With no held-out label, the weights sum to this: the best class leads clearly.
_PRIOR_SCALE = 2.0
# Their sum stays finite when every label is predicted correctly, and above 0 when few are. At 0 the
# intercepts would decide alone.
_SCALE_RIDGE, _SCALE_BARRIER = 0.05, 2.0
_INTERCEPT_RIDGE = 2.0  # so an intercept of 1 takes two labels that call for it
_MULTILABEL_INTERCEPT_RIDGE = 0.1  # there, the intercept alone says how rare a class is
_LEAST_SHARE = 0.02  # of the largest weight. Less changes no answer, and costs time to predict.
_CLEAR_LEAD = 2.0  # standard errors
_MANY_ROWS = 1000  # from so many, weights from half of them are as good as any
# Labels that were drawn at random show the shares. The unlabeled rows overrule them unless they
# come within this part of the likelihood's gain that a perfect classifier would see. From 0.05 to
# 0.2 did as well.
_BENEFIT_OF_THE_DOUBT = 0.1
# EM takes a few labels' errors for shares. Without this pull back to its start, it lost a point.
_EM_PULL = 0.7
_EM_ROUNDS = 10
_SMOOTHING = 2  # labels a class, since one label does not show that its class is rare

Key = tuple[str, str | None]


def key_of(base: Base) -> Key:
    return base.name, base.window


@dataclass
class Stack:
    """The log odds of equally common classes: the weighted scores, plus the ``intercepts``.

    With several labels a row, a class is predicted where they are above the ``threshold``.
    """

    weights: dict[Key, float]
    intercepts: np.ndarray
    threshold: float = 0.0

    def share_of(self, bases: Sequence[Base]) -> float:
        own = sum(self.weights.get(key_of(base), 0.0) for base in bases)
        return own / sum(self.weights.values())


@dataclass
class OutOfFold:
    """Held-out rows: their classes, their folds, and each base estimator's scores of them.

    A row ``is_fair`` if its class kept a label while it was held out.
    """

    task: Task
    Y: np.ndarray
    folds: np.ndarray
    is_fair: np.ndarray
    trust_in_groups: float  # a factor on the priors, for when there are too few such rows
    agreement: float = 1.0  # a factor on the priors of what takes a group for one class
    scores: dict[Key, np.ndarray] = field(default_factory=dict)
    _stacks: dict[object, Stack] = field(default_factory=dict, init=False)

    def can_weigh(self, rows: np.ndarray | bool = True) -> bool:
        Y = self.Y[self.is_fair & rows]
        return len(Y) > 1 and bool((Y[0] != Y).any())

    def stack(self, bases: Sequence[Base], without: int | None = None) -> Stack:
        """Weigh the base estimators. The rows of the fold ``without`` have no say."""
        rows = self.folds != without
        if without is not None and len(self.Y) > _MANY_ROWS:
            rows = self.folds % 2 != without % 2
        bases = self.eligible(bases, rows)
        if any(base.is_student for base in bases):
            bases = [base for base in bases if not base.only_teaches]
        key = rows.tobytes(), *map(key_of, bases)
        if key not in self._stacks:
            self._stacks[key] = self._fit(bases, rows)
        return self._stacks[key]

    def eligible(self, bases: Sequence[Base], rows: np.ndarray | bool = True) -> list[Base]:
        """Leave out those that must lead on these rows, and do not."""
        return [b for b in bases if not b.must_lead or self._leads(b.views, bases, rows)]

    def log_odds(self, stack: Stack, rows: np.ndarray) -> np.ndarray:
        return (
            sum(w * self.scores[key][rows] for key, w in stack.weights.items()) + stack.intercepts
        )

    def _leads(self, views: list[View], bases: Sequence[Base], rows: np.ndarray | bool) -> bool:
        """Whether the class means of these views beat each other teacher, by McNemar's test."""
        teachers = [base for base in bases if not base.is_student]
        if not teachers:
            return True
        if self.task.is_multilabel or not self.can_weigh(rows):
            return False
        rows, names = rows & self.is_fair, [view.name for view in views]
        y = self.Y[rows].argmax(axis=1)
        is_right = np.array([self.scores[key_of(b)][rows].argmax(axis=1) == y for b in teachers])
        is_own = np.array([b.is_class_means and b.part in names and not b.window for b in teachers])
        wins = is_right[is_own].sum(axis=0) - is_right[~is_own]
        return all(wins.sum(axis=1) > _CLEAR_LEAD * np.linalg.norm(wins, axis=1))

    def _prior(self, bases: Sequence[Base]) -> np.ndarray:
        prior = np.array([base.prior for base in bases], float) + 1e-9  # all may be 0
        prior[[base.takes_groups_for_classes for base in bases]] *= self.agreement
        return prior / prior.sum()

    def _fit(self, bases: Sequence[Base], rows: np.ndarray) -> Stack:
        if not self.can_weigh(rows):
            return self._untested(bases)
        rows = rows & self.is_fair
        # Among single labels, a class that is never the right answer here takes no part.
        takes_part = self.Y[rows].any(axis=0) | self.task.is_multilabel
        Y = self.Y[rows][:, takes_part]
        scores = np.stack([self.scores[key_of(base)][rows][:, takes_part] for base in bases])
        prior, intercepts = self._prior(bases), np.zeros(len(takes_part))
        if not self.task.is_multilabel:
            # The log loss alone is too slow to drop a useless base estimator. So a prior shrinks
            # with the errors: hardly for a lag that chance explains, and much for a clear one.
            accuracies = (scores.argmax(axis=2) == Y.argmax(axis=1)).mean(axis=1)
            prior *= np.exp(-len(Y) * (accuracies.max() - accuracies) ** 2)
            prior /= prior.sum()
        weights, intercepts[takes_part] = fit_weights(scores, Y, prior, _ridge(bases), self.task)
        if not weights.any():  # none is better than chance
            weights = 1e-3 * prior
        stack = Stack(_by_key(bases, weights), intercepts)
        if self.task.is_multilabel:
            probabilities = self.task.probabilities(self.log_odds(stack, rows))
            stack.threshold = _best_threshold(probabilities, Y)
        return stack

    def _untested(self, bases: Sequence[Base]) -> Stack:
        """The weights where no label could be held out."""
        prior = self._prior(bases)
        prior[[base.needs_groups for base in bases]] *= self.trust_in_groups
        intercepts = np.full(self.Y.shape[1], -_PRIOR_SCALE * self.task.is_multilabel)
        return Stack(_by_key(bases, _PRIOR_SCALE * prior / prior.sum()), intercepts)


def _ridge(bases: Sequence[Base]) -> float:
    """How strongly the weights are pulled towards a multiple of the prior.

    A student has learned from a stack already, and the log loss undervalues its scores, which are
    no log odds. So it takes more labels to move away from it.
    """
    students = [base for base in bases if base.is_student]
    if not students:
        return 10.0
    if any(base.context for base in students):
        return 30.0  # the labels must be free to say which window counts
    return 100.0


def _by_key(bases: Sequence[Base], weights: np.ndarray) -> dict[Key, float]:
    least = _LEAST_SHARE * weights.max()
    return {key_of(b): float(w) for b, w in zip(bases, weights, strict=True) if w >= least}


def _best_threshold(probabilities: np.ndarray, Y: np.ndarray) -> float:
    """The log odds at half of the best F1, which is where F1 is highest (Lipton et al., 2014)."""
    is_hit = Y.ravel()[np.argsort(-probabilities, axis=None)]
    best = np.max(2 * is_hit.cumsum() / (np.arange(1, Y.size + 1) + Y.sum()))
    return float(logit(best / 2))


def fit_weights(
    scores: np.ndarray, Y: np.ndarray, prior: np.ndarray, ridge: float, task: Task
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise the log loss of ``weights @ scores + intercepts``, with weights >= 0.

    ``scores`` has the shape (base estimators, rows, classes), and ``prior`` sums to 1.
    """
    n_bases, n_rows, n_classes = scores.shape
    flat = scores.reshape(n_bases, -1).astype(np.float32)
    intercept_ridge, offsets = _MULTILABEL_INTERCEPT_RIDGE, np.zeros(n_classes)
    if not task.is_multilabel:
        # The offsets explain how often each class was labelled, so the intercepts need not.
        intercept_ridge, offsets = _INTERCEPT_RIDGE, np.log(Y.sum(axis=0))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, scale, intercepts = point[:n_bases], point[n_bases], point[n_bases + 1 :]
        logits = (weights.astype(np.float32) @ flat).reshape(n_rows, n_classes)
        value, errors = task.loss(logits + (intercepts + offsets).astype(np.float32), Y)
        away = weights - scale * prior
        value += ridge / 2 * away @ away
        value += _SCALE_RIDGE / 2 * scale**2 + intercept_ridge / 2 * intercepts @ intercepts
        value -= _SCALE_BARRIER * np.log(scale)
        gradient = (
            flat @ errors.ravel() + ridge * away,
            [_SCALE_RIDGE * scale - ridge * away @ prior - _SCALE_BARRIER / scale],
            errors.sum(axis=0) + intercept_ridge * intercepts,
        )
        return value, np.concatenate(gradient)

    start = np.concatenate([_PRIOR_SCALE * prior, [_PRIOR_SCALE], np.zeros(n_classes)])
    bounds = [(0, None)] * n_bases + [(1e-3, None)] + [(None, None)] * n_classes
    options = {"maxiter": 200, "ftol": 1e-5}
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return best[:n_bases], best[n_bases + 1 :]


def estimate_shares(log_odds: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How common each class is among all rows. Its ``counts`` of labels may say nothing of that.

    The ``log_odds`` of many rows take the classes for equally common. They choose a start between
    even shares and those of the labels, and EM (Saerens et al., 2002) goes on from there.
    """
    likelihoods = softmax(log_odds.astype(np.float64), axis=1)
    even = np.full(len(counts), 1 / len(counts))
    labelled = (counts + _SMOOTHING) / (counts + _SMOOTHING).sum()
    benefit = _BENEFIT_OF_THE_DOUBT * labelled @ np.log(labelled / even)

    trusts = np.linspace(0, 1, 11)
    starts = np.outer(1 - trusts, even) + np.outer(trusts, labelled)
    fits = np.log(likelihoods @ starts.T).mean(axis=0) + benefit * trusts
    shares = start = starts[fits.argmax()]
    for _ in range(_EM_ROUNDS):
        found = shares * (likelihoods.T @ (1 / (likelihoods @ shares))) / len(likelihoods)
        shares = (1 - _EM_PULL) * found + _EM_PULL * start
    return shares
