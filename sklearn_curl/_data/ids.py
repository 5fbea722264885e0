"""Group ids of any type, as integer codes."""

import re
import unicodedata
import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from .rows import as_column, is_missing


def check_ids(groups: Any, n_rows: int, name: str = "groups") -> np.ndarray:
    """Give one hashable id a row, in a 1-D array."""
    ids = as_column(groups)
    if ids.shape not in {(n_rows,), (n_rows, 1)}:
        raise ValueError(
            f"{name} has shape {ids.shape}, but there are {n_rows} rows. Give one id for each row."
        )
    ids = ids.ravel()
    if ids.dtype == object and not all(isinstance(value, Hashable) for value in ids):
        raise TypeError(f"{name} must hold hashable ids, such as numbers, strings or tuples.")
    warn_of_spellings(ids, name)
    _warn_if_rounded(ids, name)
    return ids


def _warn_if_rounded(ids: np.ndarray, name: str) -> None:
    floats = ids
    if ids.dtype == object:
        floats = np.array([value for value in ids if isinstance(value, float)])
    if floats.dtype.kind == "f" and np.any(
        np.abs(floats) >= 2 ** (np.finfo(floats.dtype).nmant + 1)
    ):
        warnings.warn(
            f"{name} holds floats such as {np.nanmax(floats):.0f}, which are too large to be "
            "exact, so different ids may have been rounded to one. pandas does that to a column "
            "with a blank: read it with dtype=str.",
            stacklevel=3,
        )


def without_colours(text: str) -> str:
    """Remove the codes that colour text in a terminal, and end up in logs."""
    return re.sub(r"\x1b\[[\d;]*m", "", text) if "\x1b" in text else text


def plain_spelling(text: str) -> str:
    """Undo what typing varies: case, spaces, invisible marks and the composition of accents."""
    text = without_colours(text)
    if not text.isascii():
        text = "".join(c for c in text if unicodedata.category(c) != "Cf")
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.casefold().split())


def warn_of_spellings(values: np.ndarray, name: str) -> None:
    """Warn of ids or labels that are kept apart, although they look like one."""
    if values.dtype.kind not in "OUT":
        return
    seen: dict[str, str] = {}
    for value in dict.fromkeys(values.tolist()):
        if (
            isinstance(value, str)
            and (first := seen.setdefault(plain_spelling(value), value)) != value
        ):
            warnings.warn(
                f"{name} has both {first!r} and {value!r}, which differ only in spaces, case or "
                "the spelling of an accent. They count as different: if they are one, spell them "
                "alike.",
                stacklevel=2,
            )
            return


def one_hot(codes: np.ndarray, width: int | None = None) -> sparse.csr_array:
    """A row for each code, which is empty for -1."""
    rows = np.flatnonzero(codes >= 0)
    shape = len(codes), max(1, codes.max() + 1) if width is None else width
    return sparse.csr_array((np.ones(len(rows), np.float32), (rows, codes[rows])), shape)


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
