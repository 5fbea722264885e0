"""Sharpening class means with unlabeled groups: soft k-means, started at the labelled rows."""

from collections.abc import Iterator

import numpy as np

from .._data.labels import row_chunks
from .._data.rows import unit_length

_TEMPERATURE = 0.04  # of the assignment by cosine; 0.03 to 0.05 did about as well


def refined_sums(labelled: np.ndarray, groups: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each class's sum after one more round. The ``labelled`` sums always stay in it.

    ``groups`` has the unit means of the groups that hold no labelled row.
    """
    sums = labelled
    while True:
        means, sums = unit_length(sums).T / np.float32(_TEMPERATURE), labelled.copy()
        for chunk in row_chunks(len(groups), len(labelled)):
            shares = groups[chunk] @ means
            np.exp(shares, out=shares)  # at most e**25, which float32 holds
            sums += shares.T @ (groups[chunk] / shares.sum(axis=1, keepdims=True))
        yield sums
