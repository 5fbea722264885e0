"""Dealing the labels into folds, so that nothing of a held-out row stays in sight."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._data.graph import components_of
from .._data.ids import one_hot
from .._data.labels import places_in_class

# Of each half. With 3, a fit from 5 labels a class loses so many that it reports 3 points too few.
FOLDS_A_HALF = 4
_GIANT = 0.25  # Copies do not tie groups together if that would put more labels in one fold.


@dataclass
class Fold:
    """``held`` are scored, by the embedders of that ``half``. ``hidden`` has them and their kin."""

    half: int
    held: np.ndarray
    hidden: np.ndarray


def deal_folds(
    Y: sparse.csr_array,
    ties: list[np.ndarray],
    copies: np.ndarray,
    half: np.ndarray,
    rng: np.random.RandomState,
) -> Iterator[Fold]:
    """Deal each class evenly, and each group whole. The folds of one half come together.

    Each array of ``ties`` has a group's code for every labelled row, or -1, and ``copies`` has a
    code for its content.
    """
    groups = sparse.hstack([one_hot(codes) for codes in ties])
    together = components_of(sparse.hstack([groups, one_hot(copies)]))
    if np.bincount(together).max() > _GIANT * len(copies):
        together = components_of(groups)
    y = _rarest_class(Y)
    half = np.where(half >= 0, half, deal(y, together, 2, rng))
    for side in (0, 1):
        rows = np.flatnonzero(half == side)
        folds = deal(y[rows], together[rows], FOLDS_A_HALF, rng)
        for held in (rows[folds == fold] for fold in np.unique(folds)):
            hidden = np.isin(together, together[held]) | np.isin(copies, copies[held])
            if not hidden.all():
                yield Fold(side, held, hidden)


def deal(y: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.RandomState) -> np.ndarray:
    """Give each row a fold. A group is dealt as its rarest class.

    scikit-learn's StratifiedGroupKFold takes time in proportion to groups × classes.
    """
    order = rng.permutation(len(y))
    order = order[np.argsort(np.bincount(y)[y[order]], kind="stable")]
    leaders = order[np.sort(np.unique(groups[order], return_index=True)[1])]
    folds = np.zeros(groups.max(initial=0) + 1, dtype=int)
    folds[groups[leaders]] = (places_in_class(y[leaders]) + y[leaders]) % n_folds
    return folds[groups]


def _rarest_class(Y: sparse.csr_array) -> np.ndarray:
    rarity = sparse.csr_array((1 / Y.sum(axis=0)[Y.indices], Y.indices, Y.indptr), Y.shape)
    return np.ravel(rarity.argmax(axis=1))
