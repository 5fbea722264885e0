"""Each row's nearest neighbours by cosine, and how often they include a member of its group."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.stats import hypergeom
from sklearn.preprocessing import normalize
from sklearn.utils import Bunch, check_array, check_scalar
from sklearn.utils.extmath import safe_sparse_dot

from .._classification import top_k
from .._data.ids import check_ids, codes_with_loners
from .._data.labels import check_weights, row_chunks
from .._data.rows import as_numbers
from .._utils.rules import check, one_of


def retrieval_score(
    Z: ArrayLike,
    groups: ArrayLike,
    *,
    k: int = 1,
    measure: str = "recall",
    candidates: ArrayLike | None = None,
    candidate_groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the share of rows with a member of their group among their `k` nearest.

    This is recall@k as record matching uses it. Nearness is by cosine, and ties, up to rounding,
    earn their expected credit. A row with no partner to find is a candidate but not a query.

    Parameters
    ----------
    Z : {array-like, sparse matrix} of shape (n_samples, n_features)
        The embeddings.
    groups : array-like of shape (n_samples,)
        The group id of each row. A row with a missing id has no partner.
    k : int, default=1
        The number of neighbours.
    measure : {"recall", "mrr", "ndcg"}, default="recall"
        What a query earns among its `k` nearest: 1 if a partner is there; the reciprocal rank of
        the first partner; or the normalised discounted gain of all its partners. With ``k=1``
        they are equal, so give the other two a larger `k`, such as 10.
    candidates : {array-like, sparse matrix} of shape (n_candidates, n_features), default=None
        The rows to search. None searches the other rows of `Z`.
    candidate_groups : array-like of shape (n_candidates,), default=None
        The group ids of `candidates`.
    sample_weight : array-like of shape (n_samples,), default=None
        The weight of each row of `Z` as a query.

    Returns
    -------
    score : float
        Between 0 and 1.

    Examples
    --------
    The last row has no partner, so it is no query, but it is the nearest to the third.

    >>> from sklearn_curl.metrics import retrieval_score
    >>> Z = [[1.0, 0.0], [1.0, 0.1], [0.0, 1.0], [0.5, 1.0], [-0.1, 1.0]]
    >>> retrieval_score(Z, ["a", "a", "b", "b", "c"])
    0.75
    """
    check_scalar(k, "k", Integral, min_val=1)
    check_measure(measure)
    if (candidates is None) != (candidate_groups is None):
        raise ValueError("Give both candidates and candidate_groups, or neither.")
    within = candidates is None
    queries, pool = _unit_rows(Z, candidates)
    query_ids = check_ids(groups, queries.shape[0])
    if within:
        query_ids = pool_ids = codes_with_loners(query_ids)
    else:
        pool_ids = check_ids(candidate_groups, pool.shape[0], "candidate_groups")
        codes = codes_with_loners(np.concatenate([query_ids, pool_ids], dtype=object))
        query_ids, pool_ids = np.split(codes, [len(query_ids)])
    weights = check_weights(sample_weight, len(query_ids))
    n_partners = np.bincount(pool_ids, minlength=query_ids.max() + 1)[query_ids] - within
    asked = np.flatnonzero((n_partners > 0) & (weights > 0))
    if not len(asked):
        raise ValueError(
            "No row has a partner to retrieve. Give group ids that repeat, and keep groups whole "
            "when splitting, as GroupKFold does."
        )

    credit = np.empty(len(asked))
    for chunk, cosines in _cosines(queries, asked, pool, within):
        rows = asked[chunk]
        is_partner = query_ids[rows, None] == pool_ids
        credit[chunk] = _MEASURES[measure](cosines, is_partner & np.isfinite(cosines), k)
    return float(np.average(credit, weights=weights[asked]))


def _first_partner(cosines: NDArray, is_partner: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Count the rows ahead of the best partner, those tied with it, and the tied partners."""
    best = cosines.max(axis=1, where=is_partner, initial=-np.inf, keepdims=True)
    rounding = 8 * np.finfo(cosines.dtype).eps
    ahead = (cosines > best + rounding).sum(axis=1)
    level_or_ahead = cosines >= best - rounding
    return ahead, level_or_ahead.sum(axis=1) - ahead, (level_or_ahead & is_partner).sum(axis=1)


def _chance_within(k: int, ahead: NDArray, tied: NDArray, partners: NDArray) -> NDArray:
    """Give the chance that the `k` best of each row, with ties shuffled, include a partner."""
    draws = (k - ahead).clip(0, tied)
    chance = (draws > 0).astype(np.float64)
    open_ = (draws > 0) & (draws <= tied - partners)
    if open_.any():
        chance[open_] = 1 - hypergeom.pmf(0, tied[open_], partners[open_], draws[open_])
    return chance


def _recall(cosines: NDArray, is_partner: NDArray, k: int) -> NDArray:
    return _chance_within(k, *_first_partner(cosines, is_partner))


def _mrr(cosines: NDArray, is_partner: NDArray, k: int) -> NDArray:
    counts, ranks = _first_partner(cosines, is_partner), np.arange(1, min(k, cosines.shape[1]) + 1)
    within = [_chance_within(int(rank), *counts) for rank in ranks]
    return (1 / ranks) @ np.diff(within, axis=0, prepend=0)


def _ndcg(cosines: NDArray, is_partner: NDArray, k: int) -> NDArray:
    """Each partner earns the mean discount of the places that its tie takes."""
    k = min(k, cosines.shape[1])
    gains = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(2, k + 2)))])
    rounding = 8 * np.finfo(cosines.dtype).eps
    earned = np.empty(len(cosines))
    for i, (row, partners) in enumerate(zip(cosines, is_partner, strict=True)):
        near = np.sort(-row[row >= np.partition(row, -k)[-k] - 2 * rounding])
        first = np.searchsorted(near, -row[partners] - rounding)
        last = np.searchsorted(near, -row[partners] + rounding, "right")
        shares = (gains[last.clip(max=k)] - gains[first.clip(max=k)]) / (last - first).clip(min=1)
        earned[i] = shares.sum() / gains[min(k, partners.sum())]
    return earned


_MEASURES = {"recall": _recall, "mrr": _mrr, "ndcg": _ndcg}


def check_measure(measure: str) -> str:
    check("measure", measure, [one_of(*_MEASURES)])
    return measure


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
    queries, pool = _unit_rows(Z, candidates)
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
    """Give the `k` nearest and their cosines. Missing ones have -inf."""
    n_rows, n_found = queries.shape[0], min(k, pool.shape[0])
    nearest, best = np.zeros((n_rows, k), np.intp), np.full((n_rows, k), -np.inf)
    for chunk, cosines in _cosines(queries, np.arange(n_rows), pool, within):
        nearest[chunk, :n_found] = top = top_k(cosines, n_found)
        best[chunk, :n_found] = np.take_along_axis(cosines, top, axis=1)
    return nearest, best


def _cosines(queries: Any, asked: NDArray, pool: Any, within: bool) -> Iterator[tuple[slice, Any]]:
    """Compare a chunk of the `asked` rows at a time. `within` one table, none meets itself."""
    columns = pool.T.tocsr() if sparse.issparse(pool) else pool.T
    for chunk in row_chunks(len(asked), pool.shape[0]):
        cosines = safe_sparse_dot(queries[asked[chunk]], columns, dense_output=True)
        if within:
            cosines[np.arange(len(cosines)), asked[chunk]] = -np.inf
        yield chunk, cosines


def _unit_rows(Z: ArrayLike, candidates: ArrayLike | None) -> tuple[Any, Any]:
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
