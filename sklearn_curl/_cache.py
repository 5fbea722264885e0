"""The cache behind ``memory``: files that are whole or absent, named by what made them."""

import os
import pickle
import site
import sys
import sysconfig
import types
import warnings
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from joblib import Memory
from joblib.hashing import NumpyHasher

from ._data.rows import is_tensor
from ._utils.warnings import collecting, warn_of_input
from ._version import __version__

Folder = str | os.PathLike[str]
T = TypeVar("T")
_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
# Libraries wherever they lie, such as in a folder that "pip install --target" filled
_LIBRARIES = {"sklearn_curl", "sklearn", "skorch", "torch", "scipy", "numpy"}


class _Alone:
    """It stands for the process group of a fit that has none. Only a leader touches files."""

    leads = True

    def from_leader(self, compute: Callable[[], T]) -> T:
        return compute()


class Archive:
    """A dict in a zip file, which has a checksum for each part. Use it as a lock."""

    parameter, what = "memory", "cache entry"  # for messages

    def __init__(self, path: Path) -> None:
        self.path, self.can_write = path, True
        self._held = ExitStack()

    def _dump(self, state: dict[str, Any], file: BinaryIO) -> None:
        with (
            zipfile.ZipFile(file, "w") as archive,
            archive.open("state.pickle", "w", force_zip64=True) as part,
        ):
            pickle.dump(state, part, protocol=4)

    def _load(self) -> dict[str, Any]:
        with zipfile.ZipFile(self.path) as archive, archive.open("state.pickle") as part:
            return pickle.load(part)

    def __enter__(self) -> None:
        from filelock import FileLock  # which an installation for serving need not have

        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._held.enter_context(FileLock(self.path.with_suffix(".lock")))
        except (FileExistsError, NotADirectoryError) as error:
            raise ValueError(f"{self.parameter} must be a folder, but: {error}") from error
        except (OSError, NotImplementedError) as error:  # the latter: a file system with no locks
            self._give_up(error)

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def read(self) -> dict[str, Any]:
        if not self.path.exists():
            return {}
        if _is_whole(self.path):
            return self._load()
        message = f"The {self.what} {self.path} is damaged; training starts anew."
        warnings.warn(message, stacklevel=2)
        return {}

    def write(self, state: dict[str, Any]) -> None:
        if not self.can_write:
            return
        # The folds of a search can share a key; one name for the draft leaves no litter on a kill.
        draft = self.path.with_suffix(".draft")
        try:
            draft.parent.mkdir(parents=True, exist_ok=True)  # it may have been trimmed meanwhile
            with draft.open("wb") as file:
                self._dump(state, file)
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
    """Check the sums before anything is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError):
        return False


def _store_of(memory: Memory | Folder | None) -> Path | None:
    """The folder that joblib's ``clear`` and ``reduce_size`` look in."""
    if isinstance(memory, Memory):
        return memory.store_backend and Path(memory.store_backend.location)
    return None if memory is None else Path(memory).expanduser() / "joblib"


def cached(
    memory: Memory | Folder | None, key: str | None, compute: Callable[[], T], processes: Any = None
) -> T:
    """Return what ``compute`` returned for this key, calling it if no process has yet."""
    store = _store_of(memory)
    if store is None or key is None:
        return compute()
    processes = processes or _Alone()
    folder = store / "sklearn_curl" / key  # to joblib, a folder named by a hash is one item
    file = Archive(folder / "entry.zip")
    examples: dict[str, str] = {}
    with ExitStack() as lock:  # others who need this entry wait for it
        entry = processes.from_leader(lambda: lock.enter_context(file) or file.read())
        if not entry:
            with collecting() as examples:
                entry = {"result": compute(), "warnings": list(examples)}
            if processes.leads:
                file.write(entry)
    # joblib dates an item by this file's last access, which many file systems do not record.
    with suppress(OSError):
        (folder / "output.pkl").touch()
    for message in entry["warnings"]:  # a hit says what the first fit said of the data
        warn_of_input(message, examples.get(message, ""))
    return entry["result"]


class Unkeyable(Exception):
    """A parameter depends on something that a hash cannot see."""


def _is_installed(name: str | None) -> bool:
    """Whether a Python module is a library's, and so is not edited between two fits."""
    module = sys.modules.get(name or "__main__")
    if module is None or module.__name__ == "__main__":
        return False
    file = getattr(module, "__file__", None)
    is_known = module.__name__.split(".")[0] in _LIBRARIES
    return file is None or file.startswith(_LIBRARY_FOLDERS) or is_known


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _is_torch_module(obj: Any) -> bool:
    """torch is not imported: where nobody has, there is no such module."""
    return isinstance(obj, getattr(sys.modules.get("torch.nn"), "Module", ()))


def _tensor_content(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor):
        return type(tensor).__name__
    values = tensor.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8)
    return str(tensor.dtype), tuple(tensor.shape), tensor.requires_grad, values.numpy()


def _content(obj: Any) -> Any:
    """All that a module, a function or a class is made of, and the globals that it names.

    What it reads from a file or the environment is not seen.
    """
    if _is_torch_module(obj):
        return [type(obj), vars(obj)]
    name = [obj.__module__, obj.__qualname__] if _is_installed(obj.__module__) else obj.__qualname__
    if isinstance(obj, type):
        members = {key: value for key, value in vars(obj).items() if key != "_abc_impl"}
        kept = {k: v for k, v in members.items() if not k.startswith("__") or callable(v)}
        return name if _is_installed(obj.__module__) else [name, obj.__bases__, kept]
    content = [name, obj.__code__, obj.__defaults__, obj.__kwdefaults__, obj.__closure__]
    if _is_installed(obj.__globals__.get("__name__")):
        return content
    return [
        content,
        vars(obj),
        [obj.__globals__.get(key) for key in _names_in(obj.__code__)],
    ]


class _Hasher(NumpyHasher):
    """joblib's hasher, which would hash a tensor by its address and code by its name."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha1", coerce_mmap=True)
        self._seen: dict[Any, int] = {}

    def save(self, obj: Any) -> None:
        if isinstance(obj, weakref.ref):
            obj = type(obj).__name__
        elif is_tensor(obj):
            obj = _tensor_content(obj)
        elif isinstance(obj, type | types.FunctionType) or _is_torch_module(obj):
            is_new = obj not in self._seen  # definitions may refer to themselves
            number = self._seen.setdefault(obj, len(self._seen))
            obj = _content(obj) if is_new else number
        elif isinstance(obj, types.CodeType):
            obj = [obj.co_code, list(obj.co_consts), list(obj.co_names)]
        elif isinstance(obj, types.CellType):
            obj = [obj.cell_contents]
        elif isinstance(obj, types.MethodType):
            obj = [obj.__func__, obj.__self__]
        elif isinstance(obj, property):
            obj = [obj.fget]
        elif isinstance(obj, types.ModuleType):
            if not _is_installed(obj.__name__):
                raise Unkeyable(f"it reads the module {obj.__name__}")
            obj = obj.__name__
        elif hasattr(type(obj), "_cache_key"):
            obj = obj._cache_key()  # noqa: SLF001 (a hook of our public classes)
        elif "__wrapped__" in getattr(obj, "__dict__", ()) or isinstance(
            obj, staticmethod | classmethod
        ):
            obj = [obj.__wrapped__]
        try:
            super().save(obj)
        except (TypeError, ValueError, pickle.PicklingError) as error:
            raise Unkeyable(str(error)) from error

    def memoize(self, obj: Any) -> None:
        """Equal tuples must hash the same, whether or not they are one object."""
        if type(obj) is not tuple:
            super().memoize(obj)


def fingerprint(value: object) -> str:
    """Hash parameters by content, or raise `Unkeyable`."""
    try:
        return _Hasher().hash(value)
    except RecursionError as error:
        raise Unkeyable("it refers to itself") from error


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
