"""One training run: epochs under a schedule, watched on held-out rows."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from .._devices import to_device
from .._encoding import embed
from .._links import Links
from .._model import Model
from .net import ContrastiveNet, Target
from .problem import Problem
from .sampler import Sampler
from .schedule import Schedule
from .seeding import private_generator
from .settings import Settings
from .validation import Verdict


class Diverged(ValueError):
    """The loss or the weights are no longer finite."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Training diverged: the loss or the embedding is not finite. Lower learning_rate, "
            "raise temperature, or scale the input (preprocessor='auto')."
        )


class Run:
    """Trains ``model`` in place. Each epoch has its own seed, so a run can resume at any one."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        model: Model,
        links: Links,
        *,
        callbacks: Sequence[Any] = (),
        first_epoch: int = 0,
    ) -> None:
        self.problem, self.settings, self.model = problem, settings, model
        self.first_epoch, self.has_callbacks = first_epoch, bool(callbacks)
        self.sampler = problem.sampler(links, settings)
        self.schedule = Schedule(settings.max_epochs, len(self.sampler))
        self.verdict: Verdict | None = None  # of the last weights that had not seen held-out rows
        self.net = ContrastiveNet.of(
            model,
            problem.objective(settings),
            settings.learning_rate,
            callbacks=callbacks,
            team=problem.team,
            device=problem.device,
            max_epochs=settings.max_epochs,
            batch_size=settings.batch_size,
            verbose=int(problem.verbose),
        )

    def train(
        self,
        *,
        watch: bool = False,
        show: bool = False,
        snapshot: dict[str, Any] | None = None,
        save: Callable[[dict[str, Any]], None] | None = None,
    ) -> None:
        """Run the schedule. With ``watch``, judge the encoder on held-out rows after each epoch."""
        net = self.net
        net.notify("on_train_begin", X=None, y=None)
        if snapshot is not None:
            net.restore(snapshot["net"])
            self.schedule, self.verdict = snapshot["schedule"], snapshot["verdict"]
        with tqdm(desc="training", unit="step", disable=not (show and self.problem.verbose)) as bar:
            while len(net.history) < self.schedule.n_epochs and not net.stopped:
                self._epoch(watch, bar)
                if save is not None:
                    save(
                        {"net": net.snapshot(), "schedule": self.schedule, "verdict": self.verdict}
                    )
        if net.stopped and self.schedule.best_weights is not None:
            net.module_.load_state_dict(self.schedule.best_weights)
        net.notify("on_train_end", X=None, y=None)
        self.problem.team.copy_leader(net.module_.state_dict().values())
        self._check_finite()
        unjudged = self.has_callbacks or self.verdict is None  # callbacks may load other weights
        if watch and unjudged and not self.schedule.uses_held_out:
            self.verdict = self.problem.judge(self.model, self.settings)

    def _epoch(self, watch: bool, bar: tqdm) -> None:
        problem, schedule, net = self.problem, self.schedule, self.net
        epoch, sampler = len(net.history), self.sampler
        if schedule.uses_held_out:
            sampler = problem.sampler(problem.evidence.links, self.settings)
        bar.total = (
            None if schedule.open_ended else bar.n + (schedule.n_epochs - epoch) * len(sampler)
        )
        seed = (problem.seed, 1 + self.first_epoch + epoch)
        with private_generator(problem.device, *seed, problem.team.rank):
            pace = partial(schedule.pace, epoch, n_steps=len(sampler))
            net.train_epoch(self._batches(sampler, seed, bar), len(sampler), pace)
            if not math.isfinite(net.history[-1, "train_loss"]):
                raise Diverged
            if watch:
                self._watch()
            bar.set_postfix(epoch=epoch + 1, loss=net.history[-1, "train_loss"], refresh=False)
            net.record(chance_loss=self._chance_loss())
            net.end_epoch()
        net.stopped = problem.team.from_leader(lambda: net.stopped)
        if schedule.open_ended and schedule.has_peaked(epoch + 1) and not net.stopped:
            net.module_.load_state_dict(schedule.best_weights)
            self.verdict = schedule.best
            schedule.cool_down(epoch + 1)

    def _batches(
        self, sampler: Sampler, seed: tuple[int, int], bar: tqdm
    ) -> Iterator[tuple[Any, Target]]:
        problem = self.problem
        features, augment = problem.features(self.settings), problem.augment(self.settings)
        for rows, layout in sampler.deal(*seed):
            own_rows, counts = problem.team.shard(rows, layout.sizes)
            self._layout = to_device(layout, problem.device)
            yield features.cut(own_rows, augment, training=True), Target(self._layout, counts)
            bar.update()

    def _chance_loss(self) -> float:
        """The loss of the last batch, had all its rows the same embedding."""
        with torch.no_grad():
            same = torch.ones(len(self._layout.block), 1, device=self.problem.device)
            return float(self.net.criterion_(same, self._layout))

    def _watch(self) -> None:
        problem, schedule, net = self.problem, self.schedule, self.net
        if schedule.uses_held_out:
            net.record(valid_loss=math.nan, valid_score=math.nan, chance_score=math.nan)
            return
        validator = problem.validator(self.settings)
        assert validator is not None
        verdict = self.verdict = problem.judge(self.model, self.settings)
        sampler = problem.sampler(validator.links, self.settings)
        loss = problem.team.from_leader(
            lambda: validator.loss(net.module_, net.criterion_, sampler)
        )
        net.record(valid_loss=loss, valid_score=verdict.score, chance_score=verdict.chance_score)
        if schedule.open_ended and schedule.improves(len(net.history), verdict):
            schedule.best_weights = None  # free the old copy first
            schedule.best_weights = copy.deepcopy(net.module_.state_dict())

    def _check_finite(self) -> None:
        features = self.problem.features(self.settings)
        probe = embed(self.model.module, features, np.arange(min(32, features.shape[0])), False)
        sums = [parameter.detach().sum() for parameter in self.model.module.parameters()]
        if not torch.stack([probe.square().sum(), *sums]).isfinite().all():
            raise Diverged
