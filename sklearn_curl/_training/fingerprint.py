"""Content hashes of parameters, the user's modules and functions included."""

import pickle
import site
import sys
import sysconfig
import types
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from joblib.hashing import NumpyHasher

_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    site.getusersitepackages(),
    *site.getsitepackages(),
)
_DEFINITIONS = (type, types.FunctionType, torch.nn.Module)
# What a function's result may depend on. Lists and dicts outside it are more often its logs.
_INPUTS = (*_DEFINITIONS, int, float, str, tuple, np.generic, np.ndarray, torch.Tensor)


def _is_installed(definition: Any) -> bool:
    """Whether a class or function is a library's, and so is not edited between two fits."""
    name = definition.__module__ or "__main__"
    if name == "__main__" or name not in sys.modules:
        return False
    file = getattr(sys.modules[name], "__file__", None)
    is_ours = name.split(".")[0] == "sklearn_curl"
    return file is None or file.startswith(_LIBRARY_FOLDERS) or is_ours


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _function_content(function: Any, is_method: bool = False) -> list[Any]:
    """A function's code, and the values that it takes from around it."""
    captured = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that is not bound yet
            captured.append(cell.cell_contents)
    named = [function.__globals__.get(name) for name in _names(function.__code__)]
    if is_method:
        named, captured = named + captured, []
    inputs = [] if _is_installed(function) else [v for v in named if isinstance(v, _INPUTS)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, captured, inputs]


def _class_content(cls: type) -> list[Any]:
    """The bases and methods of a class of the user's."""
    members = {name: getattr(value, "__func__", value) for name, value in vars(cls).items()}
    methods = {
        name: _function_content(member, is_method=True)
        for name, member in members.items()
        if isinstance(member, types.FunctionType)
    }
    return [cls.__bases__, methods]


class _Hasher(NumpyHasher):
    """joblib's hasher, which would hash a tensor by its address and code by its name."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha1", coerce_mmap=True)
        self._seen: dict[Any, int] = {}

    def save(self, obj: Any) -> None:
        if torch.nn.parameter.is_lazy(obj):
            obj = "uninitialised"
        elif isinstance(obj, torch.Tensor):
            values = obj.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8)
            obj = (str(obj.dtype), tuple(obj.shape), obj.requires_grad, values.numpy())
        elif isinstance(obj, _DEFINITIONS):
            obj = self._content(obj)
        elif isinstance(obj, types.CodeType):
            obj = [obj.co_code, list(obj.co_consts), list(obj.co_names)]
        elif isinstance(obj, types.ModuleType):
            obj = obj.__name__
        elif isinstance(obj, weakref.ref):
            obj = "weak reference"
        try:
            super().save(obj)
        except TypeError as error:  # joblib would take it for keys that cannot be sorted
            raise pickle.PicklingError(str(error)) from error

    def memoize(self, obj: Any) -> None:
        """Equal tuples must hash the same, whether or not they are one object."""
        if type(obj) is not tuple:
            super().memoize(obj)

    def _content(self, obj: Any) -> Any:
        if obj in self._seen:  # definitions may refer to themselves
            return self._seen[obj]
        self._seen[obj] = len(self._seen)
        if isinstance(obj, torch.nn.Module):
            return [type(obj), vars(obj)]
        if isinstance(obj, types.FunctionType):
            return [obj.__qualname__, _function_content(obj)]
        return [obj.__qualname__, obj.__module__ if _is_installed(obj) else _class_content(obj)]


def fingerprint(value: object) -> str:
    """Hash parameters by content, torch modules, lambdas and the user's classes included."""
    try:
        return _Hasher().hash(value)
    except pickle.PicklingError as error:
        raise TypeError(
            "memory=, checkpoint= and a fit in several processes compare parameters by content, "
            f"but one cannot be read: {error.args[0]}. Keep open files, locks and the like out of "
            "the encoder, loss, preprocessor, augment and callbacks."
        ) from error
