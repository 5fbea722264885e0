"""The metrics as ``(estimator, X, y)`` callables, for searches and cross-validation."""

from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import f1_score, get_scorer
from sklearn.utils import check_scalar, indexable
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted

from .._data.labels import check_labels, check_weights, positions, read_targets
from .._data.rows import as_rows, take
from .._utils.wrappers import steps_of
from ._classification import Ranks
from ._retrieval import check_measure, retrieval_score

_ANSWERS = ("predict", "decision_function", "score_samples")  # how their names start


class _Scorer:
    """What scikit-learn asks of a scorer, with metadata routing on or off."""

    _weight_request: bool | str | None = True
    _takes_groups = True  # for a classifier that reads context

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """With routing on, refuse the weights (False) or take them under another name."""
        self._weight_request = sample_weight
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=repr(self))
        request.score.add_request(param="sample_weight", alias=self._weight_request)
        if self._takes_groups:
            request.score.add_request(param="groups", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a multi-metric search, which asks this when routing is off."""
        return True


class _LabelledScorer(_Scorer):
    def __init__(self, scoring: str | Callable[..., Any]) -> None:
        self.scoring = scoring
        self._scorer = _neg_log_loss if scoring == "neg_log_loss" else get_scorer(scoring)

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> Any:
        check_is_fitted(estimator)
        estimator, X, y, weights = labelled_part(estimator, X, y, sample_weight, groups)
        if weights is None:  # a callable need not take any
            return self._scorer(estimator, X, y)
        return self._scorer(estimator, X, y, sample_weight=weights)

    def __reduce__(self) -> tuple[Any, ...]:
        return labelled_scorer, (self.scoring,), {"_weight_request": self._weight_request}

    def __repr__(self) -> str:
        return f"labelled_scorer({self.scoring!r})"


def _neg_log_loss(estimator: Any, X: Any, y: NDArray, sample_weight: Any = None) -> float:
    """scikit-learn's scorer fails in a fold that lacks a class, as folds of few labels do."""
    probabilities = estimator.predict_proba(X)
    if y.ndim == 2:
        own = np.where(y, probabilities, 1 - probabilities).prod(axis=1)
    else:
        own = probabilities.sum(axis=1, where=y[:, None] == estimator.classes_)
    return float(np.average(np.log(own.clip(min=np.finfo(own.dtype).eps)), weights=sample_weight))


class _RankScorer(_Scorer):
    def __init__(self, factory: Callable[[int], Any], k: int) -> None:
        self.factory, self.k = factory, k

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None
    ) -> float:
        check_is_fitted(estimator)
        method = "decision_function" if hasattr(estimator, "decision_function") else "predict_proba"
        if not (hasattr(estimator, method) and hasattr(estimator, "classes_")):
            raise TypeError(
                "This scorer needs a classifier with classes_ and decision_function or "
                f"predict_proba, which {type(estimator).__name__} is not. Score a transformer with "
                "retrieval_scorer."
            )
        if getattr(steps_of(estimator)[-1], "_takes_missing_labels", False):
            estimator, X, y, sample_weight = labelled_part(estimator, X, y, sample_weight, groups)
        respond, y = getattr(estimator, method), check_labels(y, "y")
        # Context may lie anywhere in X. Other classifiers score one chunk of rows at a time.
        in_context = respond(X) if isinstance(estimator, InContext) else None
        X, y = indexable(X, y)

        def scores_of(rows: slice) -> NDArray:
            scores = np.asarray(respond(take(X, rows))) if in_context is None else in_context[rows]
            return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

        ranks = Ranks.from_chunks(y, scores_of, estimator.classes_, sample_weight)
        return ranks.avg_k(self.k) if self.factory is avg_k_scorer else ranks.top_k(self.k)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.factory, (self.k,), vars(self)

    def __repr__(self) -> str:
        return f"{self.factory.__name__}({self.k})"


class _RetrievalScorer(_Scorer):
    _takes_groups = False

    def __init__(self, k: int, measure: str) -> None:
        self.k, self.measure = k, measure

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        if y is None:
            raise ValueError(f"{self} reads the group ids from y. Call fit(X, group_ids).")
        if not hasattr(estimator, "transform"):
            raise TypeError(
                f"{self} needs a transformer, but {type(estimator).__name__} has no transform. "
                "Score a classifier with top_k_scorer or avg_k_scorer."
            )
        Z = estimator.transform(X)
        return retrieval_score(Z, y, k=self.k, measure=self.measure, sample_weight=sample_weight)

    def __reduce__(self) -> tuple[Any, ...]:
        return retrieval_scorer, (self.k,), vars(self)

    def __repr__(self) -> str:
        named = "" if self.measure == "recall" else f", measure={self.measure!r}"
        return f"retrieval_scorer({self.k}{named})"


def labelled_scorer(scoring: str | Callable[..., Any]) -> _Scorer:
    """Make any of scikit-learn's scorers skip the rows that have no label.

    With metadata routing on, a classifier that has a ``context`` gets the search's ``groups``, and
    reads each labelled row together with the unlabeled ones of its group. Read more in
    :doc:`/guide/pipelines`.

    Parameters
    ----------
    scoring : str or callable
        A name such as "f1_macro", or a ``scorer(estimator, X, y)``. With several labels a row, its
        ``y`` is a 0/1 matrix in the order of ``classes_``. "neg_log_loss" works even in a fold
        that lacks a class.

    Returns
    -------
    scorer : callable
        A picklable ``scorer(estimator, X, y, sample_weight=None, groups=None)``.

    Examples
    --------
    >>> from sklearn_curl import MeanClassifier
    >>> from sklearn_curl.metrics import labelled_scorer
    >>> clf = MeanClassifier().fit([[1], [-1]], ["east", "west"])
    >>> labelled_scorer("f1_macro")(clf, [[2], [3], [-2]], ["east", None, "west"])
    1.0
    """
    if not (isinstance(scoring, str) or callable(scoring)):
        raise TypeError(
            f"scoring must be one name or callable; got {scoring!r}. For several, give the search "
            "a dict with a labelled_scorer for each."
        )
    return _LabelledScorer(scoring)


def avg_k_scorer(k: int = 2) -> _Scorer:
    """Make a scorer of :func:`avg_k_score`.

    It reads the classifier's ``classes_``, so a fold may lack classes. It takes ``sample_weight``,
    and treats a :class:`~sklearn_curl.FewShotClassifier` as :func:`labelled_scorer` does.

    Parameters
    ----------
    k : int, default=2
        The number of classes in a task.

    Returns
    -------
    scorer : callable
        A picklable ``scorer(estimator, X, y, sample_weight=None)`` for any classifier with
        ``decision_function`` or, failing that, ``predict_proba``.
    """
    return _RankScorer(avg_k_scorer, check_scalar(k, "k", Integral, min_val=2))


def top_k_scorer(k: int = 1) -> _Scorer:
    """Make a scorer of :func:`top_k_score`, which works as :func:`avg_k_scorer` does.

    Parameters
    ----------
    k : int, default=1
        The number of guesses.

    Returns
    -------
    scorer : callable
        A picklable ``scorer(estimator, X, y, sample_weight=None)``.
    """
    return _RankScorer(top_k_scorer, check_scalar(k, "k", Integral, min_val=1))


def retrieval_scorer(k: int = 1, *, measure: str = "recall") -> _Scorer:
    """Make a scorer of :func:`retrieval_score` for a transformer, with ``y`` as the group ids.

    Parameters
    ----------
    k, measure : optional
        As in :func:`retrieval_score`.

    Returns
    -------
    scorer : callable
        A picklable ``scorer(estimator, X, y, sample_weight=None)``.
    """
    return _RetrievalScorer(check_scalar(k, "k", Integral, min_val=1), check_measure(measure))


class InContext:
    """A classifier that answers for the ``labelled`` rows after it has read all of ``X``."""

    _takes_missing_labels = False  # those rows are left out already

    def __init__(self, estimator: Any, X: Any, groups: ArrayLike | None, known: NDArray) -> None:
        self.estimator, self.X, self.groups, self.known = estimator, X, groups, known
        self.labelled = take(X, np.flatnonzero(known))

    def score(self, X: Any, y: NDArray, sample_weight: ArrayLike | None = None) -> float:
        return f1_score(y, self.predict(X), average="micro", sample_weight=sample_weight)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.estimator, name)
        if self.groups is None or not name.startswith(_ANSWERS):
            return member

        @wraps(member)
        def answer(X: Any, *args: Any, **kwargs: Any) -> NDArray:
            if X is not self.labelled:  # other rows have no known context
                return member(X, *args, **kwargs)
            return member(self.X, *args, groups=self.groups, **kwargs)[self.known]

        return answer


def labelled_part(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None, groups: ArrayLike | None
) -> tuple[Any, Any, NDArray, Any]:
    """Give a scorer's arguments without the unlabeled rows, which serve only as context."""
    estimator = getattr(estimator, "best_estimator_", estimator)  # a search hands on no groups
    X = as_rows(X)
    known, labels = _read_labels(y, estimator.classes_, X.shape[0])
    if sample_weight is not None:
        sample_weight = check_weights(sample_weight, len(known))[known]
    if not getattr(steps_of(estimator)[-1], "_reads_context", False):
        groups = None  # which would pool each group into one answer
    if groups is None and labels.ndim == 1:
        return estimator, take(X, np.flatnonzero(known)), labels, sample_weight
    estimator = InContext(estimator, X, groups, known)
    if labels.ndim == 2:
        # scikit-learn looks for the label 1 among the classes. And it would take two classes for
        # one binary label, and drop a column.
        n_tags = labels.shape[1]
        estimator.classes_ = np.array([[0, 1], [0, 1]]) if n_tags == 2 else np.arange(n_tags)
    return estimator, estimator.labelled, labels, sample_weight


def _read_labels(y: Any, classes: NDArray, n_rows: int) -> tuple[NDArray, NDArray]:
    """Mark the labelled rows. Give their labels or, with several a row, a 0/1 matrix."""
    targets = read_targets(y, n_rows, may_be_empty=True)
    if not len(targets.rows):
        raise ValueError("These rows have no labels to score by. In a search, use fewer folds.")
    targets.refuse_placeholder(n_rows, classes.tolist())
    known = np.isin(np.arange(n_rows), targets.rows)
    if not targets.is_matrix:
        return known, targets.classes[targets.Y.indices]
    targets = targets.aligned(classes)  # a class that the model never saw has no column
    return known, targets.Y[:, positions(classes, targets.classes)].toarray().astype(int)
