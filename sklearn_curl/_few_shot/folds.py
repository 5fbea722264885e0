"""The folds: dealing the labels into them, and fitting the base estimators in each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._classification import group_folds
from .._data.graph import components_of
from .._data.ids import one_hot
from .._data.rows import unit_length
from .base_estimators import COPIED_LABELS, LABELS, PHRASES, Base, TrainingSet, fit_linear
from .corpus import GROUP
from .features import Batch
from .predictor import Linear, Task, add_up
from .stacking import Stack, estimate_shares

# With fewer, a fit from 5 labels a class would lose too many. More gained nothing.
_FOLDS_A_HALF = 3
_GIANT = 0.25  # Copies do not tie groups together if that would put more labels in one fold.
_MOST_COPIES = 5000  # rows; beyond that, a label is copied only to its neighbours in the group
_LABEL_WEIGHT = 5.0  # of a true label, against a pseudo-label
_LEAST_SPREAD = 0.3  # of the usual one, so that a rare word does not become huge
_NEVER = -100.0  # the log odds of a column of y that no row has
_TEACHER_SHARPNESS = 2.0  # times its log odds; 1 did a little worse


class Split(NamedTuple):
    """``held`` are scored, by the embedders of that ``half``. ``hidden`` has them and their kin."""

    half: int
    held: np.ndarray
    hidden: np.ndarray


def split_labels(
    Y: sparse.csr_array,
    ties: list[np.ndarray],
    copies: np.ndarray,
    half: np.ndarray,
    rng: np.random.RandomState,
) -> Iterator[Split]:
    """Deal each class evenly, and each group whole. The folds of one half come together.

    Each array of ``ties`` has a group's code for every labelled row, or -1, and ``copies`` has a
    code for its content.
    """
    groups = sparse.hstack([one_hot(codes) for codes in ties])
    together = components_of(sparse.hstack([groups, one_hot(copies)]))
    if np.bincount(together).max() > _GIANT * len(copies):
        together = components_of(groups)
    rarity = sparse.csr_array((1 / Y.sum(axis=0)[Y.indices], Y.indices, Y.indptr), Y.shape)
    y = np.ravel(rarity.argmax(axis=1))  # of several classes, the rarest counts
    half = np.where(half >= 0, half, group_folds(together, 2, rng, y))
    for side in (0, 1):
        rows = np.flatnonzero(half == side)
        folds = group_folds(together[rows], _FOLDS_A_HALF, rng, y[rows])
        for held in (rows[folds == fold] for fold in np.unique(folds)):
            hidden = np.isin(together, together[held]) | np.isin(copies, copies[held])
            if not hidden.all():
                yield Split(side, held, hidden)


@dataclass
class Fold:
    """All that one fit may see, and what it has fitted. The final fit is a fold that hides nothing.

    ``rows`` are the labelled rows of the corpus, with their classes ``Y``. ``is_visible`` is False
    for the held-out rows and their groups. ``sample`` has some groups, to see how scores spread.
    """

    task: Task
    corpus: Batch
    sample: Batch
    rows: np.ndarray
    Y: sparse.csr_array
    is_visible: np.ndarray
    phrases: TrainingSet | None
    pseudo_labels: np.ndarray | None = None
    models: dict[str, Linear] = field(default_factory=dict)
    cosines: dict[str, Linear] = field(default_factory=dict)
    offsets: np.ndarray = field(init=False)  # of the log odds, for the shares and class_weight

    def training_set(self, kind: str) -> TrainingSet:
        if kind == PHRASES:
            assert self.phrases is not None
            return self.phrases
        weights = np.ones(len(self.rows))
        if not self.task.is_multilabel:
            # The weights go halfway to balance. All the way lost half a point with many labels.
            counts = self.Y.sum(axis=0)
            usual = counts.sum() / max(1, np.count_nonzero(counts))
            weights = self.Y @ np.sqrt(usual / counts.clip(min=1))
        if kind == LABELS:
            return TrainingSet(self.corpus, self.rows, self.Y, weights)
        if kind == COPIED_LABELS:
            return self._copied(weights)
        assert self.pseudo_labels is not None
        Y, all_weights = self.pseudo_labels.copy(), self.is_visible.astype(np.float32)
        Y[self.rows], all_weights[self.rows] = self.Y.toarray(), _LABEL_WEIGHT * weights
        return TrainingSet(self.corpus, None, Y, all_weights)

    def _copied(self, weights: np.ndarray) -> TrainingSet:
        """Spread each label's weight evenly over its group."""
        threads, n_groups = self.corpus.threads, len(self.corpus.threads.sizes)
        rows = threads.near(self.rows, reach=max(1, _MOST_COPIES // (2 * len(self.rows))))
        members = one_hot(threads.codes[rows], n_groups)
        shares = sparse.diags_array(1 / (members @ members.sum(axis=0))) @ members
        copies = shares @ one_hot(threads.codes[self.rows], n_groups).T * weights
        totals = copies.sum(axis=1)
        return TrainingSet(
            self.corpus, rows, sparse.diags_array(1 / totals) @ copies @ self.Y, totals
        )

    def fit(self, bases: Sequence[Base]) -> None:
        data = {kind: self.training_set(kind) for kind in {base.learns_from for base in bases}}
        for base in bases:
            if base.name in self.models:  # it differs from an earlier one only in its window
                continue
            model = fit_linear(base.estimator, base.views, data[base.learns_from])
            self.models[base.name] = self._standardized(model, base)
            if base.is_class_means and base.context is None:
                self.cosines[base.name] = _as_cosines(model)

    def scores(self, bases: Sequence[Base], batch: Batch) -> np.ndarray:
        """An array of the shape (rows, base estimators, classes)."""
        plain = {name: self.models[name].scores(batch) for name in {base.name for base in bases}}
        scores = [batch.threads.means(base.window, plain[base.name]) for base in bases]
        return np.stack(scores, axis=1, dtype=np.float32)

    def stacked(self, stack: Stack) -> Linear:
        weights = stack.weights.items()
        models = (self.models[name].pooled(window).times(w) for (name, window), w in weights)
        return add_up(models).plus(stack.intercepts)

    def agreement(self, base: Base) -> float:
        """How a row's scores correlate with those of the others in its group.

        The base estimator has learned to give the labelled groups one class, so those are left out
        unless there are no others.
        """
        threads = self.corpus.threads
        is_used = threads.group_sizes > 1
        is_new = is_used & ~np.isin(threads.codes, threads.codes[self.rows])
        if is_new.any():
            is_used = is_new
        scores = self.models[base.name].scores(self.corpus)
        scores = scores - scores[is_used].mean(axis=0)
        own, sizes = scores[is_used], threads.group_sizes[is_used, None]
        others = (sizes * threads.means(GROUP, scores)[is_used] - own) / (sizes - 1)
        return float(np.sum(own * others) / (np.sum(own**2) or 1))

    def teach(self, teacher: Stack, students: Sequence[Base]) -> None:
        """Label every row of the corpus, and fit the students on that."""
        margins = self.stacked(teacher).scores(self.corpus) - teacher.threshold
        sharpened = (_TEACHER_SHARPNESS * margins).astype(np.float32)
        self.pseudo_labels = self.task.probabilities(sharpened)
        self.fit(students)
        self.pseudo_labels = None  # they are large, and there are several folds

    def weigh_classes(
        self, teacher: Stack, Y: sparse.csr_array, class_weights: np.ndarray | None
    ) -> None:
        """``class_weights`` multiply the shares. None makes all classes equally common.

        ``Y`` has all labels. In a fold's own, a held-out row's class would always seem rarer.
        """
        counts = Y.sum(axis=0)
        if self.task.is_multilabel:
            shares = (counts + 1) / (Y.shape[0] + 2)
            balanced = np.log((1 - shares) / shares)
            self.offsets = balanced if class_weights is None else np.log(class_weights)
        elif class_weights is None:
            self.offsets = np.zeros(len(counts))
        else:
            shares = estimate_shares(self.stacked(teacher).scores(self.sample), counts)
            self.offsets = np.log(len(shares) * shares * class_weights)
        if not self.task.is_multilabel:
            self.offsets[counts == 0] = _NEVER

    def nearness(self, stack: Stack) -> Linear:
        """The cosines to the class means, averaged by the weights of a stack of them."""
        total = sum(stack.weights.values())
        return add_up(self.cosines[name].times(w / total) for (name, _), w in stack.weights.items())

    def _standardized(self, model: Linear, base: Base) -> Linear:
        """Give the scores a spread of 1, so that the weights of all base estimators compare.

        The scores of a class with fewer labels than the others are lower and flatter, and some
        phrases lie near every row. Such classes are also standardised by themselves.
        """
        scores = model.scores(self.sample)
        counts = self.Y.sum(axis=0).clip(min=1)
        by_itself = (1 / counts - 1 / np.median(counts)).clip(min=0)
        if self.task.is_multilabel:
            by_itself[:] = 0
        if base.learns_from == PHRASES:
            by_itself[:] = 1

        means, spreads = model.intercepts, scores.std(axis=0)
        for term in model.terms:  # from all rows: a sample's noise would favour some classes
            row = self.corpus.mean_row(term.view)
            means = means + (row if term.columns is None else row[term.columns]) @ term.table
        usual = spreads.mean() + 1e-9
        factors = (usual / spreads.clip(min=_LEAST_SPREAD * usual)) ** by_itself
        # The cosine to the mean of a wide class is high for every row, so cosines are centred too.
        is_cosine = base.is_class_means and base.estimator.metric == "cosine"
        middles = means
        if not (is_cosine or self.task.is_multilabel):
            middles = by_itself * means + (1 - by_itself) * means.mean()
        scores = factors * (scores - middles)
        if not self.task.is_multilabel:  # a constant in a row changes nothing
            scores -= scores.mean(axis=1, keepdims=True)
        spread = scores.std()
        return model.plus(-middles).times(factors / (spread if spread > 1e-7 else np.inf))


def _as_cosines(means: Linear) -> Linear:
    (term,) = means.terms
    if term.view.metric != "cosine":
        view = replace(term.view, name=f"{term.view.name}, by angle", metric="cosine")
        term = replace(term, view=view, table=unit_length(term.table.T).T)
    return Linear([term], np.zeros_like(means.intercepts))
