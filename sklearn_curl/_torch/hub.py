"""Loading and running frozen models from Hugging Face. Importing this needs their libraries."""

import hashlib
import os
import warnings
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from sentence_transformers import SentenceTransformer
from sklearn.utils import gen_batches
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import cached_file

from .._data.pictures import names_pictures
from .._data.rows import Rows, describe, is_missing, is_tensor, kind_of, to_numpy
from .._preprocessing.numbers import guess_layout
from .._preprocessing.tokens import as_text
from .._utils.progress import progress
from .._utils.rules import is_auto
from .devices import advice_on_memory, find_device


def resolve_revision(model: str | os.PathLike[str], revision: str | None) -> str:
    """Give the commit of a model on the hub, or a hash of a folder's files."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
        files = [folder / name for name in names if not any(p[0] == "." for p in name.parts)]
        return _hash_files(tuple((path, path.stat().st_mtime_ns) for path in files))
    try:
        return _find_file(model, "config.json", revision).parent.name
    except OSError:
        return _find_file(model, "modules.json", revision).parent.name


def _find_file(model: str | os.PathLike[str], name: str, revision: str | None) -> Path:
    found = cached_file(os.fspath(model), name, revision=revision)
    if found is None:
        raise FileNotFoundError(f"The model {model} has no {name}.")
    return Path(found)


@lru_cache(maxsize=16)
def _hash_files(files: tuple[tuple[Path, int], ...]) -> str:
    digest = hashlib.sha1()
    for path, _ in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha1").digest())
    return digest.hexdigest()


def load(model: str | os.PathLike[str], revision: str | None, device: Any) -> Any:
    """Give the model. The clones of a search share it, since the last two stay in memory."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        model, found = folder, resolve_revision(folder, None)
        if revision not in (None, found):
            raise ValueError(
                f"The files in {folder} are not those that were there in fit, so the vectors would "
                "differ. Restore them, or fit again."
            )
        revision = found
    return _load(os.fspath(model), revision, find_device(device, or_cpu=True))


@lru_cache(maxsize=2)
def _load(model: str, revision: str | None, device: torch.device) -> Any:
    try:
        _find_file(model, "preprocessor_config.json", revision)
    except OSError:
        return TextModel(model, revision, device)
    return ImageModel(model, revision, device)


def _batch_size(given: Any, device: torch.device) -> int:
    return (32 if device.type == "cpu" else 128) if is_auto(given) else given


class TextModel:
    def __init__(self, name: str, revision: str | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self.model = SentenceTransformer(name, revision=revision, device=str(device))

    @cached_property
    def width(self) -> int:
        return len(self.model.encode(""))

    def encode(self, rows: Rows, batch_size: Any, verbose: int) -> np.ndarray:
        if kind_of(rows) != "text" or names_pictures(rows):
            raise ValueError(
                f"{self.name} reads a list of texts, but X holds "
                f"{'the paths of pictures' if names_pictures(rows) else describe(rows)}. Give one "
                "column of strings or, for pictures, an image model such as facebook/dinov2-small."
            )
        texts = [as_text(row) for row in rows.tolist()]
        self._warn_if_cut(texts)
        with advice_on_memory(self.device):
            vectors = self.model.encode(
                texts,
                batch_size=_batch_size(batch_size, self.device),
                show_progress_bar=bool(verbose),
            )
        return np.asarray(vectors, np.float32)

    def _warn_if_cut(self, texts: list[str]) -> None:
        most = self.model.max_seq_length or np.inf
        long = [text for text in texts if len(text) > most]
        tokens = self.model.tokenizer(long, truncation=True, max_length=most + 1) if long else {}
        if any(len(ids) > most for ids in tokens.get("input_ids", ())):
            warnings.warn(
                f"{self.name} reads the first {most} tokens of a text, and some are longer. Split "
                "them if their ends matter.",
                stacklevel=2,
            )


class ImageModel:
    def __init__(self, name: str, revision: str | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self.processor = AutoImageProcessor.from_pretrained(name, revision=revision)
        self.model, loading = AutoModel.from_pretrained(
            name, revision=revision, dtype=torch.float32, output_loading_info=True
        )
        self.model.to(device).eval()
        # A classifier's checkpoint lacks the pooler, which then has random weights.
        self.has_pooler = not any("pooler" in key for key in loading["missing_keys"])

    @cached_property
    def width(self) -> int:
        return self._vectors([Image.new("RGB", (32, 32))]).shape[1]

    def encode(self, rows: Rows, batch_size: Any, verbose: int) -> np.ndarray:
        if len(rows.shape) == 2:
            raise ValueError(
                f"{self.name} reads pictures, but X holds {describe(rows)}. Give a list of paths, "
                "PIL images or arrays of pixels."
            )
        batches = gen_batches(len(rows), _batch_size(batch_size, self.device))
        with advice_on_memory(self.device):
            return np.concatenate(
                [
                    self._vectors([_as_picture(row) for row in rows[batch]])
                    for batch in progress(batches, verbose, "pictures")
                ]
            )

    @torch.no_grad()
    def _vectors(self, pictures: list[Image.Image]) -> np.ndarray:
        inputs = self.processor(images=pictures, return_tensors="pt").to(self.device)
        output = getattr(self.model, "get_image_features", self.model)(**inputs)
        if not is_tensor(output):
            pooled = output.get("pooler_output") if self.has_pooler else None
            output = output.last_hidden_state[:, 0] if pooled is None else pooled
        return to_numpy(output.flatten(1))


def _as_picture(row: Any) -> Image.Image:
    """Give a row as an upright picture in RGB."""
    if isinstance(row, str | os.PathLike):
        with Image.open(Path(row).expanduser()) as opened:
            return _as_picture(opened)
    if not isinstance(row, Image.Image):
        return Image.fromarray(_as_pixels(row)).convert("RGB")
    if row.mode.startswith("I;16"):  # converting would clip it to white
        row = Image.fromarray((np.asarray(row) >> 8).astype(np.uint8))
    upright = ImageOps.exif_transpose(row).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


def _as_pixels(row: Any) -> np.ndarray:
    pixels = to_numpy(row) if is_tensor(row) else np.asarray(row)
    if pixels.ndim == 3 and guess_layout(pixels.shape) == "channels_first":
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in {(), (3,), (4,)}:
        what = "a missing value" if is_missing(pixels.ravel()).all() else f"shape {pixels.shape}"
        raise ValueError(f"A picture must have 1, 3 or 4 channels, but a row of X has {what}.")
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise ValueError(
            f"Pixels must run from 0 to 255, or from 0 to 1, but X has {pixels.min():.3g} to "
            f"{pixels.max():.3g}. Give them unscaled: the model has its own scaling."
        )
    is_share = pixels.dtype.kind in "fb" and pixels.max() <= 1
    return np.round(255 * pixels if is_share else pixels).astype(np.uint8)
