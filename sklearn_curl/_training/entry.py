"""What the embedder calls to train and to score. Importing it loads torch and skorch."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .._cache import Unkeyable, cached, fingerprint, key_of
from .._model.format import FORMAT, pack, unpack
from .._model.model import OWN, FitResult
from .._preprocessing.features import hash_features
from .._recipes import network_of
from .._torch.devices import find_device
from .._utils.progress import progress_bar
from .._utils.rules import is_auto
from .data import TrainingData, augmentation
from .distributed import Runtime
from .fit import Checkpoint, fit, fit_chunk
from .keep_input import resolve, with_kept_input
from .parameters import Parameters, check_unchanged
from .ranking import RankingTasks
from .supervision import Supervision
from .tuning import check_blocks


def prepare(
    embedder: Any,
    parameters: Parameters,
    supervision: Supervision,
    previous: FitResult | None,
    structure: dict[str, Any],
) -> TrainingData:
    """``structure`` has the parameters that built the ``previous`` model."""
    check_blocks(parameters, supervision.graph)
    if previous is not None:
        check_unchanged(structure, parameters, previous)
    runtime = Runtime.start(embedder.device, embedder.random_state, embedder.verbose)
    fitted = None if previous is None else previous.model.preprocessor
    if previous is not None and previous.model.encoder.name == OWN and is_auto(parameters.encoder):
        parameters = replace(parameters, encoder=previous.model.encoder.module)
    # One cached training serves every keep_input.
    compares = is_auto(embedder.keep_input) or embedder.memory is not None
    compares &= supervision.parts is None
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

    with progress_bar(data.runtime.verbose, "preprocessing"):
        result = run() if embedder.memory is None else _cached_fit(embedder.memory, key, run, data)
    return with_kept_input(
        result, resolve(embedder.keep_input, result, data, previous, False), data
    )


def train_on_chunk(embedder: Any, data: TrainingData, previous: FitResult | None) -> FitResult:
    _check_same(data)
    with progress_bar(data.runtime.verbose, "preprocessing"):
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
        given.pairs.fingerprint,
        given.similarity,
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
    device: Any,
    weights: Any,
) -> float:
    """The mean reciprocal rank of partners among the supervision's examples."""
    network = network_of(result.model, find_device(device, or_cpu=True))
    batches = network.batches(supervision.features(network.preprocessor))
    if weights is not None and supervision.parts is not None:
        weights = weights[supervision.parts.owners]
    corruption = augmentation(parameters, result.hyper, True) if supervision.noisy else None
    return (
        RankingTasks(batches, supervision.graph, corruption, result.model.kept)
        .evaluate(network, weights)
        .score
    )
