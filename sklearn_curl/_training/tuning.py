"""Resolving "auto": first by rules, and then by short trials on held-out groups."""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._data.graph import MAX_BLOCK_ROWS, Groups, SimilarityGraph
from .._model.model import OWN, Hyperparameters
from .._preprocessing.features import DenseFeatures, Features, n_features
from .._recipes import SHARP, SMALL_DATA, Guess, Recipe
from .._utils.rules import is_auto
from .building import build_network, build_sampler, recipe_for
from .data import TrainingData
from .parameters import Parameters
from .ranking import ValidationResult
from .trainer import LEAST_BITS, Diverged, Trainer
from .validator import Validator

_MAX_BATCH_SIZE = 8192  # on wiki-articles, half as many lose a point from five labels
# A few thousand groups of several texts do best a little warmer than pairs, or than more text.
_FEW_ROWS, _LARGE_GROUP, _WARMER = 50_000, 5, 0.16
_SHORT_RUN = 40  # steps
# For a table of terms that learns from parts. Trials would sharpen it until it tells each document
# from the next, while classes need topics. The long steps drown the random start, which gains 3
# points on posts and articles. Twice the width, or twice the epochs, gained nothing.
_FOR_TOPICS = {"n_components": 128, "temperature": 0.25, "learning_rate": 5.0}
_MOST_TOPIC_EPOCHS = 9
_TEMPERATURES = (0.03, 0.05, 0.08, 0.125, 0.2, 0.32, 0.5, 0.8)
# The least temperature of a table of terms, below so many rows. Short trials prefer lower ones
# there, with which the whole run memorises: on 70,000 sentences, 0.05 cost 3 points.
_COLDEST = {100_000: 0.125, 300_000: 0.08, 1_000_000: 0.05}
_RATE_FACTORS = (3.0, 10.0, 30.0)
_TRIAL_COMPONENTS = 128
_TRIAL_STEPS = 60
_QUICK_TRIAL_STEPS = 40  # for a shallow encoder on small data, where five sets lost nothing by it
_TRIAL_ROWS = 120_000
_DEEP_TRIAL_ROWS = 20_000
# Below this held-out loss, classes must be tiny. The input alone had 0.01 and 0.4 on two sets of
# products, and 1.9 or more wherever groups shared classes.
_EASY_BITS = 1.0
_HOPELESS_BITS = 0.5  # training gained at most 0.3 on a closed-form start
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


def first_guess(
    parameters: Parameters,
    recipe: Recipe,
    features: Features,
    graph: SimilarityGraph,
    text: str | None,
    learns_topics: bool,
) -> Hyperparameters:
    """Obey the explicit values, and guess the others."""
    n_rows = graph.n_anchors
    guess = recipe.guess(features, n_rows)
    n_components = 256 if features.kind == "sparse" else 64 if n_rows <= SMALL_DATA else 128

    # Large batches give more negatives and efficient products; an epoch still needs some steps.
    largest = guess.max_batch_size or 800 * _block_rows(parameters, graph)
    batch_size = min(largest, _MAX_BATCH_SIZE, max(256, 2 ** round(np.log2(n_rows / 20))))
    least_batch_size = _least_batch_size(parameters, graph)
    batch_size = max(batch_size, least_batch_size)
    n_steps = -(-n_rows // batch_size)
    n_epochs = min(guess.max_rows / n_rows, max(guess.max_epochs, 600 / n_steps))

    guesses: dict[str, Any] = {
        "n_components": min(n_components, recipe.max_components(features)),
        "temperature": _temperature(guess.temperature, recipe, features, graph),
        "learning_rate": guess.learning_rate,
        "batch_size": batch_size,
        "max_epochs": int(np.clip(n_epochs, 3, 90)),
    }
    if learns_topics:
        guesses |= _FOR_TOPICS | {"max_epochs": min(guesses["max_epochs"], _MOST_TOPIC_EPOCHS)}
    given = {name: value for name in guesses if not is_auto(value := getattr(parameters, name))}
    if "batch_size" in given:  # it may be from best_params_, and n_negatives from a search
        given["batch_size"] = max(given["batch_size"], least_batch_size)
    if (guesses | given)["max_epochs"] * n_steps < _SHORT_RUN:
        guesses["learning_rate"] = max(guesses["learning_rate"], guess.short_run_rate)
    start = recipe.starts(features, parameters.encoder_params.get("start"))[0]
    dropout = _dropout(parameters, recipe, features, n_rows)
    return Hyperparameters(text, recipe.name, start, dropout=dropout, **guesses | given)


def _temperature(usual: float, recipe: Recipe, features: Features, graph: SimilarityGraph) -> float:
    is_table_of_terms = features.kind == "sparse" and recipe.keeps_geometry
    is_easily_memorised = graph.n_anchors < _FEW_ROWS and graph.sizes.mean() >= _LARGE_GROUP
    return _WARMER if is_table_of_terms and is_easily_memorised else usual


def _dropout(
    parameters: Parameters, recipe: Recipe, features: Features, n_rows: int
) -> float | None:
    if not is_auto(parameters.augment):
        return None if callable(parameters.augment) else parameters.augment
    if features.kind == "images":  # a linear encoder reads positions, which shifts would blur
        return None if recipe.keeps_geometry else 0.0
    if isinstance(features, DenseFeatures):  # of a few columns, none can be spared
        n_columns = features.n_columns or n_features(features)
        return min(0.2 if n_rows < 100_000 else 0.1, round(n_columns / 320, 2))
    return 0.3 if n_rows < 100_000 else 0.2


def _block_rows(parameters: Parameters, graph: SimilarityGraph) -> int:
    most = MAX_BLOCK_ROWS if parameters.block_size is None else parameters.block_size + 1
    return int(np.ceil(graph.sizes.clip(max=most).mean()))


def _least_batch_size(parameters: Parameters, graph: SimilarityGraph) -> int:
    return ((parameters.n_negatives or 1) + 1) * _block_rows(parameters, graph)


def check_blocks(parameters: Parameters, graph: SimilarityGraph) -> None:
    """Refuse a block size or a number of negatives that the data cannot give."""
    if parameters.merge_groups is True and graph.as_groups() is None:
        raise ValueError(
            "merge_groups=True needs groups, or pairs that share no row and have no weights. Use "
            "SimilarPairs.from_groups, or leave merge_groups at 'auto'."
        )
    b, k = parameters.block_size, parameters.n_negatives
    if b is not None and b >= graph.sizes.max():
        unit = "group" if isinstance(graph, Groups) else "pair (use SimilarPairs.from_groups)"
        raise ValueError(
            f"block_size={b} needs {b + 1} similar rows, an anchor and its block, but there are at "
            f"most {graph.sizes.max()} in a {unit}. Lower block_size, or set it to None."
        )
    if k is not None and k >= len(graph):
        raise ValueError(
            f"n_negatives={k}, but a row has only {len(graph) - 1} other groups or pairs to draw "
            "them from. Lower n_negatives, or set it to None to use all."
        )


def as_parameters(hyper: Hyperparameters, parameters: Parameters, merged: bool) -> dict[str, Any]:
    """Spell the hyperparameters as the embedder's parameters, without the user's own objects."""
    names = ("n_components", "temperature", "learning_rate", "batch_size", "max_epochs")
    spelled = {name: getattr(hyper, name) for name in names}
    spelled["merge_groups"] = merged
    if hyper.encoder != OWN:
        spelled["encoder"] = hyper.encoder
    if hyper.start:
        spelled["encoder_params"] = {**parameters.encoder_params, "start": hyper.start}
    if hyper.text:
        spelled["preprocessor"] = hyper.text
    if not callable(parameters.augment):
        spelled["augment"] = hyper.dropout
    return spelled


def guess(data: TrainingData, recipe: Recipe) -> Hyperparameters:
    graph = data.supervision.graph
    text = data.preprocessor.text_step if is_auto(data.parameters.preprocessor) else None
    hyper = first_guess(data.parameters, recipe, data.features, graph, text, data.learns_topics)
    would_mirror = len(data.features.shape) == 4 and hyper.dropout is not None
    if is_auto(data.parameters.augment) and would_mirror and not data.may_mirror:
        return replace(hyper, dropout=None)
    return hyper


def is_tuned(data: TrainingData, hyper: Hyperparameters) -> bool:
    """Whether the parameters leave anything to held-out groups, and there are enough of those."""
    parameters = data.parameters
    tunable = [parameters.temperature, parameters.learning_rate]
    if not recipe_for(data, hyper).fixes_width:
        tunable.append(parameters.n_components)
    return data.split.can_validate and any(map(is_auto, tunable)) and parameters.max_epochs != 0


def tune(validator: Validator) -> tuple[Hyperparameters, list[dict[str, Any]]]:
    """Return the settings for the final training, and a record of the trials."""
    data, parameters = validator.data, validator.data.parameters
    hyper = guess(data, data.recipes[0])
    if data.learns_topics:
        return hyper, []
    if is_auto(parameters.max_epochs) and not data.split.can_validate:  # nothing stops it in time
        hyper = replace(hyper, max_epochs=hyper.max_epochs // 3 + 1)
    if not is_tuned(data, hyper):
        return hyper, []
    tuner = _Tuner(validator, hyper)
    return tuner.run(), tuner.records


class _Tuner:
    """Changes one setting at a time, and keeps a change only if it wins by more than noise."""

    def __init__(self, validator: Validator, hyper: Hyperparameters) -> None:
        self.data = data = validator.data
        self.validator = validator
        self.records: list[dict[str, Any]] = []
        self.planned, self.features = hyper, data.features
        graph = data.split.train
        n_rows = _DEEP_TRIAL_ROWS if recipe_for(data, hyper).is_deep else _TRIAL_ROWS
        n_groups = max(
            len(graph) * n_rows // graph.n_anchors, 20, 1 + (data.parameters.n_negatives or 1)
        )
        if n_groups < len(graph):
            graph = graph.split(n_groups, np.random.default_rng(data.runtime.seed))[1]
        self.graph, self.n_rows = graph, n_rows
        self.best = self._shortened(hyper)

    @cached_property
    def validation(self) -> ValidationResult | None:
        """Of the best settings. The first guess is only tried once it has a rival."""
        return self._trial(self.best)

    @property
    def _guess(self) -> Guess:
        n_rows = self.data.supervision.graph.n_anchors
        return recipe_for(self.data, self.best).guess(self.features, n_rows)

    def run(self) -> Hyperparameters:
        parameters = self.data.parameters
        self._choose_encoder()
        if is_auto(parameters.learning_rate) and self._guess.tries_rate:
            self._choose_rate()
        if is_auto(parameters.temperature) and self._guess.tries_temperature:
            self._choose_temperature()
        temperature, rate = self.best.temperature, self.best.learning_rate
        return self._widened(replace(self.planned, temperature=temperature, learning_rate=rate))

    def _choose_encoder(self) -> None:
        """Try the other encoders, and their other starts if the first one wins."""
        data = self.data
        for recipe in data.recipes:
            for start in recipe.starts(self.features, data.parameters.encoder_params.get("start")):
                planned = replace(guess(data, recipe), start=start)
                if planned == self.planned:
                    continue
                trial = self._shortened(planned)
                if self._lead_of_start(trial) < -_HOPELESS_BITS:
                    closed_form = self.validator.untrained(trial)
                    self.records.append(record(replace(trial, max_epochs=0), closed_form))
                    break
                if not self._accepts(trial):
                    break
                self.planned = planned

    def _lead_of_start(self, hyper: Hyperparameters) -> float:
        """By how many bits a closed-form start, untrained, beats the best trial. Else NaN."""
        if hyper.start != "spectral" or self.validation is None:
            return math.nan
        return self.validation.loss - self.validator.untrained(hyper).loss

    def _choose_rate(self) -> None:
        factors = np.array(_RATE_FACTORS)
        lower, higher = (_rounded(self.best.learning_rate * factors**sign) for sign in (-1, 1))
        lead = self._lead_of_start(self.best)
        if lead > -3 * LEAST_BITS:  # training adds nothing to the start, and may spoil it
            self.best = replace(self.best, learning_rate=lower[1])
            self.validation = self._trial(self.best)
        elif lead < 0 or not self._climb("learning_rate", lower):
            self._climb("learning_rate", higher)

    def _choose_temperature(self) -> None:
        """Climb towards the temperature at which the held-out loss of the best trial is least.

        That one is always lower than is good for training, so a mild one calls for no trial.
        """
        now = self.best.temperature
        fitting = now if self.validation is None else self.validation.temperature
        if fitting >= now:
            self._climb("temperature", [t for t in _TEMPERATURES if t > now])
        elif fitting <= SHARP:
            self._climb(
                "temperature", [t for t in reversed(_TEMPERATURES) if self._coldest <= t < now]
            )

    @property
    def _coldest(self) -> float:
        if self.features.kind != "sparse":
            return 0.0
        n_rows = self.data.supervision.graph.n_anchors
        return next((low for most, low in _COLDEST.items() if n_rows < most), 0.0)

    def _widened(self, hyper: Hyperparameters) -> Hyperparameters:
        """Sparse rows get all dimensions, and dense ones twice the guess if classes are tiny.

        Rare features tell tiny classes apart, as in record matching, so none is dropped there.
        """
        parameters, recipe = self.data.parameters, recipe_for(self.data, hyper)
        if recipe.is_deep:
            return hyper
        is_sparse, most = self.features.kind == "sparse", recipe.max_components(self.features)
        if is_auto(parameters.n_components) and (is_sparse or self._is_easy(self.validation)):
            hyper = replace(hyper, n_components=min(2 * hyper.n_components, most))
        if is_sparse and is_auto(parameters.augment):
            finds_matches = self._is_easy(self.validator.untrained(hyper))
            return replace(hyper, dropout=0.0) if finds_matches else hyper
        return hyper

    @staticmethod
    def _is_easy(validation: ValidationResult | None) -> bool:
        return validation is not None and validation.loss < _EASY_BITS

    def _shortened(self, hyper: Hyperparameters) -> Hyperparameters:
        """The cheap stand-in for a full run: narrower, in smaller batches, for a few steps."""
        parameters = self.data.parameters
        if is_auto(parameters.n_components):
            hyper = replace(hyper, n_components=min(hyper.n_components, _TRIAL_COMPONENTS))
        if is_auto(parameters.batch_size) and parameters.n_negatives is None:
            most = max(2048, 2 * (parameters.block_size or 1) + 2)
            hyper = replace(hyper, batch_size=min(hyper.batch_size, most))
        n_steps = len(build_sampler(self.data, hyper, self.graph))
        is_quick = self.graph.n_anchors <= SMALL_DATA and not recipe_for(self.data, hyper).is_deep
        wanted = _QUICK_TRIAL_STEPS if is_quick else _TRIAL_STEPS
        n_epochs = min(round(wanted / n_steps), self.n_rows // self.graph.n_anchors)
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
        so_far, validation = self.validation, self._trial(hyper)
        if validation is None:
            return False
        if so_far is not None:
            noise = max(LEAST_BITS, validation.error_against(so_far) / 2)
            handicap = _handicap(hyper, self.best, self.features.kind == "sparse")
            if validation.loss * handicap > so_far.loss - noise:
                return False
        self.best, self.validation = hyper, validation
        return True

    def _trial(self, hyper: Hyperparameters) -> ValidationResult | None:
        """Train and validate. A run that diverges has no validation."""
        network, validation = build_network(self.data, hyper), None
        try:
            Trainer(self.validator, hyper, network, self.graph).train()
            validation = self.validator.validate(network, hyper)
        except Diverged:
            pass
        self.records.append(record(replace(hyper, n_components=network.n_components), validation))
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
