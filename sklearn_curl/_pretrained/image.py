"""A frozen model of pictures."""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from sklearn.utils import gen_batches
from transformers import AutoImageProcessor, AutoModel

from .._data.rows import Rows, describe, is_tensor, to_numpy
from .._torch.devices import advice_on_memory
from .._utils.progress import progress
from .pictures import as_picture

_SIGNS_OF_CROPPING = ("do_center_crop", "crop_pct", "data_config")  # ConvNeXt's and timm's last
_USUAL_SIDE = 256  # for a processor that names none
_HUGE = 64  # times the pixels that the model reads. A batch of such pictures would fill the memory.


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
        self,
        rows: Rows,
        batch_size: int,
        prompt: str | None,
        verbose: int,
        is_rough: bool,
        reads_whole: bool,
    ) -> np.ndarray:
        if prompt is not None:
            raise ValueError(f"{self.name} reads pictures, and a prompt is for text. Leave it out.")
        if len(rows.shape) == 2:
            raise ValueError(
                f"{self.name} reads pictures, but X holds {describe(rows)}. Give a list of paths, "
                "PIL images or arrays of pixels."
            )
        read, parts = self._whole if reads_whole else partial(as_picture, side=self._side), []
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
