"""Answers from class scores that come a chunk of rows at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


def top_k(scores: NDArray, k: int) -> NDArray:
    """Give the first `k` columns of a stable descending argsort, without sorting whole rows."""
    kth_best = np.partition(scores, -k, axis=1)[:, [-k]]
    rows, columns = np.nonzero(scores >= kth_best)
    columns = columns[np.lexsort((-scores[rows, columns], rows))]
    return columns[np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(k)]


def stack_chunks(chunks: Iterator[NDArray], n_rows: int) -> NDArray:
    """Concatenate results for so many rows, without holding them all twice."""
    first = next(chunks)
    if len(first) == n_rows:
        return first
    result = np.empty((n_rows, *first.shape[1:]), first.dtype)
    result[: len(first)], start = first, len(first)
    for chunk in chunks:
        result[start : start + len(chunk)] = chunk
        start += len(chunk)
    return result
