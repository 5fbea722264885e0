"""Choosing the rows that are worth labelling."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state, check_scalar

from .._data.ids import check_ids, codes_with_loners, one_hot
from .._data.rows import as_numbers, as_typed, unit_length
from .clustering import cluster_beside, cosines_to, nearest_centres

MAX_POINTS = 20_000  # groups to cluster, unless many rows are asked for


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
    done = np.unique(codes[row_numbers(exclude, n_rows)])
    free = np.setdiff1d(np.arange(members.shape[0]), done)
    check_enough(n, len(free), groups is not None)

    free = rng.permutation(free)[: max(MAX_POINTS, 10 * n)]
    points = unit_length(members[free] @ Z)
    covered = np.full(len(free), -1.0)
    if len(done):
        covered = nearest_centres(points, unit_length(members[done] @ Z))[1]
    cluster, centres = cluster_beside(points, np.ones(len(free)), covered, n, rng)

    chosen = []
    for number in np.argsort(-np.bincount(cluster[cluster >= 0], minlength=n), kind="stable"):
        rows = members[free[cluster == number]].indices
        chosen.append(rows[cosines_to(Z[rows], centres[[number]]).argmax()])
    return np.array(chosen, dtype=np.intp)


suggest_rows.__module__ = "sklearn_curl"


def row_numbers(exclude: ArrayLike | None, n_rows: int) -> np.ndarray:
    rows = as_typed([] if exclude is None else exclude)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.shape == (n_rows,) and n_rows > 2 and np.isin(rows, [0, 1]).all():
        raise ValueError(
            "exclude has a 0 or 1 for each row, which would be read as the positions 0 and 1. "
            "Give True and False, as in exclude.astype(bool)."
        )
    is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and np.all((rows >= 0) & (rows < n_rows))
    if rows.size and not is_valid:
        raise ValueError(
            f"exclude must hold positions from 0 to {n_rows - 1}, or a True or False for each row."
        )
    return rows.astype(np.intp)


def check_enough(n: int, n_free: int, has_groups: bool) -> None:
    if n > n_free:
        raise ValueError(
            f"{n=}, but only {n_free} {'groups' if has_groups else 'rows'} are left to choose "
            "from. Lower n."
        )
