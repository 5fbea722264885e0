"""The fitted preprocessing: the user's transformer, if any, and then one built-in step."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import joblib
import numpy as np
from scipy import sparse
from sklearn.base import clone

from .._data.graph import SimilarityGraph
from .._data.rows import (
    Kind,
    Rows,
    as_rows,
    describe,
    describe_kind,
    is_frame,
    kind_of,
    names_pictures,
    refuse_picture_paths,
    spread_sample,
    squared_norms,
    stacked,
    take,
    whole,
)
from .cleaning import Cleaner
from .columns import WORDY
from .features import DenseFeatures, Features, SequenceFeatures, SparseFeatures, TokenizerFeatures
from .numbers import Channels, Scaler, SparseScaler, Unscaled, holds_sparse
from .sharing import is_shared, once
from .table import Table
from .text import PHRASE_WEIGHT, Subwords, Words, WordSequences, text_step_for

TEXT_STEPS: dict[str, type[Words]] = {"words": Words, "subwords": Subwords}


class EncoderInput(NamedTuple):
    """What an encoder asks of preprocessing, where that is not the usual."""

    word_order: bool = False  # text as sequences of words, not as TF-IDF
    ids: bool = False  # integers as they are, to be looked up
    as_given: bool = False  # no step that the user did not ask for


@dataclass(frozen=True)
class Request:
    """What a fit asks of preprocessing. ``graph`` says which rows are similar."""

    preprocessor: Any
    seed: int
    wanted: EncoderInput = field(default_factory=EncoderInput)
    layout: str | None = None
    column_kinds: Mapping[Any, str] = field(default_factory=dict)
    graph: SimilarityGraph | None = None
    are_parts: bool = False  # of texts


@dataclass
class Preprocessor:
    """Turns rows like those of the fit into features.

    ``are_embeddings`` marks vectors whose angles are meaningful as they are, before any scaling.
    """

    kind: Kind
    row_shape: list[int]
    transformer: Any
    step: Any
    are_embeddings: bool = False
    cleaner: Cleaner | None = None

    @classmethod
    def fit_transform(cls, rows: Rows, request: Request) -> tuple[Self, Features]:
        """Fit the ``preprocessor`` parameter on the rows, and return their features too."""
        if not isinstance(request.preprocessor, str):
            return cls._fit_transform(rows, request)
        # The built-in steps draw nothing at random.
        kinds = tuple(request.column_kinds.items())
        stage = tuple((vars(request) | {"seed": None, "column_kinds": kinds}).values())
        return once(rows, stage, lambda: cls._fit_transform(rows, request))

    @classmethod
    def _fit_transform(cls, rows: Rows, request: Request) -> tuple[Self, Features]:
        preprocessor, seed = request.preprocessor, request.seed
        if kind_of(rows) == "objects" and not hasattr(preprocessor, "transform"):
            rows = stacked(rows)
        fitted = cls(kind_of(rows), list(rows.shape[1:]), None, None)
        fitted.cleaner = cleaner_for(rows, preprocessor, request.graph)
        rows = fitted.cleaned(rows)
        if hasattr(preprocessor, "transform"):
            if hasattr(preprocessor, "fit_transform"):
                fitted.transformer = _seeded_clone(preprocessor, seed)
                output = fitted.transformer.fit_transform(_plain(rows))
            else:
                fitted.transformer = fit_transformer(preprocessor, rows, seed)
                output = fitted.transformer.transform(_plain(rows))
            rows = _transformed(output, rows)
            if isinstance(rows, TokenizerFeatures):
                return fitted, rows
            request = replace(request, preprocessor=None if request.wanted.as_given else "auto")
        fitted.step, features = _fit_step(rows, request)
        is_plain = isinstance(fitted.step, Scaler) or {*fitted.column_kinds.values()} == {"number"}
        if is_plain and isinstance(features, DenseFeatures):
            from_model = getattr(fitted.transformer, "_returns_embeddings", False)
            fitted.are_embeddings = from_model or _have_unit_length(features.rows)
        return fitted, features

    def cleaned(self, rows: Rows) -> Rows:
        return rows if self.cleaner is None else self.cleaner.clean(rows)

    @property
    def drops_boilerplate(self) -> bool:
        cleaners = self.step.cleaners.values() if isinstance(self.step, Table) else [self.cleaner]
        return any(cleaner and cleaner.boilerplate for cleaner in cleaners)

    def transform(self, rows: Rows) -> Features:
        if self.transformer is None and is_shared():
            return once(rows, self._fingerprint, lambda: self._transform(rows))
        return self._transform(rows)

    @cached_property
    def _fingerprint(self) -> str:
        """Two preprocessors that were fitted alike have the same one."""
        return joblib.hash([self.step, self.cleaner])

    def _transform(self, rows: Rows) -> Features:
        rows = self.cleaned(rows)
        if self.transformer is not None:
            rows = _transformed(self.transformer.transform(_plain(rows)), rows)
        return rows if self.step is None else self.step.transform(rows)

    @property
    def column_kinds(self) -> dict[Any, str]:
        return self.step.kinds if isinstance(self.step, Table) else {}

    @property
    def text_step(self) -> str | None:
        """The name in `TEXT_STEPS` of the step that reads the texts, if there are any."""
        has_texts = any(kind in WORDY for kind in self.column_kinds.values())
        step = self.step.words if has_texts else self.step
        return next((name for name, own in TEXT_STEPS.items() if type(step) is own), None)

    def as_matrix(self, features: Features) -> np.ndarray | sparse.csr_array:
        """Return features as float32 vectors, to compare rows by without an encoder."""
        match features:
            case SparseFeatures():
                return features.matrix
            case SequenceFeatures():
                return self.step.tf_idf(features)
            case DenseFeatures() if self.are_embeddings:  # centring them can cost 12 points
                return np.nan_to_num(np.asarray(whole(features.rows), np.float32))
            case DenseFeatures() if self.has_geometry:
                return features[:].reshape(features.shape[0], -1)
        raise ValueError(
            "keep_input needs preprocessed rows that are vectors, but these are the ids of tokens. "
            "Set keep_input=0."
        )

    @property
    def has_geometry(self) -> bool:
        """Whether `as_matrix` applies: the distances between ids mean nothing."""
        return self.step is not None and not getattr(self.step, "integers", False)

    def conform(self, rows: Rows) -> Rows:
        """Refuse another kind of data. The width of vectors is scikit-learn's to check."""
        if is_frame(rows) and self.kind in {"table", "vectors"} and len(self.row_shape) == 1:
            return rows
        if kind_of(rows) == "objects" and self.kind in {"images", "vectors"}:
            rows = rows if self.transformer is not None and self.kind == "images" else stacked(rows)
        reads_any_picture = self.transformer is not None and self.kind in {"images", "objects"}
        if reads_any_picture and (self.kind == "objects" or kind_of(rows) == "objects"):
            return rows
        if self.kind == "table":
            matches = is_frame(take(rows, slice(1)))
        elif self.kind == "images":
            matches = list(rows.shape[1:]) == self.row_shape
        else:
            matches = len(rows.shape[1:]) == len(self.row_shape)
        if not matches:
            expected = describe_kind(self.kind, self.row_shape)
            raise ValueError(
                f"The estimator was fitted on {expected}, but X holds {describe(rows)}. "
                "Reshape your data, or convert it, to be the same kind."
            )
        return rows


def cleaner_for(rows: Rows, reader: Any, graph: SimilarityGraph | None) -> Cleaner | None:
    """Texts are cleaned for the package's own readers. A user's transformer gets them as typed."""
    is_the_users = hasattr(reader, "transform") and not getattr(
        reader, "_returns_embeddings", False
    )
    if is_the_users or kind_of(rows) != "text" or names_pictures(rows):
        return None
    return once(rows, ("cleaner", graph), lambda: Cleaner.fit(rows, graph))


def fit_transformer(transformer: Any, rows: Rows, seed: int) -> Any:
    fitted = _seeded_clone(transformer, seed)
    fitted.fit(_plain(rows), None)  # FrozenEstimator needs a y
    return fitted


def _seeded_clone(transformer: Any, seed: int) -> Any:
    """Fill in each ``random_state=None``.

    A resumed fit, and each process of a job, must get the same features from the transformer.
    """
    transformer = clone(transformer, safe=False)
    parameters = transformer.get_params() if hasattr(transformer, "get_params") else {}
    unseeded = [
        name
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return transformer.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else transformer


def _plain(rows: Rows) -> Any:
    return whole(rows).tolist() if kind_of(rows) in {"text", "objects"} else whole(rows)


def _have_unit_length(rows: Rows) -> bool:
    sample = np.asarray(spread_sample(rows, 256), np.float64)
    return bool(np.allclose(squared_norms(sample), 1, atol=0.01))


def _transformed(output: Any, rows: Rows) -> Rows | TokenizerFeatures:
    name = "The preprocessor's output"
    result = TokenizerFeatures(output) if isinstance(output, Mapping) else as_rows(output, name)
    if result.shape[0] != rows.shape[0]:
        raise ValueError(f"{name} has {result.shape[0]} rows for {rows.shape[0]}. Keep each row.")
    is_list = not isinstance(result, TokenizerFeatures) and kind_of(result) == "objects"
    return stacked(result) if is_list else result


def _fit_step(rows: Rows, request: Request) -> tuple[Any, Features]:
    preprocessor, wanted, layout = request.preprocessor, request.wanted, request.layout
    kind, has_columns = kind_of(rows), is_frame(take(rows, slice(1)))
    if request.column_kinds and not (has_columns and preprocessor):
        raise ValueError(
            "column_kinds is for a DataFrame that the built-in preprocessing reads, but that gets "
            f"{describe(rows) if preprocessor else 'nothing'}. Leave column_kinds out."
        )
    if layout and kind != "images":
        raise ValueError(
            f"encoder_params has {layout=}, which is for images and signals, but X holds "
            f"{describe(rows)}. Reshape X to 3-D or 4-D, or leave the layout out."
        )
    if kind == "text" and preprocessor not in TEXT_STEPS:
        refuse_picture_paths(rows, "X")
    if kind == "text" and wanted.word_order:
        return WordSequences.fit_transform(rows)
    if kind in {"text", "table"} and preprocessor is None:
        raise ValueError(
            f"An encoder needs numbers, but would get {describe(rows)}. Use "
            "preprocessor='auto', or a transformer that returns numbers."
        )
    text = TEXT_STEPS.get(preprocessor)
    if kind == "text":
        # Parts are told apart by their topics. Phrases cost 1.5 points there, and time.
        phrase_weight = 0 if request.are_parts else PHRASE_WEIGHT
        return (text or text_step_for(rows)).fit_transform(rows, phrase_weight)
    if kind == "table" or (has_columns and preprocessor and not wanted.ids):
        return Table.fit_transform(rows, text, request.column_kinds, request.graph)
    if preprocessor in TEXT_STEPS:
        raise ValueError(f"{preprocessor=} is for text, but X holds {describe(rows)}. Use 'auto'.")
    integers = wanted.ids and np.asarray(take(rows, slice(1))).dtype.kind in "iu"
    if kind == "images" and not integers and (preprocessor or not wanted.as_given):
        return Channels.fit_transform(rows, layout, scale=preprocessor is not None)
    if preprocessor is None or integers:
        step = Unscaled(holds_sparse(rows), integers)
        return step, step.transform(rows)
    return (SparseScaler if holds_sparse(rows) else Scaler).fit_transform(rows)
