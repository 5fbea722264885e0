"""Copying callbacks, so that one fit leaves nothing in them for the next."""

import copy
from typing import Any

import numpy as np


def copy_callbacks(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """Copy callbacks with their lists, dicts and arrays. Other objects, like writers, are live."""
    memo = {} if memo is None else memo
    if id(value) in memo:
        return memo[id(value)]
    if type(value) in (list, tuple):
        return type(value)(copy_callbacks(part, memo) for part in value)
    if type(value) is dict:
        return {key: copy_callbacks(part, memo) for key, part in value.items()}
    if hasattr(type(value), "on_epoch_end"):
        twin = memo[id(value)] = copy.copy(value)
        twin.__dict__ = copy_callbacks(vars(value), memo)
        return twin
    is_state = isinstance(value, np.ndarray | set | np.random.RandomState | np.random.Generator)
    return copy.deepcopy(value) if is_state else value
