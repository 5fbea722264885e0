"""Ridge regression on views side by side, in time and memory that are linear in the rows."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix
from ..heads import Linear, Term
from ..views import View

_TOLERANCE = 1e-6  # of the first gradient's squared length


def frequent_columns(X: Matrix, least: int) -> tuple[Matrix, np.ndarray | None]:
    """Keep the columns of a sparse matrix that so many rows have, and say which they are."""
    if not sparse.issparse(X):
        return X, None
    columns = np.flatnonzero(np.bincount(X.indices, minlength=X.shape[1]) >= least)
    return X[:, columns], columns.astype(np.int32)


def fit_ridge(
    views: Sequence[View],
    parts: Sequence[tuple[Matrix, np.ndarray | None]],
    Y: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    n_steps: int,
) -> Linear:
    """Regress ``Y`` on the views' matrices, which come with the columns that they stand for."""
    tables, offsets = solve([X for X, _ in parts], Y, weights, alpha, n_steps)
    terms = zip(views, tables, parts, strict=True)
    return Linear({v.name: Term(v, table, columns) for v, table, (_, columns) in terms}, offsets)


def solve(
    blocks: Sequence[Matrix], Y: np.ndarray, weights: np.ndarray, alpha: float, n_steps: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Take some steps of conjugate gradients on the weighted squares, for all classes at once.

    scikit-learn's Ridge would take one class at a time on sparse rows, and one matrix for all.
    """
    weights = weights.astype(np.float32)[:, None]
    shares, ends = weights.T / weights.sum(), np.cumsum([X.shape[1] for X in blocks])[:-1]

    def predict(table: np.ndarray) -> np.ndarray:
        parts = zip(blocks, np.split(table, ends), strict=True)
        return np.asarray(sum(X @ part for X, part in parts))

    def pull(errors: np.ndarray) -> np.ndarray:
        errors = weights * (errors - shares @ errors)  # the offsets take the mean
        return np.concatenate([X.T @ errors for X in blocks])

    gradient = pull(Y.astype(np.float32))
    table, direction = np.zeros_like(gradient), gradient.copy()
    lengths = _column_dots(gradient, gradient)
    is_done, least = lengths == 0, _TOLERANCE * lengths
    for _ in range(n_steps):
        bent = pull(predict(direction)) + np.float32(alpha) * direction
        step = lengths / np.where(is_done, np.inf, _column_dots(direction, bent))
        table += step * direction
        gradient -= step * bent
        before, lengths = lengths, _column_dots(gradient, gradient)
        is_done |= lengths <= least
        if is_done.all():
            break
        direction = gradient + lengths / np.where(is_done, np.inf, before) * direction
    return np.split(table, ends), (shares @ (Y - predict(table)))[0]


def _column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right)
