"""FewShotClassifier: the scikit-learn contract."""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import reduce
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._classification.ranking import stack_chunks, top_k
from .._data.ids import check_ids, codes_with_loners, id_codes
from .._data.labels import check_weights, row_chunks, split_labels
from .._data.pairs import SimilarPairs, as_pairs
from .._data.rows import Rows, as_rows, take
from .._embedder import ContrastiveEmbedder
from .._model.estimator import LastingEstimator, check_columns, forget_fit, unchanged_on_error
from .._model.format import Record, pack, unpack
from .._training.supervision import check_like_pairs, how_to_pass
from .._utils import rules
from .._utils.warnings import NoSimilarityWarning
from .branches import BranchBuilder
from .fitting import Examples, fit_few_shot
from .reading import read_views


def _is_embedder(value: object) -> bool:
    inner = value.estimator if isinstance(value, FrozenEstimator) else value
    return isinstance(inner, ContrastiveEmbedder)


_RULES = {
    "embedder": [rules.NONE, ("a ContrastiveEmbedder, frozen or not", _is_embedder)],
    "pretrained": [
        rules.NONE,
        rules.instance("a model's name or folder", str | os.PathLike),
        rules.TRANSFORMER,
    ],
    "memory": rules.MEMORY,
    "random_state": rules.RANDOM_STATE,
    "verbose": rules.VERBOSE,
}


class FewShotClassifier(ClassifierMixin, LastingEstimator):
    """Classify from a few labels and many unlabeled rows that come in groups.

    It learns an embedding from the groups, and keeps the input beside it. The labels then decide,
    by cross-validation, how much each counts. So it gains where groups follow the classes, and
    falls back on the input where they do not. Read more in :doc:`/guide/tickets`.

    Parameters
    ----------
    embedder : ContrastiveEmbedder or FrozenEstimator, default=None
        An embedder to clone, or a fitted one to use as it is. It never sees a label. None is
        ``ContrastiveEmbedder()``.
    pretrained : str, path or transformer, default=None
        The name or folder of a model for :class:`Pretrained`, or any transformer that returns
        vectors. Its vectors are a second input, with an embedder of their own. For pictures they
        are the only one.
    memory : str, path or joblib.Memory, default=None
        Caches the trainings and the pretrained vectors, so that a refit with other labels does
        neither again. With it, ``random_state=None`` stands for 0.
    random_state : int, RandomState or None, default=None
        Seeds the folds, and an embedder that has no seed.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels. -1 is an ordinary class.
    report_ : list of dict
        The ``name``, ``weight`` and cross-validated ``accuracy`` of each view, and last of their
        blend. The views' weights sum to 1. Accuracies are NaN unless two classes have two labels.
    n_features_in_ : int
        The number of columns seen in `fit`. Not set for text.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if there were any.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_curl import FewShotClassifier
    >>> from sklearn_curl.datasets import make_latent_classes
    >>> X, y, groups = make_latent_classes(n_classes=4, random_state=0)
    >>> few = np.where(np.arange(len(y)) < 40, y, np.nan)
    >>> clf = FewShotClassifier(random_state=0).fit(X, few, groups=groups)
    >>> clf.score(X[40:], y[40:]) > 0.9
    True
    """

    __module__ = "sklearn_curl"
    __metadata_request__fit: ClassVar = {"groups": True, "pairs": True}
    __metadata_request__predict: ClassVar = {"groups": True}
    __metadata_request__predict_proba: ClassVar = {"groups": True}
    __metadata_request__decision_function: ClassVar = {"groups": True}
    _fit_attributes = ("classes_", "report_", "_blend")
    _takes_missing_labels = True

    def __init__(
        self,
        embedder: ContrastiveEmbedder | FrozenEstimator | None = None,
        *,
        pretrained: Any = None,
        memory: str | os.PathLike[str] | Memory | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.embedder = embedder
        self.pretrained = pretrained
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None, pairs: Any = None
    ) -> Self:
        """Learn from the groups, and then from the labels. A fit that fails changes nothing.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Any rows that :class:`ContrastiveEmbedder` reads.
        y : array-like of shape (n_samples,)
            Their classes. None, NaN, ``pd.NA`` or a blank string marks a row with no label.
        groups : array-like of shape (n_samples,), default=None
            Rows of ``X`` with the same id belong together. Beside ``pairs``, the ids only keep
            rows together in the folds.
        pairs : SimilarPairs or tuple (left, right), default=None
            Unlabeled data to learn from instead of ``X``.

        Returns
        -------
        FewShotClassifier
            This estimator, fitted.
        """
        for name, allowed in _RULES.items():
            rules.check(name, getattr(self, name), allowed)
        if y is None:
            raise ValueError("FewShotClassifier requires y to be passed, but the target y is None.")
        rows = as_rows(X)
        known, labels = _labels_of(rows, y)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has 1 class, {classes.item()!r}. Label rows of at least two.")
        places = np.flatnonzero(known)
        ids = np.full(len(known), -1) if groups is None else id_codes(check_ids(groups, len(known)))
        examples = Examples(take(rows, places), codes, ids[places], places)

        with unchanged_on_error(self):
            forget_fit(self)
            check_columns(self, rows, reset=True)
            if pairs is not None:
                pairs = as_pairs(pairs)
                check_like_pairs(rows, pairs._rows)
                rows, examples.places = pairs._rows, None
            elif groups is not None:
                pairs = SimilarPairs.from_groups(rows, groups)
            builder = BranchBuilder(self.embedder, self.memory, self._seed(), self.verbose)
            self._blend, self.report_ = fit_few_shot(
                examples, rows, pairs, self.pretrained, builder
            )
            self.classes_ = classes
            if pairs is None and not isinstance(self.embedder, FrozenEstimator):
                warnings.warn(
                    "Nothing says which rows belong together, so they are classified by the input "
                    f"alone. {how_to_pass('fit', 'clf')}",
                    NoSimilarityWarning,
                    stacklevel=2,
                )
        return self

    def decision_function(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Score each row for each class.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same id are pooled, and get the same answer.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Log odds, but for a constant. With two classes, the second's minus the first's.
        """
        scores = self._answer(X, groups, lambda scores: scores)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the class with the best score.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same id are pooled, and get the same answer.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        return self._answer(X, groups, lambda scores: self.classes_[scores.argmax(axis=1)])

    def predict_proba(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the probability of each class.

        They are calibrated on the held-out labels, for single rows. For a pooled group they are
        cautious, and with one label a class they are a guess.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same id are pooled, and get the same answer.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return self._answer(X, groups, lambda scores: softmax(scores, axis=1))

    def predict_top_k(self, X: Any, k: int, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the `k` classes with the best scores.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        k : int
            How many classes to give, at most ``len(classes_)``.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same id are pooled, and get the same answer.

        Returns
        -------
        ndarray of shape (n_samples, k)
            Best first.
        """
        check_is_fitted(self)
        check_scalar(k, "k", Integral, min_val=1, max_val=len(self.classes_))
        return self._answer(X, groups, lambda scores: self.classes_[top_k(scores, k)])

    def score_samples(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the cosine to the nearest class, averaged over the views by their weights.

        A threshold on it rejects rows of a class that has no label yet.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            Rows with the same id are pooled, and get the same answer.

        Returns
        -------
        ndarray of shape (n_samples,)
            Between -1 and 1.
        """
        return self._answer(
            X, groups, lambda cosines: cosines.max(axis=1).clip(-1, 1), self._cosines
        )

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        y : array-like of shape (n_samples,)
            Their classes, which may be missing as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
            Between 0 and 1.
        """
        rows = as_rows(X)
        known, labels = _labels_of(rows, y)
        weights = check_weights(sample_weight, len(known))[known]
        return super().score(take(rows, np.flatnonzero(known)), labels, weights)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        if self.random_state is None and self.memory is not None:
            return 0  # only a repeatable fit can be cached
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _scores(self, rows: Rows) -> np.ndarray:
        total = self._blend.intercepts
        for fitted, X in read_views(self._blend, rows):
            total = total + fitted.weight * fitted.scores(X)
        return total

    def _cosines(self, rows: Rows) -> np.ndarray:
        shares = {entry["name"]: entry["weight"] for entry in self.report_}
        views = read_views(self._blend, rows)
        return reduce(np.add, (shares[fitted.view.name] * fitted.cosines(X) for fitted, X in views))

    def _answer(
        self,
        X: Any,
        groups: ArrayLike | None,
        finish: Callable[[np.ndarray], np.ndarray],
        scores_of: Callable[[Rows], np.ndarray] | None = None,
    ) -> np.ndarray:
        """Score a chunk of rows at a time, average over each group, and ``finish`` the scores."""
        check_is_fitted(self)
        rows = self._blend.conform(as_rows(X))
        check_columns(self, rows, reset=False)
        n_rows, scores_of = rows.shape[0], scores_of or self._scores

        def chunks() -> Iterator[tuple[slice, np.ndarray]]:
            for chunk in row_chunks(n_rows, len(self.classes_)):
                yield chunk, scores_of(take(rows, chunk))

        if groups is None:
            return stack_chunks((finish(scores) for _, scores in chunks()), n_rows)
        codes = codes_with_loners(check_ids(groups, n_rows))
        shares = sparse.csc_array((1 / np.bincount(codes)[codes], (codes, np.arange(n_rows))))
        pooled = reduce(np.add, (shares[:, chunk] @ scores for chunk, scores in chunks()))
        return finish(pooled)[codes]

    def _save_fit(self) -> Record:
        return {"classes": self.classes_, "report": self.report_, "blend": pack(self._blend)}

    def _load_fit(self, record: Record) -> None:
        self.classes_, self.report_ = record["classes"], record["report"]
        self._blend = unpack(record["blend"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _labels_of(rows: Rows, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    known, labels = split_labels(y)
    if len(known) != rows.shape[0]:
        raise ValueError(
            f"X has {rows.shape[0]} rows and y has {len(known)}: inconsistent numbers of samples. "
            "Give each row a label, or None if it has none."
        )
    return known, labels
