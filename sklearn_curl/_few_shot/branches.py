"""The part of a few-shot fit that sees no label: the pretrained vectors, and the embedders."""

from dataclasses import dataclass, replace
from typing import Any

from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._cache.keys import key_of
from .._cache.storage import cached
from .._classification.views import Matrix
from .._data.hashing import hash_rows
from .._data.pairs import SimilarPairs
from .._data.pictures import are_pictures
from .._data.rows import Rows, kind_of
from .._embedder import ContrastiveEmbedder
from .._model.blend import Branch
from .._model.model import Model
from .._preprocessing.numbers import Unscaled
from .._preprocessing.preprocessor import Preprocessor, Request, fit_transformer, text_step_for
from .._preprocessing.table import Table
from .._pretrained import Pretrained
from .._utils.rules import is_auto
from .reading import INPUT, PRETRAINED, pretrained_vectors


@dataclass
class BranchBuilder:
    """Fits the branches to the unlabeled rows, under the classifier's parameters."""

    embedder: Any
    memory: Any
    seed: int
    verbose: int

    @property
    def template(self) -> ContrastiveEmbedder:
        if isinstance(self.embedder, FrozenEstimator):
            return self.embedder.estimator
        return ContrastiveEmbedder() if self.embedder is None else self.embedder

    def fit_pretrained(self, given: Any, rows: Rows) -> Preprocessor:
        if not hasattr(given, "transform"):
            given = Pretrained(given, device=str(self.template.device), verbose=self.verbose)
        transformer = fit_transformer(given, rows, self.seed)
        return Preprocessor(
            kind_of(rows), list(rows.shape[1:]), transformer, Unscaled(False, False)
        )

    def vectors(self, pretrained: Preprocessor, rows: Rows) -> Matrix:
        """The pretrained vectors of these rows, through the cache."""
        if self.memory is None:
            return pretrained_vectors(pretrained, rows)
        key = key_of([pretrained.transformer, hash_rows(rows)])
        return cached(self.memory, key, lambda: pretrained_vectors(pretrained, rows))

    def fit(self, sources: dict[str, Rows], pairs: SimilarPairs | None) -> dict[str, Branch]:
        """Make a branch for each source. A pretrained model of pictures leaves pixels no say."""
        frozen = self._frozen()
        reads_vectors = PRETRAINED in sources and frozen is not None
        if frozen is not None and reads_vectors:
            reads_vectors = frozen.preprocessor.kind == "vectors" != kind_of(sources[INPUT])
        home = PRETRAINED if reads_vectors else INPUT
        if PRETRAINED in sources and are_pictures(sources[INPUT]) and (not frozen or reads_vectors):
            sources = {PRETRAINED: sources[PRETRAINED]}

        branches = {}
        for name, rows in sources.items():
            model = frozen if name == home else None
            if model is None and pairs is not None:
                model = self._train(name, pairs._with_rows(rows))
            branches[name] = Branch(self._own_preprocessor(name, rows, model), model)
        return branches

    def _frozen(self) -> Model | None:
        if not isinstance(self.embedder, FrozenEstimator):
            return None
        check_is_fitted(self.template)
        return replace(self.template._fit.model, kept=None)

    def _train(self, branch: str, pairs: SimilarPairs) -> Model:
        embedder = clone(self.template)
        if branch == PRETRAINED:  # what was said of the raw rows does not apply to vectors
            embedder.preprocessor, embedder.column_kinds = "auto", None
            if embedder.encoder not in ("auto", "linear", "mlp") or callable(embedder.augment):
                embedder.encoder, embedder.encoder_params, embedder.augment = "auto", None, "auto"
        elif is_auto(embedder.preprocessor) and embedder.encoder != "gru":
            embedder.preprocessor = self._richest(pairs._rows)
        embedder.keep_input = 0
        embedder.verbose = embedder.verbose or self.verbose
        if embedder.random_state is None:
            embedder.random_state = self.seed
        if embedder.memory is None:
            embedder.memory = self.memory
        return embedder.fit(pairs)._fit.model

    def _own_preprocessor(
        self, branch: str, rows: Rows, model: Model | None
    ) -> Preprocessor | None:
        """The preprocessor of the input views, unless the model's will do."""
        if branch == PRETRAINED:
            step = Unscaled(sparse.issparse(rows), integers=False)
            return Preprocessor("vectors", list(rows.shape[1:]), None, step, not step.is_sparse)
        if model is not None and model.preprocessor.has_geometry:
            table = model.preprocessor.step
            if not (isinstance(table, Table) and any(table.sketched)):  # labels may need the rest
                return None
        given = self.template.preprocessor
        if model is not None or is_auto(given):
            given = self._richest(rows)
        request = Request(given, self.seed, column_kinds=self.template.column_kinds or {})
        return Preprocessor.fit_read(rows, request)[0]

    def _richest(self, rows: Rows) -> str:
        """Subwords where they are affordable: by themselves, they classify 4 points above words."""
        return text_step_for(rows, self.template.column_kinds or {}) or "auto"
