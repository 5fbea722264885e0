"""Ways to compare a row with the classes. A few labels weigh them against each other."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import safe_sparse_dot

from .._data.rows import squared_norms, unit_length

Matrix = Any  # a 2-D float32 array, or a CSR array

MAX_WHITENED = 1024  # columns; the matrix that whitens them is saved with the model
_RIDGE = 0.3  # times the mean variance, so that whitening does not blow up the weak directions
_RARE_TERM = 10  # rows. Of a rarer term, one cannot tell how it spreads over the groups.


@dataclass(frozen=True)
class View:
    """Rows of one branch, its input or its ``learned`` embedding, and how they meet a class.

    A row becomes ``(row - center) @ factors``, where 1-D factors scale the columns. The class
    means are then refined on the unlabeled groups, for so many ``rounds``.
    """

    name: str
    branch: str
    learned: bool = False
    metric: str = "cosine"
    center: np.ndarray | None = None
    factors: np.ndarray | None = None
    rounds: int = 0

    def project(self, X: Matrix) -> Matrix:
        if self.center is not None:
            X = X - self.center
        if self.factors is not None and sparse.issparse(X):
            X = sparse.csr_array((X.data * self.factors[X.indices], X.indices, X.indptr), X.shape)
        elif self.factors is not None and self.factors.ndim == 1:
            X = X * self.factors
        elif self.factors is not None:
            X = (X.astype(np.float64) @ self.factors).astype(np.float32)
        return unit_length(X) if self.metric == "cosine" else X

    def fit(self, sums: Matrix, counts: np.ndarray, rows: Matrix) -> "FittedView":
        """Make class means from the ``sums`` of the projected ``rows``."""
        if self.metric == "cosine":
            means = unit_length(sums).T
            return FittedView(self, means.tocsr() if sparse.issparse(means) else means, 0.0)
        means = _shrunk_means(sums, counts, rows)
        return FittedView(self, means.T.astype(np.float32), -squared_norms(means) / 2)


def _shrunk_means(sums: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Pull each mean towards the middle, as far as it is noisier than the largest class's.

    Else a mean of one row would lie far from every other row, and its class would never win.
    """
    means, present = sums / counts.clip(min=1)[:, None].astype(np.float64), counts > 0
    middle = means[present].mean(axis=0)
    scatter = squared_norms(rows.astype(np.float64)).sum() - counts @ squared_norms(means)
    noise = max(0, scatter) / max(1, len(rows) - present.sum()) / counts.clip(min=1)
    spread = squared_norms(means[present] - middle).mean()
    signal = max(spread - noise[present].mean(), spread / 4, 1e-30)
    trust = present / (signal + noise)
    return middle + (trust / trust.max())[:, None] * (means - middle)


@dataclass(frozen=True)
class FittedView:
    """A view with a column of ``means`` for each class, and the factor on its scores."""

    view: View
    means: Matrix
    offsets: np.ndarray | float
    weight: float = 1.0

    def scores(self, projected: Matrix) -> np.ndarray:
        """Cosines or, but for a constant in each row, half of minus the squared distances."""
        if not sparse.issparse(projected):  # float32 would round by the size of the batch
            projected = projected.astype(np.float64)
        return safe_sparse_dot(projected, self.means, dense_output=True) + self.offsets

    def cosines(self, projected: Matrix) -> np.ndarray:
        if self.view.metric == "cosine":
            return self.scores(projected)
        return unit_length(projected.astype(np.float64)) @ unit_length(self.means.T).T


def within_groups(name: str, branch: str, X: Matrix, membership: sparse.csr_array) -> View:
    """A view that plays down what the rows of a group share: the opposite of the embedder.

    The sections of a page share its subject. If their labels say what kind of section each is,
    the subject is noise, and the groups show where it lies.
    """
    if sparse.issparse(X):
        return View(name, branch, factors=_unshared_terms(X, membership))
    center = X.mean(axis=0)
    X, sizes = (X - center).astype(np.float64), membership.sum(axis=1)
    sums, anchors = membership @ X, membership.T @ (1 / (sizes - 1))
    # The covariance of a row with another of its group
    shared = ((sums.T / (sizes - 1)) @ sums - (X.T * anchors) @ X) / sizes.sum()
    values, vectors = linalg.eigh(shared)
    ridge = _RIDGE * X.var(axis=0).mean() or 1
    factors = vectors * ridge / (values.clip(min=0) + ridge)
    return View(name, branch, center=center, factors=factors.astype(np.float32))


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
