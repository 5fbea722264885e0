"""From raw rows to what each view compares: the input, and the learned embedding."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from .._classification.views import FittedView, Matrix
from .._data.rows import Rows, chunks
from .._inference import in_torch
from .._model.blend import Blend, Branch
from .._model.model import CHUNK_ROWS
from .._preprocessing.preprocessor import Preprocessor

INPUT, PRETRAINED = "input", "pretrained"  # the branches


def pretrained_vectors(pretrained: Preprocessor, rows: Rows) -> Matrix:
    return pretrained.as_matrix(pretrained.read(pretrained.conform(rows)))


def read_branch(
    branch: Branch, rows: Rows, learned: Collection[bool], device: Any
) -> dict[bool, Matrix]:
    """Return the input under False and the learned embedding under True, as far as asked for."""
    reader, model = branch.reader, branch.model
    parts: dict[bool, list[Matrix]] = {key: [] for key in learned}
    for chunk in chunks(reader.conform(rows), CHUNK_ROWS):
        features = None
        if False in parts:
            features = reader.read(chunk)
            parts[False].append(reader.as_matrix(features))
        if model is not None and True in parts:
            if features is None or reader is not model.preprocessor:
                features = model.preprocessor.read(chunk)
            parts[True].append(np.empty((chunk.shape[0], model.n_components), np.float32))
            encode = in_torch(model, rows.shape[0], device) or model.in_numpy()
            encode(features, parts[True][-1])
    return {key: _joined(pieces) for key, pieces in parts.items()}


def _joined(pieces: list[Matrix]) -> Matrix:
    if len(pieces) == 1:
        return pieces[0]
    return sparse.vstack(pieces, "csr") if sparse.issparse(pieces[0]) else np.concatenate(pieces)


def read_views(blend: Blend, rows: Rows) -> Iterator[tuple[FittedView, Matrix]]:
    """Pair each view with its projection of the rows. What has no weight is not computed."""
    for name, branch in blend.branches.items():
        views = [fitted for fitted in blend.views.values() if fitted.view.branch == name]
        if views:
            source = rows
            if name == PRETRAINED and blend.pretrained is not None:
                source = pretrained_vectors(blend.pretrained, rows)
            forms = read_branch(branch, source, {v.view.learned for v in views}, blend.device)
            yield from ((v, v.view.project(forms[v.view.learned])) for v in views)
