"""The embedder's parameters, checked."""

import inspect
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import Memory
from torch import nn

from ._inputs.numeric import LAYOUTS
from ._inputs.reader import TEXT_STEPS
from ._model import ENCODERS
from .losses import DebiasedLoss, HingeLoss, LogisticLoss, SpectralLoss

LOSSES: dict[str, type[nn.Module]] = {
    "logistic": LogisticLoss,
    "hinge": HingeLoss,
    "all_pairs": LogisticLoss,
    "spectral": SpectralLoss,
    "debiased": DebiasedLoss,
}
_LOSS_KEYS = {"hinge": {"margin"}, "debiased": {"tau_plus"}}

Rule = tuple[str, Callable[[Any], bool]]  # what is allowed, in words and as a test


def _integer(least: int) -> Rule:
    return f"an integer >= {least}", lambda v: _is_number(v, Integral) and v >= least


def _one_of(*choices: str) -> Rule:
    return ", ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices


def _instance(words: str, kind: Any) -> Rule:
    return words, lambda v: isinstance(v, kind)


def _is_number(value: object, kind: Any = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _are_callbacks(value: object) -> bool:
    return isinstance(value, list | tuple) and all(
        hasattr(item[-1] if isinstance(item, tuple) else item, "on_epoch_end") for item in value
    )


def _are_widths(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(_integer(1)[1], value))


_AUTO = _one_of("auto")
_NONE = _instance("None", type(None))
_FLAG = _instance("True or False", bool | np.bool_)
_MODULE = _instance("an instance of torch.nn.Module", nn.Module)
_DICT = _instance("a dict", Mapping)
_FOLDER = _instance("a folder", str | os.PathLike)
_POSITIVE: Rule = "a positive number below 1e30", lambda v: _is_number(v) and 0 < v < 1e30
_SEED: Rule = "an integer in [0, 2**32)", lambda v: _is_number(v, Integral) and 0 <= v < 2**32
_LOSS: Rule = (  # torch's own losses compare an input with a target
    "an instance of torch.nn.Module that takes (positive, negatives), as in sklearn_curl.losses",
    lambda v: isinstance(v, nn.Module) and not type(v).__module__.startswith("torch.nn."),
)
_SHARE: Rule = "a number in [0, 1)", lambda v: _is_number(v) and 0 <= v < 1
_TRANSFORMER: Rule = "a transformer", lambda v: hasattr(v, "transform") and not isinstance(v, type)

_RULES: dict[str, list[Rule]] = {
    "n_components": [_AUTO, _integer(1)],
    "n_negatives": [_NONE, _integer(1)],
    "block_size": [_NONE, _integer(1)],
    "loss": [_one_of(*LOSSES), _LOSS],
    "loss_params": [_NONE, _DICT],
    "encoder": [_one_of("auto", *ENCODERS), _MODULE],
    "encoder_params": [_NONE, _DICT],
    "augment": [_AUTO, _NONE, _SHARE, ("a callable", callable)],
    "preprocessor": [_one_of("auto", *TEXT_STEPS), _NONE, _TRANSFORMER],
    "similarity": [_one_of("auto", "given", "y", "noise")],
    "normalize": [_FLAG],
    "temperature": [_AUTO, _POSITIVE],
    "learning_rate": [_AUTO, _POSITIVE],
    "batch_size": [_AUTO, _integer(4)],
    "max_epochs": [_AUTO, _integer(0)],
    "validation_fraction": [_SHARE],
    "memory": [_NONE, _FOLDER, _instance("a joblib.Memory", Memory)],
    "checkpoint": [_NONE, _FOLDER],
    "callbacks": [_NONE, ("a list of skorch callbacks", _are_callbacks)],
    "warm_start": [_FLAG],
    "random_state": [_NONE, _SEED, _instance("a RandomState", np.random.RandomState)],
    "verbose": [_FLAG, _integer(0)],
}
_KEY_RULES: dict[str, list[Rule]] = {
    "start": [_one_of("projection", "spectral")],
    "layout": [_one_of(*LAYOUTS)],
    "widths": [("a list of integers >= 1", _are_widths)],
    "width": [_integer(1)],
    "dropout": [_SHARE],
    "margin": [_POSITIVE],
    "tau_plus": [_SHARE],
}


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def encoder_keys(name: str) -> set[str]:
    """The keys that ``encoder_params`` may have for a built-in encoder."""
    arguments = inspect.signature(ENCODERS[name]).parameters.values()
    keys = {argument.name for argument in arguments if argument.kind is argument.KEYWORD_ONLY}
    return keys | {"layout"} | ({"start"} if name == "linear" else set())


def _check(name: str, value: object, rules: list[Rule]) -> None:
    if not any(allows(value) for _, allows in rules):
        allowed = " or ".join(words for words, _ in rules)
        raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def _check_keys(name: str, given: Mapping[str, Any], known: Collection[str], owner: str) -> None:
    for key, value in given.items():
        if key not in known:
            raise ValueError(
                f"{name} has the key {key!r}, which this {owner} does not take. Its keys are: "
                f"{', '.join(sorted(known)) or 'none'}."
            )
        _check(f"{name}[{key!r}]", value, _KEY_RULES[key])


@dataclass(frozen=True)
class Options:
    """The parameters that shape a training run. "auto" is still unresolved."""

    n_components: Any
    n_negatives: int | None
    block_size: int | None
    loss: str | nn.Module
    loss_params: dict[str, Any]
    encoder: str | nn.Module
    encoder_params: dict[str, Any]
    augment: Any
    preprocessor: Any
    normalize: bool
    temperature: Any
    learning_rate: Any
    batch_size: Any
    max_epochs: Any
    validation_fraction: float
    callbacks: list[Any]

    @classmethod
    def checked(cls, parameters: dict[str, Any]) -> "Options":
        """Check all of the embedder's parameters but ``device``, and keep those that train."""
        for name, rules in _RULES.items():
            _check(name, parameters[name], rules)
        if parameters["memory"] is not None and not isinstance(
            parameters["random_state"], Integral
        ):
            raise ValueError(
                "memory needs an integer random_state, since only a repeatable fit can be cached. "
                "Set random_state=0, say."
            )
        values = {name: _builtin(parameters[name]) for name in cls.__dataclass_fields__}
        values["callbacks"] = list(values["callbacks"] or [])
        for name in ("loss_params", "encoder_params"):
            values[name] = {key: _builtin(value) for key, value in (values[name] or {}).items()}
        options = cls(**values)

        loss_keys = _LOSS_KEYS.get(options.loss, ()) if isinstance(options.loss, str) else ()
        _check_keys("loss_params", options.loss_params, loss_keys, "loss")
        names = [name for name in ENCODERS if options.encoder in ("auto", name)]
        known = {"layout"}.union(*map(encoder_keys, names))
        _check_keys("encoder_params", options.encoder_params, known, "encoder")
        return options


def _builtin(value: Any) -> Any:
    """A grid made with numpy gives numpy scalars, which must not make another cache key."""
    return value.item() if isinstance(value, np.generic) else value
