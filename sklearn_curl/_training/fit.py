"""A whole fit: tuning, the final training, and the check that training did no harm."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import torch

from .._cache import Archive, Folder
from .._data.graph import SimilarityGraph
from .._data.hashing import SeenRows
from .._data.rows import to_numpy
from .._model.model import FitResult, Hyperparameters, Model
from .._preprocessing.features import usage_of
from .._recipes import network_of
from .._torch.devices import CPU, advice_on_memory, to_tensor
from .._torch.network import Network
from .._utils.rules import is_auto
from .building import build_network, may_merge, recipe_for
from .data import TrainingData
from .distributed import ProcessGroup
from .ranking import ValidationResult
from .trainer import Trainer
from .tuning import as_parameters, is_tuned, record, tune
from .validator import Validator

_LEAST_SIGNAL = 3  # standard errors
_CONTINUED = ("temperature", "learning_rate", "batch_size", "max_epochs")

Trials = list[dict[str, Any]]


class _TorchArchive(Archive):
    """torch's own zip file, whose tensors load on any device."""

    parameter = what = "checkpoint"

    def _dump(self, state: dict[str, Any], file: BinaryIO) -> None:
        torch.save(state, file, pickle_protocol=4)

    def _load(self) -> dict[str, Any]:
        return torch.load(self.path, map_location="cpu", weights_only=False)


class Checkpoint:
    """The latest state of the fit with this key. With no folder or no key, nothing is kept."""

    def __init__(self, folder: Folder | None, key: str | None, processes: ProcessGroup) -> None:
        self.file, self.processes = None, processes
        if folder is not None and key is not None:
            self.file = _TorchArchive(Path(folder).expanduser() / f"fit-{key}.pt")

    def load(self) -> dict[str, Any]:
        return {} if self.file is None else self.processes.from_leader(self._read)

    def _read(self) -> dict[str, Any]:
        assert self.file is not None
        with self.file:
            return self.file.read()

    def save(self, state: dict[str, Any]) -> None:
        if self.file is not None and self.processes.leads:
            with self.file:
                self.file.write(state)


def fit(data: TrainingData, previous: FitResult | None, checkpoint: Checkpoint) -> FitResult:
    """Train from the start or from a ``previous`` fit, resuming where a checkpoint left off."""
    saved = checkpoint.load()
    runtime = data.runtime = replace(data.runtime, seed=saved.get("seed", data.runtime.seed))
    validator = Validator(data)
    with advice_on_memory(runtime.device):
        hyper, trials = saved.get("plan") or _plan(validator, previous)
        plan = {"seed": runtime.seed, "plan": (hyper, trials)}
        if not saved:
            checkpoint.save(plan)

        trainer = _trainer(validator, hyper, previous, data.split.train)
        trainer.merges = may_merge(data, hyper)
        trainer.schedule.open_ended = (
            is_auto(data.parameters.max_epochs) and data.split.can_validate
        )

        def save(snapshot: dict[str, Any]) -> None:
            checkpoint.save({**plan, "run": snapshot})

        trainer.train(
            watch=data.split.held is not None,
            is_final=True,
            snapshot=saved.get("run"),
            save=save if checkpoint.file else None,
        )
        result = _result(trainer, previous, trials, goes_on=data.parameters.warm_start)
        # An untrained encoder finds a part's document by its rare words, which is no better.
        may_harm = data.split.can_validate and data.supervision.parts is None
        if may_harm and trainer.validation is not None:
            result = _unharmed(result, trainer.validation, validator, previous)
    if result.leaks:
        result = _without_scores(result, n_earlier=len(previous.history) if previous else 0)
    return result if data.parameters.warm_start else _quantized(result, data)


def fit_chunk(data: TrainingData, previous: FitResult | None) -> FitResult:
    """Pass once over all the given rows, at a constant rate."""
    validator = Validator(data)
    with advice_on_memory(data.runtime.device):
        hyper, trials = _plan(validator, previous)
        trainer = _trainer(validator, hyper, previous, data.supervision.graph)
        trainer.schedule.n_epochs, trainer.schedule.constant = 1, True
        trainer.train(is_final=True)
    return _result(trainer, previous, trials, goes_on=True)


def _plan(validator: Validator, previous: FitResult | None) -> tuple[Hyperparameters, Trials]:
    if previous is None:
        return tune(validator)
    parameters, hyper = validator.data.parameters, previous.hyper
    given = {name: getattr(parameters, name) for name in _CONTINUED}
    if not callable(parameters.augment):
        given["dropout"] = parameters.augment
    hyper = replace(hyper, max_epochs=max(3, hyper.max_epochs))
    return replace(hyper, **{k: v for k, v in given.items() if not is_auto(v)}), previous.trials


def _start(data: TrainingData, hyper: Hyperparameters, previous: FitResult | None) -> Network:
    if previous is None:
        return build_network(data, hyper)
    network = network_of(previous.model, data.runtime.device, private=True)
    return replace(network, normalize=data.parameters.normalize)


def _trainer(
    validator: Validator, hyper: Hyperparameters, previous: FitResult | None, graph: SimilarityGraph
) -> Trainer:
    data = validator.data
    network, done = _start(data, hyper, previous), len(previous.history) if previous else 0
    callbacks = data.parameters.callbacks
    trainer = Trainer(validator, hyper, network, graph, callbacks=callbacks, first_epoch=done)
    if previous and previous.optimizer:
        optimizer = trainer.net.optimizer_
        state = _map_state(previous.optimizer, lambda array: to_tensor(array.copy()))
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return trainer


def _map_state(state: dict[int, Any], convert: Callable[[Any], Any]) -> dict[int, Any]:
    return {i: {name: convert(part) for name, part in own.items()} for i, own in state.items()}


def _stored(network: Network, data: TrainingData, hyper: Hyperparameters) -> Model:
    network.module.to(CPU).eval().zero_grad()
    encoder = recipe_for(data, hyper).store(network.module, network.arguments)
    return Model(network.preprocessor, encoder, network.n_components, network.normalize)


def _result(
    trainer: Trainer, previous: FitResult | None, trials: Trials, goes_on: bool
) -> FitResult:
    data, network = trainer.data, trainer.network
    history = data.runtime.processes.from_leader(trainer.net.epochs)
    epochs = [{**row, "epoch": trainer.first_epoch + row["epoch"]} for row in history]
    hyper = replace(trainer.hyper, n_components=network.n_components, max_epochs=len(epochs))
    state = trainer.net.optimizer_.state_dict()["state"]
    return FitResult(
        _stored(network, data, hyper),
        hyper,
        as_parameters(hyper, data.parameters, trainer.merged is not None),
        (previous.history if previous else []) + epochs,
        trials,
        trainer.validation.score if trainer.validation else math.nan,
        trainer.blends,
        found_signal=True,
        leaks=trainer.validation is not None and data.split.leaks,
        optimizer=_map_state(state, to_numpy) if goes_on else None,
        seen=(previous.seen if previous else SeenRows([])).with_rows(
            data.supervision.pairs.digests
        ),
    )


def _unharmed(
    result: FitResult, trained: ValidationResult, validator: Validator, previous: FitResult | None
) -> FitResult:
    """Return the untrained encoder instead, if training found no signal or made things worse."""
    data, hyper = validator.data, replace(result.hyper, max_epochs=0)
    if previous is None:
        hyper = _keeping_geometry(hyper, data)
        untrained = validator.untrained(hyper)
    else:
        untrained = validator.validate(_start(data, hyper, previous), hyper)
    found_signal = max(trained.signal, untrained.signal) > _LEAST_SIGNAL
    if previous is None and is_tuned(data, result.hyper):
        trials = result.trials or [record(result.hyper, trained)]
        result = replace(result, trials=[*trials, record(hyper, untrained)])
    # With few held-out groups the two measures can disagree, and then neither shows harm.
    loss_rose = trained.loss > untrained.loss + trained.error_against(untrained)
    if found_signal and (not loss_rose or trained.score > untrained.score):
        return result
    network = _start(data, hyper, previous)
    return replace(
        result,
        blends=validator.blends(network),
        model=_stored(network, data, hyper),
        hyper=hyper,
        best_params=as_parameters(hyper, data.parameters, merged=False),
        validation_score=untrained.score,
        found_signal=found_signal,
        optimizer=None,
    )


def _without_scores(result: FitResult, n_earlier: int) -> FitResult:
    """Held-out rows that were trained on score too high. Their losses still compare settings."""
    epochs = [{**epoch, "valid_score": math.nan} for epoch in result.history[n_earlier:]]
    return replace(
        result,
        validation_score=math.nan,
        history=result.history[:n_earlier] + epochs,
        trials=[{**trial, "score": math.nan} for trial in result.trials],
        blends=[{**blend, "score": math.nan} for blend in result.blends],
    )


def _keeping_geometry(hyper: Hyperparameters, data: TrainingData) -> Hyperparameters:
    """Move towards a wide linear projection, as far as the explicit values allow."""
    parameters = data.parameters
    recipe = next((recipe for recipe in data.recipes if recipe.keeps_geometry), None)
    if recipe is None:
        return hyper
    if is_auto(parameters.n_components):
        hyper = replace(hyper, n_components=recipe.max_components(data.features))
    start = parameters.encoder_params.get("start", "projection")
    return replace(hyper, encoder=recipe.name, start=start)


def _quantized(result: FitResult, data: TrainingData) -> FitResult:
    """Apply ``weight_bits``, if the encoder has a row of weights for each term."""
    table, model = recipe_for(data, result.hyper).table, result.model
    features = data.features
    if table is None or features.kind not in {"sparse", "sequences"}:
        return result
    encoder = model.encoder.quantized(table, data.parameters.weight_bits, usage_of(features))
    best_params = {**result.best_params, "weight_bits": encoder.bits}
    return replace(result, model=replace(model, encoder=encoder), best_params=best_params)
