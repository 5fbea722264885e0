"""Labelled embeddings, read as the whole population of a latent-class model."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import eigvalsh
from sklearn.utils import check_array, check_consistent_length, column_or_1d

from .._data.graph import offsets_of
from .._data.labels import as_labels, check_weights
from ._checks import check_embeddings


class Population:
    """A distribution over rows, in which a class is as likely as its rows are together.

    Attributes
    ----------
    Z : ndarray of shape (n_samples, n_components)
        The embeddings.
    rho : ndarray of shape (n_classes,)
        The probability of each class.
    members, weights : list of ndarray
        For each class, its row numbers and their probabilities within the class.
    means : ndarray of shape (n_classes, n_components)
        The class means.
    """

    def __init__(self, Z: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None) -> None:
        self.Z: NDArray = check_embeddings(Z)
        labels = column_or_1d(
            check_array(as_labels(y, "y"), ensure_2d=False, dtype=None, input_name="y")
        )
        mass = check_weights(sample_weight, len(self.Z))
        check_consistent_length(self.Z, labels, mass)

        rows = np.flatnonzero(mass)
        _, codes, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            raise ValueError(
                "y has only one class (of positive weight), but the supervised losses compare "
                "classes. Pass rows of at least two."
            )
        self._rows = rows[np.argsort(codes, kind="stable")]
        self._offsets = offsets_of(sizes)
        self.members = np.split(self._rows, self._offsets[1:-1])
        self.weights = [mass[members] / mass[members].sum() for members in self.members]
        self.rho = np.bincount(codes, mass[rows]) / mass.sum()
        self.means = np.array([weights @ self.points(c) for c, weights in enumerate(self.weights)])
        # Class c owns the interval (c, c + 1], which its rows share by weight.
        self._cumulative = np.concatenate([c + np.cumsum(w) for c, w in enumerate(self.weights)])

    def points(self, c: int | np.integer) -> NDArray[np.float64]:
        """Return the embeddings of class number `c`."""
        return self.Z[self.members[c]].astype(np.float64, copy=False)

    def draw_rows(self, classes: NDArray, rng: np.random.RandomState) -> NDArray:
        """Draw a row number for each entry of `classes`, with replacement."""
        found = np.searchsorted(self._cumulative, classes + rng.random_sample(classes.shape))
        return self._rows[np.clip(found, self._offsets[classes], self._offsets[classes + 1] - 1)]

    def draw_other_classes(self, classes: NDArray, k: int, rng: np.random.RandomState) -> NDArray:
        """Draw, for each of n classes, k classes that differ from it; the shape is (n, k)."""
        ends = np.cumsum(self.rho)
        own, width = classes[:, None], self.rho[classes][:, None]
        u = rng.random_sample((len(classes), k)) * (1 - width)
        u += np.where(u >= ends[own] - width, width, 0.0)
        return np.searchsorted(ends[:-1], u, side="right")

    def intraclass_deviation(self) -> float:
        """Return s(f). A class weighs as often as it collides: by ρ², not by ρ."""
        deviations = []
        for c, weights in enumerate(self.weights):
            points = self.points(c)
            spread = np.sqrt(weights)[:, None] * (points - self.means[c])
            gram = spread @ spread.T if len(spread) < spread.shape[1] else spread.T @ spread
            variance = max(eigvalsh(gram, driver="ev", check_finite=False)[-1], 0.0)
            deviations.append(np.sqrt(variance) * (weights @ np.linalg.norm(points, axis=1)))
        return float(np.average(deviations, weights=self.rho**2))
