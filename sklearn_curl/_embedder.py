"""ContrastiveEmbedder: the scikit-learn contract."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ._data.hashing import SeenRows, row_digests
from ._data.labels import check_weights
from ._data.pairs import SimilarPairs
from ._data.rows import Rows, as_rows
from ._inference import embed, module_of
from ._model.estimator import LastingEstimator, check_columns, forget_fit, unchanged_on_error
from ._model.format import Record, pack, unpack
from ._model.model import FitResult
from ._pretrained.transformer import Pretrained, follow_move
from ._training.supervision import (
    Supervision,
    check_like_pairs,
    find_supervision,
    warn_if_guessed,
)
from ._utils.callbacks import copy_callbacks
from ._utils.dependencies import require
from ._utils.warnings import NothingLearnedWarning, at_the_call

if TYPE_CHECKING:
    import torch
    from torch import nn

    from ._training.data import TrainingData

_HYPERPARAMETERS = ("temperature", "learning_rate", "batch_size", "max_epochs")
_RECORDS = ("best_params", "trials", "history", "validation_score", "blends")
_OUTPUT = ("n_components", "keep_input", "column_kinds")


class ContrastiveEmbedder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LastingEstimator):
    """Learn an embedding from rows that are known to be similar, without class labels.

    It takes arrays, sparse matrices, raw strings, mixed DataFrames, images and signals. Values
    left at "auto" are chosen on held-out groups. Read more in :doc:`/guide/similarity` and
    :doc:`/guide/tuning`.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        The number of learned columns. A number is also the width of the output, unless you set
        ``keep_input``. Under "auto", the input may add up to 4096 columns, as it does on small
        data: ``n_components_`` has the width.
    n_negatives : int, default=None
        The paper's k: each anchor gets exactly this many negative blocks. None uses every other
        group in the batch.
    block_size : int, default=None
        The paper's b: an anchor is compared with the mean of this many rows of its group, and
        with such means of other groups. 1 is the plain pair loss. None uses the rest of the
        group, cut into blocks of at most 16 rows.
    merge_groups : bool or "auto", default="auto"
        Whether, during `fit`, groups that look like one hidden class stop being each other's
        negatives and train as one. "auto" does so for the built-in CNN, unless ``n_negatives``,
        ``block_size`` or non-matches are given, or each group seems to be a class of its own.
    loss : str or torch.nn.Module, default="logistic"
        "logistic", "hinge", "all_pairs" (Quick-Thoughts: the logistic loss of each pair within
        a block), "spectral", "debiased", or a module like those of :mod:`sklearn_curl.losses`.
    loss_params : dict, default=None
        ``margin`` for "hinge"; ``tau_plus`` for "debiased".
    encoder : str or torch.nn.Module, default="auto"
        "linear", "mlp", "cnn" (images and signals), "gru" (raw text), or a module that maps a
        batch to shape (n, n_components). A module is copied, and its weights are the start. It
        gets dense float32 batches, with the channels first unless ``preprocessor=None``; one
        with an embedding layer gets integers as they are.
    encoder_params : dict, default=None
        ``start`` ("projection" or "spectral") for "linear"; ``widths`` and ``dropout`` for "mlp"
        and "cnn"; ``width`` and ``dropout`` for "gru". For 3-D or 4-D input, ``layout``:
        "channels_first", "channels_last", "grey" or "signal", if the shape misleads.
    augment : "auto", float, callable or None, default="auto"
        A float is the share of features dropped in training; images are also flipped and
        shifted, and signals shifted. "auto" leaves images as they are, unless held-out groups
        show that left and right do not matter. A callable takes a preprocessed batch (a tensor,
        or a scipy CSR array) and returns a changed one.
    preprocessor : str, transformer or None, default="auto"
        "auto" is TF-IDF for text, centring and scaling for numbers, and one of them for each
        column of a DataFrame. "words" and "subwords" fix the kind of TF-IDF. A transformer is
        cloned, fitted on the unlabeled rows and applied in `transform`; a ``random_state=None``
        in it is seeded from the embedder's. For a built-in encoder, "auto" follows it.
    column_kinds : dict, default=None
        How to read some columns of a DataFrame, by name: as "number", "date", "category", "code"
        or "text", or "ignore". The other columns' kinds are told from their cells.
    similarity : {"auto", "given", "y", "parts", "noise"}, default="auto"
        "given" needs ``groups`` or ``pairs``. "y" takes ``y`` as the group ids, in place of
        those two; in no other mode is ``y`` read. "parts" cuts each text into parts, which are
        similar to each other; `transform` still reads whole texts. "noise" pairs each row with a
        corrupted copy of itself. "auto" is "given" if anything is, else "parts" if most words are
        in texts of 40 words or more, and else "noise" with a :class:`NoSimilarityWarning`.
    normalize : bool, default=True
        Whether embeddings have unit length. False, with ``temperature=1``, is the paper's loss.
    keep_input : float or "auto", default="auto"
        A share a from 0 to 1. The dot product of two outputs is 1 - a of the learned one, and a of
        the preprocessed input's cosine. The input takes further columns: its own if there are at
        most 4096, and else a hashed sketch of that width. It does not change training, so a search
        over it with ``memory`` trains once. "auto" is chosen on held-out groups, and is 0.85 if
        they are too few. It is 0 where ``n_components``, your own module or ``normalize=False``
        fixes the output, and in `partial_fit`.
    weight_bits : {"auto", 32, 8, 4, 2}, default="auto"
        The precision of the table of weights that text or sparse rows are looked up in. It is
        rounded once, at the end of `fit`, so a loaded model equals the fitted one. "auto" gives a
        larger table fewer bits. Dense input, `partial_fit` and ``warm_start`` keep 32.
    temperature : float or "auto", default="auto"
        What similarities are divided by. Many hidden classes call for a low one.
    learning_rate : float or "auto", default="auto"
        AdamW's rate; the CNN's kernels take Muon's steps, of the same size. For a linear encoder
        of sparse input or text, the longest step that a feature's vector takes; these start at
        length 1.
    batch_size : int or "auto", default="auto"
        Rows in a batch. It grows if a block and its ``n_negatives`` take more.
    max_epochs : int or "auto", default="auto"
        A number trains that many epochs, and not on the held-out groups. "auto" trains until the
        held-out loss stops falling, and then finishes from the best weights on all groups.
    validation_fraction : float, default=0.1
        Share of the groups held out, up to about 8192 rows. 0 turns off tuning and early stopping.
    device : str or torch.device, default="auto"
        "auto" is CUDA if there is one, and else the CPU.
    memory : str, path or joblib.Memory, default=None
        Caches fits by their training data and parameters, so that the folds of a search share
        one training on ``pairs``. Needs an integer ``random_state``.
    checkpoint : str or path, default=None
        A folder that gets the state after each epoch. `fit` resumes from it when the data and
        the parameters match.
    callbacks : list of skorch callbacks, default=None
        They run in the final training: not in trials, nor on a cache hit. They are copied, but
        what they write to, such as a ``SummaryWriter``, is shared.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted preprocessor, weights and optimiser.
    random_state : int, RandomState or None, default=None
        An integer makes a fit on the CPU repeatable.
    verbose : int, default=0
        Whether to show a progress bar, which names the stage of the fit.

    Attributes
    ----------
    n_components_ : int
        The width of the output: the learned columns, and those of the kept input.
    similarity_ : str
        What the fit learned from: "given", "y", "parts" or "noise". None for a model that a
        release before 0.4 saved.
    keep_input_ : float
        The share of the input in the output.
    temperature_ : float
        The temperature used.
    learning_rate_ : float
        The learning rate used.
    batch_size_ : int
        The batch size used.
    max_epochs_ : int
        The epochs trained; 0 if the untrained encoder was kept.
    best_params_ : dict
        All that "auto" resolved to. Given to ``set_params``, it makes a fit that runs no trial.
    trials_ : list of dict
        The settings of each trial, with its held-out ``loss`` and ``score``. The last is the
        untrained encoder. If rules chose every setting, the final run is the only trial. Empty if
        nothing was left to tune, or too few groups were held out.
    history_ : list of dict
        For each epoch, ``train_loss``, ``chance_loss``, ``dur`` and what callbacks recorded; with
        held-out groups also ``valid_loss``, ``valid_score`` and ``chance_score``, which are NaN
        once those groups are trained on; with merging, ``n_groups``. Logistic losses are in bits.
    validation_score_ : float
        `score` of the learned columns on the held-out groups, before those were trained on. NaN if
        there were none, or if they share rows with the training pairs.
    blends_ : list of dict
        For each ``keep_input`` from 0 (the embedding alone) to 1 (the input alone), how held-out
        rows found their partners with the training rows as rivals: the mean reciprocal rank as
        ``score``, the ``loss`` in bits, and the standard ``error`` of that loss against the
        input's. Empty if too few groups were held out.
    encoder_ : torch.nn.Module
        The trained encoder, on the CPU. It takes preprocessed batches. It is built when first
        asked for, with a rounded table expanded to float32.
    column_kinds_ : dict
        How each column of a DataFrame was read. Empty for other input.
    n_features_in_ : int
        The number of columns seen in `fit`. Not set for text.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if there were any.

    Examples
    --------
    >>> from sklearn_curl import ContrastiveEmbedder
    >>> from sklearn_curl.datasets import make_latent_classes
    >>> X, _, groups = make_latent_classes(random_state=0)
    >>> embedder = ContrastiveEmbedder(8, random_state=0).fit(X, groups=groups)
    >>> embedder.transform(X).shape
    (1000, 8)
    """

    __module__ = "sklearn_curl"
    __metadata_request__fit: ClassVar = {"groups": True, "pairs": True}
    __metadata_request__partial_fit: ClassVar = {"groups": True, "pairs": True}
    __metadata_request__score: ClassVar = {"groups": True}
    _fit_attributes = (
        "_fit",
        "_structure",
        *(f"{name}_" for name in (*_HYPERPARAMETERS, *_RECORDS, *_OUTPUT)),
    )

    n_components_: int
    similarity_: str | None

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_negatives: int | None = None,
        block_size: int | None = None,
        merge_groups: bool | str = "auto",
        loss: str | nn.Module = "logistic",
        loss_params: dict[str, Any] | None = None,
        encoder: str | nn.Module = "auto",
        encoder_params: dict[str, Any] | None = None,
        augment: str | float | Callable[[Any], Any] | None = "auto",
        preprocessor: Any = "auto",
        column_kinds: dict[Any, str] | None = None,
        similarity: str = "auto",
        normalize: bool = True,
        keep_input: float | str = "auto",
        weight_bits: int | str = "auto",
        temperature: float | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        max_epochs: int | str = "auto",
        validation_fraction: float = 0.1,
        device: str | torch.device = "auto",
        memory: str | os.PathLike[str] | Memory | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callbacks: Sequence[Any] | None = None,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.n_negatives = n_negatives
        self.block_size = block_size
        self.merge_groups = merge_groups
        self.loss = loss
        self.loss_params = loss_params
        self.encoder = encoder
        self.encoder_params = encoder_params
        self.augment = augment
        self.preprocessor = preprocessor
        self.column_kinds = column_kinds
        self.similarity = similarity
        self.normalize = normalize
        self.keep_input = keep_input
        self.weight_bits = weight_bits
        self.temperature = temperature
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.validation_fraction = validation_fraction
        self.device = device
        self.memory = memory
        self.checkpoint = checkpoint
        self.callbacks = callbacks
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Any, y: Any = None, *, groups: ArrayLike | None = None, pairs: Any = None
    ) -> Self:
        """Learn the embedding. A fit that fails leaves the estimator as it was.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame, list of str or SimilarPairs
            The rows. With ``pairs``, they are only checked to be the same kind of data.
        y : array-like of shape (n_samples,), default=None
            Ignored, unless ``similarity="y"``.
        groups : array-like of shape (n_samples,), default=None
            Rows of ``X`` with the same id are similar. Ignored if ``pairs`` is given.
        pairs : SimilarPairs or tuple (left, right), default=None
            Unlabeled data to learn from instead of ``X``.

        Returns
        -------
        ContrastiveEmbedder
            This estimator, fitted.
        """
        with unchanged_on_error(self):
            previous = vars(self).get("_fit") if self.warm_start else None
            data = self._prepare(X, y, groups, pairs, previous, "fit")
            self._keep(_training("fit").train(self, data, previous))
            self.similarity_ = data.supervision.similarity
            if self._fit.leaks:
                warnings.warn(
                    "The held-out pairs share rows with the training pairs, since equal rows or "
                    "edges join most of the data into one component. Their scores would be too "
                    "high, so validation_score_ is NaN. Score rows that you set aside yourself.",
                    stacklevel=at_the_call(),
                )
            if not self._fit.found_signal:
                warnings.warn(
                    "Held-out rows found their partners no better than chance, so the encoder was "
                    "left untrained. Check that the pairs or groups line up with the rows, give "
                    "more of them, or raise max_epochs.",
                    NothingLearnedWarning,
                    stacklevel=at_the_call(),
                )
        return self

    def partial_fit(
        self, X: Any, y: Any = None, *, groups: ArrayLike | None = None, pairs: Any = None
    ) -> Self:
        """Train for one epoch on a chunk of the data.

        The first chunk fixes the preprocessor and the "auto" values. Group ids do not carry from
        one chunk to the next. ``max_epochs``, ``memory`` and ``checkpoint`` are not used.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame, list of str or SimilarPairs
            The rows of this chunk, as in `fit`.
        y : array-like of shape (n_samples,), default=None
            Ignored, unless ``similarity="y"``.
        groups : array-like of shape (n_samples,), default=None
            Rows of ``X`` with the same id are similar.
        pairs : SimilarPairs or tuple (left, right), default=None
            Unlabeled data to learn from instead of ``X``.

        Returns
        -------
        ContrastiveEmbedder
            This estimator, fitted.
        """
        with unchanged_on_error(self):
            previous = vars(self).get("_fit")
            data = self._prepare(X, y, groups, pairs, previous, "partial_fit")
            self._keep(_training("partial_fit").train_on_chunk(self, data, previous))
            self.similarity_ = data.supervision.similarity
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Embed rows.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            Rows of the kind seen in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            The embeddings, as float32.
        """
        _refuse_pairs(X)
        check_is_fitted(self)
        return embed(self._fit.model, self._checked(as_rows(X)), self.device)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Learn the embedding, and embed ``X``.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            The rows.
        y : array-like of shape (n_samples,), default=None
            Ignored, unless ``similarity="y"``.
        **fit_params : dict
            ``groups`` or ``pairs``, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
            The embeddings of ``X``.
        """
        _refuse_pairs(X)
        with unchanged_on_error(self):
            return self.fit(X, y, **fit_params).transform(X)

    def score(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        """Return the mean reciprocal rank of each row's partner among 100 seeded candidates.

        It needs no labels and, unlike the loss, can be compared across settings. With fewer
        than 100 pairs there are fewer candidates; of more than 20,000 rows, a sample is used.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame, list of str or SimilarPairs
            Rows that the embedder was not fitted on.
        y : array-like of shape (n_samples,), default=None
            Ignored, unless ``similarity="y"``.
        groups : array-like of shape (n_samples,), default=None
            Rows of ``X`` with the same id are similar.
        sample_weight : array-like of shape (n_samples,), default=None
            How much the rank of each row's partner counts.

        Returns
        -------
        float
            1 if each partner ranks first; about 0.05 by chance.
        """
        check_is_fitted(self)
        training = _training("score")
        parameters = training.Parameters.of(self)
        supervision = self._supervision(X, y, groups, None, "score", goes_on=True)
        rows = self._checked(supervision.rows)
        warn_if_guessed(self.similarity, supervision, "score")
        weights = None if sample_weight is None else check_weights(sample_weight, rows.shape[0])
        return training.score(self._fit, parameters, supervision, self.device, weights)

    def was_trained_on(self, X: Any) -> np.ndarray:
        """Mark the rows that were in the training data, since scores on those run high.

        Only hashes of them are kept, so a few other rows are marked too.

        Parameters
        ----------
        X : array-like, sparse matrix, DataFrame or list of str
            Rows of the kind seen in `fit`.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            True for a training row, or a copy of one.
        """
        check_is_fitted(self)
        given = as_rows(X)
        checked = self._checked(given)  # this stacks a list of pictures, which fit hashed as given
        forms = [given] if checked is given else [given, checked]
        return np.any([self._seen_rows.contains(row_digests(rows)) for rows in forms], axis=0)

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted embedder follows its :class:`Pretrained` to a new folder."""
        super().set_params(**params)
        if self.__sklearn_is_fitted__() and isinstance(self.preprocessor, Pretrained):
            follow_move(self._fit.model.preprocessor.transformer, self.preprocessor)
        return self

    @property
    def encoder_(self) -> nn.Module:
        check_is_fitted(self)
        return module_of(self._fit.model)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _seen_rows(self) -> SeenRows:
        return self._fit.seen

    def __sklearn_clone__(self) -> Self:
        """A deep copy would cut the callbacks off from their writers."""
        if not isinstance(self.callbacks, list | tuple):
            return super().__sklearn_clone__()
        bare = _snapshot(self)
        bare.callbacks = None
        twin = bare.__sklearn_clone__()
        twin.callbacks = copy_callbacks(self.callbacks)
        return twin

    def _checked(self, rows: Rows) -> Rows:
        rows = self._fit.model.preprocessor.conform(rows)
        check_columns(self, rows, reset=False)
        return rows

    def _supervision(
        self, X: Any, y: Any, groups: Any, pairs: Any, method: str, goes_on: bool
    ) -> Supervision:
        """A model that learned from parts goes on with them, however short the next texts are."""
        similarity, kinds = self.similarity, self.column_kinds or {}
        is_bare = groups is None and pairs is None and not isinstance(X, SimilarPairs)
        if goes_on:
            kinds = self.column_kinds_
            if similarity == "auto" and is_bare and self.similarity_ == "parts":
                similarity = "parts"
        return find_supervision(similarity, X, y, groups, pairs, method, kinds)

    def _prepare(
        self, X: Any, y: Any, groups: Any, pairs: Any, previous: FitResult | None, method: str
    ) -> TrainingData:
        training = _training(method)
        parameters = training.Parameters.of(self)
        supervision = self._supervision(X, y, groups, pairs, method, previous is not None)
        rows = supervision.rows
        if pairs is not None and self.similarity != "y":
            rows = as_rows(X)
            check_like_pairs(rows, supervision.rows)
        if previous is not None:
            self._checked(rows)
        else:
            forget_fit(self)
            check_columns(self, rows, reset=True)
        warn_if_guessed(self.similarity, supervision, method)
        structure = vars(self).get("_structure", {})
        return training.prepare(self, parameters, supervision, previous, structure)

    def _keep(self, result: FitResult) -> None:
        self._fit = result
        self._structure = {  # what built the model, to compare with if training goes on
            "encoder": self.encoder,
            **{
                name: _snapshot(getattr(self, name))
                for name in ("encoder_params", "preprocessor", "column_kinds")
            },
        }
        for name in _RECORDS:
            setattr(self, f"{name}_", getattr(result, name))
        self.n_components_ = result.model.width
        self.column_kinds_ = result.model.preprocessor.column_kinds
        self.keep_input_ = result.model.kept.share if result.model.kept else 0.0
        for name in _HYPERPARAMETERS:
            setattr(self, f"{name}_", getattr(result.hyper, name))

    def _save_fit(self) -> Record:
        return pack(self._fit)

    def _load_fit(self, record: Record) -> None:
        self._keep(unpack(record))
        self.similarity_ = getattr(self, "similarity_", None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        tags.target_tags.required = isinstance(self.similarity, str) and self.similarity == "y"
        return tags


def inner_embedder(
    given: ContrastiveEmbedder | None, seed: int, memory: Any, verbose: int
) -> ContrastiveEmbedder:
    """A clone for an estimator that keeps the input itself, with that one's settings to fill in."""
    embedder = ContrastiveEmbedder() if given is None else clone(given)
    embedder.keep_input, embedder.verbose = 0, embedder.verbose or verbose
    if embedder.random_state is None:
        embedder.random_state = seed
    if embedder.memory is None:
        embedder.memory = memory
    if given is not None:  # now, since a fit may not need the embedder
        _training("fit").Parameters.of(embedder)
    return embedder


def _training(method: str) -> Any:
    """Import the training code, which an installation for serving cannot."""
    require(f"ContrastiveEmbedder.{method}", "torch", "skorch")
    from ._training import entry

    return entry


def _snapshot(value: Any) -> Any:
    """A shallow copy, which ``set_params`` on the original does not reach."""
    if not hasattr(value, "get_params"):
        return copy.copy(value) if isinstance(value, dict) else value
    twin = object.__new__(type(value))
    vars(twin).update(vars(value))
    return twin


def _refuse_pairs(X: object) -> None:
    if isinstance(X, SimilarPairs):
        raise TypeError(
            "A SimilarPairs can be learned from, but not transformed. Pass the rows to embed as X: "
            "fit_transform(X, pairs=pairs), or in a Pipeline fit(X, y, embed__pairs=pairs)."
        )
