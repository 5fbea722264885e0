"""How often a row's nearest neighbours include a member of its group."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.stats import hypergeom
from sklearn.utils import check_scalar
from sklearn.utils.extmath import safe_sparse_dot

from .._data.ids import check_ids, codes_with_loners
from .._data.labels import check_weights, row_chunks
from .._utils.rules import check, one_of
from ._matches import unit_rows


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
    queries, pool = unit_rows(Z, candidates)
    query_ids = check_ids(groups, queries.shape[0])
    if candidates is None:
        pool_ids = _shared_codes(query_ids)[0]
        query_ids = pool_ids
    else:
        pool_ids = check_ids(candidate_groups, pool.shape[0], "candidate_groups")
        query_ids, pool_ids = _shared_codes(query_ids, pool_ids)
    weights = check_weights(sample_weight, len(query_ids))
    n_partners = np.bincount(pool_ids, minlength=query_ids.max() + 1)[query_ids] - within
    asked = np.flatnonzero((n_partners > 0) & (weights > 0))
    if not len(asked):
        raise ValueError(
            "No row has a partner to retrieve. Give group ids that repeat, and keep groups whole "
            "when splitting, as GroupKFold does."
        )

    columns = pool.T.tocsr() if sparse.issparse(pool) else pool.T
    credit = np.empty(len(asked))
    for chunk in row_chunks(len(asked), len(pool_ids)):
        rows = asked[chunk]
        cosines = safe_sparse_dot(queries[rows], columns, dense_output=True)
        if within:
            cosines[np.arange(len(rows)), rows] = -np.inf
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


def _shared_codes(*sides: NDArray) -> list[NDArray]:
    """Number the ids of all sides together. A missing id gets a number of its own."""
    codes = codes_with_loners(np.concatenate(sides, dtype=object))
    return np.split(codes, np.cumsum([len(side) for side in sides[:-1]], dtype=int))
