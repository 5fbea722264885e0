"""Resolving "auto" by short trials, each judged on held-out groups and so without labels."""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from .._inputs.features import SparseFeatures
from .._inputs.reader import text_choices
from .._options import is_auto
from .problem import Problem
from .run import Diverged, Run
from .schedule import LEAST_BITS
from .settings import (
    MAX_COMPONENTS,
    Settings,
    encoder_choices,
    first_guess,
    n_features,
    start_choices,
)
from .validation import Verdict

_TEMPERATURES = (0.03, 0.05, 0.08, 0.125, 0.2, 0.32, 0.5, 0.8)
_RATE_FACTORS = (3.0, 10.0, 30.0)
_TRIAL_COMPONENTS = 128
_TRIAL_STEPS = 60
_TRIAL_ROWS = 200_000
_DEEP_TRIAL_ROWS = 20_000
_EASY_BITS = 0.3
_SIMPLER_ENCODER_GAIN = 0.05  # a linear encoder is ahead early on, so it must be well ahead
# The held-out loss is flat around its best temperature, and errs both ways: short trials favour a
# low one, and rows of one class, being each other's negatives, a high one. So half or twice the
# temperature must lower the loss by 3 per cent.
_TEMPERATURE_PENALTY = 0.04
# Short trials also favour a high rate, so thrice the rate must lower the loss by 2 per cent.
_RATE_PENALTY = 0.02


def guess(problem: Problem, text: str | None, encoder: str | None = None) -> Settings:
    features = problem.view(text)[1]
    encoder = encoder or encoder_choices(problem.options, features)[0]
    return first_guess(problem.options, features, problem.evidence.links, text, encoder)


def tune(problem: Problem) -> tuple[Settings, list[dict[str, Any]]]:
    """Return the settings for the final training, and a record of the trials."""
    options = problem.options
    has_choice = is_auto(options.preprocessor) and options.encoder != "gru"
    texts: list[Any] = text_choices(problem.evidence.rows) if has_choice else []
    settings = guess(problem, texts[0] if texts else None)
    if is_auto(options.max_epochs) and not problem.can_judge:  # nothing would stop it in time
        settings = replace(settings, max_epochs=settings.max_epochs // 3 + 1)
    tunable = [options.temperature, options.learning_rate]
    if settings.encoder != "own":
        tunable.append(options.n_components)
    if not (problem.can_judge and any(map(is_auto, tunable)) and settings.max_epochs):
        return settings, []
    with tqdm(desc="tuning", unit="trial", disable=not problem.verbose) as bar:
        search = _Search(problem, settings, bar)
        return search.run(texts[1:]), search.records


class _Search:
    """Changes one setting at a time, and keeps a change only if it wins by more than noise."""

    def __init__(self, problem: Problem, settings: Settings, bar: tqdm) -> None:
        self.problem, self.bar = problem, bar
        self.records: list[dict[str, Any]] = []
        self.planned = settings
        links = problem.split[0]
        n_rows = _DEEP_TRIAL_ROWS if settings.is_deep else _TRIAL_ROWS
        n_groups = max(
            len(links) * n_rows // links.n_anchors, 20, 1 + (problem.options.n_negatives or 1)
        )
        if n_groups < len(links):
            links = links.split(n_groups, np.random.default_rng(problem.seed))[1]
        self.links, self.n_rows = links, n_rows
        self.best = self._shortened(settings)
        self.verdict = self._trial(self.best)

    def run(self, other_texts: list[str]) -> Settings:
        options = self.problem.options
        self._choose_encoder()
        if is_auto(options.learning_rate):
            factors = np.array(_RATE_FACTORS)
            higher, lower = (_rounded(self.best.learning_rate * factors**sign) for sign in (1, -1))
            if not self._climb("learning_rate", higher):
                self._climb("learning_rate", lower)
        if is_auto(options.temperature):
            now = self.best.temperature
            lower, higher = (
                [t for t in _TEMPERATURES if t < now],
                [t for t in _TEMPERATURES if t > now],
            )
            if not self._climb("temperature", lower[::-1]):
                self._climb("temperature", higher)
        self._climb("text", other_texts)
        final = replace(
            self.best, batch_size=self.planned.batch_size, max_epochs=self.planned.max_epochs
        )
        if is_auto(options.n_components) and final.encoder != "own":
            final = replace(final, n_components=self._choose_width())
        if self._finds_matches() and is_auto(options.augment):
            final = replace(final, dropout=0.1)
        return final

    def _finds_matches(self) -> bool:
        """Whether partners are so easily found that classes must be tiny, as in record matching.

        Trials cannot rank settings then. Rare features tell such classes apart, so the encoder
        should be wide, and few features should be dropped.
        """
        is_sparse = isinstance(self.problem.features(self.best), SparseFeatures)
        return is_sparse and self.verdict is not None and self.verdict.loss < _EASY_BITS

    def _choose_encoder(self) -> None:
        problem, text = self.problem, self.best.text
        features = problem.features(self.best)
        for encoder in encoder_choices(problem.options, features):
            for start in start_choices(problem.options, features, encoder):
                planned = replace(guess(problem, text, encoder), start=start)
                if planned != self.planned and self._accepts(self._shortened(planned)):
                    self.planned = planned

    def _choose_width(self) -> int:
        """A longer training fills more dimensions, so a gain in a trial is worth a wider step."""
        features, width = self.problem.features(self.best), self.best.n_components
        most = min(
            MAX_COMPONENTS, n_features(features) if self.best.encoder == "linear" else math.inf
        )
        if self.best.is_deep or width == most:
            return self.planned.n_components
        if self._finds_matches() or self._climb("n_components", [min(2 * width, most)]):
            return int(min((4 if isinstance(features, SparseFeatures) else 2) * width, most))
        return self.planned.n_components

    def _shortened(self, settings: Settings) -> Settings:
        """The cheap stand-in for a full run: narrower, in smaller batches, for a few steps."""
        options = self.problem.options
        if is_auto(options.n_components):
            settings = replace(settings, n_components=min(settings.n_components, _TRIAL_COMPONENTS))
        if is_auto(options.batch_size) and options.n_negatives is None:
            most = max(2048, 2 * (options.block_size or 1) + 2)
            settings = replace(settings, batch_size=min(settings.batch_size, most))
        n_steps = len(self.problem.sampler(self.links, settings))
        n_epochs = min(round(_TRIAL_STEPS / n_steps), self.n_rows // self.links.n_anchors)
        return replace(settings, max_epochs=int(np.clip(n_epochs, 1, settings.max_epochs)))

    def _climb(self, name: str, values: Iterable[Any]) -> bool:
        """Step through the values while each beats the last. Say if any did."""
        before = self.best
        for value in values:
            if not self._accepts(replace(self.best, **{name: value})) and self.verdict is not None:
                break
        return self.best is not before

    def _accepts(self, settings: Settings) -> bool:
        verdict = self._trial(settings)
        if verdict is None:
            return False
        if self.verdict is not None:
            noise = max(LEAST_BITS, verdict.error_against(self.verdict) / 2)
            if verdict.loss * _handicap(settings, self.best) > self.verdict.loss - noise:
                return False
        self.best, self.verdict = settings, verdict
        return True

    def _trial(self, settings: Settings) -> Verdict | None:
        """Train and judge. A run that diverges has no verdict."""
        model, verdict = self.problem.untrained(settings), None
        try:
            Run(self.problem, settings, model, self.links).train()
            verdict = self.problem.judge(model, settings)
        except Diverged:
            pass
        self.records.append(record(replace(settings, n_components=model.n_components), verdict))
        self.bar.update()
        return verdict


def _handicap(new: Settings, old: Settings) -> float:
    """What a trial's loss is multiplied by, for the changes that short trials flatter."""
    ratio = new.temperature / old.temperature
    handicap = max(ratio, 1 / ratio) ** _TEMPERATURE_PENALTY
    if new.encoder != old.encoder:  # their learning rates cannot be compared
        return handicap * (1 + _SIMPLER_ENCODER_GAIN)
    return handicap * max(1, new.learning_rate / old.learning_rate) ** _RATE_PENALTY


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.1g}") for value in values]


def record(settings: Settings, verdict: Verdict | None) -> dict[str, Any]:
    """A row of ``trials_``, under the names of the embedder's parameters."""
    names = {"text": "preprocessor", "dropout": "augment"}
    values = {names.get(name, name): value for name, value in asdict(settings).items()}
    loss, score = (math.nan, math.nan) if verdict is None else (verdict.loss, verdict.score)
    return {**values, "loss": loss, "score": score}
