"""Group ids of any type, as integer codes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable
from typing import Any

import numpy as np
from scipy import sparse

from .rows import as_column, is_missing

# What pandas.read_csv makes NaN of, so that an id is missing however its file was read
_NO_ID = {"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None"}
# What people write for "no value". The words may just as well name a class or a group.
CODES_FOR_NONE = {"-1", "-1.0", "-99", "-100", "-999", "nan", "<na>", "#n/a", "null", "\\n", "?"}
CODES_FOR_NONE |= {"-99.0", "-100.0", "-999.0", "unlabeled", "unlabelled"}
PLACEHOLDERS = CODES_FOR_NONE | {"na", "n/a", "none", "unknown", "-"}
_IN_EXPONENT_FORM = re.compile(r"\d[.,]\d+[eE]\+\d\d")  # as a spreadsheet saves a long number


def check_ids(groups: Any, n_rows: int, name: str = "groups") -> np.ndarray:
    """Give one hashable id a row, in a 1-D array. Refuse ids that can be read in two ways."""
    ids = as_column(groups)
    if ids.shape not in {(n_rows,), (n_rows, 1)}:
        raise ValueError(
            f"{name} has shape {ids.shape}, but there are {n_rows} rows. Give one id for each row."
        )
    ids = ids.ravel()
    if ids.dtype == object and not all(isinstance(value, Hashable) for value in ids):
        raise TypeError(f"{name} must hold hashable ids, such as numbers, strings or tuples.")
    known = ids[~lacks_id(ids)]
    refuse_lookalikes(known, name)
    refuse_rounded(known, name)
    _refuse_placeholder(known, name)
    return ids


def lacks_id(ids: np.ndarray) -> np.ndarray:
    """Mark missing values, and the strings that stand for one, such as a blank or "nan"."""
    missing = is_missing(ids)
    if ids.dtype.kind in "OUST":
        texts = (v.decode("latin-1") if isinstance(v, bytes) else v for v in ids.tolist())
        missing |= np.array([isinstance(v, str) and v.strip() in _NO_ID for v in texts], bool)
    return missing


def _is_rounded(value: object) -> bool:
    if isinstance(value, str):
        return _IN_EXPONENT_FORM.fullmatch(value) is not None
    if not isinstance(value, float | np.floating):
        return False
    return bool(abs(value) >= 2 ** (np.finfo(type(value)).nmant + 1))


def refuse_rounded(values: np.ndarray, name: str) -> None:
    """Refuse ids or labels that have lost their last digits."""
    if values.dtype.kind == "f" and len(values):
        values = values[[np.abs(values).argmax()]]
    for value in filter(_is_rounded, values if values.dtype.kind in "fOUT" else ()):
        raise ValueError(
            f"{name} holds {value}, which has too few digits to be exact, so different values may "
            "have been rounded to one. pandas does that to a column with a blank: read it with "
            "dtype=str. A spreadsheet does it too: format the column as text."
        )


def _refuse_placeholder(ids: np.ndarray, name: str) -> None:
    """The largest group may be no group at all, if its id is one such as -1."""
    if not len(ids) or (ids.dtype.kind in "biuf" and ids.min() >= 0):
        return
    sizes = Counter(ids.tolist())
    (largest, size), (_, next_size) = [*sizes.most_common(2), (None, 1)][:2]
    are_signs = set(sizes) in ({-1, 1}, {-1, 0, 1})
    if size > next_size and plain_spelling(str(largest)) in PLACEHOLDERS and not are_signs:
        raise ValueError(
            f"{name} has the id {largest!r} in {size} rows, more than any other. If it marks rows "
            "with no group, replace it with None or NaN. If it is a group, give it another id."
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


def refuse_lookalikes(values: np.ndarray, name: str) -> None:
    """Refuse ids or labels that differ, but may be two spellings of one."""
    if values.dtype.kind not in "OUT":
        return
    seen: dict[str, str] = {}
    for value in dict.fromkeys(values.tolist()):
        if (
            isinstance(value, str)
            and (first := seen.setdefault(plain_spelling(value), value)) != value
        ):
            raise ValueError(
                f"{name} has both {first!r} and {value!r}, which differ only in spaces, case or "
                "the spelling of an accent. If they are one, spell them alike, as with "
                ".str.strip().str.lower(). If they are two, rename one or use numbers."
            )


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
    known = ~lacks_id(ids)
    codes = np.full(len(ids), -1)
    if ids.dtype == object:
        seen: dict[object, int] = {}
        codes[known] = [seen.setdefault(value, len(seen)) for value in ids[known]]
    else:
        codes[known] = np.unique(ids[known], return_inverse=True)[1]
    return codes
