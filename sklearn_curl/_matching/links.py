"""From the probabilities of pairs to links, which obey the labels.

Copies were scored once, as the first of their kind. Here they get their links.
"""

import numpy as np

from .._data.graph import ranges
from .._utils.rules import check_limit
from .blocking import NO_PAIRS, keys_of, pairs_of
from .comparison import in_order
from .model import OF_COPIES, OF_NEARLY_EMPTY_COPIES, BaseMatchingModel
from .records import Members, Records


def links(
    model: BaseMatchingModel, left: Records, right: Records, threshold: float, is_one_to_one: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give the links and their probabilities, by the left record and then the likeliest first."""
    pairs, probabilities = model.score(left, right, NO_PAIRS)
    if left is right:
        copied = np.flatnonzero(left.n_copies > 1)
        of_copies = np.where(left.is_nearly_empty[copied], OF_NEARLY_EMPTY_COPIES, OF_COPIES)
        pairs = np.vstack([pairs, np.column_stack([copied, copied])])
        probabilities = np.r_[probabilities, of_copies]
    is_link = probabilities >= threshold
    pairs, probabilities = pairs[is_link], probabilities[is_link].astype(float)

    # Copies are interchangeable, unless their labels differ.
    ours, theirs = left.alike, right.alike
    pairs, source = _spread(pairs, left.kinds_of_copies, right.kinds_of_copies)
    known = model.labels.matches_between(left, right)
    pairs = in_order(np.vstack([known, pairs]), left is right)
    keys, first = np.unique(keys_of(pairs), return_index=True)
    pairs, probabilities = pairs_of(keys), np.r_[np.ones(len(known)), probabilities[source]][first]
    is_link = ~model.labels.verdicts(left, right, pairs)[1]
    pairs, probabilities = pairs[is_link], probabilities[is_link]

    if is_one_to_one:
        found, source = _one_to_one(pairs, probabilities, ours, theirs)
    else:
        found, source = _spread(pairs, ours, theirs)
    if left is right:  # Copies were paired both ways, and with themselves.
        is_once = (found[:, 0] < found[:, 1]) | (pairs[source, 0] != pairs[source, 1])
        found, source = in_order(found[is_once], True), source[is_once]
    order = np.lexsort((found[:, 1], -probabilities[source], found[:, 0]))
    return found[order], probabilities[source[order]]


def pair_probabilities(
    model: BaseMatchingModel, left: Records, right: Records, pairs: np.ndarray
) -> np.ndarray:
    wanted = np.column_stack([left.originals[pairs[:, 0]], right.originals[pairs[:, 1]]])
    scored, own = model.score(left, right, wanted)
    order = np.argsort(keys := keys_of(scored))
    wanted = in_order(wanted, left is right and model.lists_pairs_once)
    probabilities = own[order[np.searchsorted(keys[order], keys_of(wanted))]].astype(float)
    is_match, is_other = model.labels.verdicts(left, right, pairs)
    probabilities[is_match], probabilities[is_other] = 1, 0
    return probabilities


def _spread(pairs: np.ndarray, ours: Members, theirs: Members) -> tuple[np.ndarray, np.ndarray]:
    """Pair all members of each pair's two leaders. Give too which pair each comes from."""
    sizes = [
        offsets[rows + 1] - offsets[rows]
        for (_, offsets), rows in zip((ours, theirs), pairs.T, strict=True)
    ]
    counts = sizes[0] * sizes[1]
    if len(counts):
        worst = counts.argmax()
        cause = f"Row {pairs[worst, 0]} of X is there {sizes[0][worst]:,} times"
        owner = f"{cause}, and its match {sizes[1][worst]:,} times. So the result"
        check_limit("links", int(counts.sum()), owner)
    source = np.repeat(np.arange(len(pairs)), counts)
    steps = np.divmod(ranges(np.zeros_like(counts), counts), sizes[1][source])
    sides = zip((ours, theirs), pairs[source].T, steps, strict=True)
    return np.column_stack(
        [rows[starts[own] + step] for (rows, starts), own, step in sides]
    ), source


def _one_to_one(
    pairs: np.ndarray, probabilities: np.ndarray, ours: Members, theirs: Members
) -> tuple[np.ndarray, np.ndarray]:
    """Take the likeliest pair first, as often as both of its leaders have a free member."""
    (left_rows, left_ends), (right_rows, right_ends) = ours, theirs
    next_left, kept = left_ends.copy(), []
    next_right = next_left if ours is theirs else right_ends.copy()
    for place in np.argsort(-probabilities, kind="stable").tolist():
        left, right = pairs[place].tolist()
        skip = ours is theirs and left == right  # a copy takes the next one
        while (
            next_left[left] < left_ends[left + 1]
            and next_right[right] + skip < right_ends[right + 1]
        ):
            kept.append((left_rows[next_left[left]], right_rows[next_right[right] + skip], place))
            next_left[left] += 1
            next_right[right] += 1
    found = np.array(kept, np.int64).reshape(-1, 3)
    return found[:, :2], found[:, 2]
