"""One training run: epochs under a schedule, watched on held-out rows."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from .._data.graph import SimilarityGraph
from .._model.result import Hyperparameters
from .._torch.devices import to_device
from .._torch.network import Network
from .._torch.seeding import private_generator
from .data import TrainingData
from .net import ContrastiveNet, Target
from .parts import build_objective, build_sampler, recipe_for
from .sampler import Sampler
from .schedule import Schedule
from .validation import ValidationResult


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
        data: TrainingData,
        hyper: Hyperparameters,
        network: Network,
        graph: SimilarityGraph,
        *,
        callbacks: Sequence[Any] = (),
        first_epoch: int = 0,
    ) -> None:
        self.data, self.hyper, self.network = data, hyper, network
        self.runtime = runtime = data.runtime
        self.first_epoch, self.has_callbacks = first_epoch, bool(callbacks)
        self.sampler = build_sampler(data, hyper, graph)
        self.schedule = Schedule(hyper.max_epochs, len(self.sampler))
        self.validation: ValidationResult | None = (
            None  # of the last weights that had not seen held-out rows
        )
        self.blends: list[dict[str, float]] = []  # of the same weights
        self.net = ContrastiveNet.of(
            network,
            recipe_for(data, hyper),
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
        """Run the schedule. With ``watch``, judge the encoder on held-out rows after each epoch."""
        net, self.is_final = self.net, is_final
        net.notify("on_train_begin", X=None, y=None)
        if snapshot is not None:
            net.restore(snapshot["net"])
            self.schedule, self.validation = snapshot["schedule"], snapshot["validation"]
            self.blends = snapshot["blends"]
        with tqdm(
            desc="training", unit="step", disable=not (is_final and self.runtime.verbose)
        ) as bar:
            while len(net.history) < self.schedule.n_epochs and not net.stopped:
                self._epoch(watch, bar)
                if save is not None:
                    save(self._snapshot())
        if net.stopped and self.schedule.best_weights is not None:
            net.module_.load_state_dict(self.schedule.best_weights)
        net.notify("on_train_end", X=None, y=None)
        self.runtime.processes.copy_leader(net.module_.state_dict().values())
        self._check_finite()
        unjudged = self.has_callbacks or self.validation is None  # callbacks may load other weights
        if watch and not self.schedule.uses_held_out:
            if unjudged:
                self.validation = self.data.judge(self.network, self.hyper)
            self.blends = self.data.compare_blends(self.network, self.hyper)

    def _snapshot(self) -> dict[str, Any]:
        judged = {"validation": self.validation, "blends": self.blends}
        return {"net": self.net.snapshot(), "schedule": self.schedule, **judged}

    def _epoch(self, watch: bool, bar: tqdm) -> None:
        runtime, schedule, net = self.runtime, self.schedule, self.net
        epoch, sampler = len(net.history), self.sampler
        if schedule.uses_held_out:
            sampler = build_sampler(self.data, self.hyper, self.data.supervision.graph)
        bar.total = (
            None if schedule.open_ended else bar.n + (schedule.n_epochs - epoch) * len(sampler)
        )
        seed = (runtime.seed, 1 + self.first_epoch + epoch)
        with private_generator(runtime.device, *seed, runtime.processes.rank):
            pace = partial(schedule.pace, epoch, n_steps=len(sampler))
            net.train_epoch(self._batches(sampler, seed, bar), len(sampler), pace)
            if not math.isfinite(net.history[-1, "train_loss"]):
                raise Diverged
            if watch:
                self._watch()
            bar.set_postfix(epoch=epoch + 1, loss=net.history[-1, "train_loss"], refresh=False)
            if self.is_final:
                net.record(chance_loss=self._chance_loss())
            net.end_epoch()
        net.stopped = runtime.processes.from_leader(lambda: net.stopped)
        if schedule.open_ended and schedule.has_peaked(epoch + 1) and not net.stopped:
            net.module_.load_state_dict(schedule.best_weights)
            self.validation = schedule.best
            self.blends = self.data.compare_blends(self.network, self.hyper)
            schedule.cool_down(epoch + 1)

    def _batches(
        self, sampler: Sampler, seed: tuple[int, int], bar: tqdm
    ) -> Iterator[tuple[Any, Target]]:
        runtime = self.runtime
        batches, augment = self.data.view(self.hyper.text).batches, self.data.augment(self.hyper)
        for rows, structure in sampler.deal(*seed):
            own_rows, counts = runtime.processes.shard(rows, structure.sizes)
            self._n_rows = len(rows)
            self._structure = to_device(structure, runtime.device)
            yield batches.cut(own_rows, augment, training=True), Target(self._structure, counts)
            bar.update()

    def _chance_loss(self) -> float:
        """The loss of the last batch, had all its rows the same embedding."""
        with torch.no_grad():
            same = torch.ones(self._n_rows, 1, device=self.runtime.device)
            return float(self.net.criterion_(same, self._structure))

    def _watch(self) -> None:
        runtime, schedule, net = self.runtime, self.schedule, self.net
        if schedule.uses_held_out:
            net.record(valid_loss=math.nan, valid_score=math.nan, chance_score=math.nan)
            return
        validator = self.data.validator(self.hyper)
        validation = self.validation = self.data.judge(self.network, self.hyper)
        sampler = build_sampler(self.data, self.hyper, validator.graph)
        loss = runtime.processes.from_leader(
            lambda: validator.loss(self.network, net.criterion_, sampler)
        )
        net.record(
            valid_loss=loss, valid_score=validation.score, chance_score=validation.chance_score
        )
        if schedule.open_ended and schedule.improves(len(net.history), validation):
            schedule.best_weights = None  # free the old copy first
            schedule.best_weights = copy.deepcopy(net.module_.state_dict())

    def _check_finite(self) -> None:
        batches = self.data.view(self.hyper.text).batches
        probe = self.network.embed(batches, np.arange(min(32, batches.features.shape[0])), False)
        sums = [parameter.detach().sum() for parameter in self.network.module.parameters()]
        if not torch.stack([probe.square().sum(), *sums]).isfinite().all():
            raise Diverged
