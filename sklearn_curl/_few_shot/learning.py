"""The part of a few-shot fit that sees no label: the pretrained vectors, and the embedders."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._cache.keys import key_of
from .._cache.storage import cached
from .._data.hashing import hash_rows, row_digests
from .._data.pairs import SimilarPairs
from .._data.pictures import are_pictures
from .._data.rows import Matrix, Rows, Stacked, kind_of, spread_sample, take, whole
from .._embedder import ContrastiveEmbedder, inner_embedder
from .._preprocessing.features import subset
from .._preprocessing.numbers import Unscaled, check_pixels
from .._preprocessing.plans import text_columns
from .._preprocessing.preprocessor import (
    Preprocessor,
    Request,
    cleaner_for,
    fit_transformer,
)
from .._preprocessing.table import Table
from .._pretrained.transformer import Pretrained, as_transformer, rough_vectors
from .._utils.rules import is_auto
from .corpus import Corpus
from .halves import split_in_halves
from .sources import (
    INPUT,
    LEARNED,
    PLACE,
    PLACE_IN_WHOLE,
    PRETRAINED,
    WHOLE_TEXT,
    Batch,
    Input,
    Learned,
    Place,
    PretrainedVectors,
    Sources,
    text_of,
)
from .views import View

_SEEN_SHARE = 0.25  # of the labelled rows; fewer may be stock phrases, which new rows have too
_PROBE_ROWS = 64
_RUNS_HIGH = (
    "An embedder memorises its groups, so held-out figures would run high: those of report_ and "
    "held_out_ are NaN, and predict_or_abstain answers no row."
)


@dataclass
class Learning:
    """The corpus as the final embedders read it, and as those of each half do.

    ``half`` says for each row which of the two has not seen it, and is -1 where neither has.
    """

    whole: Batch
    halves: list[Batch]
    half: np.ndarray
    caveat: str | None = None  # why the halves may have seen a labelled row after all


@dataclass
class Learner:
    """Builds the sources, under the classifier's parameters."""

    embedder: Any
    pretrained: Any
    memory: Any
    seed: int
    verbose: int
    _trainings: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def template(self) -> ContrastiveEmbedder:
        if isinstance(self.embedder, FrozenEstimator):
            return self.embedder.estimator
        return ContrastiveEmbedder() if self.embedder is None else self.embedder

    def check_size(self, rows: Rows) -> None:
        """Pixels that no transformer shrinks have a limit."""
        if self.pretrained is None and not hasattr(self.template.preprocessor, "transform"):
            check_pixels(rows)

    def learn(self, corpus: Corpus, pairs: SimilarPairs | None) -> Learning:
        sources = Sources({PLACE: Place(False), PLACE_IN_WHOLE: Place(True)}, {})
        batch = Batch(corpus.rows, corpus.threads, sources, is_exact=False)
        forms = {INPUT: corpus.rows if pairs is None else pairs._rows}  # what embedders learn from
        if self.pretrained is not None:
            forms[PRETRAINED] = self._add_pretrained(batch, corpus, forms[INPUT], pairs)
        home = self._home_of_frozen(forms)
        if PRETRAINED in forms and are_pictures(forms[INPUT]) and home != INPUT:
            del forms[INPUT]  # beside a model of pictures, pixels have no say
        if home is None:
            self._warn_of_overrides(forms)

        for name, rows in forms.items():
            if name == home:
                self.template._checked(batch.rows if name == INPUT else rows)
                sources.embedders[name] = self.template
            elif pairs is not None:
                self._train(name, pairs._with_rows(rows), batch, corpus)
            if name in sources.embedders:
                sources.named[LEARNED[name]] = Learned(name)
        if INPUT in forms:
            self._add_input(batch, forms[INPUT])
            if sources.input_reader.drops_boilerplate:
                self._add_own_reading(batch, WHOLE_TEXT, forms[INPUT], "words")
        for name in sources.named:
            batch[name]

        learning = Learning(batch, [batch, batch], np.full(len(corpus.threads), -1))
        if pairs is not None and self._trainings and (corpus.copy_of[corpus.labelled] >= 0).any():
            self._train_halves(learning, corpus, pairs)
        if home is not None and self._frozen_saw_labels(batch, corpus, home):
            learning.caveat = (
                f"The frozen embedder was trained on the labelled rows. {_RUNS_HIGH} Score rows of "
                "new groups, or pass the embedder unfrozen, with memory."
            )
        return learning

    def _add_pretrained(
        self, batch: Batch, corpus: Corpus, rows: Rows, pairs: SimilarPairs | None
    ) -> Matrix:
        """Add the source, and return its vectors of the ``rows``."""
        given = as_transformer(self.pretrained, self.template.device, self.verbose)
        columns = self._columns_for(given, rows)
        texts = text_of(whole(rows), columns)
        transformer = fit_transformer(given, texts, self.seed)
        reader = Preprocessor(
            kind_of(rows), list(rows.shape[1:]), transformer, Unscaled(False, False)
        )
        reader.cleaner = cleaner_for(texts, given, None if pairs is None else pairs._graph)
        if columns is not None:
            reader.kind, reader.row_shape = "text", []
        source = batch.sources.named[PRETRAINED] = PretrainedVectors(reader, columns)

        vectors = own = self._vectors(source, rows)
        if rows is not corpus.rows:
            own = vectors[corpus.in_pairs]
        if rows is not corpus.rows and not corpus.is_all_in_pairs:
            others = take(corpus.rows, slice(len(corpus.in_pairs), None))
            own = whole(Stacked(own, self._vectors(source, others)))
        batch.vectors[PRETRAINED] = own
        return vectors

    def _columns_for(self, model: Any, rows: Rows) -> list[int] | None:
        """A model of text reads a table's text columns. Any other transformer gets all of it."""
        tags = model.__sklearn_tags__().input_tags if hasattr(model, "__sklearn_tags__") else None
        reads_only_text = tags is not None and tags.string and not tags.two_d_array
        if not reads_only_text or kind_of(rows) != "table":
            return None
        if rows.shape[1] == 1:
            return None if isinstance(model, Pretrained) else [0]
        if columns := text_columns(rows, self.template.column_kinds or {}):
            return columns
        raise ValueError(
            "pretrained reads the text columns of a table, but X has none. Name one with "
            "embedder=ContrastiveEmbedder(column_kinds={name: 'text'}), or leave pretrained out."
        )

    @rough_vectors()
    def _vectors(self, source: PretrainedVectors, rows: Rows) -> Matrix:
        """The pretrained vectors of these rows, through the cache.

        A user's transformer may read a file, so it is also known by what it makes of some rows.
        """
        if source.text_columns is not None:
            rows = text_of(whole(rows), source.text_columns)
        reader = source.preprocessor
        if self.memory is None:
            return source.encode(rows)
        content = [reader.transformer, hash_rows(reader.cleaned(rows))]
        if not isinstance(reader.transformer, Pretrained):
            content.append(hash_rows(source.encode(spread_sample(rows, _PROBE_ROWS))))
        key = key_of(content)
        return cached(self.memory, key, lambda: source.encode(rows))

    def _home_of_frozen(self, forms: dict[str, Rows]) -> str | None:
        """Name what a frozen embedder reads: the raw rows, or the pretrained vectors."""
        if not isinstance(self.embedder, FrozenEstimator):
            return None
        check_is_fitted(self.template)
        trained_on_vectors = self.template._preprocessor.kind == "vectors"
        rows_are_vectors = kind_of(forms[INPUT]) == "vectors"
        if PRETRAINED in forms and trained_on_vectors and not rows_are_vectors:
            return PRETRAINED
        return INPUT

    def _frozen_saw_labels(self, batch: Batch, corpus: Corpus, home: str) -> bool:
        if not len(corpus.labelled):
            return False
        rows = take(batch.rows if home == INPUT else batch[home], corpus.labelled)
        return bool(self.template._seen_rows.contains(row_digests(rows)).mean() > _SEEN_SHARE)

    def _warn_of_overrides(self, forms: dict[str, Rows]) -> None:
        if not (is_auto(self.template.keep_input) or self.template.keep_input == 0):
            warnings.warn(
                f"The embedder's keep_input={self.template.keep_input!r} is not used: the "
                "classifier keeps the input itself, and the labels weigh it.",
                stacklevel=4,
            )
        if INPUT not in forms:
            given, used = self.template.get_params(False), self._embedder_of_vectors()
            if names := [name for name, value in used.items() if value is not given[name]]:
                warnings.warn(
                    f"The embedder's {', '.join(names)} is not used: beside a pretrained model of "
                    "pictures, the embedder reads that model's vectors and no pixels.",
                    stacklevel=4,
                )

    def _embedder_of_vectors(self) -> dict[str, Any]:
        """The parameters to reset: what was said of the raw rows does not apply to vectors."""
        given = self.template
        reset: dict[str, Any] = {}
        if not is_auto(given.preprocessor):
            reset["preprocessor"] = "auto"
        if given.column_kinds is not None:
            reset["column_kinds"] = None
        if given.encoder not in ("auto", "linear", "mlp") or callable(given.augment):
            reset |= {"encoder": "auto", "encoder_params": None, "augment": "auto"}
        return reset

    def _train(self, name: str, pairs: SimilarPairs, batch: Batch, corpus: Corpus) -> None:
        embedder = inner_embedder(self.template, self.seed, self.memory, self.verbose)
        if name == PRETRAINED:
            embedder.set_params(**self._embedder_of_vectors())
        training = self._trainings[name] = embedder._train(pairs)
        batch.sources.embedders[name] = embedder
        if corpus.is_all_in_pairs and training.features is not None:
            batch.known_features[name] = subset(training.features, corpus.in_pairs)

    def _train_halves(self, learning: Learning, corpus: Corpus, pairs: SimilarPairs) -> None:
        halves = split_in_halves(pairs._graph, pairs._digests)
        trainings = self._trainings.items()
        if halves is None or not all(t.can_repeat(g) for _, t in trainings for g in halves.graphs):
            learning.caveat = (
                f"There are too few groups to train an embedder on half of them. {_RUNS_HIGH} "
                "Score rows of new groups."
            )
            return
        learning.half = corpus.halves(halves.half)
        learning.halves = [
            learning.whole.with_embedders({name: t.repeat_on(graph) for name, t in trainings})
            for graph in halves.graphs
        ]

    def _add_input(self, batch: Batch, rows: Rows) -> None:
        """The embedder's preprocessor serves, unless it drops what the labels may need."""
        embedder = batch.sources.embedders.get(INPUT)
        if embedder is not None and embedder._preprocessor.has_geometry:
            step = embedder._preprocessor.step
            if not (isinstance(step, Table) and step.drops_detail):
                batch.sources.named[INPUT] = Input(None)
                return
        given = self.template.preprocessor if embedder is None else "auto"
        self._add_own_reading(batch, INPUT, rows, given)

    def _add_own_reading(self, batch: Batch, name: str, rows: Rows, given: Any) -> None:
        request = Request(given, self.seed, column_kinds=self.template.column_kinds or {})
        reader, features = Preprocessor.fit_read(rows, request)
        batch.sources.named[name] = Input(reader)
        if rows is batch.rows:
            batch.vectors[name] = reader.as_matrix(features)


def plain_views(batch: Batch) -> dict[str, View]:
    """Each source of content, compared by angle, or by distance if it is standardised numbers."""
    names = [INPUT, LEARNED[INPUT], PRETRAINED, LEARNED[PRETRAINED], WHOLE_TEXT]
    views = {name: View(name, name) for name in names if name in batch.sources.named}
    if INPUT in views:
        by_angle = sparse.issparse(batch[INPUT]) or batch.sources.input_reader.are_embeddings
        views[INPUT] = View(INPUT, INPUT, "cosine" if by_angle else "euclidean")
    return views
