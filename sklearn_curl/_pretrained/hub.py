"""Finding a model on the hub or in a folder, fixing its revision, and loading it."""

import hashlib
import json
import os
import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from transformers.utils import cached_file

from .._data.hashing import file_stamp
from .._torch.devices import find_device
from .._utils.dependencies import require
from .image import ImageModel
from .text import TextModel

_NOTES = (".md", ".rst", ".log")  # files that no model reads
# Keys of config.json that only a model of pictures has. The last two are timm's.
_PICTURE_KEYS = {"vision_config", "image_size", "num_channels", "pretrained_cfg", "num_features"}
_LOADING = threading.Lock()


def resolve_revision(model: str | os.PathLike[str], revision: str | None) -> str:
    """Give the commit of a model on the hub, or a hash of a folder's files."""
    folder = Path(model).expanduser()
    if folder.is_dir():
        return _hash_folder(folder, without=_NOTES)
    return _description(model, revision).parent.name


def _description(model: str | os.PathLike[str], revision: str | None) -> Path:
    """The model's config.json. One of sentence-transformers may have only a modules.json."""
    if Path(model).expanduser().is_absolute() and not Path(model).expanduser().is_dir():
        raise FileNotFoundError(
            f"There is no model in {model}. If its folder has moved, give the new one through "
            "set_params: a fitted estimator takes it if the files are the same."
        )
    try:
        found = cached_file(os.fspath(model), "config.json", revision=revision)
    except OSError:
        found = None
    return Path(found or cached_file(os.fspath(model), "modules.json", revision=revision) or "")


def _hash_folder(folder: Path, without: tuple[str, ...]) -> str:
    names = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    files = [folder / name for name in names if not any(part[0] == "." for part in name.parts)]
    read = [path for path in files if path.suffix.lower() not in without]
    return _hash_files(tuple((path, file_stamp(path)) for path in read))


@lru_cache(maxsize=16)
def _hash_files(files: tuple[tuple[Path, Any], ...]) -> str:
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
        # Files of format 2 have a hash of the notes too.
        if revision not in (None, found) and revision != _hash_folder(folder, without=()):
            raise ValueError(
                f"The files in {folder} are not those that were there in fit, so the vectors would "
                "differ. Restore them, or fit again."
            )
        revision = found
    with _LOADING:
        return _load(os.fspath(model), revision, find_device(device, or_cpu=True))


@lru_cache(maxsize=2)
def _load(model: str, revision: str | None, device: torch.device) -> Any:
    keys = _keys_of(_description(model, revision))
    if "pretrained_cfg" in keys:
        require("A model of timm's", "timm", "torchvision")
    reads_pictures = not _PICTURE_KEYS.isdisjoint(keys)
    return (ImageModel if reads_pictures else TextModel)(model, revision, device)


def _keys_of(description: Path) -> list[str]:
    return list(json.loads(description.read_bytes())) if description.name == "config.json" else []
