"""Checkpoints and the cache: files that are whole or absent, and named by what made them."""

import os
import warnings
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock  # a dependency of torch
from joblib import Memory

from .._version import __version__
from .distributed import ProcessGroup
from .fingerprint import fingerprint


class Checkpoint:
    """The latest state of the fit with this key. With no folder, nothing is kept."""

    def __init__(
        self, folder: str | os.PathLike[str] | None, key: str, processes: ProcessGroup
    ) -> None:
        self.path = None if folder is None else Path(folder) / f"fit-{key}.pt"
        self.processes = processes

    def load(self) -> dict[str, Any]:
        return {} if self.path is None else self.processes.from_leader(self._read)

    def _read(self) -> dict[str, Any]:
        assert self.path is not None
        _make_folder(self.path.parent, "checkpoint")
        with FileLock(self.path.with_suffix(".lock")):
            if not self.path.exists():
                return {}
            if _is_whole(self.path):
                return torch.load(self.path, map_location="cpu", weights_only=False)
        warnings.warn(f"The checkpoint {self.path} is damaged; training starts anew.", stacklevel=2)
        return {}

    def save(self, state: dict[str, Any]) -> None:
        if self.path is None or not self.processes.leads:
            return
        # The folds of a search can share a key; one name for the draft leaves no litter on a kill.
        draft = self.path.with_suffix(".draft")
        with FileLock(self.path.with_suffix(".lock")):
            with draft.open("wb") as file:
                torch.save(state, file, pickle_protocol=4)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)


def _is_whole(path: Path) -> bool:
    """Check the sums in torch's archive, which torch.load does not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError):
        return False


def _make_folder(folder: Path, parameter: str) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(
            f"{parameter} must be a folder that can be written, but: {error}"
        ) from error


def _entry(key: str, train: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return train()


def cached(
    memory: Memory | str | os.PathLike[str],
    key: str,
    processes: ProcessGroup,
    train: Callable[[], dict[str, Any]],
) -> dict[str, Any]:
    """Return what ``train`` returned for this key, calling it if no process has yet."""
    if isinstance(memory, Memory) and memory.location is None:
        return train()
    folder = Path(memory.location if isinstance(memory, Memory) else memory)
    locks = folder / "sklearn_curl-locks"
    processes.from_leader(lambda: _make_folder(locks, "memory"))
    if not processes.leads:
        return processes.from_leader(dict) or train()
    # joblib empties a function's cache if it reads that function's source half-written.
    with FileLock(locks / "source.lock"):
        store = memory if isinstance(memory, Memory) else Memory(folder, verbose=0)
        entry = store.cache(_entry, ignore=["train"])
        entry.check_call_in_cache(key, train)

    trained = False

    def train_together() -> dict[str, Any]:
        nonlocal trained
        trained = True
        processes.from_leader(dict)  # an empty answer: the others must train too
        return train()

    with FileLock(locks / f"{key}.lock"):
        state = entry(key, train_together)
    return state if trained else processes.from_leader(lambda: state)


def cached_call(
    memory: Memory | str | os.PathLike[str], key: object, call: Callable[[], Any]
) -> Any:
    """The same for any work of a single process. The key is hashed by its content."""
    digest = fingerprint([__version__, key])
    return cached(memory, digest, ProcessGroup(), lambda: {"result": call()})["result"]
