"""Reading a picture in any form as upright RGB."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from .._data.rows import is_missing, is_tensor, to_numpy
from .._preprocessing.numbers import guess_layout
from .._utils.limits import check_limit

_OVERSHOOT = 0.3  # of the range, as sharpening or a bicubic resize leaves it
_SPARE_PIXELS = 2  # A JPEG is decoded at no less than this many times the size that is needed.


def as_picture(row: Any, side: int | None = None) -> Image.Image:
    """What is transparent becomes white. ``side`` is the size that the model scales it to."""
    if isinstance(row, str | os.PathLike):
        with Image.open(Path(row).expanduser()) as opened:
            check_limit("pixels in one picture", opened.width * opened.height, os.fspath(row))
            if side is not None:
                opened.draft(None, (_SPARE_PIXELS * side,) * 2)
            return as_picture(opened)
    size = row.size if isinstance(row, Image.Image) else sorted(np.shape(row))[-2:]
    check_limit("pixels in one picture", math.prod(size), "X")
    picture = ImageOps.exif_transpose(row) if isinstance(row, Image.Image) else _of_array(row)
    if picture.mode.startswith("I;16"):  # converting would clip it to white
        picture = _of_array(np.asarray(picture).astype(np.uint16))
    elif picture.mode in ("I", "F"):
        picture = _of_array(np.asarray(picture))
    if picture.mode in ("RGB", "L") and "transparency" not in picture.info:
        return picture.convert("RGB")
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def _of_array(row: Any) -> Image.Image:
    pixels = to_numpy(row) if is_tensor(row) else np.asarray(row)
    ends_in_colours = pixels.shape[-1:] == (3,)  # even if the picture is only a pixel high
    if pixels.ndim == 3 and not ends_in_colours and guess_layout(pixels.shape) == "channels_first":
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in {(), (3,), (4,)}:
        what = "a missing value" if is_missing(pixels.ravel()).all() else f"shape {pixels.shape}"
        raise ValueError(f"A picture must have 1, 3 or 4 channels, but a row of X has {what}.")
    shares = pixels / _white(pixels)
    return Image.fromarray(np.round(255 * shares.clip(0, 1)).astype(np.uint8))


def _white(pixels: np.ndarray) -> int:
    """The value of white: 1, 255, or that of 16 bits."""
    low, high = float(np.min(pixels)), float(np.max(pixels))
    if pixels.dtype.kind in "fb":
        for white in (1, 255):
            is_within = -_OVERSHOOT * min(white, high) <= low and high <= (1 + _OVERSHOOT) * white
            if is_within:
                return white
    elif low >= 0 and high <= 65_535:
        return 255 if high <= 255 else 65_535
    raise ValueError(
        f"Pixels must run from 0 to 255, from 0 to 1, or be integers of 16 bits, but X has "
        f"{low:.3g} to {high:.3g}. Give them unscaled: the model has its own scaling."
    )
