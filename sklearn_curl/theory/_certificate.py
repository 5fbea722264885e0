"""A guarantee on supervised accuracy from held-out, unlabeled pairs."""

import textwrap
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import logsumexp
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize
from sklearn.utils import check_random_state, gen_batches

from .._data.frames import is_frame, is_series
from .._data.graph import Edges, Groups, offsets_of, ranges
from .._data.hashing import row_digests
from .._data.pairs import SimilarPairs, as_pairs, linked
from .._data.rows import as_rows, chunks, kind_of, squared_norms, take
from .._preprocessing.parts import Parts
from .._utils.warnings import at_the_call
from .._utils.wrappers import steps_of
from ._checks import check_count, check_delta, check_embeddings, check_positive

_MIN_GROUPS = 20
_CHUNK_ROWS = 4096
_SCALES = 2.0 ** np.arange(-1, 10.1, 1 / 3)  # margins are at most 2, so none below 1/2 can help
_NORM_TOLERANCE = 1e-4
MAX_GROUP_ROWS = 256  # more would cost time and hardly sharpen a group's mean


@dataclass(frozen=True, repr=False)
class Certificate:
    """The result of :func:`certify`.

    Parameters
    ----------
    accuracy_lower_bound : float
        With probability ``1 - delta``, the mean classifier's accuracy on binary tasks, averaged
        over pairs of classes as often as they occur, is at least this. It is 0 if nothing could
        be certified; guessing achieves 0.5.
    delta : float
        The probability, over the draw of the pairs, that the bound is false.
    held_out_loss : float
        The hinge loss of the held-out groups at the best scale. More groups of the same size
        would narrow the gap between it and ``1 - accuracy_lower_bound``, but not lower it.
    n_groups : int
        The number of independent groups or pairs that were used.
    normalized : bool
        Whether the embedder returned rows that had to be scaled to unit length. If so, the bound
        is on the classifier that follows the embedder and a ``Normalizer``.
    assumptions : tuple of str
        What must be true for the bound to hold.
    """

    accuracy_lower_bound: float
    delta: float
    held_out_loss: float
    n_groups: int
    normalized: bool
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        shown = np.floor(1000 * self.accuracy_lower_bound) / 1000  # never round a guarantee up
        claim = (
            f"average binary accuracy >= {shown:.1%}"
            if shown > 0.5
            else "nothing better than guessing"
        )
        lines = [
            f"Certificate: {claim}",
            f"with probability {1 - self.delta:.10g}, from {self.n_groups} independent groups, if",
        ]
        lines += [
            textwrap.fill(text, 79, initial_indent="- ", subsequent_indent="  ")
            for text in self.assumptions
        ]
        return "\n".join(lines)


def certify(
    embedder: Any,
    pairs: Any,
    *,
    delta: float = 0.05,
    max_classes: int | None = None,
    max_norm: float | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> Certificate:
    """Bound the mean classifier's accuracy from below, without any labels.

    The accuracy is that on tasks of two latent classes. :doc:`/guide/research` has an example, and
    :doc:`/guide/theory` says exactly what is promised, with the proof.

    Parameters
    ----------
    embedder : transformer
        Any fitted object with a ``transform`` method.
    pairs : SimilarPairs, tuple (left, right) or documents
        Pairs or groups that played no part in fitting or choosing `embedder`. Edge weights matter
        only in that zero removes an edge. For an embedder that learned from parts, plain documents
        are cut into parts, and each is a group.
    delta : float, default=0.05
        The probability that the bound is false.
    max_classes : int, default=None
        A number that the count of latent classes is known not to exceed. It raises the bound, and
        too small a value makes the bound false.
    max_norm : float, default=None
        A length that no embedding can exceed, known in advance. Without it, the bound is on the
        embeddings scaled to unit length.
    random_state : int, RandomState instance or None, default=None
        Seeds which groups are compared. Keeping the best of several seeds voids the guarantee.

    Returns
    -------
    Certificate
        The bound, as ``accuracy_lower_bound``, and its assumptions.
    """
    if not hasattr(embedder, "transform"):
        raise TypeError(
            f"embedder must have a transform method, got {type(embedder).__name__}. For a Pipeline "
            "that ends in a classifier pass pipeline[:-1]; for rows that are already embedded, "
            "FunctionTransformer()."
        )
    check_delta(delta)
    if max_classes is not None:
        check_count(max_classes, "max_classes", at_least=2)
    if max_norm is not None:
        check_positive(max_norm, "max_norm")
    pairs, is_seen, has_seen = held_out_pairs(embedder, pairs)
    samples = samples_of(pairs, is_seen, check_random_state(random_state))
    n_groups = len(samples[0]) // 2 * 2
    if len(samples[0]) < _MIN_GROUPS:
        raise ValueError(
            f"Too few pairs: certify needs at least {_MIN_GROUPS} independent pairs or groups, and "
            f"thousands for a tight bound, but got {len(samples[0])}. Copies, and pairs that are "
            "connected through shared or equal rows, count as one, and training rows as none. "
            "Hold out more."
        )

    results = [
        _bound_loss(embedder, pairs, groups.subset(np.arange(n_groups)), max_norm, delta)
        for groups in samples
    ]
    loss_bound, held_out_loss, normalized = max(results)
    least_collision_rate = 0.0 if max_classes is None else 1 / max_classes
    return Certificate(
        accuracy_lower_bound=min(1.0, (1 - loss_bound) / (1 - least_collision_rate)),
        delta=float(delta),
        held_out_loss=held_out_loss,
        n_groups=n_groups,
        normalized=normalized,
        assumptions=_assumptions(normalized, max_classes, max_norm, has_seen),
    )


def _bound_loss(
    embedder: Any, pairs: SimilarPairs, groups: Groups, max_norm: float | None, delta: float
) -> tuple[float, float, bool]:
    """Return an upper bound on the error, the best loss, and whether rows were normalised."""
    # Groups 2i and 2i + 1 are a couple: each is the other's negative block.
    n_couples = len(groups) // 2
    scales = _SCALES[n_couples >= _SCALES]  # larger ones cost more confidence than they can gain
    losses, normalized = np.empty((2, len(scales), n_couples)), False
    for couples in gen_batches(n_couples, max(1, _CHUNK_ROWS * n_couples // groups.n_anchors)):
        chunk = groups.subset(np.arange(2 * couples.start, 2 * couples.stop))
        Z, changed = _into_unit_ball(embedder.transform(take(pairs.rows, chunk.members)), max_norm)
        n_equal = _count_equal_rows(chunk, pairs.digests[chunk.members])
        # A row's copy is no evidence. Either its couple counts as wrong, or it is no positive.
        has_copies = np.maximum.reduceat(n_equal, chunk.offsets[:-1:2]) > 1
        plain = couple_losses(Z, chunk, scales)
        losses[0, :, couples] = np.maximum(plain, has_copies)
        losses[1, :, couples] = (
            couple_losses(Z, chunk, scales, n_equal) if has_copies.any() else plain
        )
        normalized |= changed
    statistics = losses.reshape(-1, n_couples)
    ceilings = np.concatenate([loss_ceilings(scales, groups.sizes.min()), 1 + 2 * scales])
    bound = upper_confidence_bound(statistics, ceilings, delta)
    return bound, float(statistics.mean(axis=1).min()), normalized


def _count_equal_rows(groups: Groups, digests: NDArray) -> NDArray:
    """Count, for each row, those of its group with its content, itself among them."""
    keys = digests + np.repeat(np.arange(len(groups), dtype=np.uint64), groups.sizes)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return counts[inverse]


def couple_losses(
    Z: Any, groups: Groups, scales: NDArray, n_equal: NDArray | None = None
) -> NDArray:
    """Return the hinge loss of each couple of groups at each scale: (n_scales, n_couples).

    `Z` has the rows of `groups` in order. Every row is an anchor, the rest of its group is its
    positive block, and the other group is its negative block. Both groups weigh the same.
    With `n_equal`, a margin is also no larger than it is without the anchor's copies.
    """
    sizes = groups.sizes
    own = np.repeat(np.arange(len(sizes)), sizes)
    sums = sparse.csr_array((np.ones(len(own)), np.arange(len(own)), groups.offsets)) @ Z
    with_group, with_self = (Z * sums[own]).sum(axis=1), squared_norms(Z)
    positive = (with_group - with_self) / (sizes[own] - 1)
    negative = (Z * sums[own ^ 1]).sum(axis=1) / sizes[own ^ 1]
    if n_equal is not None:
        n_others = sizes[own] - n_equal
        others = (with_group - n_equal * with_self) / n_others.clip(min=1)
        positive = np.minimum(positive, np.where(n_others > 0, others, negative))
    hinge = np.maximum(0, 1 - np.outer(scales, positive - negative))
    return np.add.reduceat(hinge / (2 * sizes[own]), groups.offsets[:-1:2], axis=1)


def loss_ceilings(scales: NDArray, smallest_group: int) -> NDArray:
    """Bound `couple_losses` for rows in the unit ball; the user guide has the proof.

    One margin can be -2, but the margins of a couple cannot all be bad at once.
    """
    return 1 + scales * (1 / 4 + 1 / (smallest_group - 1))


def _into_unit_ball(embeddings: Any, max_norm: float | None) -> tuple[Any, bool]:
    """Return rows no longer than 1, and whether the mean classifier has changed on the way."""
    Z = check_embeddings(embeddings, name="The embedder's output", accept_sparse=True)
    Z = (sparse.csr_array(Z) if sparse.issparse(Z) else Z).astype(np.float64)
    norms = np.sqrt(squared_norms(Z))
    if max_norm is None:
        return normalize(Z), bool(np.any((norms > 0) & (abs(norms - 1) > _NORM_TOLERANCE)))
    limit = max_norm * (1 + _NORM_TOLERANCE)
    if norms.max() > limit:
        raise ValueError(
            f"max_norm={max_norm!r} must bound every embedding, but one has length "
            f"{norms.max():.6g}. Leave it at None to certify the embeddings scaled to unit length."
        )
    return Z / limit, False


def _assumptions(
    normalized: bool, max_classes: int | None, max_norm: float | None, has_seen: bool
) -> tuple[str, ...]:
    assumptions = [
        "the pairs follow the latent-class model: each group draws a class on its own, whatever "
        "its size, and then draws its rows independently from that class",
        "the tasks are pairs of those classes, and count as often as they occur among the groups",
        "the classifier has the exact class means, not estimates from a few labels",
        "the embedder has never seen these pairs, in training or in model selection",
    ]
    if has_seen:
        assumptions.append("the rows to classify are not training rows, which were left out")
    if max_norm is not None:
        assumptions.append(f"no embedding is longer than {max_norm:g}")
    elif normalized:
        assumptions.append(
            "embeddings are scaled to unit length before the classifier; this embedder does not "
            "do that, so add a Normalizer after it"
        )
    else:
        assumptions.append("embeddings have unit length, as all of these had")
    if max_classes is not None:
        assumptions.append(f"there are at most {max_classes} classes")
    return tuple(assumptions)


def upper_confidence_bound(losses: NDArray, ceilings: NDArray, delta: float) -> float:
    """Bound a number θ in [0, 1] that is at most the expectation of every row of `losses`.

    `losses` has shape (n_statistics, n), with independent columns, and row j never exceeds
    ``ceilings[j] > 1``. This is a bound by betting: step 4 of the proof in the user guide.
    """
    n = losses.shape[1]
    # Even the noisiest losses call for a stake of more than about 2 / sqrt(n).
    stakes = 0.99 * 0.5 ** np.arange(max(1, int(np.log2(n) / 2)))
    log_target = np.log(len(losses) * len(stakes) / delta)

    def log_surplus(m: float) -> float:
        log_wealth = [
            np.log1p(np.outer(stakes, (m - row) / (ceiling - m))).sum(axis=1)
            for row, ceiling in zip(losses, ceilings, strict=True)
        ]
        return float(logsumexp(log_wealth) - log_target)

    return 1.0 if log_surplus(1.0) <= 0 else float(brentq(log_surplus, 0.0, 1.0, xtol=1e-9))


def samples_of(
    pairs: SimilarPairs, is_seen: np.ndarray, rng: np.random.RandomState
) -> list[Groups]:
    """Give one sample of groups in random order, or two if equal rows allow two readings.

    Repeated groups may be copies, which must count once, or stock phrases, which must count as
    often as they occur. No test tells these apart, so a certificate must hold for both.
    """
    graph = pairs.graph
    if isinstance(graph, Groups):
        as_given = once = _trim(graph, rng)
    else:
        as_given = once = _one_edge_a_component(graph, rng)
        if graph.items.max() + 1 < len(graph.items):
            as_given = _one_edge_a_component(replace(graph, items=np.arange(len(graph.items))), rng)
    as_given, once = (_without(groups, is_seen) for groups in (as_given, once))
    if len(once):
        contents = np.add.reduceat(pairs.digests[once.members], once.offsets[:-1])
        once = once.subset(np.sort(np.unique(contents, return_index=True)[1]))
    # The second sample is no larger than the first, since its repeats may be copies too.
    readings = [once] if len(once) == len(as_given) else [once, as_given]
    return [groups.subset(rng.permutation(len(groups))[: len(once)]) for groups in readings]


def _without(groups: Groups, is_seen: np.ndarray) -> Groups:
    """Leave out marked rows: with their groups if those are few, since small groups cost more."""
    if not is_seen[groups.members].any():
        return groups
    is_clean = np.add.reduceat(is_seen[groups.members], groups.offsets[:-1]) == 0
    return (
        groups.subset(np.flatnonzero(is_clean)) if is_clean.mean() > 0.9 else groups.fresh(is_seen)
    )


def held_out_pairs(embedder: Any, pairs: Any) -> tuple[SimilarPairs, np.ndarray, bool]:
    """Read the ``pairs`` argument, where documents stand for the groups of their parts.

    Also give what `training_rows` does. A part was trained on if its document was.
    """
    is_texts = isinstance(pairs, list | np.ndarray) or is_series(pairs) or is_frame(pairs)
    ours = next((step for step in steps_of(embedder) if hasattr(step, "similarity_")), None)
    if not is_texts or ours is None or ours.similarity_ != "parts":
        pairs = as_pairs(pairs)
        return pairs, *training_rows(embedder, pairs)
    rows = as_rows(pairs, "pairs")
    is_seen, has_seen = training_rows(embedder, linked(rows, Groups.of_copies(rows.shape[0])))
    parts = Parts.of(rows, ours.column_kinds_)
    examples = parts.cut(repeats_cells=hasattr(ours.preprocessor, "transform"))
    return linked(examples, parts.graph), is_seen[parts.owners], has_seen


def training_rows(embedder: Any, pairs: SimilarPairs) -> tuple[np.ndarray, bool]:
    """Mark the rows that an embedder of ours was trained on. Warn, and say so, if there are any."""
    steps = steps_of(embedder)
    place = next((i for i, step in enumerate(steps) if hasattr(step, "_seen_rows")), None)
    if place is None:
        return np.zeros(len(pairs.digests), bool), False
    digests, seen = pairs.digests, steps[place]._seen_rows  # noqa: SLF001 (its error rate too)
    if place:
        before = Pipeline([(str(i), step) for i, step in enumerate(steps[:place])]).transform
        plain = (c.tolist() if kind_of(c) == "text" else c for c in chunks(pairs.rows))
        digests = np.concatenate([row_digests(as_rows(before(chunk))) for chunk in plain])
    is_seen = seen.contains(digests)
    by_chance = seen.false_alarm_rate * len(np.unique(digests))
    are_real = len(np.unique(digests[is_seen])) > by_chance + 5 * np.sqrt(by_chance) + 1
    if are_real:
        warnings.warn(
            f"The embedder was trained on about {is_seen.sum()} of these {len(is_seen)} rows, or "
            "on copies of them. They are left out, so the certificate is about the other rows.",
            stacklevel=at_the_call(),
        )
    return is_seen, bool(are_real)


def _trim(groups: Groups, rng: np.random.RandomState) -> Groups:
    """Keep a random `MAX_GROUP_ROWS` members of each larger group."""
    group = np.repeat(np.arange(len(groups)), groups.sizes)
    shuffled = groups.members[np.lexsort((rng.random_sample(len(group)), group))]
    sizes = np.minimum(groups.sizes, MAX_GROUP_ROWS)
    return Groups(shuffled[ranges(groups.offsets[:-1], sizes)], offsets_of(sizes))


def _one_edge_a_component(edges: Edges, rng: np.random.RandomState) -> Groups:
    """Keep one random edge of each connected component.

    Edges without a common row are not enough: in the chain a-b-c-d, a-b and c-d have one class.
    """
    edges = edges.informative()
    edges = edges.subset(rng.permutation(len(edges)))
    kept = np.unique(edges.components(), return_index=True)[1]
    return Groups(edges.edges[kept].ravel(), 2 * np.arange(len(kept) + 1))
