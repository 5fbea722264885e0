"""Refusing to train on from a model that the parameters no longer describe."""

from typing import Any

from ..._cache.keys import Unkeyable, fingerprint
from ..._model.encoder import OWN
from ..._model.result import FitResult
from ..._utils.rules import is_auto
from .parameters import Parameters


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
