"""The data of one fit, with the part that is held out. All trials and the final run share it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._data.graph import (
    Groups,
    NonMatches,
    SimilarityGraph,
    components_of,
    membership_of,
    small_components,
)
from .._model.model import Hyperparameters
from .._preprocessing.features import DenseFeatures, Features
from .._preprocessing.preprocessor import Preprocessor, Request
from .._recipes import Recipe, input_for, named_by, recipes_for
from .._torch.batches import Augment, Batches
from .._utils.rules import is_auto
from .distributed import Runtime
from .mirroring import may_mirror
from .parameters import Parameters
from .supervision import Supervision

MIN_HELD_OUT_BLOCKS = 10
_MAX_ROWS = 8192  # more would cost training data and time, and change no decision
NOISE_DROPOUT = 0.2


@dataclass(frozen=True)
class Holdout:
    """The links to train on, and the held-out ones. It ``leaks`` if they could not be parted."""

    given: Supervision
    train: SimilarityGraph
    held: SimilarityGraph | None
    leaks: bool = False

    @classmethod
    def of(cls, given: Supervision, parameters: Parameters, seed: int) -> Self:
        train, held = hold_out(given.graph, parameters, given.labels, seed, given.parts is None)
        if held is None or given.noisy:
            return cls(given, train, held)
        return cls(given, *without_leaks(given.graph, train, held, given.digests, seed))

    @property
    def can_validate(self) -> bool:
        """Whether held-out rows can decide anything. Noisy copies say nothing of the classes."""
        if self.held is None or self.given.noisy:
            return False
        return bool(self.held.block_counts(1).sum() >= MIN_HELD_OUT_BLOCKS)

    def non_matches_for(self, graph: SimilarityGraph) -> NonMatches | None:
        """The non-matches to train on with a graph. Held-out rows take no part until they join."""
        known = self.given.pairs.non_matches
        if known is None or self.held is None or graph is self.given.graph:
            return known
        return None if graph is self.held else known.without(self.held.members)


def hold_out(
    graph: SimilarityGraph,
    parameters: Parameters,
    are_classes: bool,
    seed: int,
    may_divide: bool = True,
) -> tuple[SimilarityGraph, SimilarityGraph | None]:
    """Return the links to train on, and the held-out ones, which are None if too few are there.

    Whole groups are held out. But of a few large groups, or of classes, each is needed in
    training, so a share of each one's rows is held out instead, if groups ``may_divide``.
    """
    rng = np.random.default_rng(seed)
    share = min(parameters.validation_fraction, _MAX_ROWS / graph.n_anchors)
    count = int(share * len(graph) + 1e-9)
    needs_each_group = are_classes or count < MIN_HELD_OUT_BLOCKS
    if isinstance(graph, Groups) and may_divide and needs_each_group:
        parts = graph.split_within(share, rng)
        if len(parts[1]) >= 2 and 2 * parts[1].n_anchors >= share * graph.n_anchors:
            return parts
    count = min(count, len(graph) - (parameters.n_negatives or 1) - 1)
    if count < 2:
        return graph, None
    train, held = graph.split(count, rng)
    return (train, held) if len(held) >= 2 else (graph, None)


def without_leaks(
    graph: SimilarityGraph,
    train: SimilarityGraph,
    held: SimilarityGraph,
    digests: np.ndarray,
    seed: int,
) -> tuple[SimilarityGraph, SimilarityGraph, bool]:
    """Mend a split whose held-out rows have copies in training. Also say if it still leaks."""
    is_seen = np.zeros(len(digests), bool)
    is_seen[held.members] = np.isin(digests[held.members], digests[train.members])
    if not is_seen.any():
        return train, held, False
    fresh = held.fresh(is_seen)
    if len(fresh) >= 2 and 4 * fresh.n_anchors >= held.n_anchors:  # stock phrases, say
        return train, fresh, False
    items = np.unique(digests, return_inverse=True)[1]
    component = components_of(membership_of(graph, items))
    is_held = small_components(component, len(held), np.random.default_rng(seed))
    if is_held.sum() >= max(2, len(held) / 2):  # whole groups occur twice, say
        return graph.subset(np.flatnonzero(~is_held)), graph.subset(np.flatnonzero(is_held)), False
    return train, held, True


@dataclass
class TrainingData:
    """Each part is made when first needed, so a cache hit reads no row.

    A ``fitted`` preprocessor is used as it is.
    """

    supervision: Supervision
    parameters: Parameters
    runtime: Runtime
    fitted: Preprocessor | None = None
    compares_blends: bool = True  # of the embedding with the input, to resolve keep_input

    @cached_property
    def _preprocessed(self) -> tuple[Preprocessor, Features]:
        given, parameters = self.supervision, self.parameters
        if self.fitted is not None:
            return self.fitted, given.features(self.fitted)
        preprocessor = parameters.preprocessor
        if is_auto(preprocessor):
            preprocessor = named_by(parameters.encoder)[0].default_preprocessor()
        request = Request(
            preprocessor,
            self.runtime.seed,
            input_for(parameters.encoder),
            parameters.encoder_params.get("layout"),
            parameters.column_kinds,
            graph=given.graph if given.similarity in {"given", "y"} else None,
            are_parts=given.parts is not None,
        )
        return Preprocessor.fit_transform(given.examples(preprocessor), request)

    @property
    def preprocessor(self) -> Preprocessor:
        return self._preprocessed[0]

    @property
    def features(self) -> Features:
        return self._preprocessed[1]

    @cached_property
    def batches(self) -> Batches:
        dense = not all(recipe.reads_sparse for recipe in named_by(self.parameters.encoder))
        batches = Batches(self.features, self.runtime.device, dense=dense)
        batches.keep_on_device()
        return batches

    @cached_property
    def split(self) -> Holdout:
        return Holdout.of(self.supervision, self.parameters, self.runtime.seed)

    @cached_property
    def may_mirror(self) -> bool:
        """Whether the groups of pictures share nothing that a mirror would erase."""
        assert isinstance(self.features, DenseFeatures)
        return self.supervision.noisy or may_mirror(self.features, self.supervision.graph)

    @property
    def recipes(self) -> list[Recipe]:
        """The recipes that suit the rows and the parameters, the likeliest first."""
        return recipes_for(self.parameters.encoder, self.parameters.encoder_params, self.features)

    @property
    def learns_topics(self) -> bool:
        """Whether a linear encoder of terms learns from parts, for which rules set everything."""
        is_table_of_terms = self.features.kind == "sparse" and self.recipes[0].keeps_geometry
        return is_table_of_terms and self.supervision.parts is not None

    def augment(self, hyper: Hyperparameters) -> Augment:
        return augmentation(self.parameters, hyper, self.supervision.noisy)


def augmentation(parameters: Parameters, hyper: Hyperparameters, noisy: bool) -> Augment:
    """What corrupts a batch. Copies of one row must be corrupted, or they would be equal."""
    if callable(parameters.augment):
        return parameters.augment
    return (hyper.dropout or NOISE_DROPOUT) if noisy else hyper.dropout
