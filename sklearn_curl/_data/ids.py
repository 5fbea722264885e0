"""Group ids of any type, as integer codes."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .rows import is_missing


def check_ids(groups: Any, n_rows: int, name: str = "groups") -> np.ndarray:
    """Give one hashable id a row, in a 1-D array."""
    plain = isinstance(getattr(groups, "dtype", None), np.dtype)
    if not plain and hasattr(groups, "to_list"):  # nullable integers would be rounded to floats
        groups = groups.to_list()
    if isinstance(groups, list) and any(isinstance(value, tuple) for value in groups):
        groups = np.fromiter(groups, dtype=object, count=len(groups))  # compound keys
    ids = np.asarray(groups, dtype=None if plain else object)
    if ids.shape not in {(n_rows,), (n_rows, 1)}:
        raise ValueError(
            f"{name} has shape {ids.shape}, but there are {n_rows} rows. Give one id for each row."
        )
    ids = ids.ravel()
    if ids.dtype == object and not all(isinstance(value, Hashable) for value in ids):
        raise TypeError(f"{name} must hold hashable ids, such as numbers, strings or tuples.")
    return ids


def codes_with_loners(ids: np.ndarray) -> np.ndarray:
    """Number the ids from 0 up. Each missing one gets a number of its own."""
    codes = id_codes(ids)
    missing = np.flatnonzero(codes < 0)
    codes[missing] = codes.max() + 1 + np.arange(len(missing))
    return codes


def id_codes(ids: np.ndarray) -> np.ndarray:
    """Number the ids from 0 up, with -1 for a missing one."""
    known = ~is_missing(ids)
    codes = np.full(len(ids), -1)
    if ids.dtype == object:
        seen: dict[object, int] = {}
        codes[known] = [seen.setdefault(value, len(seen)) for value in ids[known]]
    else:
        codes[known] = np.unique(ids[known], return_inverse=True)[1]
    return codes
