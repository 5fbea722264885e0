"""The embedder's parameters, checked alone and against a model that training goes on with."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np
from torch import nn

from .._cache import Unkeyable, fingerprint
from .._model.model import OWN, FitResult
from .._preprocessing.columns import KINDS
from .._preprocessing.preprocessor import TEXT_STEPS
from .._recipes import RECIPES, named_by
from .._utils import rules
from .._utils.rules import (
    AUTO,
    FLAG,
    NONE,
    POSITIVE,
    SHARE,
    Rule,
    instance,
    integer,
    is_auto,
    one_of,
)
from ..losses import DebiasedLoss, HingeLoss, LogisticLoss, SpectralLoss

LOSSES: dict[str, type[nn.Module]] = {
    "logistic": LogisticLoss,
    "hinge": HingeLoss,
    "all_pairs": LogisticLoss,
    "spectral": SpectralLoss,
    "debiased": DebiasedLoss,
}
_LOSS_KEYS = {"hinge": {"margin": POSITIVE}, "debiased": {"tau_plus": SHARE}}


def _are_callbacks(value: object) -> bool:
    return isinstance(value, list | tuple) and all(
        hasattr(item[-1] if isinstance(item, tuple) else item, "on_epoch_end") for item in value
    )


_DICT = instance("a dict", Mapping)
_BITS: Rule = "32, 8, 4 or 2", lambda v: rules.is_number(v, Integral) and v in (32, 8, 4, 2)
_LOSS: Rule = (  # torch's own losses compare an input with a target
    "an instance of torch.nn.Module that takes (positive, negatives), as in sklearn_curl.losses",
    lambda v: isinstance(v, nn.Module) and not type(v).__module__.startswith("torch.nn."),
)


def _rules() -> dict[str, list[Rule]]:
    return {
        "n_components": [AUTO, integer(1)],
        "n_negatives": [NONE, integer(1)],
        "block_size": [NONE, integer(1)],
        "merge_groups": [AUTO, FLAG],
        "loss": [one_of(*LOSSES), _LOSS],
        "loss_params": [NONE, _DICT],
        "encoder": [
            one_of("auto", *RECIPES),
            instance("an instance of torch.nn.Module", nn.Module),
        ],
        "encoder_params": [NONE, _DICT],
        "augment": [AUTO, NONE, SHARE, ("a callable", callable)],
        "preprocessor": [one_of("auto", *TEXT_STEPS), NONE, rules.TRANSFORMER],
        "column_kinds": [NONE, _DICT],
        "similarity": [one_of("auto", "given", "y", "parts", "noise")],
        "normalize": [FLAG],
        "keep_input": [AUTO, ("a number in [0, 1]", lambda v: rules.is_number(v) and 0 <= v <= 1)],
        "weight_bits": [AUTO, _BITS],
        "temperature": [AUTO, POSITIVE],
        "learning_rate": [AUTO, POSITIVE],
        "batch_size": [AUTO, integer(4)],
        "max_epochs": [AUTO, integer(0)],
        "validation_fraction": [SHARE],
        "memory": rules.MEMORY,
        "checkpoint": [NONE, rules.FOLDER],
        "callbacks": [NONE, ("a list of skorch callbacks", _are_callbacks)],
        "warm_start": [FLAG],
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.VERBOSE,
    }


@dataclass(frozen=True)
class Parameters:
    """Those of the user's parameters that shape a fit. "auto" is still unresolved."""

    n_components: Any
    n_negatives: int | None
    block_size: int | None
    merge_groups: bool | str
    loss: str | nn.Module
    loss_params: dict[str, Any]
    encoder: str | nn.Module
    encoder_params: dict[str, Any]
    augment: Any
    preprocessor: Any
    column_kinds: dict[Any, str]
    normalize: bool
    weight_bits: int | str
    temperature: Any
    learning_rate: Any
    batch_size: Any
    max_epochs: Any
    validation_fraction: float
    callbacks: list[Any]
    warm_start: bool

    @property
    def are_the_papers(self) -> bool:
        """Whether they ask for the paper's blocks, negatives or loss, on the groups as given."""
        return self.n_negatives is not None or self.block_size is not None or not self.normalize

    @classmethod
    def of(cls, embedder: Any) -> Self:
        """Check all of the embedder's parameters but ``device``, and keep those that train."""
        rules.check_parameters(embedder, _rules())
        if embedder.memory is not None and not isinstance(embedder.random_state, Integral):
            raise ValueError(
                "memory needs an integer random_state, since only a repeatable fit can be cached. "
                "Set random_state=0, say."
            )
        values = {field.name: _builtin(getattr(embedder, field.name)) for field in fields(cls)}
        values["callbacks"] = list(values["callbacks"] or [])
        for name in ("loss_params", "encoder_params", "column_kinds"):
            values[name] = {key: _builtin(value) for key, value in (values[name] or {}).items()}
        checked = cls(**values)

        for name, kind in checked.column_kinds.items():
            rules.check(f"column_kinds[{name!r}]", kind, [one_of(*KINDS)])
        loss_keys = _LOSS_KEYS.get(checked.loss, {}) if isinstance(checked.loss, str) else {}
        rules.check_keys("loss_params", checked.loss_params, loss_keys, "loss")
        keys = dict(
            key for recipe in named_by(checked.encoder) for key in recipe.all_keys().items()
        )
        rules.check_keys("encoder_params", checked.encoder_params, keys, "encoder")
        return checked


def _builtin(value: Any) -> Any:
    """A grid made with numpy gives numpy scalars, which must not make another cache key."""
    return value.item() if isinstance(value, np.generic) else value


def check_unchanged(before: dict[str, Any], parameters: Parameters, previous: FitResult) -> None:
    """``before`` has the parameters that built the model. What they resolved to will do as well."""
    hyper, model = previous.hyper, previous.model
    built = {
        "n_components": [hyper.n_components],
        "encoder": [
            before["encoder"],
            model.encoder.module if hyper.encoder == OWN else hyper.encoder,
        ],
        "preprocessor": [before["preprocessor"], hyper.text or before["preprocessor"]],
    }
    for name, allowed in built.items():
        value = getattr(parameters, name)
        if not is_auto(value) and not any(_is_same(value, other) for other in allowed):
            _refuse(name, value, allowed[-1])
    dicts: dict[str, dict[Any, Any]] = {
        "encoder_params": model.encoder.arguments
        | {"start": hyper.start, "layout": getattr(model.preprocessor.step, "layout", None)},
        "column_kinds": model.preprocessor.column_kinds,
    }
    for name, used in dicts.items():
        for key, value in getattr(parameters, name).items():
            if not any(_is_same(value, old.get(key)) for old in (used, before[name] or {})):
                _refuse(f"{name}[{key!r}]", value, used.get(key))


def _is_same(one: Any, other: Any) -> bool:
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return list(one) == list(other)
    if one is other or type(one) is not type(other):
        return one is other
    state, other_state = (getattr(value, "__dict__", None) for value in (one, other))
    if state and other_state and all(state[key] is other_state.get(key) for key in state):
        return True  # a shallow copy
    try:
        return fingerprint(one) == fingerprint(other)
    except Unkeyable:
        return False


def _refuse(name: str, value: Any, used: Any) -> None:
    raise ValueError(
        f"{name}={value!r:.100}, but the model that training would go on with was built with "
        f"another: {used!r:.100}. Call fit with warm_start=False to start anew."
    )
