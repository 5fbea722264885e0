"""RecordIndex: a table of candidates that is made ready once."""

from typing import Any

import numpy as np

from .._data.rows import as_objects
from .._model.estimator import check_format
from .._model.format import FORMAT, Record, pack, unpack
from .._version import __version__
from .cells import Table
from .graph import Graph
from .model import MatchingModel
from .records import Records
from .search import make_searchable


class RecordIndex:
    """A table that is ready to be searched. Get one from :meth:`RecordMatcher.index`.

    It can be saved with pickle or joblib, and passed as ``candidates``. **It holds the records
    themselves**, so keep its file as safe as the table. After the matcher is fitted again, the
    index makes itself ready again when it is next used.
    """

    __module__ = "sklearn_curl"
    _table: Table
    _records: Records | None
    _token: str | None
    _saved: Record

    def __init__(self) -> None:
        raise TypeError("Get a RecordIndex from a fitted RecordMatcher: matcher.index(candidates).")

    @classmethod
    def _of(cls, table: Table, model: MatchingModel) -> "RecordIndex":
        index = cls.__new__(cls)
        index._table, index._records, index._token, index._saved = table, None, None, {}
        index._read_by(model)
        return index

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"RecordIndex({len(self)} records)"

    def _read_by(self, model: MatchingModel) -> Records | None:
        """Terms are quick to make and large, so a file has only the cells and what is slow."""
        is_current = self._token == model.token
        if not len(self) or (is_current and self._records is not None):
            return self._records
        if is_current:
            records = model.reader.read_searched(self._table, 1, "candidates")
            records.views, graph = unpack(self._saved["views"]), self._saved["graph"]
            records.finder = None if graph is None else Graph(graph)
        else:
            records = model.searched(self._table, 1, "candidates")
        make_searchable(records)
        self._records, self._token, self._saved = records, model.token, {}
        return records

    def __getstate__(self) -> Record:
        table, records, slow = self._table, self._records, self._saved
        if records is not None:
            graph = records.finder.as_array() if isinstance(records.finder, Graph) else None
            slow = {"views": pack(records.views), "graph": graph}
        cells = [own.tolist() for own in table.cells]
        state: dict[str, Any] = {"format": FORMAT, "written_by": __version__, "token": self._token}
        return state | {"names": table.names, "cells": cells, "codes": table.codes, **slow}

    def __setstate__(self, state: Record) -> None:
        check_format(state, "RecordIndex")
        self._table = Table(
            state["names"], list(map(as_objects, state["cells"])), np.asarray(state["codes"])
        )
        self._records, self._token = None, state["token"]
        self._saved = {key: state.get(key) for key in ("views", "graph")}
