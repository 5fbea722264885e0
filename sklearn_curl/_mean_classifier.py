"""The classifier whose weights are the class means."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from ._classification import fit_scale, merge_copies, stack_chunks, top_k
from ._data.ids import refuse_lookalikes
from ._data.labels import (
    as_labels,
    check_labels,
    check_same_kind,
    check_weights,
    places_in_class,
    refuse_placeholder,
    row_chunks,
)
from ._data.rows import Matrix, as_numbers, squared_norms
from ._model.estimator import LastingEstimator, forget_fit, unchanged_on_error
from ._model.format import Record

_METRICS = ("dot", "cosine", "euclidean")
_INPUT: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}
_MAX_DENSE_MEANS = 2**24
_MAX_CALIBRATION_ROWS = 4096
_MAX_CALIBRATION_SCORES = 2**22
_MAX_PENDING_VALUES = 2**20  # of rows that are kept until the scale is read


@dataclass
class _Calibration:
    """The scale of the softmax for a metric, and its precision.

    A few rows take several times as long to calibrate on as to average, and `predict` needs no
    scale. So the work on them may stay ``pending`` until the scale is read.
    """

    metric: str
    estimate: tuple[float, float] = (1.0, 0.0)
    pending: Callable[[], tuple[float, float]] | None = None

    def result(self) -> tuple[float, float]:
        if (pending := self.pending) is not None:
            self.estimate, self.pending = pending(), None
        return self.estimate


class MeanClassifier(ClassifierMixin, LastingEstimator):
    """Classify a row by its similarity to the mean of each class.

    With ``metric="dot"``, contrastive learning has guarantees for it. It has nothing to
    tune, needs a few labels a class, and takes new classes at any time.

    Parameters
    ----------
    metric : {"dot", "cosine", "euclidean"}, default="euclidean"
        The score of a row for a class: the dot product with its mean, their cosine, or minus
        their squared distance. ``"euclidean"`` is the rule of
        :class:`~sklearn.neighbors.NearestCentroid`. ``"dot"`` is that of Arora et al. (2019), which
        their guarantees are about. It favours the classes whose means are long.
    n_shots : int, default=None
        Use only this many rows of each class, drawn at random; a smaller class gives all of its
        rows. The paper's mu-5 is ``n_shots=5``. None uses every row.
    random_state : int, RandomState instance or None, default=None
        Draws the rows for `n_shots`. Nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels that have a row of positive weight.
    means_ : ndarray of shape (n_classes, n_features)
        The weighted mean of each class. It is a :class:`scipy.sparse.csr_array` if the input is
        sparse and the dense table would have more than ``2**24`` cells.
    class_count_ : ndarray of shape (n_classes,)
        The number of rows, or their total weight, behind each mean.
    scale_ : float
        The factor on the scores in the softmax of `predict_proba`.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if all were strings.

    Examples
    --------
    >>> from sklearn_curl import MeanClassifier
    >>> X = [[1.0, 0.0], [0.8, 0.2], [0.0, 1.0], [0.2, 0.8]]
    >>> clf = MeanClassifier().fit(X, ["east", "east", "north", "north"])
    >>> clf.means_
    array([[0.9, 0.1],
           [0.1, 0.9]])
    >>> clf.partial_fit([[-1.0, 0.0]], ["west"]).predict([[-0.7, 0.1], [0.1, 0.6]]).tolist()
    ['west', 'north']
    """

    __module__ = "sklearn_curl"
    _fit_attributes = ("classes_", "means_", "class_count_", "_calibration")

    classes_: NDArray
    means_: Matrix
    class_count_: NDArray
    _calibration: _Calibration

    def __init__(
        self,
        metric: str = "euclidean",
        *,
        n_shots: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.metric = metric
        self.n_shots = n_shots
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Compute the mean of each class, and the scale of the probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The labelled rows, usually embeddings.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in its class's mean. A row of weight 0 is left out.

        Returns
        -------
        self : MeanClassifier
            The fitted classifier.
        """
        with unchanged_on_error(self):
            forget_fit(self)
            self._learn(X, y, sample_weight)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Add rows, of known classes or new ones.

        The means are those of one `fit` on all rows so far. Earlier rows are not kept, so
        `scale_` is a running estimate, which may differ from that fit's.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,)
            Their classes.
        classes : array-like, default=None
            Ignored, and accepted because tools for incremental learning pass it. A class joins
            `classes_` with its first row.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in its class's mean.

        Returns
        -------
        self : MeanClassifier
            The updated classifier.
        """
        if self.n_shots is not None:
            raise ValueError(
                f"partial_fit cannot draw n_shots={self.n_shots!r} rows a class, because earlier "
                "rows are not kept. Use fit, or set n_shots=None."
            )
        with unchanged_on_error(self):
            self._learn(X, y, sample_weight)
        return self

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Score each row for each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            Higher is nearer. With two classes, the second's score minus the first's.
        """
        X = self._check_rows(X)
        scores = stack_chunks(self._scores(X, self.metric), X.shape[0])
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> NDArray:
        """Give the class with the best score.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The labels. A tie goes to the first in `classes_`.
        """
        X = self._check_rows(X)
        scores = self._scores(X, self.metric, only_to_rank=True)
        return self.classes_[stack_chunks((s.argmax(axis=1) for s in scores), X.shape[0])]

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Give the softmax of the scores times `scale_`.

        The scale is fitted on scores of training rows that were left out of their own mean.
        If no class has two different rows, the probabilities are finite but not calibrated.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        X = self._check_rows(X)
        self._check_metric()
        shifted = (s - s.max(axis=1, keepdims=True) for s in self._scores(X, self.metric))
        return stack_chunks((softmax(self.scale_ * s, axis=1) for s in shifted), X.shape[0])

    def predict_top_k(self, X: ArrayLike, k: int) -> NDArray:
        """Give the `k` classes with the best scores.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to classify.
        k : int
            How many classes to give, at most ``len(classes_)``.

        Returns
        -------
        labels : ndarray of shape (n_samples, k)
            Best first. Tied classes are in the order of `classes_`.
        """
        X = self._check_rows(X)
        check_scalar(k, "k", Integral, min_val=1, max_val=len(self.classes_))
        return self.classes_[
            stack_chunks((top_k(s, k) for s in self._scores(X, self.metric)), X.shape[0])
        ]

    def score_samples(self, X: ArrayLike) -> NDArray:
        """Give the cosine to the nearest class mean, whatever the `metric`.

        A threshold on it rejects rows that belong to none of the classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        cosines : ndarray of shape (n_samples,)
            Between -1 and 1, and 0 for a row of zeros.
        """
        X = self._check_rows(X)
        return stack_chunks(
            (s.max(axis=1).clip(-1, 1) for s in self._scores(X, "cosine")), X.shape[0]
        )

    @property
    def scale_(self) -> float:
        check_is_fitted(self)
        return self._calibration.result()[0]

    @scale_.setter
    def scale_(self, scale: float) -> None:
        self._calibration.estimate = scale, self._calibration.result()[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _learn(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        if not isinstance(self.metric, str) or self.metric not in _METRICS:
            raise ValueError(f"metric must be one of {_METRICS}, got {self.metric!r}.")
        if self.n_shots is not None:
            check_scalar(self.n_shots, "n_shots", Integral, min_val=1)
        rng = check_random_state(self.random_state)
        first = not hasattr(self, "classes_")
        X, y = validate_data(self, as_numbers(X), as_labels(y, "y"), reset=first, **_INPUT)
        y = check_labels(y, "y")
        if y.dtype.kind in "OUT":
            known = getattr(self, "classes_", y[:0])
            refuse_lookalikes(np.concatenate([known, y], dtype=object), "y")
        weights = check_weights(sample_weight, len(y))

        if first:
            classes, counts = np.unique(y, return_counts=True)
            refuse_placeholder(classes, counts / len(y))

        rows = np.flatnonzero(weights)
        if self.n_shots is not None:
            rows = _draw_shots(rows, y, self.n_shots, rng)
        if first:
            self.classes_, self.class_count_ = y[:0].copy(), np.zeros(0)
            self._calibration = _Calibration(self.metric)
        self._check_metric()
        check_same_kind(y, self.classes_)
        self._update_means(X, y, weights, rows)
        self._update_scale(X, y, weights, rows)

    def _update_means(self, X: Matrix, y: NDArray, weights: NDArray, rows: NDArray) -> None:
        """Make each mean a weighted sum of its old value and the class's new `rows`."""
        classes, codes = np.unique(np.concatenate([self.classes_, y[rows]]), return_inverse=True)
        masses = np.concatenate([self.class_count_, weights[rows]])
        counts = np.bincount(codes, masses)
        shares, n_old = masses / counts[codes], len(self.classes_)

        def to_classes(start: int, stop: int) -> sparse.csc_array:
            entries = shares[start:stop], codes[start:stop], np.arange(stop - start + 1)
            return sparse.csc_array(entries, (len(classes), stop - start))

        means: Matrix = to_classes(0, n_old).tocsr() @ self.means_ if n_old else 0
        if not sparse.issparse(X):
            # The product is in float64, so only a chunk of X may be converted at a time.
            for chunk in row_chunks(len(rows), X.shape[1]):
                means = means + to_classes(n_old + chunk.start, n_old + chunk.stop) @ X[rows[chunk]]
        else:
            means = means + to_classes(n_old, len(codes)).tocsr() @ sparse.csr_array(X[rows])
        if sparse.issparse(means) and len(classes) * X.shape[1] <= _MAX_DENSE_MEANS:
            means = means.toarray()
        self.classes_, self.class_count_, self.means_ = classes, counts, means

    def _update_scale(self, X: Matrix, y: NDArray, weights: NDArray, rows: NDArray) -> None:
        """Calibrate on a bounded sample of `rows`."""
        limit = min(_MAX_CALIBRATION_ROWS, _MAX_CALIBRATION_SCORES // len(self.classes_) + 1)
        sampled_share = min(1.0, limit / len(rows))
        if len(rows) > limit:
            rows = np.sort(np.random.RandomState(0).choice(rows, limit, replace=False))
        sample = X[rows], np.searchsorted(self.classes_, y[rows]), weights[rows], sampled_share
        fitted = self.means_, self.class_count_, self.metric, self._calibration.result()
        self._calibration = _Calibration(self.metric, pending=partial(_calibrate, *sample, *fitted))
        if sample[0].size > _MAX_PENDING_VALUES:
            self._calibration.result()

    def _check_metric(self) -> None:
        if self.metric != self._calibration.metric:
            raise ValueError(
                f"metric={self.metric!r}, but the probabilities were fitted for "
                f"{self._calibration.metric!r}. Call fit again."
            )

    def _check_rows(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        # What an embedder returns needs none of scikit-learn's checks, which are slow for one row.
        is_plain = (
            type(X) is np.ndarray and X.dtype == np.float32 and X.shape == (1, self.n_features_in_)
        )
        if is_plain and not hasattr(self, "feature_names_in_") and np.isfinite(X).all():
            return X
        return validate_data(self, as_numbers(X), reset=False, **_INPUT)

    def _scores(self, X: Matrix, metric: str, only_to_rank: bool = False) -> Iterator[NDArray]:
        """Yield the scores of one chunk of rows after another, or numbers in the same order."""
        # Distances are differences of large products, which float32 would round away.
        dtype = np.float64 if metric == "euclidean" else X.dtype
        means = self.means_.astype(dtype, copy=False)
        mean_squares = np.zeros(1) if metric == "dot" else squared_norms(means)
        for chunk in row_chunks(X.shape[0], len(self.classes_) * np.dtype(dtype).itemsize // 4):
            rows = X[chunk].astype(dtype, copy=False)
            dots = safe_sparse_dot(rows, means.T, dense_output=True)
            if only_to_rank and metric == "euclidean":
                yield np.subtract(dots, mean_squares / 2, out=dots)
            else:
                yield _similarity(dots, squared_norms(rows)[:, None], mean_squares, metric)

    def _save_fit(self) -> Record:
        means, (scale, precision) = self.means_, self._calibration.result()
        return {
            "classes": self.classes_,
            "means": (means.data, means.indices, means.indptr) if sparse.issparse(means) else means,
            "class_count": self.class_count_,
            "metric": self._calibration.metric,
            "scale": scale,
            "scale_precision": precision,
        }

    def _load_fit(self, record: Record) -> None:
        self.classes_, self.class_count_ = record["classes"], record["class_count"]
        estimate = record["scale"], record["scale_precision"]
        self.means_, self._calibration = record["means"], _Calibration(record["metric"], estimate)
        if isinstance(self.means_, tuple):
            shape = len(self.classes_), self.n_features_in_
            self.means_ = sparse.csr_array(self.means_, shape=shape)


def _calibrate(
    X: Matrix,
    codes: NDArray,
    weights: NDArray,
    sampled_share: float,
    means: Matrix,
    class_count: NDArray,
    metric: str,
    prior: tuple[float, float],
) -> tuple[float, float]:
    """Give the scale and its precision, from the scores of rows that are left out of their mean."""
    X = X.astype(np.float64)
    distinct, weights = merge_copies(X, codes, weights)
    X, codes = X[distinct], codes[distinct]

    dots = safe_sparse_dot(X, means.T, dense_output=True)
    row_squares, mean_squares = squared_norms(X), squared_norms(means)
    scores = _similarity(dots, row_squares[:, None], mean_squares, metric)

    rest = class_count[codes] - weights
    usable = np.flatnonzero(rest > 1e-9 * weights)
    if not len(usable):
        return prior if prior[1] else (1 / (float(scores.std(axis=1).mean()) or 1.0), 0.0)

    # Without a row x, its class's mean is (1 + b) * mean - b * x.
    b, own = weights[usable] / rest[usable], codes[usable]
    xm, xx, mm = dots[usable, own], row_squares[usable], mean_squares[own]
    left_out_squares = ((1 + b) ** 2 * mm - 2 * b * (1 + b) * xm + b**2 * xx).clip(min=0)
    scores[usable, own] = _similarity((1 + b) * xm - b * xx, xx, left_out_squares, metric)

    if metric == "euclidean":
        # A mean of n - 1 rows lies further from a new row than one of n, by a share of the
        # variance within classes. In many dimensions that would make every answer look unsure.
        b = b.clip(max=1)
        variance = np.average(-scores[usable, own] / (1 + b), weights=weights[usable])
        scores[usable, own] += variance * b**2 / (1 + b)
    return fit_scale(scores[usable], own, weights[usable] / sampled_share, prior)


def _similarity(dots: NDArray, row_squares: NDArray, mean_squares: NDArray, metric: str) -> NDArray:
    """Turn dot products and squared norms, which broadcast together, into scores."""
    if metric == "cosine":
        row_norm, mean_norm = (np.sqrt(np.where(s, s, 1)) for s in (row_squares, mean_squares))
        return dots / row_norm / mean_norm
    if metric == "euclidean":
        scores = 2 * dots
        scores -= row_squares
        scores -= mean_squares
        return scores
    return dots


def _draw_shots(rows: NDArray, y: NDArray, n_shots: int, rng: np.random.RandomState) -> NDArray:
    """Draw up to `n_shots` of the `rows` of each class."""
    rows = rng.permutation(rows)
    return np.sort(rows[places_in_class(y[rows]) < n_shots])
