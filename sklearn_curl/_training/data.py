"""The data of one fit, prepared once for all its trials and its final training."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.graph import SimilarityGraph, some_pairs
from .._data.non_matches import NonMatches
from .._data.rows import to_numpy
from .._model.result import Hyperparameters
from .._preprocessing.features import Features, subset
from .._preprocessing.preprocessor import Preprocessor, Request
from .._recipes.base import Recipe
from .._recipes.registry import input_for, named_by, recipes_for
from .._torch.augment import Augment
from .._torch.batches import Batches
from .._torch.network import Network
from .._utils.rules import is_auto
from .blends import compare_blends
from .holdout import MIN_BLOCKS_TO_JUDGE, hold_out, without_leaks
from .merging import Merge, merge
from .objective import Objective
from .parameters import Parameters
from .runtime import Runtime
from .sampler import Sampler
from .supervision import Supervision
from .validation import ValidationResult, Validator

NOISE_DROPOUT = 0.2


@dataclass
class View:
    """The rows under one preprocessor."""

    preprocessor: Preprocessor
    batches: Batches
    validator: Validator | None = None

    @property
    def features(self) -> Features:
        return self.batches.features


class TrainingData:
    """The features and the held-out split. A ``fitted`` preprocessor is used as it is."""

    def __init__(
        self,
        supervision: Supervision,
        parameters: Parameters,
        runtime: Runtime,
        fitted: Preprocessor | None = None,
    ) -> None:
        self.supervision, self.parameters, self.runtime = supervision, parameters, runtime
        self._fitted = fitted
        self._views: dict[str | None, View] = {}
        self.untrained: dict[tuple[object, ...], ValidationResult] = {}  # see `judge_untrained`

    @cached_property
    def _split(self) -> tuple[SimilarityGraph, SimilarityGraph | None, bool]:
        given, seed = self.supervision, self.runtime.seed
        train, held = hold_out(given.graph, self.parameters, given.labels, seed)
        if held is None or given.noisy:
            return train, held, False
        return without_leaks(given.graph, train, held, given.pairs._digests, seed)

    @property
    def split(self) -> tuple[SimilarityGraph, SimilarityGraph | None]:
        """The graph to train on, and the held-out one."""
        return self._split[:2]

    @property
    def leaks(self) -> bool:
        """Whether the held-out rows could not be kept apart from the training rows."""
        return self._split[2]

    def non_matches_for(self, graph: SimilarityGraph) -> NonMatches | None:
        """The non-matches to train on with a graph. Held-out rows take no part until they join."""
        known, held = self.supervision.pairs._non_matches, self.split[1]
        if known is None or held is None or graph is self.supervision.graph:
            return known
        return None if graph is held else known.without(held.members)

    @property
    def can_judge(self) -> bool:
        """Whether held-out rows can decide anything. Noisy copies say nothing of the classes."""
        held = self.split[1]
        enough = held is not None and held.block_counts(1).sum() >= MIN_BLOCKS_TO_JUDGE
        return bool(enough) and not self.supervision.noisy

    def view(self, text: str | None) -> View:
        """The rows under one choice of text preprocessor."""
        if text not in self._views:
            preprocessor, features = self._read(text)
            dense = not all(recipe.reads_sparse for recipe in named_by(self.parameters.encoder))
            batches = Batches(features, self.runtime.device, dense=dense)
            batches.keep_on_device()
            self._views[text] = View(preprocessor, batches)
        return self._views[text]

    def _read(self, text: str | None) -> tuple[Preprocessor, Features]:
        rows, parameters = self.supervision.rows, self.parameters
        if self._fitted is not None:
            return self._fitted, self._fitted.read(self._fitted.conform(rows))
        preprocessor = parameters.preprocessor
        if is_auto(preprocessor):
            preprocessor = named_by(parameters.encoder)[0].default_preprocessor()
        request = Request(
            (text or preprocessor) if isinstance(preprocessor, str) else preprocessor,
            self.runtime.seed,
            input_for(parameters.encoder),
            parameters.encoder_params.get("layout"),
            parameters.column_kinds,
            None if self.supervision.noisy else some_pairs(self.supervision.graph, 2000),
        )
        return Preprocessor.fit_read(rows, request)

    def recipes(self, text: str | None) -> list[Recipe]:
        """The recipes that suit the rows and the parameters, the likeliest first."""
        parameters = self.parameters
        return recipes_for(parameters.encoder, parameters.encoder_params, self.view(text).features)

    def validator(self, hyper: Hyperparameters) -> Validator:
        view, held = self.view(hyper.text), self.split[1]
        assert held is not None
        if view.validator is None:
            corruption = self.augment(hyper) if self.supervision.noisy else None
            view.validator = Validator(view.batches, held, corruption)
        return view.validator

    def judge(
        self,
        network: Network,
        hyper: Hyperparameters,
        training: tuple[Objective, Sampler] | None = None,
    ) -> ValidationResult:
        validator = self.validator(hyper)
        return self.runtime.processes.from_leader(lambda: validator.judge(network, None, training))

    def compare_blends(self, network: Network, hyper: Hyperparameters) -> list[dict[str, float]]:
        """Judge each blend of the embedding with the input, if held-out rows can."""
        view, held = self.view(hyper.text), self.split[1]
        if held is None or not self.can_judge or not view.preprocessor.has_geometry:
            return []
        graph, digests = self.supervision.graph, self.supervision.pairs._digests
        return self.runtime.processes.from_leader(
            lambda: compare_blends(network, view.batches, graph, held, digests)
        )

    def merge(
        self, graph: SimilarityGraph, network: Network, hyper: Hyperparameters
    ) -> Merge | None:
        """Join the groups that the network takes for one class. "auto" wants the input to agree."""
        view, groups = self.view(hyper.text), graph.as_groups()
        assert groups is not None

        def embed(rows: np.ndarray) -> np.ndarray:
            return to_numpy(network.embed(view.batches, rows, normalize=True))

        def read(rows: np.ndarray) -> Any:
            return view.preprocessor.as_matrix(subset(view.features, rows))

        check = read if is_auto(self.parameters.merge_groups) else None
        least = 1 + (self.parameters.n_negatives or 1)
        return self.runtime.processes.from_leader(lambda: merge(groups, embed, check, least))

    def augment(self, hyper: Hyperparameters) -> Augment:
        return augmentation(self.parameters, hyper, self.supervision.noisy)


def augmentation(parameters: Parameters, hyper: Hyperparameters, noisy: bool) -> Augment:
    """What corrupts a batch. Copies of one row must be corrupted, or they would be equal."""
    if callable(parameters.augment):
        return parameters.augment
    return (hyper.dropout or NOISE_DROPOUT) if noisy else hyper.dropout
