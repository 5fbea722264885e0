"""Checks and built-in preprocessors for numbers: vectors, images and signals."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._data import frames
from .._data.rows import (
    Rows,
    Stacked,
    chunks,
    is_frame,
    is_missing,
    kind_of,
    spread_sample,
    take,
    whole,
)
from .._utils.rules import check_limit
from .features import DenseFeatures, SparseFeatures

# How many axes X can have in each layout
LAYOUTS = {"channels_first": (3, 4), "channels_last": (3, 4), "grey": (3,), "signal": (3,)}
_SAMPLE_VALUES = 2**22  # statistics come from a sample of about this many values
_MOST_VALUES = 2**26  # wide rows get a larger sample, of up to 512 MB


def holds_sparse(rows: Rows) -> bool:
    return sparse.issparse(take(rows, slice(1)))


def check_numbers(rows: Rows, *, missing_cells: bool = False) -> Rows:
    """Return the rows as an array or a CSR matrix of finite numbers, copying only if need be.

    With ``missing_cells``, a DataFrame may hold NaN.
    """
    if isinstance(rows, Stacked):
        sides = (
            check_numbers(side, missing_cells=missing_cells) for side in (rows.top, rows.bottom)
        )
        return Stacked(*sides)
    finite = "allow-nan" if missing_cells and is_frame(rows) else True
    if is_frame(rows) or rows.dtype.kind not in "biuf":
        rows = _as_floats(rows)
    for chunk in [rows] if sparse.issparse(rows) else chunks(rows):
        values = chunk.data if sparse.issparse(chunk) else chunk
        plain = rows.ndim > 1 and values.size
        if not (plain and np.finfo("f4").min <= values.min() <= values.max() <= np.finfo("f4").max):
            _raise_if_bad(chunk, finite)
    return rows


def _as_floats(rows: Rows) -> np.ndarray:
    try:
        if is_frame(rows):
            return _frame_as_floats(rows)
        return check_array(rows, dtype=np.float64, ensure_all_finite=False, allow_nd=True)
    except ValueError as error:
        raise ValueError(
            f"X must hold numbers here, but: {error}. Give text as a 1-D list of strings, and "
            "mixed columns as a DataFrame, in fit and in transform alike."
        ) from error


def _frame_as_floats(frame: Rows) -> np.ndarray:
    """Missing cells become NaN, whatever type they have given their column."""
    if kind_of(frame) == "vectors":
        return frames.as_floats(frame, range(frame.shape[1]))
    cells = frames.wrap(frame).to_numpy()
    if cells.dtype == object:
        cells = np.where(is_missing(cells.ravel()).reshape(cells.shape), np.nan, cells)
    try:
        return check_array(cells, dtype=np.float64, ensure_all_finite=False)
    except TypeError as error:
        raise ValueError(f"could not convert a cell: {error}") from error


def _raise_if_bad(chunk: Rows, finite: bool | str) -> None:
    with np.errstate(over="ignore"):
        check_array(
            chunk, "csr", dtype=np.float32, ensure_all_finite=finite, allow_nd=True, input_name="X"
        )


def _sample(rows: Rows) -> np.ndarray:
    width = math.prod(rows.shape[1:])
    most = max(min(256, 1 + _MOST_VALUES // width), _SAMPLE_VALUES // width)
    return np.asarray(spread_sample(rows, most), dtype=np.float64)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation of each column, without its missing cells."""
    known = np.ma.masked_invalid(values)
    return known.mean(axis=0).filled(0), known.std(axis=0).filled(0)


@dataclass
class Unscaled:
    """No preprocessing. ``integers`` are kept, for a module that looks them up."""

    is_sparse: bool
    integers: bool

    def transform(self, rows: Rows) -> DenseFeatures | SparseFeatures:
        rows = check_numbers(rows)
        if self.is_sparse:
            return SparseFeatures(whole(rows))
        rows = _dense(rows)
        if self.integers and any(
            part.dtype.kind == "f" and (part % 1).any() for part in chunks(rows)
        ):
            raise ValueError("The encoder looks up integers, but X holds fractions. Give it ids.")
        dtype = np.int64 if self.integers else np.float32
        return DenseFeatures(rows, lambda batch: batch.astype(dtype, copy=False))


def _standardize(
    batch: np.ndarray, center: np.ndarray, factor: np.ndarray, dtype: type = np.float32
) -> np.ndarray:
    """Return ``(batch - center) * factor`` as float32, computed in ``dtype``."""
    with np.errstate(over="ignore"):  # the encoder's output is checked
        result = np.subtract(batch, center, dtype=dtype)
        result *= factor.astype(dtype)
        return result.astype(np.float32, copy=False)


def _dense(rows: Rows) -> Rows:
    return whole(rows).toarray() if holds_sparse(rows) else rows


@dataclass
class SparseScaler:
    """One factor for all of a sparse matrix, so that rows have unit length on average."""

    factor: float

    @classmethod
    def fit_transform(cls, rows: Rows) -> tuple[Self, SparseFeatures]:
        matrix = whole(check_numbers(rows))
        length = np.sqrt(np.square(matrix.data, dtype=np.float64).sum() / matrix.shape[0])
        step = cls(1.0 if length == 0 or 0.5 < length < 2 else float(1 / length))
        return step, step.transform(matrix)

    def transform(self, rows: Rows) -> SparseFeatures:
        matrix = sparse.csr_array(whole(check_numbers(rows)), dtype=np.float32)
        return SparseFeatures(matrix if self.factor == 1 else matrix * self.factor)


@dataclass
class Scaler:
    """Centre the columns, and scale so that rows have unit length on average.

    A missing cell becomes the centre. Columns are scaled each on its own only if their spreads
    differ so much that they must be in different units: to equalise pixels, say, blows up noise.
    """

    center: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, rows: Rows) -> Self:
        center, spread = moments(_sample(rows))
        varies = spread > 1e-12 * np.abs(center)
        if not varies.any():
            return cls(center, np.ones(len(center)))
        # Among many columns, some that hardly vary are to be expected.
        usual = np.quantile(spread[varies], 0.5 if len(spread) > 32 else 0)
        divisor = (
            spread * np.sqrt(varies.sum()) if spread.max() > 4 * usual else np.linalg.norm(spread)
        )
        return cls(center, 1 / np.where(varies, divisor, np.inf))  # a constant column never counts

    @classmethod
    def fit_transform(cls, rows: Rows) -> tuple[Self, DenseFeatures]:
        rows = check_numbers(rows, missing_cells=True)
        step = cls.fit(rows)
        return step, step.features(rows)

    def features(self, checked: Rows) -> DenseFeatures:
        return DenseFeatures(checked, self._convert)

    def transform(self, rows: Rows) -> DenseFeatures:
        return self.features(_dense(check_numbers(rows, missing_cells=True)))

    def _convert(self, batch: np.ndarray) -> np.ndarray:
        # Wide types are centred before they are rounded: timestamps would lose their spread.
        dtype = np.float32 if np.can_cast(batch.dtype, np.float32) else np.float64
        scaled = _standardize(batch, self.center, self.factor, dtype)
        return np.nan_to_num(scaled, copy=False) if np.isnan(scaled.min()) else scaled


def guess_layout(shape: tuple[int, ...]) -> str:
    """Tell from the shape of one row where its channels are."""
    if len(shape) == 2:
        if shape[1] < 8 and shape[0] > 3 * shape[1]:
            return "channels_last"
        return "signal" if shape[0] < 8 or shape[1] > 3 * shape[0] else "grey"
    return "channels_last" if shape[2] < shape[0] else "channels_first"


def check_pixels(rows: Rows) -> None:
    """Refuse images or signals that are too large to train on. Their shape is all that is read."""
    if len(rows.shape) in (3, 4):
        shape = rows.shape[1:]
        n_channels = 1 if guess_layout(shape) == "grey" else min(shape)
        check_limit("pixels in one row", math.prod(shape) // n_channels, "X")


def _channels_first(batch: np.ndarray, layout: str) -> np.ndarray:
    if layout == "grey":
        return batch[:, None]
    return np.moveaxis(batch, -1, 1) if layout == "channels_last" else batch


@dataclass
class Channels:
    """Images or signals as floats, channels first, each channel standardised."""

    layout: str
    center: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit_transform(
        cls, rows: Rows, layout: str | None, scale: bool
    ) -> tuple[Self, DenseFeatures]:
        n_axes = len(rows.shape)
        if n_axes not in (LAYOUTS[layout] if layout else (3, 4)):
            wanted = f"{layout=}" if layout else "any layout"
            raise ValueError(
                f"X has shape {rows.shape}, which does not fit {wanted}. "
                "Images are (n, channels, height, width), (n, height, width, channels) or, grey, "
                "(n, height, width); signals are (n, channels, time) or (n, time, channels)."
            )
        layout = layout or guess_layout(rows.shape[1:])
        check_pixels(rows)
        rows = check_numbers(rows)
        values = _channels_first(_sample(rows), layout)
        others = (0, *range(2, values.ndim))
        center, spread = values.mean(axis=others), values.std(axis=others)
        if not scale:
            center, spread = np.zeros_like(center), np.ones_like(spread)
        factor = 1 / np.where(spread > 0, spread, 1)
        step = cls(layout, center.astype(np.float32), factor.astype(np.float32))
        return step, DenseFeatures(rows, step._convert)

    def transform(self, rows: Rows) -> DenseFeatures:
        return DenseFeatures(check_numbers(rows), self._convert)

    def _convert(self, batch: np.ndarray) -> np.ndarray:
        batch = np.ascontiguousarray(_channels_first(batch, self.layout))
        shape = (-1,) + (1,) * (batch.ndim - 2)
        return _standardize(batch, self.center.reshape(shape), self.factor.reshape(shape))
