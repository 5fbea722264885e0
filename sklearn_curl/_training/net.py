"""The skorch net that runs the steps and the user's callbacks: all contact with skorch."""

import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import (
    BatchScoring,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    LRScheduler,
    MlflowLogger,
    NeptuneLogger,
    SacredLogger,
    TensorBoard,
    TrainEndCheckpoint,
    WandbLogger,
)
from skorch.history import History
from torch import Tensor, nn

from .._data.rows import as_rows
from .._recipes import Recipe
from .._torch.devices import computes_in_bfloat16
from .._torch.network import Network, encode
from .._utils.callbacks import copy_callbacks
from ..encoders import LinearEncoder
from ..encoders._sparse import SparseBatch, row_gradient
from .distributed import ProcessGroup
from .merging import CentreBatch
from .objective import Objective
from .optimizer import HybridOptimizer
from .sampler import BatchStructure

_WRITERS = (
    Checkpoint,
    TrainEndCheckpoint,
    TensorBoard,
    WandbLogger,
    MlflowLogger,
    NeptuneLogger,
    SacredLogger,
)


class Target(NamedTuple):
    """What stands in a batch where skorch has ``y``."""

    structure: BatchStructure | CentreBatch
    counts: list[int]  # of the rows that each process encodes


class ContrastiveNet(NeuralNet):
    """A `NeuralNet` that is driven an epoch at a time, with whole batches.

    skorch's own loop would wait for the device at each step, keep a record of every batch, and
    swallow Ctrl-C. Callbacks may use ``net.transform(X)`` and ``net.temperature``.
    """

    network: Network
    recipe: Recipe
    processes: ProcessGroup
    stopped = False

    @classmethod
    def of(
        cls,
        network: Network,
        recipe: Recipe,
        objective: Objective,
        learning_rate: float,
        *,
        callbacks: Iterable[Any],
        processes: ProcessGroup,
        **parameters: Any,
    ) -> "ContrastiveNet":
        callbacks = [c for c in callbacks if _runs_here(c, processes.leads)]
        net = cls(
            network.module,
            objective,
            HybridOptimizer,
            learning_rate,
            optimizer__weight_decay=recipe.weight_decay,
            optimizer__muon=recipe.muon,
            callbacks=copy_callbacks(callbacks),
            train_split=None,
            **parameters,
        ).initialize()
        net.network, net.recipe, net.processes = network, recipe, processes
        return net

    def get_default_callbacks(self) -> list[Any]:
        return []

    @property
    def temperature(self) -> float:
        return self.criterion_.temperature

    def transform(self, X: Any) -> np.ndarray:
        """Embed raw rows with the current weights."""
        was_training = self.module_.training
        try:
            return self.network.transform(self.network.preprocessor.conform(as_rows(X)))
        finally:
            self.module_.train(was_training)

    def notify(self, method_name: str, **arguments: Any) -> None:
        """Call the callbacks. torch cannot clip a sparse gradient, but it can clip its values."""
        getattr(self, method_name)(self, **arguments)
        for _, callback in self.callbacks_:
            given = arguments
            if method_name == "on_grad_computed" and isinstance(callback, GradientNormClipping):
                given = {**given, "named_parameters": _touched(given["named_parameters"])}
            getattr(callback, method_name)(self, **given)

    def train_step_single(self, batch: tuple[Any, Target], **fit_params: Any) -> dict[str, Tensor]:
        inputs, target = batch
        if isinstance(inputs, SparseBatch) and self._needs_no_gradient:
            inputs = inputs._replace(step=self.optimizer_.early_step())
        with self.precision():
            raw = encode(self.module_, inputs)
        loss = self.criterion_(self.processes.gather(raw, target.counts), target.structure)
        loss.backward()
        if isinstance(inputs, SparseBatch):
            _mark_rows_distinct(self.module_)
        self.processes.sum_gradients(self.module_)
        return {"loss": loss.detach(), "y_pred": raw.detach()}

    @property
    def _needs_no_gradient(self) -> bool:
        """If nothing else reads the gradient, a CPU saves the time to write and read it."""
        is_alone = not self.callbacks_ and self.processes.size == 1
        return is_alone and self.device.type == "cpu" and type(self.module_) is LinearEncoder

    def precision(self) -> AbstractContextManager[Any]:
        """bfloat16 needs no loss scaling. It pays for convolutions; the loss stays in float32."""
        if self.recipe.bfloat16 and computes_in_bfloat16(self.device):
            return torch.autocast(self.device.type, torch.bfloat16)
        return nullcontext()

    def train_epoch(
        self, batches: Iterable[tuple[Any, Target]], n_steps: int, pace: Callable[[int], float]
    ) -> None:
        """Take a step for each batch, and record the epoch's mean loss."""
        start = time.perf_counter()
        scheduled = any(isinstance(callback, LRScheduler) for _, callback in self.callbacks_)
        rows = range(n_steps * self.batch_size)  # from its length ProgressBar finds the steps
        self.notify("on_epoch_begin", dataset_train=rows, dataset_valid=None)
        self._set_training(True)
        losses = []
        for number, batch in enumerate(batches):
            self.optimizer_.pace = 1.0 if scheduled else pace(number)
            self.notify("on_batch_begin", batch=batch, training=True)
            step = self.train_step(batch)
            loss = step["loss"]
            losses.append(loss)
            self.history.record_batch("train_loss", loss.item() if loss.is_cpu else loss)
            self.history.record_batch("train_batch_size", sum(batch[1].counts))
            self.notify("on_batch_end", batch=batch, training=True, **step)
        self.optimizer_.zero_grad()
        self.processes.copy_leader(self.module_.buffers())
        values = torch.stack(losses).tolist()  # the one wait for the device
        for record, value in zip(self.history[-1]["batches"], values, strict=True):
            record["train_loss"] = value
        self.record(train_loss=float(np.mean(values)), train_batch_count=len(values))
        self.record(dur=time.perf_counter() - start)

    def record(self, **values: float) -> None:
        for name, value in values.items():
            self.history.record(name, value)
            if name in {"train_loss", "valid_loss"}:  # skorch's Checkpoint watches these flags
                earlier = [row[name] for row in self.history[:-1]]
                self.history.record(
                    f"{name}_best", value < np.fmin.reduce([np.inf, *earlier]).item()
                )

    def end_epoch(self) -> None:
        """Run the callbacks. `EarlyStopping` raises what Ctrl-C does, and only it is caught."""
        for _, callback in self.callbacks_:
            if isinstance(callback, EarlyStopping) and self._has_no_value(callback.monitor):
                continue
            try:
                callback.on_epoch_end(self, dataset_train=None, dataset_valid=None)
            except KeyboardInterrupt:
                if not (
                    isinstance(callback, EarlyStopping) and callback.misses_ >= callback.patience
                ):
                    raise
                self.stopped = True
            except KeyError as error:
                if "valid_" not in str(error) or "valid_loss" in self.history[-1]:
                    raise
                raise ValueError(
                    f"{type(callback).__name__} monitors held-out groups, but there are none. "
                    "Raise validation_fraction, give more groups, or set monitor='train_loss'."
                ) from error
        if len(self.history) > 1:  # skorch's Checkpoint reads the last batch of any epoch
            del self.history[-2]["batches"][:-1]

    def _has_no_value(self, monitor: str) -> bool:
        """The held-out values are NaN once those groups are trained on, which is no setback."""
        return monitor.startswith("valid_") and math.isnan(self.history[-1].get(monitor, 0))

    def epochs(self) -> list[dict[str, Any]]:
        """The history, without its records of batches."""
        return [{key: row[key] for key in row if key != "batches"} for row in self.history]

    def snapshot(self) -> dict[str, Any]:
        """All that changes in training, for a checkpoint."""
        return {
            "module": self.module_.state_dict(),
            "criterion": self.criterion_.state_dict(),
            "optimizer": self.optimizer_.state_dict(),
            "history": self.history.to_list(),
            "stopped": self.stopped,
            "callbacks": {name: _callback_state(callback) for name, callback in self.callbacks_},
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Go on from a snapshot. Call it after ``on_train_begin``, which resets the callbacks."""
        for name in ("module", "criterion", "optimizer"):
            getattr(self, f"{name}_").load_state_dict(snapshot[name])
        self.history, self.stopped = History(snapshot["history"]), snapshot["stopped"]
        for name, callback in self.callbacks_:
            for attribute, value in snapshot["callbacks"].get(name, {}).items():
                if _has_state(getattr(callback, attribute, None)):
                    getattr(callback, attribute).load_state_dict(value)
                else:
                    setattr(callback, attribute, value)


def _mark_rows_distinct(module: nn.Module) -> None:
    """Autograd forgets it, and to find out again takes a sort, a copy and a wait for the device."""
    for parameter in module.parameters():
        if (gradient := parameter.grad) is not None and gradient.is_sparse:
            parameter.grad = row_gradient(
                gradient._indices()[0], gradient._values(), gradient.shape
            )


def _touched(named_parameters: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
    """Replace each parameter that has a sparse gradient by a stand-in that shares its values."""
    for name, parameter in named_parameters:
        if parameter.grad is not None and parameter.grad.is_sparse:
            parameter.grad = parameter.grad.coalesce()
            values = parameter.grad.values()
            parameter = values.detach()
            parameter.grad = values
        yield name, parameter


def _runs_here(callback: Any, leads: bool) -> bool:
    """Only the leading process writes. A scorer of skorch's would find no data set to score."""
    callback = callback[1] if isinstance(callback, tuple) else callback
    if type(callback) is EpochScoring or (type(callback) is BatchScoring and not callback.on_train):
        warnings.warn(
            f"{type(callback).__name__} is left out, since it needs a data set with labels. Record "
            "your score in a Callback's on_epoch_end, where net.transform(X) embeds rows.",
            stacklevel=2,
        )
        return False
    return leads or not isinstance(callback, _WRITERS)


def _has_state(value: Any) -> bool:
    return isinstance(value, torch.optim.lr_scheduler.LRScheduler | nn.Module)


def _callback_state(callback: Any) -> dict[str, Any]:
    """The plain values, weights and schedulers among a callback's fitted attributes."""
    plain = int | float | str | list | dict | np.ndarray | np.generic | Tensor
    return {
        name: value.state_dict() if _has_state(value) else value
        for name, value in vars(callback).items()
        if name.endswith("_") and (_has_state(value) or isinstance(value, plain))
    }
