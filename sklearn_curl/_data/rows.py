"""Rows in any ordinary container: what kind they are, and how to pick some by position."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._utils.rules import check_limit
from . import frames
from .frames import is_frame

Rows = Any  # an array, a CSR matrix, a DataFrame, or a Stacked of one of them
Matrix = Any  # a 2-D array of floats, or a CSR array
Kind = Literal["text", "vectors", "table", "images", "objects"]
_SUFFIXES = (".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


class Stacked:
    """The rows of ``top`` and then those of ``bottom``, without a copy of either."""

    def __init__(self, top: Rows, bottom: Rows) -> None:
        self.top, self.bottom = top, bottom
        self.shape = (top.shape[0] + bottom.shape[0], *top.shape[1:])

    def __getitem__(self, index: np.ndarray | slice) -> Rows:
        if isinstance(index, slice):
            index = np.arange(*index.indices(self.shape[0]))
        n_top = self.top.shape[0]
        is_low = index >= n_top
        rows = _concatenate(
            take(self.top, index[~is_low]), take(self.bottom, index[is_low] - n_top)
        )
        if np.all(is_low[:-1] <= is_low[1:]):
            return rows
        return take(rows, np.argsort(np.argsort(is_low, kind="stable")))


def is_tensor(value: object) -> bool:
    """Whether this is a torch tensor. torch is not imported."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_pil_image(value: object) -> bool:
    """Pillow is not imported."""
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def to_numpy(tensor: Any) -> np.ndarray:
    """Bring a tensor to the host. numpy has no bfloat16, so that becomes float32."""
    is_bfloat16 = tensor.dtype == sys.modules["torch"].bfloat16
    return (tensor.float() if is_bfloat16 else tensor).detach().cpu().numpy()


def is_missing(values: np.ndarray) -> np.ndarray:
    """Mark NaN, NaT, None and ``pd.NA`` in a 1-D array."""
    if values.dtype != object:
        return values != values
    not_available = getattr(sys.modules.get("pandas"), "NA", None)
    flags = (
        v is None or v is not_available or (type(v) is not np.ndarray and v != v) for v in values
    )
    return np.fromiter(flags, dtype=bool, count=len(values))


def as_rows(X: Any, name: str = "X") -> Rows:
    """Bring ``X`` into a container that `take` can index. Arrays and memmaps are not copied."""
    if isinstance(X, str | bytes):
        raise TypeError(f"{name} is a single string. Pass a list with a string for each row.")
    if isinstance(X, tuple) and len(X) == 2 and not any(np.isscalar(part) for part in X):
        raise TypeError(
            f"{name} is a tuple of two arrays. If they are similar pairs, pass "
            "SimilarPairs(left, right); if they are two rows, pass a list."
        )
    if is_frame(X):
        rows: Rows = X
    elif sparse.issparse(X):
        if X.ndim != 2:
            raise ValueError(f"{name} is sparse with shape {X.shape}. Reshape it to be 2-D.")
        rows = X.tocsr()
        if not rows.has_canonical_format:  # a cell that is listed twice would spoil the lengths
            rows = rows.copy()
            rows.sum_duplicates()
    else:
        rows = _as_array(X, name)
    if rows.shape[0] == 0:
        raise ValueError(f"{name} has no rows: found 0 sample(s), while at least 1 is required.")
    if 0 in rows.shape:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
        )
    if len(rows.shape) == 2:
        check_limit("sparse columns" if sparse.issparse(rows) else "columns", rows.shape[1], name)
    elif rows.ndim == 1 and rows.dtype.kind in "OUT":
        check_lengths(rows, name)
    return rows


def check_lengths(cells: Iterable[Any], name: str) -> None:
    longest = max((len(cell) for cell in cells if isinstance(cell, str)), default=0)
    check_limit("characters in one text", longest, name)


def as_numbers(X: Any) -> Any:
    """Convert what scikit-learn's checks cannot read: tensors, or a Series of vectors."""
    if is_tensor(X):
        return to_numpy(X)
    is_list = isinstance(X, list | tuple) and len(X) > 0 and is_tensor(X[0])
    return _as_array(X, "X") if is_list or frames.is_series(X) else X


def as_column(values: Any) -> np.ndarray:
    """Give ids or labels as an array that keeps each one exact."""
    if frames.is_series(values) and not isinstance(getattr(values, "dtype", None), np.dtype):
        values = frames.values_of(values)
    elif hasattr(values, "to_list") and not isinstance(getattr(values, "dtype", None), np.dtype):
        values = values.to_list()  # a pandas array or index
    values = as_numbers(values) if not frames.is_series(values) else values
    if isinstance(values, list) and any(isinstance(value, tuple) for value in values):
        return as_objects(values)  # compound keys
    is_typed = hasattr(values, "__array__")
    return np.asarray(values, dtype=None if is_typed else object)


def as_typed(values: Any) -> np.ndarray:
    """An array of integers or flags, also from the nullable columns that numpy makes objects of."""
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype == object else array


def as_objects(X: Any) -> np.ndarray:
    """A 1-D array of the rows as they are."""
    return np.fromiter(X, dtype=object, count=len(X))


def _is_opaque(row: object) -> bool:
    """Whether numpy would spoil this row: it pads strings, and makes pixels of a picture."""
    if isinstance(row, list | tuple):
        return bool(row) and all(isinstance(token, str) for token in row)
    return isinstance(row, str | bytes) or is_pil_image(row)


def _as_array(X: Any, name: str) -> np.ndarray:
    if frames.is_series(X):
        X = frames.values_of(X)
        starts_with_text = len(X) > 0 and type(X[0]) is str
        if not starts_with_text and is_missing(as_objects(X)).all():  # texts, whatever their type
            return as_objects(X)
    elif isinstance(X, np.ndarray) and kind_of(X) == "objects":
        X = X.tolist()
    if type(X) is list and set(map(type, X)) == {str}:  # the common case
        return as_objects(X)
    is_list = hasattr(X, "__len__") and hasattr(X, "__getitem__") and not hasattr(X, "__array__")
    if is_list and not isinstance(X, Mapping):
        X = [to_numpy(row) if is_tensor(row) else row for row in X]
        if any(map(_is_opaque, X)):
            return as_objects(X)
    values = to_numpy(X) if is_tensor(X) else X
    try:
        array = values if isinstance(values, np.memmap) else np.asarray(values)
    except ValueError:  # the rows differ in shape
        return as_objects(X)
    if array.ndim == 0:
        raise TypeError(
            f"{name} must be an array, a sparse matrix, a DataFrame or a list of strings; "
            f"got {type(X).__name__}."
        )
    return array


def kind_of(rows: Rows) -> Kind:
    """Say what the rows are. A DataFrame of numbers alone counts as vectors."""
    if isinstance(rows, Stacked):
        return "table" if kind_of(rows.bottom) == "table" else kind_of(rows.top)
    if is_frame(rows):
        return "vectors" if frames.numeric_columns(rows).all() else "table"
    if rows.ndim == 1 and rows.dtype.kind in "OUST":
        is_object = rows.dtype == object and len(rows) and _is_container(rows[0])
        return "objects" if is_object else "text"
    return "images" if rows.ndim > 2 else "vectors"


def _is_container(row: object) -> bool:
    return isinstance(row, list | tuple | np.ndarray) or is_tensor(row) or is_pil_image(row)


def stacked(rows: Rows) -> Rows:
    """Make one array of rows that are pictures, lists or arrays of one shape."""
    try:
        return np.stack([to_numpy(row) if is_tensor(row) else row for row in whole(rows)])
    except ValueError as error:
        raise ValueError(
            "The rows of X differ in shape. Pad, crop or resize them to the same one, or give a "
            "preprocessor that reads them, such as Pretrained for pictures."
        ) from error


def describe(rows: Rows) -> str:
    """Name the kind and width of the rows. Rows that can stand in for each other read the same."""
    return describe_kind(kind_of(rows), rows.shape[1:])


def describe_kind(kind: Kind, row_shape: Sequence[int]) -> str:
    if kind == "text":
        return "text"
    if kind == "objects":
        return "lists, arrays or pictures"
    if kind == "images":
        return f"arrays of shape {tuple(row_shape)}"
    if not row_shape:
        return "single numbers"
    return f"{'a table' if kind == 'table' else 'vectors'} of {row_shape[0]} columns"


def take(rows: Rows, index: np.ndarray | slice) -> Rows:
    """Pick rows by position."""
    if hasattr(rows, "iloc"):  # through narwhals, a slice would cost as much as the whole frame
        return rows.iloc[index]
    if isinstance(rows, np.ndarray | Stacked) or not is_frame(rows):
        return rows[index]
    return frames.wrap(rows)[index].to_native()


def whole(rows: Rows) -> Rows:
    """Return the rows in one ordinary container."""
    return rows[:] if isinstance(rows, Stacked) else rows


def spread_sample(rows: Rows, most: int) -> Rows:
    """Pick at most ``most`` rows from all over, the same ones each time."""
    if rows.shape[0] <= most:
        return whole(rows)
    return take(rows, np.sort(np.random.default_rng(0).choice(rows.shape[0], most, replace=False)))


def chunks(rows: Rows, most: int = 16_384) -> Iterator[Rows]:
    """Walk through the rows in pieces of at most ``most`` rows and a few million values."""
    first = take(rows, slice(1))
    width = 1 if sparse.issparse(first) else max(1, int(np.prod(rows.shape[1:])))
    size = max(1, min(most, 2**21 // width))
    if rows.shape[0] <= size:
        yield whole(rows)
        return
    for start in range(0, rows.shape[0], size):
        yield take(rows, slice(start, start + size))


def squared_norms(matrix: Rows) -> np.ndarray:
    """Give the squared length of each row of a dense or sparse matrix."""
    if sparse.issparse(matrix):
        rows = matrix.tocsr()
        squares = np.square(rows.data, dtype=np.result_type(rows.dtype, np.float32))
        return sparse.csr_array((squares, rows.indices, rows.indptr), rows.shape).sum(axis=1)
    return np.einsum("ij,ij->i", matrix, matrix)


def scaled_rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def unit_length(matrix: Rows) -> Rows:
    """Scale the rows of a dense or CSR matrix to length 1. A row of zeros stays one."""
    lengths = np.sqrt(squared_norms(matrix))
    lengths[lengths == 0] = 1
    if not sparse.issparse(matrix):
        return matrix / lengths[:, None]
    values = matrix.data / np.repeat(lengths, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _concatenate(top: Rows, bottom: Rows) -> Rows:
    if sparse.issparse(top) or sparse.issparse(bottom):
        return sparse.vstack([sparse.csr_array(top), sparse.csr_array(bottom)], format="csr")
    if not (is_frame(top) and is_frame(bottom)):
        return np.concatenate([top, bottom])
    return frames.concatenate(top, bottom)


def is_file(row: object) -> bool:
    try:
        return isinstance(row, str | os.PathLike) and Path(row).expanduser().is_file()
    except (OSError, RuntimeError):  # a text that no path could be
        return False


def names_pictures(rows: Rows) -> bool:
    """Whether nearly all of these rows end like image files, or are files of any name."""
    if len(rows.shape) != 1:
        return False
    sample = spread_sample(rows, 100).tolist()
    paths = [os.fspath(row) for row in sample if isinstance(row, str | os.PathLike)]
    n_named = sum(path.strip().lower().endswith(_SUFFIXES) for path in paths)
    if n_named > 0.9 * len(sample):
        return True
    return bool(paths) and all(os.sep in path and is_file(path) for path in paths)


def are_pictures(rows: Rows) -> bool:
    return kind_of(rows) in {"images", "objects"} or names_pictures(rows)


def refuse_picture_paths(rows: Rows, name: str) -> None:
    """Read as text, paths would teach a model the names of their folders."""
    if names_pictures(rows):
        raise ValueError(
            f"{name} holds the paths of pictures, such as {rows[:1].tolist()[0]!r}. To read the "
            'pictures, give a list of them to preprocessor=Pretrained("facebook/dinov2-small"), '
            "or to FewShotClassifier with that as pretrained=. To read the names as text, set "
            "preprocessor='words', or 'text' in column_kinds."
        )
