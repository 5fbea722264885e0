"""The base estimators: which classifier learns from which rows, on which views.

To add one, write a function that yields a `Base`, and list it in `BASE_ESTIMATORS`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from .._data.ids import one_hot
from .._data.labels import Targets
from .._data.rows import Matrix, squared_norms, unit_length
from .._mean_classifier import MeanClassifier
from .corpus import CONTEXTS, GROUP, NEXT, RECENT, SO_FAR, WINDOWS
from .extraction import Extracted
from .features import (
    CONTEXT_OF,
    INPUT,
    KERNEL,
    LEARNED,
    NEED_PRETRAINED,
    PLACE,
    PLACE_IN_WHOLE,
    PRETRAINED,
    WHOLE_TEXT,
    Batch,
    View,
)
from .predictor import Linear, Term
from .views import COMMON_WORDS, FROM_GROUPS

# What a base estimator can learn from. `Fold.training_set` makes each.
LABELS, COPIED_LABELS, PHRASES, PSEUDO_LABELS = "labels", "copied", "phrases", "pseudo-labels"
_MOST_CLASSES = 256  # for a regression; beyond that, its table of words would be too large
_WINDOWS_FOR = {"before": (SO_FAR, RECENT), "all": (RECENT, NEXT, GROUP)}
_PLACES = {
    "before": View(PLACE, PLACE, "euclidean"),
    "all": View(PLACE_IN_WHOLE, PLACE_IN_WHOLE, "euclidean"),
}
_TOLERANCE = 1e-4  # of the first gradient's squared length


@dataclass(frozen=True)
class Base:
    """A scikit-learn classifier that has ``coef_`` or ``means_``, and takes ``sample_weight``.

    ``part`` is its entry in the report, and ``prior`` its weight before any label has spoken. With
    a ``window``, its scores are averaged over that part of each row's group.
    """

    part: str
    estimator: Any
    views: list[View]
    prior: float
    learns_from: str = LABELS
    window: str | None = None
    only_teaches: bool = False  # beside a student, it would add more time than accuracy
    must_lead: bool = False  # it is stacked only if the class means of its views are clearly best

    @property
    def name(self) -> str:
        """What tells it from the others, but for its window."""
        views = " and ".join(view.name for view in self.views)
        return f"{self.part}: {type(self.estimator).__name__} on {views}"

    @property
    def is_student(self) -> bool:
        return self.learns_from == PSEUDO_LABELS

    @property
    def is_class_means(self) -> bool:
        return self.learns_from == LABELS and isinstance(self.estimator, MeanClassifier)

    @property
    def context(self) -> str | None:
        """How much of a row's group it reads."""
        reads = [self.window, *(view.window or view.source for view in self.views)]
        return max((CONTEXT_OF.get(name) for name in reads if name), key=CONTEXTS.index)

    @property
    def needs_pretrained(self) -> bool:
        return any(view.source in NEED_PRETRAINED for view in self.views)

    @property
    def takes_groups_for_classes(self) -> bool:
        return self.learns_from == COPIED_LABELS or self.window is not None

    @property
    def needs_groups(self) -> bool:
        """Whether a user with no groups would have to do without it."""
        is_shaped = any(view.name in FROM_GROUPS for view in self.views)
        is_copied = self.learns_from == COPIED_LABELS
        return is_shaped or is_copied or self.is_student or self.context is not None

    def pooled(self, share: float) -> Iterator["Base"]:
        """Itself over each window, with that share of its prior."""
        for window in WINDOWS:
            yield replace(self, window=window, prior=share * self.prior)


@dataclass
class Setting:
    """What decides which base estimators a fit has."""

    features: Extracted
    targets: Targets
    described: list[str]  # the views that can read the descriptions, if there are any
    context: str | None
    distill: bool

    @property
    def views(self) -> dict[str, View]:
        return self.features.views

    @property
    def has_groups(self) -> bool:
        return bool(self.features.whole.threads.sizes.max() > 1)

    @property
    def can_regress(self) -> bool:
        return len(self.targets.classes) <= _MOST_CLASSES

    @property
    def has_student(self) -> bool:
        """It needs unlabeled rows, and a teacher that knows more than a single row's input."""
        has_unlabeled = len(self.features.whole.threads) > len(self.targets.rows)
        reads_more = self.has_groups or self.features.are_documents or PRETRAINED in self.views
        is_affordable = self.can_regress or self.distill
        return has_unlabeled and (reads_more or bool(self.described)) and is_affordable

    def frozen_views(self, with_pretrained: bool) -> list[View]:
        """The views that no embedder shaped. A learned one has memorised the rows of the fit."""
        names = (INPUT, PRETRAINED) if with_pretrained else (INPUT,)
        return [self.views[name] for name in names if name in self.views]

    def context_views(self, context: str) -> list[View]:
        """The row's place, and windows of one dense view. Words are too wide to average."""
        names = [PRETRAINED] * (not self.distill) + [INPUT, LEARNED[INPUT]]
        dense = [
            n for n in names if n in self.views and not sparse.issparse(self.features.whole[n])
        ]
        windows = [self.views[n].through(w) for n in dense[:1] for w in _WINDOWS_FOR[context]]
        return [*windows, _PLACES[context]]


def class_means(setting: Setting) -> Iterator[Base]:
    """They need the fewest labels.

    The priors favour the input, which is what a user would fall back on, and give little to the
    views that can be far worse.
    """
    priors = {INPUT: 1.0, PRETRAINED: 3.0, COMMON_WORDS: 2.0, WHOLE_TEXT: 0.3}
    priors |= dict.fromkeys(LEARNED.values(), 1.0 if setting.features.are_documents else 0.5)
    has_use_for_groups = setting.can_regress or setting.distill or setting.context is not None
    for name, view in setting.views.items():
        if name == KERNEL:
            continue
        base = Base(name, MeanClassifier(view.metric), [view], priors.get(name, 0.1))
        yield replace(
            base, only_teaches=name == LEARNED[INPUT] and setting.features.linear_in_words
        )
        is_pooled = name in (INPUT, PRETRAINED, LEARNED[INPUT]) and setting.has_groups
        if not (is_pooled and has_use_for_groups):
            continue
        if sparse.issparse(setting.features.whole[name]):
            yield from base.pooled(0.3)
        else:  # a group's mean is less noisy than its labelled row
            copied = replace(base, part="copied labels", prior=0.5, learns_from=COPIED_LABELS)
            yield from copied.pooled(1.0)


def descriptions(setting: Setting) -> Iterator[Base]:
    """A pretrained model knows what a name means. The others know only where its words occur."""
    for name in setting.described:
        prior = 2.0 if name == PRETRAINED else 0.5
        views = [setting.views[name]]
        base = Base("descriptions", MeanClassifier("cosine"), views, prior, PHRASES)
        yield base
        if setting.has_groups and name == PRETRAINED:
            yield from base.pooled(0.5)


def heads(setting: Setting) -> Iterator[Base]:
    """Regressions on the labelled rows, which take over from class means as the labels grow."""
    n_labels, n_classes = setting.targets.Y.shape
    is_multilabel, are_numbers = setting.targets.is_multilabel, KERNEL in setting.views
    if (n_labels < 2 * n_classes and not is_multilabel) or not setting.can_regress:
        return
    if setting.has_groups:
        yield from (Base("place", BlockRidge(), [place], 0.3) for place in _PLACES.values())
    if setting.distill and PRETRAINED in setting.views:  # the student has only what it is taught
        yield Base("head", BlockRidge(), setting.frozen_views(True), 1.0)
    if setting.has_student and not (are_numbers or is_multilabel):
        return  # the student learns from the labels too, and a head would add nothing to it
    views = setting.frozen_views(not setting.distill)
    yield Base("head", BlockRidge(), views, 1.0)
    if are_numbers:
        yield Base("kernel", BlockRidge(0.3), [setting.views[KERNEL]], 1.0)
    if setting.has_groups and setting.context is not None:
        around = setting.context_views(setting.context)
        yield Base("head", BlockRidge(), views + around, 1.0)


def copied_labels(setting: Setting) -> Iterator[Base]:
    """Regressions on each label's whole group. They gain where the label holds for all of it."""
    if not setting.has_groups or not setting.can_regress:
        return
    # A group is less noisy than a row, so these are regularised less than the heads.
    views = setting.frozen_views(False) or setting.frozen_views(True)
    base = Base("copied labels", BlockRidge(0.1), views, 1.0, COPIED_LABELS)
    if KERNEL not in setting.views:
        yield from (base, *base.pooled(1.0))
        return
    # On numbers they are so often the best that it takes clear evidence to prefer another.
    yield replace(base, estimator=BlockRidge(0.003, max_iter=40), prior=15.0)
    ridge = BlockRidge(0.01, max_iter=40)
    kernel = Base("kernel, copied labels", ridge, [setting.views[KERNEL]], 20.0, COPIED_LABELS)
    yield from (kernel, *kernel.pooled(0.5))


def students(setting: Setting) -> Iterator[Base]:
    """They learn from all rows, which the stack of the others has labelled from whole groups."""
    if not setting.has_student:
        return
    # It has learned from all the others, whose priors sum to about 10. More steps changed nothing.
    views, ridge, prior = setting.frozen_views(not setting.distill), BlockRidge(1.5, 12), 50.0
    if KERNEL in setting.views:  # on numbers it is no better than its teacher
        views, ridge, prior = [*views, setting.views[KERNEL]], BlockRidge(0.03, 20), 15.0
    if setting.features.are_documents:
        # Topics form clusters, so the class means move to their middles, as in a step of k-means.
        # Self-training harms where the classes are no topics, so both students start low.
        # Long rows need fewer steps of the ridge, and each takes long.
        learned, ridge, prior = [setting.views[LEARNED[INPUT]]], BlockRidge(1.5, 6), 4.0
        yield Base("student", MeanClassifier("cosine"), learned, 2.0, PSEUDO_LABELS)
    elif setting.has_groups:
        # Where groups are like random draws from the classes, each class is a tight cluster of the
        # embedding. On banking77 in pairs, its means over all rows then beat the ridge by 6 points.
        for view in (setting.views[name] for name in LEARNED.values() if name in setting.views):
            means = MeanClassifier("cosine")
            yield Base("student on learned", means, [view], 200.0, PSEUDO_LABELS, must_lead=True)
    student = Base("student", ridge, views, prior, PSEUDO_LABELS)
    yield student
    if WHOLE_TEXT in setting.views:
        yield replace(student, views=[setting.views[WHOLE_TEXT]], prior=prior / 4)
    if setting.context is not None and setting.has_groups:
        yield from student.pooled(0.3)
        around = setting.context_views(setting.context)
        yield replace(student, views=views + around)


BASE_ESTIMATORS = [class_means, descriptions, heads, copied_labels, students]


def base_estimators(setting: Setting) -> list[Base]:
    return [base for offer in BASE_ESTIMATORS for base in offer(setting)]


class TrainingSet(NamedTuple):
    """Some ``rows`` of a batch, or all if that is None. ``Y`` has their classes' probabilities."""

    batch: Batch
    rows: np.ndarray | None
    Y: Any
    weights: np.ndarray


class BlockRidge(ClassifierMixin, BaseEstimator):
    """Ridge regression on the classes' indicators or probabilities, by conjugate gradients.

    scikit-learn's would take one class at a time on sparse rows, and need dense ``blocks`` copied
    into the sparse matrix. Either makes a fit many times slower.
    """

    def __init__(self, alpha: float = 1.0, max_iter: int = 25) -> None:
        self.alpha = alpha
        self.max_iter = max_iter

    def fit(self, blocks: Sequence[Matrix], Y: np.ndarray, sample_weight: np.ndarray) -> Self:
        weights = sample_weight.astype(np.float32)[:, None]
        shares = weights.T / weights.sum()
        ends = np.cumsum([X.shape[1] for X in blocks])[:-1]
        transposed = [X.T for X in blocks]

        def predict(table: np.ndarray) -> np.ndarray:
            parts = zip(blocks, np.split(table, ends), strict=True)
            return np.asarray(sum(X @ part for X, part in parts))

        def pull(errors: np.ndarray) -> np.ndarray:
            errors = weights * (errors - shares @ errors)  # the intercepts take the mean
            return np.concatenate([X @ errors for X in transposed])

        gradient = pull(Y.astype(np.float32))
        table, direction = np.zeros_like(gradient), gradient.copy()
        lengths = _column_dots(gradient, gradient)
        is_done, least = lengths == 0, _TOLERANCE * lengths
        for _ in range(self.max_iter):
            bent = pull(predict(direction)) + np.float32(self.alpha) * direction
            step = lengths / np.where(is_done, np.inf, _column_dots(direction, bent))
            table += step * direction
            gradient -= step * bent
            before, lengths = lengths, _column_dots(gradient, gradient)
            is_done |= lengths <= least
            if is_done.all():
                break
            direction = gradient + lengths / np.where(is_done, np.inf, before) * direction
        self.coef_ = table.T
        self.intercept_ = (shares @ (Y - predict(table)))[0]
        return self


def _column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)


def fit_linear(estimator: Any, views: list[View], data: TrainingSet) -> Linear:
    """Fit a clone on the views side by side. A class with no row scores 0."""
    blocks, columns = zip(
        *(data.batch.used_columns(view, data.rows) for view in views), strict=True
    )
    if isinstance(estimator, BlockRidge):
        Y = data.Y.toarray() if sparse.issparse(data.Y) else data.Y
        ridge = clone(estimator).fit(blocks, Y, data.weights)
        table, intercepts = ridge.coef_.T, ridge.intercept_
    else:
        table, intercepts = _fit_classifier(clone(estimator), _side_by_side(blocks), data)
    ends = np.cumsum([X.shape[1] for X in blocks])
    tables = [table[end - X.shape[1] : end] for X, end in zip(blocks, ends, strict=True)]
    return Linear(list(map(Term, views, tables, columns)), intercepts)


def _side_by_side(blocks: tuple[Matrix, ...]) -> Matrix:
    if any(map(sparse.issparse, blocks)):
        return sparse.hstack(list(map(sparse.csr_array, blocks)), "csr")
    return np.hstack(blocks)


def _fit_classifier(classifier: Any, X: Matrix, data: TrainingSet) -> tuple[Matrix, np.ndarray]:
    """A row is given once for each of its classes, or for each that is nearly its likeliest."""
    Y, n_classes = data.Y, data.Y.shape[1]
    if not sparse.issparse(Y):
        Y = Y * ((Y.max(axis=1, keepdims=True) / 2 <= Y) & (data.weights[:, None] > 0))
    entries = sparse.coo_array(Y)
    classes, y = np.unique(entries.col, return_inverse=True)
    least_classes = 1 if isinstance(classifier, MeanClassifier) else 2
    if len(classes) < least_classes or not X.shape[1]:
        return np.zeros((X.shape[1], n_classes), np.float32), np.zeros(n_classes)
    X = X[entries.row]
    classifier.fit(X, y, sample_weight=entries.data * data.weights[entries.row])
    if isinstance(classifier, MeanClassifier):
        coef, intercepts = _coefficients_of_means(classifier, X, y)
    else:
        coef, intercepts = classifier.coef_, classifier.intercept_
    if coef.shape[0] < len(classes):  # of two classes, scikit-learn keeps the difference
        coef, intercepts = np.vstack([-coef, coef]) / 2, np.hstack([-intercepts, intercepts]) / 2
    to_all_classes = one_hot(classes, n_classes).T.tocsr()
    table = (to_all_classes @ coef.astype(np.float32)).T
    return table.tocsr() if sparse.issparse(table) else table, to_all_classes @ intercepts


def _coefficients_of_means(
    classifier: MeanClassifier, X: Matrix, y: np.ndarray
) -> tuple[Matrix, np.ndarray]:
    """The cosine to each mean or, but for a constant, minus half the squared distance.

    The mean of few rows lies further from every new row, by the variance of that mean. Without an
    allowance for it, a class with one label would never win.
    """
    means, counts = classifier.means_, np.bincount(y)
    if classifier.metric == "cosine":
        return unit_length(means), np.zeros(len(counts))
    squares = squared_norms(means)
    scatter = max(0, squared_norms(X).sum(dtype=np.float64) - counts @ squares)
    noise = scatter / max(1, len(y) - len(counts)) / counts
    return means, (noise - squares) / 2
