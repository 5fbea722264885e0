"""The file format: the saved name of each part of a fit. docs/format.rst describes it.

The types and the keys are a promise. To rename a field of these classes, keep its key in `_KEYS`.
"""

import copy
import io
import pickle
import sys
from contextlib import suppress
from dataclasses import fields
from typing import Any

from scipy import sparse

from .._data.hashing import SeenRows
from .._preprocessing.boilerplate import Boilerplate
from .._preprocessing.cleaning import Cleaner
from .._preprocessing.numbers import Channels, Scaler, SparseScaler, Unscaled
from .._preprocessing.preprocessor import Preprocessor
from .._preprocessing.table import Table
from .._preprocessing.text import Subwords, Words, WordSequences
from .model import OWN, Encoder, FitResult, Hyperparameters, KeptInput, Model
from .quantization import QuantizedTable
from .table_format_1 import TableOfFormat1

FORMAT = 4

Record = dict[str, Any]


# The class for the "type" of each record. Its fields are the record's keys.
_CLASSES: dict[str, type] = {
    "fit": FitResult,
    "hyperparameters": Hyperparameters,
    "model": Model,
    "kept_input": KeptInput,
    "encoder": Encoder,
    "seen_rows": SeenRows,
    "rounded_table": QuantizedTable,
    "preprocessor": Preprocessor,
    "cleaner": Cleaner,
    "boilerplate": Boilerplate,
    "words": Words,
    "subwords": Subwords,
    "sequences": WordSequences,
    "columns": Table,
    "table": TableOfFormat1,
    "scaler": Scaler,
    "sparse_scaler": SparseScaler,
    "channels": Channels,
    "unscaled": Unscaled,
}
_TYPES = {cls: name for name, cls in _CLASSES.items()}
# The fields that are saved under another name
_KEYS = {
    "hyper": "hyperparameters",
    "text": "preprocessor",
    "dropout": "augment",
    "kept": "kept_input",
    "kind": "input",
    "is_sparse": "sparse",
}
# Keys whose content is the user's, a callback's or another estimator's, and is never looked into
_VERBATIM = {"best_params", "history", "transformer", "module", "embedders"}


def add_records(**classes: type) -> None:
    """Give a "type" to the parts that live in later layers."""
    for name, cls in classes.items():
        _CLASSES[name], _TYPES[cls] = cls, name


def _keys_of(cls: Any) -> dict[str, str]:
    """Map each saved key to the field that it fills."""
    return {_KEYS.get(field.name, field.name): field.name for field in fields(cls) if field.init}


def pack(value: Any) -> Any:
    """Turn a part of a fit into a record of plain values and arrays."""
    if isinstance(value, Encoder) and value.name != OWN:
        value = Encoder(value.name, value.arguments, value.weights_to_save())
    if type(value) is dict:
        return {key: pack(part) for key, part in value.items()}
    if type(value) is list and value and type(value[0]) in _TYPES:
        return [pack(part) for part in value]
    if isinstance(value, sparse.csr_array):
        arrays = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
        return {"type": "csr", "shape": list(value.shape), **arrays}
    if type(value) not in _TYPES:
        return value
    record = {"type": _TYPES[type(value)]}
    for key, field in _keys_of(value).items():
        part = getattr(value, field)
        if key == "transformer" and part is not None:
            part = on_the_cpu(part)
        record[key] = part if key in _VERBATIM else pack(part)
    return record


def unpack(value: Any) -> Any:
    """Undo `pack`."""
    if type(value) is list and value and _is_record(value[0]):
        return [unpack(part) for part in value]
    if type(value) is not dict:
        return value
    if not _is_record(value):
        return {key: unpack(part) for key, part in value.items()}
    if value["type"] == "csr":
        arrays = value["data"], value["indices"], value["indptr"]
        return sparse.csr_array(arrays, tuple(value["shape"]))
    cls = _CLASSES[value["type"]]
    keys = _keys_of(cls).items()
    return cls(**{f: value[k] if k in _VERBATIM else unpack(value[k]) for k, f in keys})


def _is_record(value: Any) -> bool:
    return type(value) is dict and isinstance(value.get("type"), str)


class _Finder(pickle.Pickler):
    """It walks through all that a pickle would hold, and notes the tensors on a device."""

    def __init__(self, torch: Any) -> None:
        super().__init__(io.BytesIO())
        self.torch = torch
        self.on_the_cpu: dict[int, Any] = {}

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, self.torch.Tensor):
            return 0 if hasattr(value, "__array_interface__") else None  # arrays hold no tensor
        if not value.is_cpu:
            moved = value.detach().cpu()
            if isinstance(value, self.torch.nn.Parameter):
                moved = self.torch.nn.Parameter(moved, value.requires_grad)
            self.on_the_cpu[id(value)] = moved
        return 0


def on_the_cpu(value: Any) -> Any:
    """Give the object or, if it holds tensors on a device at any depth, a copy with them moved."""
    if (torch := sys.modules.get("torch")) is None:
        return value
    finder = _Finder(torch)
    with suppress(pickle.PicklingError, AttributeError, TypeError):  # cloudpickle may yet save it
        finder.dump(value)
    return copy.deepcopy(value, finder.on_the_cpu) if finder.on_the_cpu else value
