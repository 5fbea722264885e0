"""What is measured of a pair of records. Saved models rely on these features and their order."""

import numpy as np

from .records import Cells, Records
from .search import paired

MISSING = -1.0  # a feature of a field that either record lacks


def of_pairs(left: Records, right: Records, pairs: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """Features that need no other record, and are the same either way round."""
    ours, theirs = pairs.T
    lengths = _sorted(left.lengths[ours], right.lengths[theirs])
    shared = cosines[:, 0] * lengths[0] * lengths[1]
    columns = [*cosines.T, *np.log1p(lengths), np.log1p(shared), shared / (1 + lengths[0] ** 2)]
    for place, name in enumerate(("words", "codes")):
        both = getattr(left, name)[ours].minimum(getattr(right, name)[theirs]).sum(axis=1)
        masses = _sorted(left.masses[ours, place], right.masses[theirs, place])
        columns += [np.log1p(both), *np.log1p((masses - both).clip(min=0)), *(both / (masses + 1))]
    fields = [_of_field(*own, pairs) for own in zip(left.fields, right.fields, strict=True)]
    if fields:  # so that a few examples say something of every field
        likeness = np.array([own[1] for own in fields])
        n_known = np.sum(likeness >= 0, axis=0)
        columns += [
            n_known,
            np.sum(likeness >= 0.8, axis=0),
            np.sum(abs(likeness - 0.25) <= 0.25, axis=0),
        ]
        columns.append(likeness.clip(min=0).sum(axis=0) / n_known.clip(min=1))
    return np.vstack([np.array(columns, np.float32), *fields]).T


def _sorted(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(one, other), np.maximum(one, other)])


def _of_field(left: Cells, right: Cells, pairs: np.ndarray) -> np.ndarray:
    """The cosine, the likeness by letters, how rare the shared part is, and how numbers differ."""
    from rapidfuzz.distance import Indel
    from rapidfuzz.process import cpdist

    keys = left.codes[pairs[:, 0]].astype(np.int64) << 32 | right.codes[pairs[:, 1]]
    keys, places = np.unique(keys, return_inverse=True)
    ours, theirs = keys >> 32, keys & (2**32 - 1)
    cosines = paired(left.terms, right.terms, np.column_stack([ours, theirs]))
    letters = cpdist(
        left.spellings[ours], right.spellings[theirs], scorer=Indel.normalized_similarity
    )
    least = np.minimum(left.lengths[ours], right.lengths[theirs])
    one, other = left.numbers[ours], right.numbers[theirs]
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(
            np.abs(one - other) / (np.abs(one) + np.abs(other) + 1e-9), nan=MISSING
        )
    features = np.array([cosines, letters, np.log1p(cosines * least), gaps], np.float32)
    return np.where(least > 0, features, np.float32(MISSING))[:, places]


def best_two(owners: np.ndarray, values: np.ndarray, n_owners: int) -> np.ndarray:
    """For each owner and column of the values, the two largest. Shape: (owners, columns, 2)."""
    best = np.zeros((n_owners, values.shape[1], 2), np.float32)
    for column, own in enumerate(values.T):
        order = np.lexsort((-own, owners))
        ranks = np.arange(len(order)) - np.searchsorted(owners[order], owners[order])
        top = order[ranks < 2]
        best[owners[top], column, ranks[ranks < 2]] = own[top]
    return best


def margins(cosines: np.ndarray, best: np.ndarray) -> np.ndarray:
    """How far each pair leads its best rival, from the `best_two` of its record's pairs."""
    is_best = cosines >= best[:, :, 0] - 1e-5
    return cosines - np.where(is_best, best[:, :, 1], best[:, :, 0])
