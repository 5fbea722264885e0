"""From the probabilities of pairs to links that are one to one, and to clusters."""

import heapq

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .search import keys_of

_LINKS_A_RECORD = 4  # Two neighbours, both ways. With one, 50,000 people lost a point to chains.


def one_to_one(pairs: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Mark the pairs to keep: the likeliest first, while both of its records are free."""
    is_kept, lefts, rights = np.zeros(len(pairs), bool), set(), set()
    for place in np.argsort(-probabilities, kind="stable").tolist():
        left, right = pairs[place].tolist()
        if left not in lefts and right not in rights:
            is_kept[place] = True
            lefts.add(left)
            rights.add(right)
    return is_kept


def agglomerate(
    pairs: np.ndarray,
    probabilities: np.ndarray,
    start: np.ndarray,
    is_fixed: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """Give each record the number of its cluster. ``start`` has those to begin with.

    Two clusters join while their links are above the threshold on average, the best first. Each
    record of the smaller needs links, so one link cannot chain two things together. No two
    clusters join that are both fixed.
    """
    sizes, fixed = np.bincount(start).tolist(), (np.bincount(start, is_fixed) > 0).tolist()
    links = _links_between(start[pairs], probabilities, threshold, len(sizes))
    parents = np.arange(len(sizes))

    def strength(one: int, other: int) -> float:
        total, count = links[one][other]
        if fixed[one] and fixed[other]:
            return -1.0
        small, large = sorted((sizes[one], sizes[other]))
        return total / max(count, small * min(large, _LINKS_A_RECORD))

    queue = [(-strength(a, b), a, b) for a, own in enumerate(links) for b in own if a < b]
    queue = [entry for entry in queue if -entry[0] >= threshold]
    heapq.heapify(queue)
    while queue:
        negated, one, other = heapq.heappop(queue)
        if other not in links[one]:
            continue
        if (now := strength(one, other)) != -negated:
            if now >= threshold:
                heapq.heappush(queue, (-now, one, other))
            continue
        if len(links[one]) < len(links[other]):
            one, other = other, one
        parents[other] = one
        sizes[one] += sizes[other]
        fixed[one] |= fixed[other]
        for third in _move_links(links, other, one):
            if (now := strength(one, third)) >= threshold:
                heapq.heappush(queue, (-now, one, third))
    while (parents != parents[parents]).any():
        parents = parents[parents]
    return parents[start]


Links = list[dict[int, tuple[float, int]]]  # the sum and the number of those between two clusters


def _links_between(ends: np.ndarray, probabilities: np.ndarray, threshold: float, n: int) -> Links:
    """Clusters that no chain of likely links connects can never join, so they get no links."""
    likely = ends[probabilities >= threshold]
    graph = sparse.csr_array((np.ones(len(likely), bool), tuple(likely.T)), (n, n))
    components = connected_components(graph, directed=False)[1][ends]
    matters = (components[:, 0] == components[:, 1]) & (ends[:, 0] != ends[:, 1])
    keys, places = np.unique(keys_of(np.sort(ends[matters], axis=1)), return_inverse=True)
    totals, counts = np.bincount(places, probabilities[matters]), np.bincount(places)
    links: Links = [{} for _ in range(n)]
    for key, total, count in zip(keys.tolist(), totals.tolist(), counts.tolist(), strict=True):
        one, other = divmod(key, 2**32)
        links[one][other] = links[other][one] = total, count
    return links


def _move_links(links: Links, source: int, target: int) -> list[int]:
    moved, links[source] = links[source], {}
    del moved[target], links[target][source]
    for third, (total, count) in moved.items():
        del links[third][source]
        old_total, old_count = links[target].get(third, (0.0, 0))
        links[target][third] = links[third][target] = old_total + total, old_count + count
    return list(moved)
