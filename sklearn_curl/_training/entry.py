"""What the embedder calls to train and to score. Importing it loads torch and skorch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .._cache.keys import Unkeyable, fingerprint, key_of
from .._cache.storage import cached
from .._data.graph import Edges, Groups
from .._data.rows import Rows
from .._model.encoder import OWN
from .._model.format import FORMAT, pack, unpack
from .._model.result import FitResult
from .._preprocessing.features import Features, hash_features
from .._recipes.registry import network_of
from .._torch.devices import find_device
from .._utils.rules import is_auto
from .fit import fit, fit_chunk
from .inputs.continuing import check_unchanged
from .inputs.data import TrainingData, augmentation
from .inputs.parameters import Parameters
from .inputs.supervision import Supervision
from .judging.keep_input import resolve, with_kept_input
from .judging.validation import Validator
from .processes.checkpoint import Checkpoint
from .processes.runtime import Runtime
from .tuning.guesses import check_blocks


def prepare(
    embedder: Any, parameters: Parameters, supervision: Supervision, previous: FitResult | None
) -> TrainingData:
    check_blocks(parameters, supervision.graph)
    if previous is not None:
        check_unchanged(embedder._structure, parameters, previous)
    runtime = Runtime.start(embedder.device, embedder.random_state, embedder.verbose)
    fitted = None if previous is None else previous.model.preprocessor
    if previous is not None and previous.model.encoder.name == OWN and is_auto(parameters.encoder):
        parameters = replace(parameters, encoder=previous.model.encoder.module)
    # One cached training serves every keep_input.
    compares = is_auto(embedder.keep_input) or embedder.memory is not None
    return TrainingData(supervision, parameters, runtime, fitted, compares)


def train(embedder: Any, data: TrainingData, previous: FitResult | None) -> FitResult:
    """Fit, through the embedder's cache and checkpoints."""
    processes, key = data.runtime.processes, None
    _check_same(data)
    if embedder.memory is not None or embedder.checkpoint is not None:
        start = [
            embedder.random_state is not None and data.runtime.seed,
            previous and _state_of(previous),
        ]
        key = processes.from_leader(
            lambda: key_of([_given(data), _keyed(data.parameters, data), start])
        )

    def run() -> FitResult:
        return fit(data, previous, Checkpoint(embedder.checkpoint, key, processes))

    result = run() if embedder.memory is None else _cached_fit(embedder.memory, key, run, data)
    return with_kept_input(
        result, resolve(embedder.keep_input, result, data, previous, False), data
    )


@dataclass
class Training:
    """A fitted embedder with its data, so that the training can be repeated on some links."""

    embedder: Any
    data: TrainingData

    @property
    def features(self) -> Features | None:
        """Those of all rows, unless the cache spared reading them."""
        return self.data.features if "reading" in vars(self.data) else None

    def can_repeat(self, graph: Groups | Edges) -> bool:
        if len(graph) < 2:
            return False
        try:
            check_blocks(self._parameters(), graph)
        except ValueError:
            return False
        return True

    def repeat_on(self, graph: Groups | Edges) -> Any:
        """Give an embedder with the same settings and features that has seen only these links."""
        data, given, parameters = self.data, self.data.supervision, self._parameters()
        processes, non_matches = data.runtime.processes, given.pairs._non_matches
        if given.noisy:  # it has seen no link
            return self.embedder
        if non_matches is not None:
            non_matches = non_matches.without(np.setdiff1d(given.graph.members, graph.members))
        part = replace(given, pairs=given.pairs._with_links(graph, non_matches), graph=graph)

        def run() -> FitResult:
            own = TrainingData(part, parameters, data.runtime)
            own.reading = data.reading
            return fit(own, None, Checkpoint(None, None, processes))

        key = None
        if self.embedder.memory is not None:
            content = [_given(data), _keyed(parameters, data), data.runtime.seed, graph.arrays()]
            key = processes.from_leader(lambda: key_of(content))
        twin = clone(self.embedder)
        twin._keep(_cached_fit(self.embedder.memory, key, run, data))
        return twin

    def _parameters(self) -> Parameters:
        """With no held-out rows, nothing is tuned or watched. Rounding would only take time."""
        parameters = self.data.parameters
        chosen = {k: v for k, v in self.embedder.best_params_.items() if k in vars(parameters)}
        chosen.update(validation_fraction=0, callbacks=[], weight_bits=32, warm_start=False)
        return replace(parameters, **chosen)


def train_on_chunk(embedder: Any, data: TrainingData, previous: FitResult | None) -> FitResult:
    _check_same(data)
    result = fit_chunk(data, previous)
    return with_kept_input(result, resolve(embedder.keep_input, result, data, previous, True), data)


def _reads_with_the_users_code(data: TrainingData) -> bool:
    given = data.parameters.preprocessor
    return hasattr(given, "transform") and not hasattr(given, "_cache_key")


def _keyed(parameters: Parameters, data: TrainingData) -> dict[str, Any]:
    """A user's preprocessor may read anything, so it is known by what it returns."""
    if not _reads_with_the_users_code(data):
        return vars(parameters)
    return vars(parameters) | {"preprocessor": hash_features(data.features)}


def _cached_fit(
    memory: Any, key: str | None, run: Callable[[], FitResult], data: TrainingData
) -> FitResult:
    """An entry holds no preprocessor of the user's: the one that was just fitted serves."""

    def reading_with(preprocessor: Any, result: FitResult) -> FitResult:
        if not _reads_with_the_users_code(data):
            return result
        return replace(result, model=replace(result.model, preprocessor=preprocessor))

    record = cached(memory, key, lambda: pack(reading_with(None, run())), data.runtime.processes)
    own = data.preprocessor if _reads_with_the_users_code(data) else None
    return reading_with(own, unpack(record))


def _state_of(previous: FitResult) -> object:
    """What of an earlier fit shapes the training that goes on from it."""
    return pack(replace(previous, model=replace(previous.model, kept=None), best_params={}))


def _given(data: TrainingData) -> list[Any]:
    """The data of a fit, and where it runs."""
    given, runtime = data.supervision, data.runtime
    where = [runtime.device.type, runtime.processes.size]
    return [
        FORMAT,
        given.pairs._fingerprint,
        given.noisy,
        given.labels,
        data.compares_blends,
        where,
    ]


def _check_same(data: TrainingData) -> None:
    """Compare the processes' data and parameters, as far as can be. Callbacks may differ."""
    if data.runtime.processes.size > 1:
        try:
            parameters = fingerprint(vars(replace(data.parameters, callbacks=[])))
        except Unkeyable:
            parameters = ""
        data.runtime.processes.check_same(fingerprint([_given(data), parameters]))


def score(
    result: FitResult,
    parameters: Parameters,
    supervision: Supervision,
    rows: Rows,
    device: Any,
    weights: Any,
) -> float:
    """The mean reciprocal rank of partners among the supervision's ``rows``."""
    network = network_of(result.model, find_device(device, or_cpu=True))
    batches = network.batches(network.preprocessor.read(rows))
    corruption = augmentation(parameters, result.hyper, True) if supervision.noisy else None
    return (
        Validator(batches, supervision.graph, corruption, result.model.kept)
        .judge(network, weights)
        .score
    )
