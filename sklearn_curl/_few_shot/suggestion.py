"""Choosing the rows that are worth labelling."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.extmath import safe_sparse_dot

from .._classification.views import Matrix
from .._data.ids import check_ids, codes_with_loners, one_hot
from .._data.labels import row_chunks
from .._data.rows import as_numbers, unit_length

_ROUNDS = 10
_MAX_POINTS = 20_000  # groups to cluster, unless many rows are asked for


def suggest_rows(
    Z: ArrayLike,
    n: int,
    *,
    groups: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> np.ndarray:
    """Choose rows to label, so that each stands for a different part of the data.

    The groups' means are clustered by cosine, and each cluster gives the row nearest its centre.

    Parameters
    ----------
    Z : {array-like, sparse matrix} of shape (n_samples, n_features)
        The embedded rows.
    n : int
        How many rows to choose.
    groups : array-like of shape (n_samples,), default=None
        At most one row of each group is chosen. A row with a missing id is a group of its own.
    exclude : array-like of int, or of bool with shape (n_samples,), default=None
        The rows that have a label already. Neither they nor their groups are chosen, and the new
        rows fill the gaps between them.
    random_state : int, RandomState or None, default=None
        Seeds the clustering.

    Returns
    -------
    ndarray of shape (n,)
        Distinct row numbers. Those that stand for the most groups come first.

    Examples
    --------
    >>> from sklearn_curl import suggest_rows
    >>> Z = [[1, 0.1], [1, 0], [1, -0.1], [0.1, 1], [0, 1], [-0.1, 1]]
    >>> sorted(suggest_rows(Z, 2, random_state=0).tolist())
    [1, 4]
    >>> suggest_rows(Z, 1, exclude=[0], random_state=0)
    array([4])
    """
    check_scalar(n, "n", Integral, min_val=1)
    rng = check_random_state(random_state)
    Z = unit_length(check_array(as_numbers(Z), "csr", dtype=np.float32, input_name="Z"))
    n_rows = Z.shape[0]
    codes = np.arange(n_rows) if groups is None else codes_with_loners(check_ids(groups, n_rows))
    members = one_hot(codes).T.tocsr()
    done = np.unique(codes[_row_numbers(exclude, n_rows)])
    free = np.setdiff1d(np.arange(members.shape[0]), done)
    if n > len(free):
        raise ValueError(
            f"{n=}, but only {len(free)} {'rows' if groups is None else 'groups'} are left to "
            "choose from. Lower n."
        )

    free = rng.permutation(free)[: max(_MAX_POINTS, 10 * n)]
    points = unit_length(members[free] @ Z)
    covered = np.full(len(free), -1.0)
    if len(done):
        covered = _nearest(points, unit_length(members[done] @ Z))[1]
    cluster, centres = _cluster(points, covered, n, rng)

    chosen = []
    for number in np.argsort(-np.bincount(cluster[cluster >= 0], minlength=n), kind="stable"):
        rows = members[free[cluster == number]].indices
        chosen.append(rows[_cosines(Z[rows], centres[[number]]).argmax()])
    return np.array(chosen, dtype=np.intp)


suggest_rows.__module__ = "sklearn_curl"


def _row_numbers(exclude: ArrayLike | None, n_rows: int) -> np.ndarray:
    rows = np.asarray([] if exclude is None else exclude)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and np.all((rows >= 0) & (rows < n_rows))
    if rows.size and not is_valid:
        raise ValueError(
            f"exclude must hold positions from 0 to {n_rows - 1}, or a True or False for each row."
        )
    return rows.astype(np.intp)


def _cosines(points: Matrix, centres: Matrix) -> np.ndarray:
    return safe_sparse_dot(points, centres.T, dense_output=True)


def _nearest(points: Matrix, centres: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Give each point's nearest centre, and the cosine to it."""
    nearest, best = np.empty(points.shape[0], int), np.empty(points.shape[0])
    for chunk in row_chunks(points.shape[0], centres.shape[0]):
        cosines = _cosines(points[chunk], centres)
        nearest[chunk], best[chunk] = cosines.argmax(axis=1), cosines.max(axis=1)
    return nearest, best


def _cluster(
    points: Matrix, covered: np.ndarray, n: int, rng: np.random.RandomState
) -> tuple[np.ndarray, Matrix]:
    """Spherical k-means beside fixed centres, whose best cosine with each point is ``covered``.

    scikit-learn's KMeans cannot fix centres. A point that is nearest a fixed one has cluster -1.
    """
    seeds = _seeds(points, covered, n, rng)
    centres = points[seeds]
    for _ in range(_ROUNDS):
        cluster, best = _nearest(points, centres)
        cluster[best < covered] = -1
        cluster[seeds] = np.arange(n)  # so that none is ever empty
        centres = unit_length(one_hot(cluster, n).T.tocsr() @ points)
    return cluster, centres


def _seeds(points: Matrix, covered: np.ndarray, n: int, rng: np.random.RandomState) -> np.ndarray:
    """Greedy k-means++: of a few far points, take the one that brings the others nearest."""
    distances, seeds = (1 - covered).clip(min=1e-9), np.empty(n, int)
    for number in range(n):
        tried = rng.choice(len(distances), 2 + int(np.log(n) * 2), p=distances / distances.sum())
        after = np.minimum(distances, (1 - _cosines(points[tried], points)).clip(min=1e-9))
        best = after.sum(axis=1).argmin()
        distances, seeds[number] = after[best], tried[best]
        distances[tried[best]] = 0
    return seeds
