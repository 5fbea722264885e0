"""Each row's nearest candidates, and how far each match is ahead of its rivals."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import Bunch, check_array, check_scalar
from sklearn.utils.extmath import safe_sparse_dot

from .._classification.ranking import top_k
from .._data.labels import row_chunks
from .._data.rows import as_numbers


def nearest_matches(Z: ArrayLike, candidates: ArrayLike | None = None, *, k: int = 1) -> Bunch:
    """Find each row's nearest candidates by cosine, with a margin to decide each match by.

    A margin is a pair's cosine less that of its best rival, added up over the two rows: the
    row's best other candidate, and the candidate's best other row of `Z`. So it is large where
    the two choose each other by far, and a threshold on it beats one on the cosine. Pass all
    the rows of `Z` at once, since they are each other's rivals.

    Parameters
    ----------
    Z : {array-like, sparse matrix} of shape (n_samples, n_features)
        The embedded rows to find matches for.
    candidates : {array-like, sparse matrix} of shape (n_candidates, n_features), default=None
        The rows to search. None searches the other rows of `Z`.
    k : int, default=1
        How many candidates to give for each row.

    Returns
    -------
    matches : Bunch
        ``indices``, ``cosines`` and ``margins``, each of shape (n_samples, k), nearest first. A
        side with no rival adds nothing to a margin.

    Examples
    --------
    >>> from sklearn_curl.metrics import nearest_matches
    >>> matches = nearest_matches([[1, 0], [0.6, 0.8]], [[0, 1], [1, 0]])
    >>> matches.indices[:, 0], matches.margins[:, 0].round(2)
    (array([1, 0]), array([1.4, 1. ]))
    """
    queries, pool = unit_rows(Z, candidates)
    within = candidates is None
    check_scalar(k, "k", Integral, min_val=1, max_val=pool.shape[0] - within)
    nearest, cosines = _search(queries, pool, k + 1, within)
    indices, found = nearest[:, :k], cosines[:, :k]
    rival = np.where(np.arange(k) == 0, cosines[:, [1]], cosines[:, [0]])

    back = indices
    if not within:
        matched, place = np.unique(indices, return_inverse=True)
        nearest, cosines = _search(pool[matched], queries, 2, within=False)
        back = place.reshape(indices.shape)
    is_mutual = nearest[back, 0] == np.arange(len(indices))[:, None]
    other_rival = np.where(is_mutual, cosines[back, 1], cosines[back, 0])
    margins = sum(np.where(np.isfinite(best), found - best, 0) for best in (rival, other_rival))
    return Bunch(indices=indices, cosines=found, margins=margins)


def _search(queries: Any, pool: Any, k: int, within: bool) -> tuple[NDArray, NDArray]:
    """Give the `k` nearest and their cosines, a chunk at a time. Missing ones have -inf."""
    n_rows, n_found = queries.shape[0], min(k, pool.shape[0])
    nearest, best = np.zeros((n_rows, k), np.intp), np.full((n_rows, k), -np.inf)
    columns = pool.T.tocsr() if sparse.issparse(pool) else pool.T
    for chunk in row_chunks(n_rows, pool.shape[0]):
        cosines = safe_sparse_dot(queries[chunk], columns, dense_output=True)
        if within:
            cosines[np.arange(len(cosines)), np.arange(chunk.start, chunk.stop)] = -np.inf
        nearest[chunk, :n_found] = top = top_k(cosines, n_found)
        best[chunk, :n_found] = np.take_along_axis(cosines, top, axis=1)
    return nearest, best


def unit_rows(Z: ArrayLike, candidates: ArrayLike | None) -> tuple[Any, Any]:
    """Check and normalise the queries and the rows to search, which may be the queries."""

    def read(rows: ArrayLike, name: str) -> Any:
        floats = [np.float64, np.float32]
        return normalize(check_array(as_numbers(rows), "csr", dtype=floats, input_name=name))

    queries = read(Z, "Z")
    pool = queries if candidates is None else read(candidates, "candidates")
    if pool.shape[1] != queries.shape[1]:
        raise ValueError(
            f"Z has {queries.shape[1]} features, but candidates has {pool.shape[1]}. "
            "Embed both with the same model."
        )
    return queries, pool
