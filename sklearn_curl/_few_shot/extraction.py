"""Extracting the features. This part of a fit sees no label, so ``memory`` can spare it."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from .._cache import cached, key_of
from .._data.graph import Edges, Groups, SimilarityGraph, offsets_of
from .._data.hashing import hash_rows, row_digests
from .._data.pairs import SimilarPairs, linked
from .._data.rows import Matrix, Rows, are_pictures, kind_of, spread_sample, take, whole
from .._embedder import ContrastiveEmbedder, inner_embedder
from .._preprocessing.columns import text_columns
from .._preprocessing.numbers import Unscaled, check_pixels
from .._preprocessing.parts import has_parts
from .._preprocessing.preprocessor import Preprocessor, Request, cleaner_for, fit_transformer
from .._preprocessing.sharing import shared_reading
from .._preprocessing.table import Table
from .._pretrained.transformer import Pretrained, as_transformer
from .._utils.rules import is_auto
from .._utils.warnings import at_the_call, collecting
from .corpus import Corpus, Threads, group_codes
from .cross_fitting import Twin, train_twins, unseen_by
from .features import (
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
    View,
    text_of,
    vectors_of,
)
from .model import FewShotModel
from .views import fit_views

_SEEN_SHARE = 0.25  # of the labelled rows; fewer may be stock phrases, which new rows have too
_PROBE_ROWS = 64  # whose vectors stand for a model in a key of the cache
_RUNS_HIGH = (
    "An embedder memorises its groups, so held-out figures would run high: those of report_ and "
    "held_out_ are NaN, and predict_or_abstain answers no row. Score rows of new groups"
)
_FROZEN_SAW_LABELS = (
    f"The frozen embedder was trained on the labelled rows. {_RUNS_HIGH}, or pass the embedder "
    "unfrozen, with memory."
)
_NO_TWINS = "No embedder could be trained on half of the groups: {} " + _RUNS_HIGH + "."


@dataclass
class Extracted:
    """The corpus as the embedder reads it, and as each of its twins does.

    ``half`` says for each row which twin has not seen it, and is -1 where neither has. A student
    can learn all of an embedding that is ``linear_in_words`` of the corpus.
    """

    whole: Batch
    views: dict[str, View]
    halves: list[Batch]
    half: np.ndarray
    twins: list[Twin]
    are_documents: bool = False
    linear_in_words: bool = False
    caveat: str | None = None  # why the halves may have seen a labelled row after all


@dataclass
class Extractor:
    """Builds the sources, under the classifier's parameters."""

    embedder: Any
    pretrained: Any
    memory: Any
    seed: int
    verbose: int

    @property
    def template(self) -> ContrastiveEmbedder:
        if self._is_frozen:
            return self.embedder.estimator
        return ContrastiveEmbedder() if self.embedder is None else self.embedder

    @property
    def settings(self) -> str:
        """A hash of the parameters that shape the embedder. A warm start needs the same ones."""
        given = self.template.get_params()
        incidental = {"memory", "verbose", "device", "callbacks", "checkpoint"}
        shaping = [(name, given[name]) for name in given if name not in incidental]
        return joblib.hash(repr([shaping, self.pretrained]))

    def check_size(self, rows: Rows) -> None:
        """Pixels that no transformer shrinks have a limit."""
        if self.pretrained is None and not hasattr(self.template.preprocessor, "transform"):
            check_pixels(rows)

    @shared_reading()
    def extract(
        self, corpus: Corpus, pairs: SimilarPairs | None, earlier: FewShotModel | None
    ) -> Extracted:
        """A warm start gives the ``earlier`` fit."""
        sources = Sources({PLACE: Place(False), PLACE_IN_WHOLE: Place(True)}, {})
        batch = Batch(corpus.rows, corpus.threads, sources, is_exact=False)
        features = Extracted(batch, {}, [batch, batch], np.full(len(corpus.threads), -1), [])
        rows, graph = corpus.all_rows, None if pairs is None else pairs.graph

        if self.pretrained is not None:
            model = as_transformer(self.pretrained, self.template.device, self.verbose)
            source = fit_source(model, rows, graph, self._column_kinds, self.seed)
            store = VectorStore(source, self.memory)
            sources.named[PRETRAINED], batch.vectors[PRETRAINED] = source, store.vectors(batch.rows)

        # One embedder is enough: beside one of the input, one of pretrained vectors added nothing.
        reads, embedder = self._what_the_embedder_reads(batch), None
        examples = store.vectors(rows) if reads == PRETRAINED and pairs is not None else rows
        if self._is_frozen:
            embedder = self.template
        elif earlier is not None and reads in earlier.predictor.sources.embedders:
            embedder, features.twins = earlier.predictor.sources.embedders[reads], earlier.twins
        elif self._wants_parts(corpus):
            embedder = self._new_embedder(reads).set_params(similarity="parts").fit(rows)
        elif pairs is not None:
            given = pairs if reads == INPUT else linked(examples, pairs.graph, pairs.non_matches)
            embedder = self._new_embedder(reads).fit(given)

        if reads == INPUT or not are_pictures(rows):
            has_warned = embedder is not None and not self._is_frozen and earlier is None
            with collecting() if has_warned else nullcontext():
                self._add_input(batch, rows, graph)
        if embedder is not None:
            sources.embedders[reads], sources.named[LEARNED[reads]] = embedder, Learned(reads)
            features.are_documents = embedder.similarity_ == "parts"
            features.linear_in_words = (
                embedder.best_params_.get("encoder") == "linear"
                and sparse.issparse(batch[reads])
                and not (self._is_frozen or corpus.is_a_sample or features.are_documents)
            )
            self._embed(batch, corpus, features.are_documents)

        features.views = fit_views(batch, corpus.digests, features.are_documents)
        for view in features.views.values():  # once, for the halves and the folds to share
            batch.view(view)
        if embedder is not None and len(corpus.labelled):
            units = _with_loners(rows, graph) if features.are_documents else pairs
            self._cross_fit(features, corpus, units, examples)
        return features

    def _cross_fit(
        self, features: Extracted, corpus: Corpus, units: SimilarPairs | None, examples: Rows
    ) -> None:
        """If the embedder has seen the labelled rows, its twins must score them."""
        batch = features.whole
        ((reads, embedder),) = batch.sources.embedders.items()
        labelled = take(batch.rows if reads == INPUT else batch[reads], corpus.labelled)
        share_seen = embedder.was_trained_on(labelled).mean()
        if self._is_frozen:
            features.caveat = _FROZEN_SAW_LABELS if share_seen > _SEEN_SHARE else None
            return
        if share_seen > 0 and not features.twins:
            try:
                features.twins = train_twins(embedder, units, examples)
            except ValueError as error:  # the whole was enough for an embedder, so the fit stands
                features.caveat = _NO_TWINS.format(error)
        if features.twins:
            features.half = unseen_by(features.twins, corpus.digests, corpus.threads)
            features.halves = [batch.with_embedder({reads: t.embedder}) for t in features.twins]
            for half in features.halves:
                self._embed(half, corpus, features.are_documents)

    def _embed(self, batch: Batch, corpus: Corpus, are_documents: bool) -> None:
        """Documents take long to read, so their embedding is cached, under a sample of itself."""
        name, key = LEARNED[next(iter(batch.sources.embedders))], None
        if are_documents and self.memory is not None:
            some = spread_sample(np.arange(len(corpus.threads)), _PROBE_ROWS)
            probe = Batch(take(batch.rows, some), batch.threads.subset(some), batch.sources)
            key = key_of([probe[name], corpus.digests])
        batch.vectors[name] = cached(self.memory, key, lambda: batch[name])

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.embedder, FrozenEstimator)

    @property
    def _column_kinds(self) -> dict[Any, str]:
        return self.template.column_kinds or {}

    def _wants_parts(self, corpus: Corpus) -> bool:
        """Documents teach more by their parts than by their groups. Given pairs are to be used."""
        if is_auto(self.template.similarity) and not corpus.is_of_pairs:
            return has_parts(corpus.all_rows, self._column_kinds)
        return self.template.similarity == "parts"

    def _what_the_embedder_reads(self, batch: Batch) -> str:
        """Beside a model of pictures, pixels have no say. A frozen embedder reads what it did."""
        has_model = PRETRAINED in batch.sources.named
        if not self._is_frozen:
            return PRETRAINED if has_model and are_pictures(batch.rows) else INPUT
        check_is_fitted(self.template)
        if not has_model or kind_of(batch.rows) == "vectors" or self.template.column_kinds_:
            return INPUT
        has_their_width = getattr(self.template, "n_features_in_", 0) == batch[PRETRAINED].shape[1]
        return PRETRAINED if has_their_width else INPUT

    def _new_embedder(self, reads: str) -> ContrastiveEmbedder:
        given = self.template
        if not (is_auto(given.keep_input) or given.keep_input == 0):
            warnings.warn(
                f"The embedder's keep_input={given.keep_input!r} is not used: the classifier keeps "
                "the input itself, and the labels weigh it.",
                stacklevel=at_the_call(),
            )
        # What was said of pictures does not apply to their vectors.
        reset: dict[str, Any] = {"preprocessor": "auto", "column_kinds": None}
        if given.encoder not in ("auto", "linear", "mlp") or callable(given.augment):
            reset |= {"encoder": "auto", "encoder_params": None, "augment": "auto"}
        names = [
            name for name in reset if reads == PRETRAINED and getattr(given, name) != reset[name]
        ]
        if names:
            warnings.warn(
                f"The embedder's {', '.join(names)} is not used: beside a pretrained model of "
                "pictures, the embedder reads that model's vectors and no pixels.",
                stacklevel=at_the_call(),
            )
        embedder = inner_embedder(given, self.seed, self.memory, self.verbose)
        return embedder.set_params(**{name: reset[name] for name in names})

    def _add_input(self, batch: Batch, rows: Rows, graph: Groups | Edges | None) -> None:
        """Read the rows as the embedder does, but keep whatever the labels may need."""
        given = self.template.preprocessor
        if given is None and kind_of(rows) != "vectors":
            given = "auto"
        request = Request(
            given,
            self.seed,
            layout=(self.template.encoder_params or {}).get("layout"),
            column_kinds=self._column_kinds,
        )
        # Given the graph, a reader leaves out boilerplate, and columns that groups do not share.
        reader = _add_reading(batch, INPUT, rows, replace(request, graph=graph))
        drops_detail = isinstance(reader.step, Table) and reader.step.drops_detail
        if drops_detail or not reader.has_geometry:
            reader = _add_reading(batch, INPUT, rows, replace(request, preprocessor="auto"))
        if reader.drops_boilerplate:
            _add_reading(batch, WHOLE_TEXT, rows, replace(request, preprocessor="words"))


def _add_reading(batch: Batch, name: str, rows: Rows, request: Request) -> Preprocessor:
    reader, features = Preprocessor.fit_transform(rows, request)
    batch.sources.named[name] = Input(reader)
    if rows is batch.rows and reader.has_geometry:
        batch.vectors[name] = reader.as_matrix(features)
    return reader


def _with_loners(rows: Rows, graph: Groups | Edges | None) -> SimilarPairs:
    """The units to deal into halves. Parts are learned from every row, in a group or not."""
    n_rows = rows.shape[0]
    threads = Threads(np.full(n_rows, -1) if graph is None else group_codes(graph, n_rows))
    return linked(rows, Groups(np.argsort(threads.codes, kind="stable"), offsets_of(threads.sizes)))


def fit_source(
    model: Any, rows: Rows, graph: SimilarityGraph | None, column_kinds: dict[Any, str], seed: int
) -> PretrainedVectors:
    columns = _columns_for(model, rows, column_kinds)
    texts = text_of(whole(rows), columns)
    transformer = fit_transformer(model, texts, seed)
    reader = Preprocessor(kind_of(texts), [*texts.shape[1:]], transformer, Unscaled(False, False))
    reader.cleaner = cleaner_for(texts, model, graph)
    return PretrainedVectors(reader, columns)


def _columns_for(model: Any, rows: Rows, column_kinds: dict[Any, str]) -> list[int] | None:
    """A model of text reads a table's text columns. Any other transformer gets all of it."""
    tags = model.__sklearn_tags__().input_tags if hasattr(model, "__sklearn_tags__") else None
    reads_only_text = tags is not None and tags.string and not tags.two_d_array
    if not reads_only_text or kind_of(rows) != "table":
        return None
    if rows.shape[1] == 1:
        return None if isinstance(model, Pretrained) else [0]
    if columns := text_columns(rows, column_kinds):
        return columns
    raise ValueError(
        "pretrained reads the text columns of a table, but X has none. Name one with "
        "embedder=ContrastiveEmbedder(column_kinds={name: 'text'}), or leave pretrained out."
    )


@dataclass
class VectorStore:
    """Finds rows by their hashes: among those that it has encoded, and then in the cache.

    There a model has a series of entries. The first that is free takes the rows that all lack.
    """

    source: PretrainedVectors
    memory: Any
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    blocks: list[Matrix] = field(default_factory=list)

    def vectors(self, rows: Rows) -> Matrix:
        reader = self.source.preprocessor
        rows = reader.cleaned(text_of(rows, self.source.text_columns))
        encode = partial(vectors_of, replace(reader, cleaner=None))
        wanted, first, inverse = np.unique(
            row_digests(rows), return_index=True, return_inverse=True
        )

        def encode_the_rest() -> tuple[np.ndarray, Matrix]:
            is_new = ~np.isin(wanted, self.digests)
            order = np.argsort(first[is_new])
            return wanted[is_new][order], encode(take(rows, first[is_new][order]))

        model = None
        if self.memory is not None and isinstance(reader.transformer, Pretrained):
            model = key_of(reader.transformer)
        elif self.memory is not None:  # it may read a file, so it is also known by what it returns
            model = key_of(
                [reader.transformer, hash_rows(encode(spread_sample(rows, _PROBE_ROWS)))]
            )
        numbers = count()
        while not np.isin(wanted, self.digests).all():
            key = model and key_of([model, next(numbers)])
            digests, vectors = cached(self.memory, key, encode_the_rest)
            is_useful = np.isin(digests, wanted) & ~np.isin(digests, self.digests)
            self.digests = np.concatenate([self.digests, digests[is_useful]])
            self.blocks.append(vectors[np.flatnonzero(is_useful)])

        order = np.argsort(self.digests)
        places = order[np.searchsorted(self.digests, wanted, sorter=order)][inverse]
        if sparse.issparse(self.blocks[0]):
            return sparse.vstack(self.blocks, "csr")[places]
        return np.vstack(self.blocks)[places]
