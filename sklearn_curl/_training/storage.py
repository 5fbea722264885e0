"""Checkpoints and the cache: files that are whole or absent, and named by what made them."""

import os
import pickle
import warnings
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock  # a dependency of torch
from joblib import Memory

from .._version import __version__
from .distributed import ProcessGroup
from .fingerprint import Unkeyable, fingerprint

Folder = str | os.PathLike[str]


def key_of(content: object) -> str | None:
    """Name a result by all that decides it. Where that is not certain, warn and give None."""
    try:
        return fingerprint([__version__, content])
    except Unkeyable as error:
        warnings.warn(
            "No cache or checkpoint is used, since they could not tell whether a parameter has "
            f"changed: {error}. Keep files, locks and the like out of the encoder, loss, "
            "preprocessor, augment and callbacks.",
            stacklevel=2,
        )
        return None


class _File:
    """A dict in torch's archive, which has a checksum for each part. Use it as a lock."""

    def __init__(self, path: Path, parameter: str) -> None:
        self.path, self.parameter, self.can_write = path, parameter, True
        self._held = ExitStack()

    def __enter__(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._held.enter_context(FileLock(self.path.with_suffix(".lock")))
        except (FileExistsError, NotADirectoryError) as error:
            raise ValueError(f"{self.parameter} must be a folder, but: {error}") from error
        except OSError as error:
            self._give_up(error)

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def read(self) -> dict[str, Any]:
        if not self.path.exists():
            return {}
        if _is_whole(self.path):
            return torch.load(self.path, map_location="cpu", weights_only=False)
        what = "checkpoint" if self.parameter == "checkpoint" else "cache entry"
        warnings.warn(f"The {what} {self.path} is damaged; training starts anew.", stacklevel=2)
        return {}

    def write(self, state: dict[str, Any]) -> None:
        if not self.can_write:
            return
        # The folds of a search can share a key; one name for the draft leaves no litter on a kill.
        draft = self.path.with_suffix(".draft")
        try:
            with draft.open("wb") as file:
                torch.save(state, file, pickle_protocol=4)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        except (OSError, RuntimeError, pickle.PicklingError, AttributeError, TypeError) as error:
            with suppress(OSError):
                draft.unlink()
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        if self.can_write:
            message = (
                f"The fit goes on without its {self.parameter}, which cannot be written: {error}"
            )
            warnings.warn(message, stacklevel=2)
        self.can_write = False


def _is_whole(path: Path) -> bool:
    """Check the sums in torch's archive, which torch.load does not."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError):
        return False


class Checkpoint:
    """The latest state of the fit with this key. With no folder or no key, nothing is kept."""

    def __init__(self, folder: Folder | None, key: str | None, processes: ProcessGroup) -> None:
        self.file, self.processes = None, processes
        if folder is not None and key is not None:
            self.file = _File(Path(folder).expanduser() / f"fit-{key}.pt", "checkpoint")

    def load(self) -> dict[str, Any]:
        return {} if self.file is None else self.processes.from_leader(self._read)

    def _read(self) -> dict[str, Any]:
        assert self.file is not None
        with self.file:
            return self.file.read()

    def save(self, state: dict[str, Any]) -> None:
        if self.file is not None and self.processes.leads:
            with self.file:
                self.file.write(state)


def cached(
    memory: Memory | Folder | None,
    key: str | None,
    processes: ProcessGroup,
    compute: Callable[[], Any],
) -> Any:
    """Return what ``compute`` returned for this key, calling it if no process has yet."""
    if isinstance(memory, Memory):  # within its store, so that its clear() removes the entries
        memory = memory.store_backend and memory.store_backend.location
    if memory is None or key is None:
        return compute()
    file = _File(Path(memory).expanduser() / "sklearn_curl" / f"{key}.pt", "memory")
    with ExitStack() as lock:  # others who need this entry wait for it
        entry = processes.from_leader(lambda: lock.enter_context(file) or file.read())
        if not entry:
            entry = {"result": compute()}
            if processes.leads:
                file.write(entry)
    return entry["result"]
