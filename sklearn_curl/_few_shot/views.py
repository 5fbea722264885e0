"""Views: a source's vectors, as they are compared with the classes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from .._data.rows import Matrix, unit_length
from .threads import Threads

MAX_WHITENED = 1024  # columns; the matrix that whitens them is saved with the model
_RIDGE = 0.3  # times the mean variance, so that whitening does not blow up the weak directions
_RARE_TERM = 10  # rows. Of a rarer term, one cannot tell how it spreads over the groups.


@dataclass(frozen=True)
class View:
    """A row becomes ``(row - center) @ factors``, where 1-D factors scale the columns.

    With a ``window``, that is averaged over a part of the row's group.
    """

    name: str
    source: str
    metric: str = "cosine"
    center: np.ndarray | None = None
    factors: np.ndarray | None = None
    window: str | None = None

    def through(self, window: str) -> "View":
        return replace(self, name=f"{self.name}, {window}", window=window)

    def project(self, X: Matrix, threads: Threads) -> Matrix:
        if self.center is not None:
            X = X - self.center
        if self.factors is not None:
            X = _times(X, self.factors)
        if self.window is not None:
            X = threads.means(self.window, self._on_sphere(X))
        return self._on_sphere(X)

    def _on_sphere(self, X: Matrix) -> Matrix:
        return unit_length(X) if self.metric == "cosine" else X


def _times(X: Matrix, factors: np.ndarray) -> Matrix:
    if sparse.issparse(X):
        return sparse.csr_array((X.data * factors[X.indices], X.indices, X.indptr), X.shape)
    if factors.ndim == 1:
        return X * factors
    return (X.astype(np.float64) @ factors).astype(np.float32)  # float32 rounds by the batch


def within_groups(name: str, source: str, X: Matrix, membership: sparse.csr_array) -> View:
    """A view that plays down what the rows of a group share: the opposite of the embedder.

    The sections of a page share its subject. If their labels say what kind of section each is,
    the subject is noise, and the groups show where it lies.
    """
    if sparse.issparse(X):
        return View(name, source, factors=_unshared_terms(X, membership))
    center = X.mean(axis=0)
    X, sizes = (X - center).astype(np.float64), membership.sum(axis=1)
    sums, anchors = membership @ X, membership.T @ (1 / (sizes - 1))
    # The covariance of a row with another of its group
    shared = ((sums.T / (sizes - 1)) @ sums - (X.T * anchors) @ X) / sizes.sum()
    values, vectors = linalg.eigh(shared)
    ridge = _RIDGE * X.var(axis=0).mean() or 1
    factors = vectors * ridge / (values.clip(min=0) + ridge)
    return View(name, source, center=center, factors=factors.astype(np.float32))


def _unshared_terms(X: sparse.csr_array, membership: sparse.csr_array) -> np.ndarray:
    """Weigh each term down by how much likelier a row has it if another of its group does."""
    counts = membership @ (X != 0).astype(np.float32)
    frequency, sizes = counts.sum(axis=0), membership.sum(axis=1)
    together = counts.multiply(counts).sum(axis=0) - frequency
    share = frequency / (sizes.sum() + 1)
    likelihood = (together + 1) / (counts.T @ (sizes - 1) + 2)  # by Laplace's rule
    correlation = ((likelihood - share) / (1 - share)).clip(0, 1)
    weights = (1 - correlation) ** 2 * np.sqrt(frequency / (frequency + _RARE_TERM))
    return weights.astype(np.float32)
