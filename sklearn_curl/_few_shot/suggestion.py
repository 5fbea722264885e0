"""Choosing the rows that are worth labelling."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.extmath import safe_sparse_dot

from .._data.hashing import row_digests
from .._data.ids import check_ids, codes_with_loners, one_hot
from .._data.labels import row_chunks
from .._data.rows import Matrix, Rows, as_numbers, as_typed, take, unit_length
from .._preprocessing.sharing import shared_reading
from .._preprocessing.sketch import sketch
from .abstaining import are_empty, judge, measure
from .corpus import Threads
from .extraction import VectorStore
from .features import INPUT, LEARNED, PRETRAINED, Batch, PretrainedVectors
from .model import FewShotModel

_MOST_POINTS = 20_000  # to cluster, unless many rows are asked for
_SKETCH_WIDTH = 512  # for words, which are slow to cluster; it moves a cosine by about 0.04
_LEAST_WEIGHT = 0.1  # of a row that the classifier is sure of, since it may be wrong
_ROUNDS = 10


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
    _check_enough(n, len(free), groups is not None)

    free = rng.permutation(free)[: max(_MOST_POINTS, 10 * n)]
    means = unit_length(members @ Z)
    cluster, centres = cluster_beside(means[free], np.ones(len(free)), means[done], n, rng)
    chosen = []
    for number in range(n):
        rows = members[free[cluster == number]].indices
        chosen.append(rows[cosines_to(Z[rows], centres[[number]]).argmax()])
    return np.array(chosen, dtype=np.intp)


suggest_rows.__module__ = "sklearn_curl"


@shared_reading()
def next_rows(
    model: FewShotModel,
    rows: Rows,
    given: Threads | None,
    n: int,
    exclude: ArrayLike | None,
    seed: int,
    memory: Any,
) -> np.ndarray:
    """Cluster the rows around the labelled ones, weighted by doubt, and take the most central."""
    rng, n_rows = np.random.RandomState(seed), rows.shape[0]
    threads = Threads(np.full(n_rows, -1)) if given is None else given
    if exclude is None:
        exclude = model.labelled.contains(row_digests(rows))
    done = _row_numbers(exclude, n_rows)
    free = np.setdiff1d(threads.codes, threads.codes[done])
    _check_enough(n, len(free), given is not None)

    free = rng.permutation(free)
    n_groups = max(10 * n, np.searchsorted(threads.sizes[free].cumsum(), _MOST_POINTS))
    is_candidate = np.isin(threads.codes, free[:n_groups])
    read = threads.with_mates(np.concatenate([np.flatnonzero(is_candidate), done[:_MOST_POINTS]]))
    batch = Batch(take(rows, read), threads.subset(read), model.predictor.sources, is_exact=False)
    if isinstance(source := batch.sources.named.get(PRETRAINED), PretrainedVectors):
        batch.vectors[PRETRAINED] = VectorStore(source, memory).vectors(batch.rows)
    vectors, own = _vectors(batch), np.flatnonzero(is_candidate[read])
    points, labelled = vectors[own], vectors[np.flatnonzero(np.isin(read, done))]
    _, centres = cluster_beside(points, _doubts(model, batch)[own], labelled, n, rng)

    chosen, groups = [], batch.threads.codes[own]
    penalties = 2.0 * are_empty(batch.rows)[own]
    for number in range(n):
        best = (cosines_to(points, centres[[number]])[:, 0] - penalties).argmax()
        penalties[groups == groups[best]] = np.inf
        chosen.append(best)
    return read[own[chosen]]


def _vectors(batch: Batch) -> np.ndarray:
    """A frozen view beside a learned one, which alone would miss what varies within a group."""
    named = batch.sources.named
    form = PRETRAINED if PRETRAINED in named else INPUT
    parts = [unit_length(batch[name]) for name in (form, LEARNED[form]) if name in named]
    dense = [sketch(X, _SKETCH_WIDTH) if sparse.issparse(X) else X for X in parts]
    return unit_length(np.hstack(dense))


def _doubts(model: FewShotModel, batch: Batch) -> np.ndarray:
    """With no held-out label, the probabilities are a guess, and all rows weigh the same."""
    predictor, n_rows = model.predictor, len(batch.threads)
    outcomes = model.main_outcomes
    if outcomes is None:
        return np.ones(n_rows)
    _, confidence, nearness = judge(predictor, measure(predictor, batch), np.ones(n_rows))
    return _LEAST_WEIGHT + 1 - outcomes.sureness(confidence, nearness)


def _row_numbers(exclude: ArrayLike | None, n_rows: int) -> np.ndarray:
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


def _check_enough(n: int, n_free: int, has_groups: bool) -> None:
    if n > n_free:
        raise ValueError(
            f"{n=}, but only {n_free} {'groups' if has_groups else 'rows'} are left to choose "
            "from. Lower n."
        )


def cosines_to(points: Matrix, centres: Matrix) -> np.ndarray:
    return safe_sparse_dot(points, centres.T, dense_output=True)


def _nearest(points: Matrix, centres: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Give each point's nearest centre, and the cosine to it."""
    nearest, best = np.empty(points.shape[0], int), np.empty(points.shape[0])
    for chunk in row_chunks(points.shape[0], centres.shape[0]):
        cosines = cosines_to(points[chunk], centres)
        nearest[chunk], best[chunk] = cosines.argmax(axis=1), cosines.max(axis=1)
    return nearest, best


def cluster_beside(
    points: Matrix, weights: np.ndarray, fixed: Matrix, n: int, rng: np.random.RandomState
) -> tuple[np.ndarray, Matrix]:
    """Give each point's cluster and the centres, the heaviest first. The ``fixed`` ones are -1."""
    covered = _nearest(points, fixed)[1] if fixed.shape[0] else np.full(len(weights), -1.0)
    seeds = _seeds(points, weights, covered, n, rng)
    centres = points[seeds]
    for _ in range(_ROUNDS):
        cluster, best = _nearest(points, centres)
        cluster[best < covered] = -1
        cluster[seeds] = np.arange(n)  # so that none is ever empty
        centres = unit_length((one_hot(cluster, n).T * weights.astype(np.float32)).tocsr() @ points)
    order = np.argsort(-np.bincount(cluster + 1, weights)[1:], kind="stable")
    return np.where(cluster < 0, -1, np.argsort(order)[cluster]), centres[order]


def _seeds(
    points: Matrix, weights: np.ndarray, covered: np.ndarray, n: int, rng: np.random.RandomState
) -> np.ndarray:
    """Greedy k-means++: of a few far points, take the one that brings the others nearest."""
    distances, seeds = (1 - covered).clip(min=1e-9), np.empty(n, int)
    for number in range(n):
        odds = weights * distances
        tried = rng.choice(len(odds), 2 + int(np.log(n) * 2), p=odds / odds.sum())
        after = np.minimum(distances, (1 - cosines_to(points[tried], points)).clip(min=1e-9))
        best = (after @ weights).argmin()
        distances, seeds[number] = after[best], tried[best]
        distances[tried[best]] = 0
    return seeds
