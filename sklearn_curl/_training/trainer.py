"""One training run: epochs under a schedule, watched on held-out rows."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from .._data.graph import SimilarityGraph
from .._model.model import Hyperparameters
from .._torch.devices import private_generator, to_device
from .._torch.network import Network
from .._utils.progress import show_stage
from .building import (
    build_centres,
    build_objective,
    build_sampler,
    merge_groups,
    mix_parts,
    recipe_for,
)
from .merging import CentreBatch, Centres, Merge
from .net import ContrastiveNet, Target
from .ranking import ValidationResult
from .sampler import Sampler
from .validator import Validator

_WARM_UP_STEPS = 10
_LEAST_GAIN = 0.005  # of the held-out loss, as a share and in bits
LEAST_BITS = 0.015  # a smaller difference between two runs says nothing
_STILL_FALLING = 0.995  # of the last epoch's training loss
_MERGE_PERIODS = 7  # in the longest run; a merge costs a third of an epoch


@dataclass
class Schedule:
    """The rate rises, holds, and falls to zero over the last third of the steps.

    An open-ended schedule holds until the held-out loss stops falling. Training then returns to
    the best weights and cools down, for half as many epochs again, on all groups. So one run both
    finds its length and uses the held-out groups.

    At a high rate the held-out loss stalls and jumps long before a network has finished learning.
    While the training loss falls, a held-out loss within ``slack`` of the best is therefore no
    peak, and the cool-down starts from the latest weights.
    """

    n_epochs: int  # while open-ended, the most that it may come to
    steps_per_epoch: int
    patience: int = 40  # steps
    slack: float = 0.0
    open_ended: bool = False
    constant: bool = False
    cool_from: float | None = None
    best: ValidationResult | None = None
    best_epoch: int = 0
    best_weights: dict[str, Any] | None = None
    learning_until: int = 0  # the last epoch that was the best, or within the slack
    train_loss: float = math.inf

    @property
    def uses_held_out(self) -> bool:
        return self.cool_from is not None

    @property
    def _first_to_cool(self) -> float:
        return self.n_epochs * 2 / 3 if self.cool_from is None else self.cool_from

    def cools(self, epoch: int) -> bool:
        """Whether the rate falls all through this epoch."""
        return not (self.open_ended or self.constant) and epoch >= self._first_to_cool

    def pace(self, epoch: int, step: int, n_steps: int) -> float:
        """The share of the rate at a step of an epoch of ``n_steps``. Both count from 0."""
        if self.constant:
            return 1.0
        warm_up = min(_WARM_UP_STEPS, 1 + self.n_epochs * n_steps // 10)
        rising = (1 + epoch * n_steps + step) / warm_up
        falling = (self.n_epochs - epoch - step / n_steps) / (self.n_epochs - self._first_to_cool)
        return min(1.0, rising, 1.0 if self.open_ended else falling)

    def improves(self, epochs_done: int, validation: ValidationResult, train_loss: float) -> bool:
        """Take note of an epoch's result, and say if its weights are the best so far."""
        is_falling, self.train_loss = train_loss < _STILL_FALLING * self.train_loss, train_loss
        if (best := self.best) is not None:
            if self.slack and is_falling and validation.loss < best.loss * (1 + self.slack):
                self.learning_until = epochs_done
            allowed = best.loss - _LEAST_GAIN * max(1, best.loss)
            if epochs_done * self.steps_per_epoch <= 3 * self.patience:  # so early, a tie counts
                allowed = best.loss + max(LEAST_BITS, validation.error_against(best))
            if validation.loss >= allowed:
                return False
        self.best, self.best_epoch, self.learning_until = validation, epochs_done, epochs_done
        return True

    def has_peaked(self, epochs_done: int) -> bool:
        least = 2 if self.slack else 1
        patience = max(least, self.patience / self.steps_per_epoch, self.learning_until / 4)
        return epochs_done - self.learning_until >= patience or 3 * epochs_done >= 2 * self.n_epochs

    def cool_down(self, epochs_done: int) -> None:
        """Start the last epochs, from the latest weights if they still learn, or else the best."""
        trained = epochs_done if self.learning_until == epochs_done else self.best_epoch
        self.open_ended, self.cool_from, self.best_weights = False, epochs_done, None
        self.n_epochs = epochs_done + math.ceil(trained / 2)


class Diverged(ValueError):
    """The loss or the weights are no longer finite."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Training diverged: the loss or the embedding is not finite. Lower learning_rate, "
            "raise temperature, or scale the input (preprocessor='auto')."
        )


class Trainer:
    """Trains ``network`` in place. Each epoch has its own seed, so a run can resume at any one."""

    def __init__(
        self,
        validator: Validator,
        hyper: Hyperparameters,
        network: Network,
        graph: SimilarityGraph,
        *,
        callbacks: Sequence[Any] = (),
        first_epoch: int = 0,
    ) -> None:
        self.data = data = validator.data
        self.validator, self.hyper, self.network = validator, hyper, network
        self.runtime = runtime = data.runtime
        self.first_epoch, self.has_callbacks = first_epoch, bool(callbacks)
        self.graph, self.merges = graph, False
        self.merged: Merge | None = None
        self.centres: Centres | None = None
        n_steps = len(build_sampler(data, hyper, graph))
        recipe = recipe_for(data, hyper)
        guess = recipe.guess(data.features, graph.n_anchors)
        # The held-out loss of parts peaks while their topics still improve.
        slack = math.inf if data.learns_topics else guess.slack
        self.schedule = Schedule(hyper.max_epochs, n_steps, guess.patience, slack)
        # These two score the last weights that had not seen held-out rows.
        self.validation: ValidationResult | None = None
        self.blends: list[dict[str, float]] = []
        self.net = ContrastiveNet.of(
            network,
            recipe,
            build_objective(data.parameters, hyper),
            hyper.learning_rate,
            callbacks=callbacks,
            processes=runtime.processes,
            device=runtime.device,
            max_epochs=hyper.max_epochs,
            batch_size=hyper.batch_size,
            verbose=int(runtime.verbose),
        )

    def train(
        self,
        *,
        watch: bool = False,
        is_final: bool = False,
        snapshot: dict[str, Any] | None = None,
        save: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        """Run the schedule. With ``watch``, score the encoder on held-out rows after each epoch."""
        net, self.is_final = self.net, is_final
        net.notify("on_train_begin", X=None, y=None)
        if snapshot is not None:
            net.restore(snapshot["net"])
            self.schedule, self.validation = snapshot["schedule"], snapshot["validation"]
            self.blends, self.merged = snapshot["blends"], snapshot["merged"]
            self.centres = build_centres(self.data, self.merged, self._unmerged_sampler())
            if self.centres is not None:
                self.centres.load_state_dict(snapshot["centres"])
        while len(net.history) < self.schedule.n_epochs and not net.stopped:
            self._epoch(watch)
            if save is not None:
                save(self._snapshot())
        if net.stopped and self.schedule.best_weights is not None:
            net.module_.load_state_dict(self.schedule.best_weights)
        net.notify("on_train_end", X=None, y=None)
        self.runtime.processes.copy_leader(net.module_.state_dict().values())
        self._check_finite()
        is_stale = self.has_callbacks or self.validation is None  # callbacks may load other weights
        if watch and not self.schedule.uses_held_out:
            if is_stale:
                self.validation = self.validator.validate(self.network, self.hyper)
            self.blends = self.validator.blends(self.network)

    def _snapshot(self) -> dict[str, Any]:
        scored = {"validation": self.validation, "blends": self.blends}
        merged = {"merged": self.merged, "centres": self.centres and self.centres.state_dict()}
        return {"net": self.net.snapshot(), "schedule": self.schedule, **scored, **merged}

    def _epoch(self, watch: bool) -> None:
        runtime, schedule, net = self.runtime, self.schedule, self.net
        epoch = len(net.history)
        sampler = self._sampler(epoch)
        seed = (runtime.seed, 1 + self.first_epoch + epoch)
        with private_generator(runtime.device, *seed, runtime.processes.rank):
            pace = partial(schedule.pace, epoch, n_steps=len(sampler))
            stage = f"training, epoch {epoch + 1}" if self.is_final else "tuning"
            net.train_epoch(self._batches(sampler, seed, stage), len(sampler), pace)
            if not math.isfinite(net.history[-1, "train_loss"]):
                raise Diverged
            if watch:
                self._watch()
            if self.is_final:
                net.record(chance_loss=self._chance_loss())
            if self.merges:
                net.record(n_groups=len(sampler.graph))
            net.end_epoch()
        net.stopped = runtime.processes.from_leader(lambda: net.stopped)
        if schedule.open_ended and schedule.has_peaked(epoch + 1) and not net.stopped:
            if schedule.learning_until <= epoch:
                net.module_.load_state_dict(schedule.best_weights)
                self.validation = schedule.best
            self.blends = self.validator.blends(self.network)
            schedule.cool_down(epoch + 1)

    def _unmerged_sampler(self) -> Sampler:
        graph = self.data.supervision.graph if self.schedule.uses_held_out else self.graph
        return build_sampler(self.data, self.hyper, graph)

    def _sampler(self, epoch: int) -> Sampler | Centres:
        """Each merge starts again from the given groups, so that it can undo earlier mistakes."""
        schedule, sampler = self.schedule, self._unmerged_sampler()
        if self.data.learns_topics and schedule.cools(epoch) and not self.merges:
            return replace(sampler, graph=mix_parts(self.data, sampler.graph, self.network, epoch))
        period = max(1, round(self.hyper.max_epochs / _MERGE_PERIODS))
        is_due = epoch % period == 0 and not schedule.uses_held_out
        if self.merges and epoch and (is_due or epoch == schedule.cool_from):
            with self.net.precision():
                self.merged = merge_groups(self.data, sampler.graph, self.network)
            self.centres = build_centres(self.data, self.merged, sampler)
        if self.merged is None:
            return sampler
        return self.centres or replace(sampler, graph=self.merged.graph)

    def _batches(
        self, sampler: Sampler | Centres, seed: tuple[int, int], stage: str
    ) -> Iterator[tuple[Any, Target]]:
        runtime = self.runtime
        batches, augment = self.data.batches, self.data.augment(self.hyper)
        dealt: Iterator[tuple[np.ndarray, Any]] = sampler.deal(*seed)
        for step, (rows, structure) in enumerate(dealt, start=1):
            own_rows, counts = runtime.processes.shard(rows, structure.sizes)
            self._n_rows = len(rows)
            self._structure = structure if self.centres else to_device(structure, runtime.device)
            yield batches.cut(own_rows, augment, training=True), Target(self._structure, counts)
            if self.centres:
                self.centres.step(self.net.optimizer_.pace)
            show_stage(stage, step, len(sampler))

    def _chance_loss(self) -> float:
        """The loss of the last batch, had all its rows the same embedding."""
        structure, same = self._structure, partial(torch.ones, device=self.runtime.device)
        if isinstance(structure, CentreBatch):
            structure = structure._replace(centres=same(len(structure.centres), 1))
        with torch.no_grad():
            return float(self.net.criterion_(same(self._n_rows, 1), structure))

    def _watch(self) -> None:
        schedule, net = self.schedule, self.net
        if schedule.uses_held_out:
            net.record(valid_loss=math.nan, valid_score=math.nan, chance_score=math.nan)
            return
        sampler = build_sampler(self.data, self.hyper, self.validator.tasks(self.hyper).graph)
        scored = self.validator.validate(self.network, self.hyper, (net.criterion_, sampler))
        self.validation = scored
        net.record(
            valid_loss=scored.objective, valid_score=scored.score, chance_score=scored.chance_score
        )
        train_loss = net.history[-1, "train_loss"]
        if schedule.open_ended and schedule.improves(len(net.history), scored, train_loss):
            schedule.best_weights = _copied(net.module_.state_dict(), schedule.best_weights)

    def _check_finite(self) -> None:
        batches = self.data.batches
        probe = self.network.embed(batches, np.arange(min(32, batches.features.shape[0])), False)
        sums = [parameter.detach().sum() for parameter in self.network.module.parameters()]
        if not torch.stack([probe.square().sum(), *sums]).isfinite().all():
            raise Diverged


def _copied(state: dict[str, Any], old: dict[str, Any] | None) -> dict[str, Any]:
    """Copy a module's state, into the memory of an old copy if there is one."""
    if old is None:
        return copy.deepcopy(state)
    for name, value in state.items():
        fits = isinstance(value, torch.Tensor) and value.shape == old[name].shape
        old[name] = old[name].copy_(value) if fits else copy.deepcopy(value)
    return old
