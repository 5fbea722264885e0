"""Checking a parameter against what it may be, with an error that lists the choices."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import Memory

Rule = tuple[str, Callable[[Any], bool]]  # what is allowed, in words and as a test


def integer(least: int) -> Rule:
    return f"an integer >= {least}", lambda v: is_number(v, Integral) and v >= least


def one_of(*choices: str) -> Rule:
    return ", ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices


def instance(words: str, kind: Any) -> Rule:
    return words, lambda v: isinstance(v, kind)


def is_number(value: object, kind: Any = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _are_widths(value: object) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(map(integer(1)[1], value))


AUTO = one_of("auto")
NONE = instance("None", type(None))
FLAG = instance("True or False", bool | np.bool_)
FOLDER = instance("a folder", str | os.PathLike)
POSITIVE: Rule = "a positive number below 1e30", lambda v: is_number(v) and 0 < v < 1e30
SHARE: Rule = "a number in [0, 1)", lambda v: is_number(v) and 0 <= v < 1
WIDTHS: Rule = "a list of integers >= 1", _are_widths
TRANSFORMER: Rule = "a transformer", lambda v: hasattr(v, "transform") and not isinstance(v, type)
_SEED: Rule = "an integer in [0, 2**32)", lambda v: is_number(v, Integral) and 0 <= v < 2**32

MEMORY = [NONE, FOLDER, instance("a joblib.Memory", Memory)]
RANDOM_STATE = [NONE, _SEED, instance("a RandomState", np.random.RandomState)]
VERBOSE = [FLAG, integer(0)]


def check(name: str, value: object, rules: list[Rule]) -> None:
    if not any(allows(value) for _, allows in rules):
        allowed = " or ".join(words for words, _ in rules)
        raise ValueError(f"{name} must be {allowed}; got {value!r}.")


def check_keys(name: str, given: Mapping[str, Any], known: Mapping[str, Rule], owner: str) -> None:
    """Check a parameter that is a dict of further ones."""
    for key, value in given.items():
        if key not in known:
            raise ValueError(
                f"{name} has the key {key!r}, which this {owner} does not take. Its keys are: "
                f"{', '.join(sorted(known)) or 'none'}."
            )
        check(f"{name}[{key!r}]", value, [known[key]])
