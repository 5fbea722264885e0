"""RecordIndex: a table of candidates that is made ready once."""

import threading
from typing import Any

import numpy as np

from .._data.rows import as_objects
from .._model.estimator import check_format
from .._model.format import FORMAT, Record, pack, unpack
from .._version import __version__
from .model import Model
from .records import Records
from .table import RecordTable


class RecordIndex:
    """A table that is ready to be searched. Get one from :meth:`RecordMatcher.index`.

    It can be saved with pickle or joblib, passed as ``candidates``, and shared between threads.
    **It holds the records themselves**, so keep its file as safe as the table. After the matcher is
    fitted again, the index makes itself ready again when it is next used.
    """

    __module__ = "sklearn_curl"
    _table: RecordTable
    _records: Records | None
    _token: str | None
    _saved: Record
    _lock: threading.Lock

    def __init__(self) -> None:
        raise TypeError("Get a RecordIndex from a fitted RecordMatcher: matcher.index(candidates).")

    @classmethod
    def _of(cls, table: RecordTable, model: Model) -> "RecordIndex":
        index = cls.__new__(cls)
        index._start(table, None, {})
        index._read_by(model)
        return index

    def _start(self, table: RecordTable, token: str | None, saved: Record) -> None:
        self._table, self._records, self._token, self._saved = table, None, token, saved
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"RecordIndex({len(self)} records)"

    def _read_by(self, model: Model) -> Records | None:
        """Terms are quick to make and large, so a file has only the cells and what is slow."""
        with self._lock:
            is_current = self._token == model.token
            if not len(self) or (is_current and self._records is not None):
                return self._records
            records = model.searched(self._table, 1, "candidates")
            if is_current:
                records.views = unpack(self._saved["views"])
            model.prepare(records, records, self._saved["graph"] if is_current else None)
            self._records, self._token, self._saved = records, model.token, {}
            return records

    def __getstate__(self) -> Record:
        with self._lock:
            table, records, slow, token = self._table, self._records, self._saved, self._token
        if records is not None:
            graph = records.index.graph
            slow = {"views": pack(records.views), "graph": graph and graph.as_array()}
        cells = [own.tolist() for own in table.cells]
        state: dict[str, Any] = {"format": FORMAT, "written_by": __version__, "token": token}
        return state | {"names": table.names, "cells": cells, "codes": table.codes, **slow}

    def __setstate__(self, state: Record) -> None:
        check_format(state, "RecordIndex")
        cells = list(map(as_objects, state["cells"]))
        table = RecordTable(state["names"], cells, np.asarray(state["codes"]))
        self._start(table, state["token"], {key: state.get(key) for key in ("views", "graph")})
