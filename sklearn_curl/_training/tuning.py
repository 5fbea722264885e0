"""Resolving "auto" by short trials, each judged on held-out groups and so without labels."""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from .._model.result import Hyperparameters
from .._preprocessing.preprocessor import text_choices
from .._recipes.base import Recipe
from .._recipes.registry import input_for, named_by
from .._utils.rules import is_auto
from .data import TrainingData
from .guesses import first_guess
from .parts import build_network, build_sampler, recipe_for
from .schedule import LEAST_BITS
from .trainer import Diverged, Trainer
from .validation import ValidationResult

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
# A table of terms learns fast, so that short trials hardly favour a low one, and the other bias is
# left. On banking77, a higher temperature that won by 3.5% cost up to a point of accuracy.
_SPARSE_WARMING_PENALTY = 0.1
# Short trials also favour a high rate, so thrice the rate must lower the loss by 2 per cent.
_RATE_PENALTY = 0.02


def guess(data: TrainingData, text: str | None, recipe: Recipe) -> Hyperparameters:
    features = data.view(text).features
    return first_guess(data.parameters, recipe, features, data.supervision.graph, text)


def tune(data: TrainingData) -> tuple[Hyperparameters, list[dict[str, Any]]]:
    """Return the settings for the final training, and a record of the trials."""
    parameters = data.parameters
    named = named_by(parameters.encoder)[0]
    has_choice = is_auto(parameters.preprocessor) and is_auto(named.default_preprocessor())
    has_choice = has_choice and not input_for(parameters.encoder).word_order
    texts: list[Any] = (
        text_choices(data.supervision.rows, parameters.column_kinds) if has_choice else []
    )
    text = texts[0] if texts else None
    recipe = data.recipes(text)[0]
    hyper = guess(data, text, recipe)
    if is_auto(parameters.max_epochs) and not data.can_judge:  # nothing would stop it in time
        hyper = replace(hyper, max_epochs=hyper.max_epochs // 3 + 1)
    tunable = [parameters.temperature, parameters.learning_rate]
    if not recipe.fixes_width:
        tunable.append(parameters.n_components)
    if not (data.can_judge and any(map(is_auto, tunable)) and hyper.max_epochs):
        return hyper, []
    with tqdm(desc="tuning", unit="trial", disable=not data.runtime.verbose) as bar:
        search = _Search(data, hyper, bar)
        return search.run(texts[1:]), search.records


class _Search:
    """Changes one setting at a time, and keeps a change only if it wins by more than noise."""

    def __init__(self, data: TrainingData, hyper: Hyperparameters, bar: tqdm) -> None:
        self.data, self.bar = data, bar
        self.records: list[dict[str, Any]] = []
        self.planned = hyper
        graph = data.split[0]
        n_rows = _DEEP_TRIAL_ROWS if recipe_for(data, hyper).is_deep else _TRIAL_ROWS
        n_groups = max(
            len(graph) * n_rows // graph.n_anchors, 20, 1 + (data.parameters.n_negatives or 1)
        )
        if n_groups < len(graph):
            graph = graph.split(n_groups, np.random.default_rng(data.runtime.seed))[1]
        self.graph, self.n_rows = graph, n_rows
        self.best = self._shortened(hyper)
        self.validation = self._trial(self.best)

    def run(self, other_texts: list[str]) -> Hyperparameters:
        parameters = self.data.parameters
        self._choose_encoder()
        if is_auto(parameters.learning_rate):
            factors = np.array(_RATE_FACTORS)
            higher, lower = (_rounded(self.best.learning_rate * factors**sign) for sign in (1, -1))
            if not self._climb("learning_rate", higher):
                self._climb("learning_rate", lower)
        if is_auto(parameters.temperature):
            now = self.best.temperature
            lower, higher = (
                [t for t in _TEMPERATURES if t < now],
                [t for t in _TEMPERATURES if t > now],
            )
            if not self._climb("temperature", lower[::-1]):
                self._climb("temperature", higher)
        self._climb("text", other_texts if self._is_sparse else [])
        final = replace(
            self.best, batch_size=self.planned.batch_size, max_epochs=self.planned.max_epochs
        )
        if is_auto(parameters.n_components):
            final = replace(final, n_components=self._choose_width())
        if self._finds_matches() and is_auto(parameters.augment):
            final = replace(final, dropout=0.0)
        return final

    def _finds_matches(self) -> bool:
        """Whether partners are so easily found that classes must be tiny, as in record matching.

        Trials cannot rank settings then. Rare features tell such classes apart, so the encoder
        should be wide, and no feature should be dropped.
        """
        return self._is_sparse and self.validation is not None and self.validation.loss < _EASY_BITS

    @property
    def _is_sparse(self) -> bool:
        return self.data.view(self.best.text).features.kind == "sparse"

    def _choose_encoder(self) -> None:
        data, text = self.data, self.best.text
        given = data.parameters.encoder_params.get("start")
        for recipe in data.recipes(text):
            for start in recipe.starts(data.view(text).features, given):
                planned = replace(guess(data, text, recipe), start=start)
                if planned != self.planned and self._accepts(self._shortened(planned)):
                    self.planned = planned

    def _choose_width(self) -> int:
        """A longer training fills more dimensions, so a gain in a trial is worth a wider step."""
        recipe, features = recipe_for(self.data, self.best), self.data.view(self.best.text).features
        width, most = self.best.n_components, recipe.max_components(features)
        if recipe.is_deep or width == most:
            return self.planned.n_components
        if self._finds_matches() or self._climb("n_components", [min(2 * width, most)]):
            return min((4 if features.kind == "sparse" else 2) * width, most)
        return self.planned.n_components

    def _shortened(self, hyper: Hyperparameters) -> Hyperparameters:
        """The cheap stand-in for a full run: narrower, in smaller batches, for a few steps."""
        parameters = self.data.parameters
        if is_auto(parameters.n_components):
            hyper = replace(hyper, n_components=min(hyper.n_components, _TRIAL_COMPONENTS))
        if is_auto(parameters.batch_size) and parameters.n_negatives is None:
            most = max(2048, 2 * (parameters.block_size or 1) + 2)
            hyper = replace(hyper, batch_size=min(hyper.batch_size, most))
        n_steps = len(build_sampler(self.data, hyper, self.graph))
        n_epochs = min(round(_TRIAL_STEPS / n_steps), self.n_rows // self.graph.n_anchors)
        return replace(hyper, max_epochs=int(np.clip(n_epochs, 1, hyper.max_epochs)))

    def _climb(self, name: str, values: Iterable[Any]) -> bool:
        """Step through the values while each beats the last. Say if any did."""
        before = self.best
        for value in values:
            if (
                not self._accepts(replace(self.best, **{name: value}))
                and self.validation is not None
            ):
                break
        return self.best is not before

    def _accepts(self, hyper: Hyperparameters) -> bool:
        validation = self._trial(hyper)
        if validation is None:
            return False
        if self.validation is not None:
            noise = max(LEAST_BITS, validation.error_against(self.validation) / 2)
            if (
                validation.loss * _handicap(hyper, self.best, self._is_sparse)
                > self.validation.loss - noise
            ):
                return False
        self.best, self.validation = hyper, validation
        return True

    def _trial(self, hyper: Hyperparameters) -> ValidationResult | None:
        """Train and judge. A run that diverges has no validation."""
        network, validation = build_network(self.data, hyper), None
        try:
            Trainer(self.data, hyper, network, self.graph).train()
            validation = self.data.judge(network, hyper)
        except Diverged:
            pass
        self.records.append(record(replace(hyper, n_components=network.n_components), validation))
        self.bar.update()
        return validation


def _handicap(new: Hyperparameters, old: Hyperparameters, is_sparse: bool) -> float:
    """What a trial's loss is multiplied by, for the changes that short trials flatter."""
    ratio = new.temperature / old.temperature
    penalty = _SPARSE_WARMING_PENALTY if is_sparse and ratio > 1 else _TEMPERATURE_PENALTY
    handicap = max(ratio, 1 / ratio) ** penalty
    if new.encoder != old.encoder:  # their learning rates cannot be compared
        return handicap * (1 + _SIMPLER_ENCODER_GAIN)
    return handicap * max(1, new.learning_rate / old.learning_rate) ** _RATE_PENALTY


def _rounded(values: np.ndarray) -> list[float]:
    return [float(f"{value:.1g}") for value in values]


def record(hyper: Hyperparameters, validation: ValidationResult | None) -> dict[str, Any]:
    """A row of ``trials_``, under the names of the embedder's parameters."""
    names = {"text": "preprocessor", "dropout": "augment"}
    values = {names.get(name, name): value for name, value in asdict(hyper).items()}
    loss, score = (
        (math.nan, math.nan) if validation is None else (validation.loss, validation.score)
    )
    return {**values, "loss": loss, "score": score}
