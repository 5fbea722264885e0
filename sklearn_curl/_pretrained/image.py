"""A frozen model of pictures, which may come in any form."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from sklearn.utils import gen_batches
from transformers import AutoImageProcessor, AutoModel

from .._data.rows import Rows, describe, is_missing, is_tensor, to_numpy
from .._preprocessing.numbers import guess_layout
from .._torch.devices import advice_on_memory
from .._utils.progress import progress
from .._utils.rules import check_limit

_SIGNS_OF_CROPPING = ("do_center_crop", "crop_pct", "data_config")  # ConvNeXt's and timm's last
_USUAL_SIDE = 256  # for a processor that names none
_HUGE = 64  # times the pixels that the model reads. A batch of such pictures would fill the memory.

_OVERSHOOT = 0.3  # of the range, as sharpening or a bicubic resize leaves it
_SPARE_PIXELS = 2  # A JPEG is decoded at no less than this many times the size that is needed.


class ImageModel:
    def __init__(self, name: str, revision: str | None, device: torch.device) -> None:
        self.name, self.device = name, device
        source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
        self.model, loading = AutoModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **source
        )
        self.processor = AutoImageProcessor.from_pretrained(name, **source)
        self.model.to(device).eval()
        if getattr(self.model.config, "mask_ratio", 0):  # a masked autoencoder masks even in eval
            self.model.config.mask_ratio = 0.0
        # A classifier's checkpoint lacks the pooler, which then has random weights.
        self.has_pooler = not any("pooler" in key for key in loading["missing_keys"])

    @cached_property
    def width(self) -> int:
        return self._vectors([Image.new("RGB", (32, 32))]).shape[1]

    @cached_property
    def _side(self) -> int | None:
        """The most pixels that the processor keeps along a side, if it resizes."""
        size = dict(getattr(self.processor, "size", None) or {})
        sides = [size.get(key) or 0 for key in ("shortest_edge", "height", "width")]
        return max(sides) or None if getattr(self.processor, "do_resize", False) else None

    def encode(
        self, rows: Rows, batch_size: int | None, prompt: str | None, verbose: int, is_current: bool
    ) -> np.ndarray:
        """A model of an older format lets the processor crop."""
        batch_size = batch_size or (32 if self.device.type == "cpu" else 128)
        if prompt is not None:
            raise ValueError(f"{self.name} reads pictures, and a prompt is for text. Leave it out.")
        if len(rows.shape) == 2:
            raise ValueError(
                f"{self.name} reads pictures, but X holds {describe(rows)}. Give a list of paths, "
                "PIL images or arrays of pixels."
            )
        read, parts = self._whole if is_current else partial(as_picture, side=self._side), []
        with advice_on_memory(self.device), ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for batch in progress(gen_batches(len(rows), batch_size), verbose, "pictures"):
                parts.append(self._vectors(list(pool.map(read, rows[batch]))))
        return np.concatenate(parts)

    def _whole(self, row: Any) -> Image.Image:
        """Give the processor a square where it would crop, misread or hoard the picture."""
        crop = dict(getattr(self.processor, "crop_size", None) or {})
        picture, side = as_picture(row, self._side), self._side or crop.get("height") or _USUAL_SIDE
        is_cropped = picture.width != picture.height and any(
            getattr(self.processor, name, None) for name in _SIGNS_OF_CROPPING
        )
        is_tiny = min(picture.size) <= 4  # its rows could be taken for channels
        is_huge = picture.width * picture.height > _HUGE * side**2
        return picture.resize((side, side)) if is_cropped or is_tiny or is_huge else picture

    @torch.no_grad()
    def _vectors(self, pictures: list[Image.Image]) -> np.ndarray:
        inputs = self.processor(images=pictures, return_tensors="pt").to(self.device)
        output = getattr(self.model, "get_image_features", self.model)(**inputs)
        if not is_tensor(output):
            pooled = output.get("pooler_output") if self.has_pooler else None
            output = output.last_hidden_state if pooled is None else pooled
        if output.ndim == 4:  # feature maps
            output = output.mean(dim=(2, 3))
        elif output.ndim == 3:  # tokens, of which the first stands for the picture
            output = output[..., 0] if output.shape[2] == 1 else output[:, 0]
        return to_numpy(output)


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
