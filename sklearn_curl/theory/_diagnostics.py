"""Label-free descriptions of an embedding's geometry. None of them is a bound."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform
from scipy.stats import entropy
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state, gen_batches

from .._data.graph import Groups, membership_of
from .._data.ids import check_ids, id_codes
from .._data.rows import squared_norms
from ._checks import check_count, check_embeddings


def alignment(Z: ArrayLike, groups: ArrayLike) -> float:
    """Compute the mean squared distance between similar rows, on the unit sphere.

    The measure is that of Wang and Isola (2020). Lower is better, but a collapsed encoder scores
    a perfect 0, so read it beside :func:`uniformity`.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The embeddings. They are scaled to unit length.
    groups : array-like of shape (n_samples,)
        Rows with the same id are similar. Rows without a partner are ignored.

    Returns
    -------
    float
        The mean over the pairs within a group, averaged over groups. It lies in [0, 4], and is 2
        for unrelated rows that are spread evenly.

    Examples
    --------
    >>> from sklearn_curl.theory import alignment
    >>> alignment([[1, 0], [1, 0], [0, 1], [-1, 0]], groups=["a", "a", "b", "b"])
    1.0
    """
    unit = normalize(check_embeddings(Z))
    graph = Groups.from_codes(id_codes(check_ids(groups, len(unit))))
    if not len(graph):
        raise ValueError("No two rows share a group id. Give similar rows the same id.")
    membership, sizes = membership_of(graph, np.arange(len(unit))), graph.sizes
    squares = membership @ squared_norms(unit)
    scatter = squares - squared_norms(membership @ unit) / sizes
    return max(0.0, float(np.mean(2 * scatter / (sizes - 1))))


def uniformity(
    Z: ArrayLike,
    *,
    max_samples: int = 2000,
    random_state: int | np.random.RandomState | None = None,
) -> float:
    """Measure how evenly the rows cover the unit sphere.

    The measure is that of Wang and Isola (2020). Lower is better.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The embeddings. They are scaled to unit length.
    max_samples : int, default=2000
        If there are more rows than this, a sample of this many is used.
    random_state : int, RandomState instance or None, default=None
        Seeds that sample.

    Returns
    -------
    float
        The natural logarithm of the mean of ``exp(-2 * distance**2)`` over pairs of different
        rows. It is 0 for a collapsed encoder, and near -4 for an even spread in many dimensions.

    Examples
    --------
    >>> from sklearn_curl.theory import uniformity
    >>> round(uniformity([[1, 0, 0], [0, 1, 0], [0, 0, 1]]), 6)
    -4.0
    """
    check_count(max_samples, "max_samples", at_least=2)
    rows = check_embeddings(Z)
    if len(rows) < 2:
        raise ValueError("Z has one row, but uniformity compares rows. Pass at least two.")
    if len(rows) > max_samples:
        rows = rows[check_random_state(random_state).choice(len(rows), max_samples, replace=False)]
    distances = euclidean_distances(normalize(rows.astype(np.float64)), squared=True)
    return float(np.log(np.exp(-2 * squareform(distances, checks=False)).mean()))


def effective_rank(Z: ArrayLike) -> float:
    """Count the dimensions that the embeddings really use.

    A value far below both the number of components and the number of classes is a sign of
    collapse.

    Parameters
    ----------
    Z : array-like of shape (n_samples, n_components)
        The embeddings. They are neither centred nor normalised.

    Returns
    -------
    float
        The exponential of the entropy of the singular values, taken as shares of their sum. It is
        r for r equal singular values, 1 for a constant encoder, and 0 if `Z` is all zero.

    Examples
    --------
    >>> from sklearn_curl.theory import effective_rank
    >>> round(effective_rank([[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 0]]), 6)
    2.0
    """
    rows = check_embeddings(Z)
    if len(rows) < rows.shape[1]:
        rows = rows.T
    chunks = (rows[chunk].astype(np.float64) for chunk in gen_batches(len(rows), 8192))
    gram = sum(chunk.T @ chunk for chunk in chunks)
    singular_values = np.sqrt(np.linalg.eigvalsh(gram).clip(min=0))
    return float(np.exp(entropy(singular_values))) if singular_values.any() else 0.0
