"""FewShotClassifier: the scikit-learn contract."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Bunch, Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._classification import top_k
from .._data.ids import check_ids, id_codes
from .._data.labels import Targets, check_weights, micro_f1_terms, read_targets
from .._data.pairs import SimilarPairs, as_pairs
from .._data.rows import Rows, are_pictures, as_objects, as_rows, kind_of, take
from .._embedder import ContrastiveEmbedder
from .._model.estimator import (
    LastingEstimator,
    check_columns,
    forget_fit,
    seed_of,
    unchanged_on_error,
)
from .._model.format import Record
from .._pretrained.transformer import PRETRAINED_RULE, Pretrained, follow_move
from .._training.supervision import check_like_pairs, how_to_pass
from .._utils import rules
from .._utils.progress import progress_bar
from .._utils.rules import check_limit
from .._utils.warnings import NoSimilarityWarning
from .abstaining import Outcomes, sure_answers
from .corpus import Corpus, Threads
from .descriptions import Phrases
from .explaining import explain
from .extraction import Extractor
from .features import PRETRAINED, PretrainedVectors
from .fitting import Labels, fit_model
from .model import FewShotModel
from .suggestion import next_rows

# Stands in the saved parameters of a distilled classifier for a transformer that taught it
_TEACHER_NOT_SAVED = "<a transformer that was not saved>"


def _is_embedder(value: object) -> bool:
    inner = value.estimator if isinstance(value, FrozenEstimator) else value
    return isinstance(inner, ContrastiveEmbedder)


_RULES = {
    "embedder": [rules.NONE, ("a ContrastiveEmbedder, frozen or not", _is_embedder)],
    "pretrained": PRETRAINED_RULE,
    "context": [rules.NONE, rules.one_of("before", "all")],
    "distill": [rules.FLAG],
    "descriptions": [rules.NONE, rules.instance("a dict from classes to phrases", Mapping)],
    "class_weight": [
        rules.NONE,
        rules.one_of("balanced"),
        rules.instance("a dict from classes to weights", Mapping),
    ],
    "warm_start": [rules.FLAG],
    "memory": rules.MEMORY,
    "random_state": rules.RANDOM_STATE,
    "verbose": rules.VERBOSE,
}


class FewShotClassifier(ClassifierMixin, LastingEstimator):
    """Classify from a few labels and many unlabeled rows.

    It learns an embedding from the rows' groups or, if they are documents, from their parts. Class
    means and regressions on that and on the input are stacked: the labels decide, by
    cross-validation, how much each counts. The stack reads whole groups, and gives pseudo-labels to
    a student that reads single rows. So it gains where groups follow the classes, and falls back on
    the input where they do not. Read more in :doc:`/guide/tickets` and :doc:`/guide/documents`.

    Parameters
    ----------
    embedder : ContrastiveEmbedder or FrozenEstimator, default=None
        An embedder to clone, or a fitted one to use as it is. It never sees a label. None is
        ``ContrastiveEmbedder()``. Documents teach it by their parts even if they have groups,
        unless its ``similarity`` is "given".
    pretrained : str, path or transformer, default=None
        The name or folder of a model for :class:`Pretrained`, or any transformer that returns
        vectors. Its vectors are a second input. For pictures they are the only one, and the
        embedder reads them. A model of text reads the text columns of a DataFrame.
    context : {"before", "all"} or None, default=None
        What ``groups`` does at prediction. None pools a group into one answer. "before" gives each
        row its own answer, from itself and the earlier rows of its group in the order of ``X``.
        "all" uses the later rows too. A row with no group is read alone.
    distill : bool, default=False
        With True, the pretrained model only teaches. The fitted classifier predicts from the raw
        texts or tables, and its file needs neither that model nor torch.
    descriptions : dict, default=None
        A phrase, or a list of phrases, for each class or for some. Its keys are classes even with
        no label, and ``y`` may be None. Without ``pretrained`` only their words can help.
    class_weight : dict or "balanced", default=None
        With None, a class counts as much as it is common. That is estimated from all rows, since
        the numbers of labels may say little of it. "balanced" makes all classes count the same. A
        dict multiplies the odds of the classes that it names.
    warm_start : bool, default=False
        With True, a fit keeps the fitted embedder and learns the rest again, which is quicker and
        changes fewer answers. A change of ``embedder`` or ``pretrained`` trains a new one. The
        classifier also keeps the two embedders that make its report, so its file is larger.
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
        The sorted labels or, if ``y`` was a DataFrame of 0 and 1, its column names in their order.
    performance_ : Bunch
        The ``accuracy`` to expect, and a 90% interval from ``low`` to ``high`` that counts groups.
        It comes from labels that no part of the fit had seen, with an allowance for the labels that
        the folds lacked. With several labels a row it is micro F1. It is NaN unless two classes
        have labels in two groups, and where the embedder could not be kept from the labelled rows.
    report_ : list of dict
        The same figures with a ``name`` and a ``weight``: for each part, then for blends that lack
        one, and last for the whole predictor. The parts' weights sum to 1.
    held_out_ : Bunch
        The labelled ``rows`` of ``X``, their ``labels``, and the ``predictions`` and
        ``probabilities`` that a fit without each gave it, in its context if there is one. They are
        missing where the report is.
    embedders_ : dict
        The fitted embedder, under the name of what it reads: "input" or "pretrained".
    column_kinds_ : dict
        How each column of a DataFrame was read. Empty for other input.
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
    __metadata_request__score: ClassVar = {"groups": False, "context_groups": "groups"}
    _fit_attributes = ("_model", "classes_", "report_", "held_out_", "embedders_", "column_kinds_")
    _takes_missing_labels = True

    def __init__(
        self,
        embedder: ContrastiveEmbedder | FrozenEstimator | None = None,
        *,
        pretrained: Any = None,
        context: str | None = None,
        distill: bool = False,
        descriptions: Mapping[Any, Any] | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        warm_start: bool = False,
        memory: str | os.PathLike[str] | Memory | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.embedder = embedder
        self.pretrained = pretrained
        self.context = context
        self.distill = distill
        self.descriptions = descriptions
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, *, groups: ArrayLike | None = None, pairs: Any = None) -> Self:
        """Learn from the groups, and then from the labels. A fit that fails changes nothing.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Any rows that :class:`ContrastiveEmbedder` reads.
        y : array-like of shape (n_samples,) or (n_samples, n_classes), or None
            Their classes. None, NaN, ``pd.NA`` or a blank string marks a row with no label. For
            several labels a row, give lists or sets, where an empty one is "none of them", or a
            0/1 matrix, where an unlabeled row is NaN. If each labelled row has exactly one class,
            so does each answer.
        groups : array-like of shape (n_samples,), default=None
            Rows of ``X`` with the same id belong together. Beside ``pairs``, the ids only keep
            rows together in the folds, and give the labelled rows their context.
        pairs : SimilarPairs or tuple (left, right), default=None
            Unlabeled data to learn from instead of ``X``.

        Returns
        -------
        FewShotClassifier
            This estimator, fitted.
        """
        rows = as_rows(X)
        self._check_parameters(rows)
        phrases = Phrases.of(self.descriptions) if self.descriptions else None
        targets = _targets(y, rows.shape[0], phrases)
        class_weights = _class_weights(self.class_weight, targets.classes)
        ids = np.full(rows.shape[0], -1)
        if groups is not None:
            ids = id_codes(check_ids(groups, len(ids)))

        labels = Labels(targets, ids[targets.rows], phrases, class_weights)
        seed = seed_of(self.random_state, self.memory)
        extractor = Extractor(self.embedder, self.pretrained, self.memory, seed, self.verbose)
        extractor.check_size(rows)
        earlier = vars(self).get("_model") if self.warm_start else None
        if earlier is not None and earlier.settings != extractor.settings:
            earlier = None  # also for files of older releases, which may not know their rows
        if earlier is not None and earlier.seed is not None:  # the same folds give the same answers
            seed = earlier.seed

        with unchanged_on_error(self), progress_bar(self.verbose, "reading"):
            forget_fit(self)
            check_columns(self, rows, reset=True)
            if pairs is None:
                corpus = Corpus.of_rows(rows, ids, targets.rows)
                pairs = None if groups is None else SimilarPairs.from_groups(rows, groups)
            else:
                pairs = as_pairs(pairs)
                check_like_pairs(rows, pairs.rows)
                context_ids = None if self.context is None or groups is None else ids
                corpus = Corpus.of_pairs(rows, context_ids, targets.rows, pairs)
            features = extractor.extract(corpus, pairs, earlier)
            model = fit_model(
                corpus, features, labels, self.context, self.distill, seed, self.verbose
            )
            twins = features.twins if self.warm_start else []  # they would treble the file
            self._keep(replace(model, seed=seed, settings=extractor.settings, twins=twins))
            # Texts often have no groups. For other rows, a Pipeline has more likely lost them.
            is_text = kind_of(rows) == "text" or "text" in self.column_kinds_.values()
            if not self.embedders_ and not (is_text and self.context is None):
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
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            Log odds, but for a constant. With two classes, the second's minus the first's.
            With several labels a row, a class is predicted where its score is above 0.
        """
        rows, threads = self._read(X, groups)
        predictor = self._model.predictor
        scores = predictor.answer(rows, threads, predictor.margins, lambda scores, _: scores)
        if predictor.is_multilabel:
            return scores
        if self._model.is_matrix:  # so that only the best class is above 0
            return scores - np.sort(scores, axis=1)[:, -2:].mean(axis=1, keepdims=True)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the class with the best score.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The labels or, with several a row, a 0/1 matrix in the order of `classes_`.
        """
        return self._predict(*self._read(X, groups))

    def predict_proba(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the probability of each class.

        They are calibrated on the held-out labels: for single rows, in context and for pooled
        groups. With one label a class they are a guess. With several labels a row, each class has
        a probability of its own.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        rows, threads = self._read(X, groups)
        predictor = self._model.predictor
        return predictor.answer(rows, threads, predictor.log_odds, predictor.probabilities)

    def predict_top_k(self, X: Any, k: int, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the `k` classes with the best scores.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        k : int
            How many classes to give, at most ``len(classes_)``.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        ndarray of shape (n_samples, k)
            Best first.
        """
        rows, threads = self._read(X, groups)
        check_scalar(k, "k", Integral, min_val=1, max_val=len(self.classes_))
        predictor = self._model.predictor
        return predictor.answer(
            rows, threads, predictor.log_odds, lambda s, _: self.classes_[top_k(s, k)]
        )

    def predict_or_abstain(
        self, X: Any, precision: float, *, groups: ArrayLike | None = None
    ) -> np.ndarray:
        """Answer only the surest rows, so that the answers keep a precision.

        The threshold comes from the held-out labels, by fixed-sequence testing at a confidence of
        80%. It holds for rows that are drawn like the labelled ones, so label some at random. Rows
        that are empty, or far from every class, get no answer.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        precision : float
            The share of the answers that should be right, between 0 and 1. If the labels cannot
            show it, no row is answered, and a warning says about how many it takes.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        ndarray of object, of shape (n_samples,)
            A label, or None. With several labels a row, an answer is a list, and it counts as
            right only if all of it is.
        """
        rows, threads = self._read(X, groups)
        check_scalar(
            precision, "precision", Real, min_val=0, max_val=1, include_boundaries="neither"
        )
        model = self._model
        decided, is_sure = sure_answers(model.predictor, model.outcomes, rows, threads, precision)
        if model.is_matrix:
            answers = as_objects([self.classes_[row].tolist() for row in decided])
        else:
            answers = self.classes_.astype(object)[decided.argmax(axis=1)]
        answers[~is_sure] = None
        return answers

    def score_samples(self, X: Any, *, groups: ArrayLike | None = None) -> np.ndarray:
        """Give the cosine to the nearest class, averaged over the views by their weights.

        A threshold on it rejects rows of a class that has no label yet.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        ndarray of shape (n_samples,)
            Between -1 and 1.
        """
        rows, threads = self._read(X, groups)
        predictor = self._model.predictor
        return predictor.answer(
            rows, threads, predictor.cosines, lambda c, _: c.max(axis=1).clip(-1, 1)
        )

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        context_groups: ArrayLike | None = None,
    ) -> float:
        """Return the accuracy on the rows that have a label. With several a row, it is micro F1.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            Their classes, which may be missing as in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.
        context_groups : array-like of shape (n_samples,), default=None
            Groups that count only if ``context`` is set. Metadata routing sends a search's
            ``groups`` here, so that a classifier with no context is scored on single rows.

        Returns
        -------
        float
            Between 0 and 1.
        """
        if groups is None and self._reads_context:
            groups = context_groups
        rows, threads = self._read(X, groups)
        targets = read_targets(y, rows.shape[0])
        targets.refuse_placeholder(rows.shape[0], self.classes_.tolist())
        weights = check_weights(sample_weight, rows.shape[0])[targets.rows]
        if threads is None:
            predicted = self._predict(take(rows, targets.rows), None)
        else:
            predicted = self._predict(rows, threads)[targets.rows]
        hits, totals = micro_f1_terms(*targets.beside(predicted, self.classes_))
        return float(weights @ hits / (weights @ totals)) if weights @ totals else 1.0

    def explain(
        self, X: Any, n: int = 5, *, groups: ArrayLike | None = None
    ) -> list[list[tuple[Any, float]]]:
        """Name the words or columns that count most for each row's best class.

        Each is deleted in turn, from the whole group if there is one. Of more than about 200, whole
        runs are deleted first, and only the words of those that count most are tried singly. A
        text column is explained by its words. Any other is left empty or, if all columns are
        numbers, set to its mean.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Texts, records or vectors of the kind seen in `fit`.
        n : int, default=5
            How many to name at most. What speaks against the class is not named.
        groups : array-like of shape (n_samples,), default=None
            The rows' groups, which are pooled or read as ``context`` says.

        Returns
        -------
        list of list of tuple
            For each row, ``(name, effect)`` with the largest first. The effect is how far the
            class's log odds fall without it. The columns of an array are named by number.
        """
        rows, threads = self._read(X, groups)
        check_scalar(n, "n", Integral, min_val=1)
        return explain(self._model.predictor, rows, threads, n, self._model.typical)

    def suggest_rows(
        self, X: Any, n: int, *, groups: ArrayLike | None = None, exclude: ArrayLike | None = None
    ) -> np.ndarray:
        """Choose the rows to label next. Nothing is trained.

        They stand for different parts of the data, most of all for those where the classifier is
        unsure or that are far from every label. So they find classes that have no label yet.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list, of length n_samples
            Rows of the kind seen in `fit`.
        n : int
            How many rows to choose.
        groups : array-like of shape (n_samples,), default=None
            At most one row of each group is chosen, and none of a group that has a label.
        exclude : array-like of int, or of bool with shape (n_samples,), default=None
            The rows that have a label already. None stands for those that had one in `fit`, and
            their copies.

        Returns
        -------
        ndarray of shape (n,)
            Distinct row numbers, the most useful first.
        """
        rows, threads = self._read(X, groups)
        check_scalar(n, "n", Integral, min_val=1)
        seed = seed_of(self.random_state, self.memory)
        return next_rows(self._model, rows, threads, n, exclude, seed, self.memory)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. ``embedder__*`` applies to a default embedder if there is none.

        A fitted classifier follows ``pretrained`` to a folder that has the files of its model.
        """
        is_nested = any(name.startswith("embedder__") for name in params)
        if is_nested and params.get("embedder", self.embedder) is None:
            params["embedder"] = ContrastiveEmbedder()
        super().set_params(**params)
        sources = self._model.predictor.sources.named if hasattr(self, "_model") else {}
        if isinstance(source := sources.get(PRETRAINED), PretrainedVectors):
            follow_move(source.preprocessor.transformer, self.pretrained)
        return self

    @property
    def performance_(self) -> Bunch:
        check_is_fitted(self)
        return Bunch(**{name: self.report_[-1][name] for name in ("accuracy", "low", "high")})

    @property
    def _reads_context(self) -> bool:
        check_is_fitted(self)
        return self._model.predictor.context is not None

    @property
    def _outcomes(self) -> Outcomes | None:
        return self._model.main_outcomes

    def _check_parameters(self, rows: Rows) -> None:
        rules.check_parameters(self, _RULES)
        if isinstance(self.pretrained, str) and self.pretrained == _TEACHER_NOT_SAVED:
            raise ValueError(
                "This classifier was distilled, and saved without the transformer that taught it. "
                "To fit it again, set pretrained."
            )
        if self.distill and self.pretrained is not None and are_pictures(rows):
            raise ValueError(
                "distill=True is for texts and tables: a linear student cannot learn from pixels "
                "what a pretrained model sees. Set distill=False."
            )

    def _read(self, X: Any, groups: ArrayLike | None) -> tuple[Rows, Threads | None]:
        if self._reads_context and groups is None:
            warnings.warn(
                f"The classifier was fitted with context={self._model.predictor.context!r}, but no "
                "groups came, so each row is read alone. Pass groups=, with None for a row that "
                "has none. A Pipeline or a search hands them on only with metadata routing on.",
                stacklevel=3,
            )
        rows = self._model.predictor.sources.input_reader.conform(as_rows(X))
        check_columns(self, rows, reset=False)
        return rows, None if groups is None else Threads(id_codes(check_ids(groups, rows.shape[0])))

    def _predict(self, rows: Rows, threads: Threads | None) -> np.ndarray:
        predictor = self._model.predictor

        def decide(margins: np.ndarray, _: np.ndarray) -> np.ndarray:
            if self._model.is_matrix:
                return predictor.task.decide(margins).astype(int)
            return self.classes_[margins.argmax(axis=1)]

        return predictor.answer(rows, threads, predictor.margins, decide)

    def _keep(self, model: FewShotModel) -> None:
        self._model = model
        self.classes_, self.report_, self.held_out_ = model.classes, model.report, model.held_out
        self.embedders_ = dict(model.predictor.sources.embedders)
        self.column_kinds_ = model.predictor.sources.input_reader.column_kinds

    def _save_fit(self) -> Record:
        return self._model.save()

    def _load_fit(self, record: Record) -> None:
        self._keep(FewShotModel.load(record))

    def __getstate__(self) -> Record:
        state = super().__getstate__()
        is_only_a_name = isinstance(self.pretrained, str | os.PathLike | Pretrained | None)
        if self.distill and state["fitted"] is not None and not is_only_a_name:
            state["parameters"]["pretrained"] = _TEACHER_NOT_SAVED
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        tags.target_tags.required = not self.descriptions
        return tags


def _targets(y: Any, n_rows: int, phrases: Phrases | None) -> Targets:
    if y is None and phrases is None:
        raise ValueError(
            "FewShotClassifier requires y to be passed, but the target y is None. To start with no "
            "label, give descriptions of the classes."
        )
    targets = read_targets(y, n_rows, may_be_empty=phrases is not None)
    check_limit("classes", len(targets.classes), "y")
    targets.refuse_placeholder(n_rows)
    if phrases is not None:
        phrases.check_spelling(targets.classes)
        targets = targets.with_classes(phrases.owners)
    if not len(targets.classes):
        raise ValueError("y has no class: all its lists are empty. Label a few rows of each class.")
    if len(targets.classes) == 1 and not targets.is_matrix:
        raise ValueError(f"y has 1 class, {targets.classes.item()!r}. Label rows of at least two.")
    return targets


def _class_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray | None:
    """A factor for each class, or None for "balanced"."""
    if isinstance(class_weight, str):
        return None
    given = dict(class_weight or {})
    if unknown := given.keys() - set(classes.tolist()):
        raise ValueError(
            f"class_weight names {unknown.pop()!r}, which is no class. The classes are "
            f"{classes.tolist()!r:.200}."
        )
    for label, weight in given.items():
        if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise ValueError(f"class_weight[{label!r}] must be a number from 0 up; got {weight!r}.")
    weights = np.array([given.get(label, 1) for label in classes.tolist()], float)
    return weights.clip(min=1e-30)  # so that the log odds stay finite
