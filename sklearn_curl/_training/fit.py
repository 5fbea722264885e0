"""A whole fit: tuning, the final training, and the check that training did no harm."""

import copy
import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from .._devices import CPU, advice_on_memory, to_numpy
from .._model import Model, map_arrays, to_tensor
from .._options import is_auto
from .problem import Problem
from .run import Run
from .settings import MAX_COMPONENTS, Settings, check_blocks, encoder_choices, n_features
from .storage import Checkpoint
from .tuning import record, tune
from .validation import Verdict

_LEAST_SIGNAL = 3  # standard errors
_CONTINUED = ("temperature", "learning_rate", "batch_size", "max_epochs")


@dataclass
class Fit:
    """What a fit leaves. ``optimizer`` is kept only where training is expected to go on.

    The names of these fields, and of those of `Settings`, are part of the file format.
    """

    model: Model
    settings: Settings
    history: list[dict[str, Any]]
    trials: list[dict[str, Any]]
    validation_score: float
    found_signal: bool
    optimizer: dict[int, Any] | None

    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes that repeat these values, and so are not saved."""
        return {
            **{f"{name}_": getattr(self.settings, name) for name in ("n_components", *_CONTINUED)},
            "trials_": self.trials,
            "history_": self.history,
            "validation_score_": self.validation_score,
        }

    def to_state(self) -> dict[str, Any]:
        return {**vars(self), "model": self.model.to_state(), "settings": asdict(self.settings)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        settings = Settings(**state["settings"])
        model = Model.from_state(state["model"], settings.n_components)
        return cls(**{**state, "model": model, "settings": settings})


def fit(
    problem: Problem, previous: Fit | None, checkpoint: Checkpoint, keep_optimizer: bool
) -> Fit:
    """Train from the start or from a ``previous`` fit, resuming where a checkpoint left off."""
    check_blocks(problem.options, problem.evidence.links)
    saved = checkpoint.load()
    problem.seed = saved.get("seed", problem.seed)
    with advice_on_memory(problem.device):
        settings, trials = saved.get("plan") or _plan(problem, previous)
        plan = {"seed": problem.seed, "plan": (settings, trials)}
        if not saved:
            checkpoint.save(plan)

        train, held = problem.split
        run = _run(problem, settings, previous, train)
        run.schedule.open_ended = is_auto(problem.options.max_epochs) and problem.can_judge

        def save(snapshot: dict[str, Any]) -> None:
            checkpoint.save({**plan, "run": snapshot})

        run.train(
            watch=held is not None,
            show=True,
            snapshot=saved.get("run"),
            save=save if checkpoint.path else None,
        )
        result = _result(run, previous, trials, keep_optimizer)
        if problem.can_judge and run.verdict is not None:
            result = _unharmed(result, run.verdict, problem, previous)
    return _on_cpu(result)


def fit_chunk(problem: Problem, previous: Fit | None) -> Fit:
    """Pass once over all the given rows, at a constant rate."""
    if problem.team.size > 1:
        problem.team.check_same(problem.key(True))
    check_blocks(problem.options, problem.evidence.links)
    with advice_on_memory(problem.device):
        settings, trials = _plan(problem, previous)
        run = _run(problem, settings, previous, problem.evidence.links)
        run.schedule.n_epochs, run.schedule.constant = 1, True
        run.train(show=True)
    return _on_cpu(_result(run, previous, trials, keep_optimizer=True))


def _plan(problem: Problem, previous: Fit | None) -> tuple[Settings, list[dict[str, Any]]]:
    if previous is None:
        return tune(problem)
    options, settings = problem.options, previous.settings
    encoder = options.encoder if isinstance(options.encoder, str) else "own"
    for name, value in [("n_components", options.n_components), ("encoder", encoder)]:
        if value not in ("auto", getattr(settings, name)):
            raise ValueError(
                f"{name}={value!r}, but the encoder that training would go on with has "
                f"{getattr(settings, name)!r}. Call fit with warm_start=False to start anew."
            )
    given = {name: getattr(options, name) for name in _CONTINUED}
    if not callable(options.augment):
        given["dropout"] = options.augment
    settings = replace(settings, max_epochs=max(3, settings.max_epochs))
    return replace(settings, **{k: v for k, v in given.items() if not is_auto(v)}), previous.trials


def _start(problem: Problem, settings: Settings, previous: Fit | None) -> Model:
    if previous is None:
        return problem.untrained(settings)
    model = previous.model
    problem.view(settings.text, model.reader)
    module = copy.deepcopy(model.module).to(problem.device)
    return Model(
        model.reader, module, model.blueprint, model.n_components, problem.options.normalize
    )


def _run(problem: Problem, settings: Settings, previous: Fit | None, links: Any) -> Run:
    model, callbacks = _start(problem, settings, previous), problem.options.callbacks
    done = len(previous.history) if previous else 0
    run = Run(problem, settings, model, links, callbacks=callbacks, first_epoch=done)
    if previous and previous.optimizer:
        state = map_arrays(previous.optimizer, lambda array: to_tensor(array.copy()))
        run.net.optimizer_.load_state_dict({**run.net.optimizer_.state_dict(), "state": state})
    return run


def _result(
    run: Run, previous: Fit | None, trials: list[dict[str, Any]], keep_optimizer: bool
) -> Fit:
    history = run.problem.team.from_leader(run.net.epochs)
    epochs = [{**row, "epoch": run.first_epoch + row["epoch"]} for row in history]
    state = run.net.optimizer_.state_dict()["state"]
    return Fit(
        run.model,
        replace(run.settings, n_components=run.model.n_components, max_epochs=len(epochs)),
        (previous.history if previous else []) + epochs,
        trials,
        run.verdict.score if run.verdict else math.nan,
        found_signal=True,
        optimizer=map_arrays(state, to_numpy) if keep_optimizer else None,
    )


def _unharmed(result: Fit, verdict: Verdict, problem: Problem, previous: Fit | None) -> Fit:
    """Return the untrained encoder instead, if training found no signal or made things worse."""
    settings = replace(result.settings, max_epochs=0)
    if previous is None:
        settings = _keeping_geometry(settings, problem)
    model = _start(problem, settings, previous)
    untrained = problem.judge(model, settings)
    found_signal = max(verdict.signal, untrained.signal) > _LEAST_SIGNAL
    trials = (
        [*result.trials, record(settings, untrained)]
        if result.trials and not previous
        else result.trials
    )
    # With few held-out groups the two measures can disagree, and then neither shows harm.
    loss_rose = verdict.loss > untrained.loss + verdict.error_against(untrained)
    if found_signal and (not loss_rose or verdict.score > untrained.score):
        return replace(result, trials=trials)
    return Fit(model, settings, result.history, trials, untrained.score, found_signal, None)


def _keeping_geometry(settings: Settings, problem: Problem) -> Settings:
    """Move towards a wide linear projection, as far as the explicit values allow."""
    options, features = problem.options, problem.features(settings)
    if "linear" not in encoder_choices(options, features):
        return settings
    width = min(n_features(features), MAX_COMPONENTS) if is_auto(options.n_components) else None
    start = options.encoder_params.get("start", "projection")
    return replace(
        settings, encoder="linear", start=start, n_components=width or settings.n_components
    )


def _on_cpu(result: Fit) -> Fit:
    result.model.module.to(CPU).eval().zero_grad()
    return result
