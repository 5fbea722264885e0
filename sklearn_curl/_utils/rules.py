"""Checking parameters, and the size of the input, with errors that say what is allowed."""

import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from joblib import Memory

Rule = tuple[str, Callable[[Any], bool]]  # what is allowed, in words and as a test
# Each limit, and what to do beyond it
LIMITS = {
    "characters in one text": (10_000_000, "Split it into parts."),  # three long novels
    "columns": (200_000, "Select some, or give a sparse matrix."),  # thrice a table of all genes
    "sparse columns": (2**24, "Hash them into fewer."),  # 16 times what HashingVectorizer gives
    "classes": (5000, "For so many, use a MeanClassifier on the embedding, or a RecordMatcher."),
    "categories": (1_000_000, "Read it as a 'code' or as 'text', in column_kinds."),
    "pixels in one row": (2**20, "Scale them down, or read pictures with Pretrained."),
    "pixels in one picture": (150_000_000, "Scale it down."),  # Pillow refuses 179 million
    "candidates for one record": (1000, "Ask for fewer."),
    "links": (50_000_000, "Drop the copies, or pass one_to_one=True."),  # about 4 GB
}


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


def check_parameters(estimator: object, rules: Mapping[str, list[Rule]]) -> None:
    for name, allowed in rules.items():
        check(name, getattr(estimator, name), allowed)


def check_keys(name: str, given: Mapping[str, Any], known: Mapping[str, Rule], owner: str) -> None:
    """Check a parameter that is a dict of further ones."""
    for key, value in given.items():
        if key not in known:
            raise ValueError(
                f"{name} has the key {key!r}, which this {owner} does not take. Its keys are: "
                f"{', '.join(sorted(known)) or 'none'}."
            )
        check(f"{name}[{key!r}]", value, [known[key]])


def check_limit(what: str, size: int, owner: str) -> None:
    most, remedy = LIMITS[what]
    if size > most:
        raise ValueError(f"{owner} has {size:,} {what}, but the limit is {most:,}. {remedy}")
