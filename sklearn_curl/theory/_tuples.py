"""The contrastive tuples of a population: all of them, or a stratified sample."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from scipy.stats import binom
from sklearn.utils import gen_batches

from ._population import Population

_MAX_ENUMERATED = 2_000_000  # margins
_CHUNK = 1_000_000  # coordinates gathered at once


class Tuples(NamedTuple):
    """Tuples of an anchor, a positive block and k negative blocks, before the temperature."""

    weights: NDArray  # (n,) probability of each tuple
    margins: NDArray  # (n, k) anchor · (positive block mean − negative block mean)
    mean_margins: NDArray  # (n, k) the same with class means for the blocks
    classes: NDArray  # (n, k) class of each negative block
    collides: NDArray  # (n, k) whether that is the anchor's class


def can_enumerate(population: Population, k: int, b: int) -> bool:
    """Say whether `enumerate_tuples` is cheap."""
    log_sizes = np.log([len(members) for members in population.members])
    log_total = np.logaddexp.reduce
    log_count = log_total((b + 1) * log_sizes) + k * log_total(b * log_sizes)
    return bool(log_count + np.log(k) <= np.log(_MAX_ENUMERATED))


def enumerate_tuples(population: Population, k: int, b: int) -> Tuples:
    """List every tuple with its probability."""
    blocks = [_all_blocks(population, c, b) for c in range(len(population.rho))]
    block_means = np.concatenate([means for means, _ in blocks])
    block_class = np.repeat(np.arange(len(blocks)), [len(chance) for _, chance in blocks])
    block_chance = np.concatenate([chance for _, chance in blocks]) * population.rho[block_class]

    negatives = np.array(list(product(range(len(block_class)), repeat=k)))
    negative_chance = block_chance[negatives].prod(axis=1)
    classes = block_class[negatives]
    parts = []
    for c, anchor_chance in enumerate(population.weights):
        # The axes are: anchor, positive block, choice of negative blocks, negative.
        anchors, own = population.points(c), block_class == c
        scores, mean_scores = anchors @ block_means.T, anchors @ population.means.T
        weights = np.einsum("a,p,n->apn", anchor_chance, block_chance[own], negative_chance)
        margins = scores[:, own][:, :, None, None] - scores[:, negatives][:, None]
        mean_margins = (mean_scores[:, [c]] - mean_scores)[:, classes][:, None]
        columns = np.broadcast_arrays(margins, mean_margins, classes, classes == c)
        parts.append([weights.ravel(), *(column.reshape(-1, k) for column in columns)])
    return Tuples(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _all_blocks(population: Population, c: int, b: int) -> tuple[NDArray, NDArray]:
    """Return the mean and the probability of each sequence of b draws from class c."""
    points = population.points(c)
    draws = np.array(list(product(range(len(points)), repeat=b)))
    total = sum((points[column] for column in draws.T[1:]), points[draws[:, 0]])
    return total / b, population.weights[c][draws].prod(axis=1)


def split_by_collision(tuples: Tuples) -> tuple[Tuples, Tuples]:
    """Return the tuples without a collision and those with one, each with weights of sum 1."""
    collides = tuples.collides.any(axis=1)
    clean, colliding = (Tuples(*(a[mask] for a in tuples)) for mask in (~collides, collides))
    return (
        clean._replace(weights=clean.weights / clean.weights.sum()),
        colliding._replace(weights=colliding.weights / colliding.weights.sum()),
    )


def sample_tuples(
    population: Population, k: int, b: int, n: int, rng: np.random.RandomState
) -> tuple[Tuples, Tuples]:
    """Draw n tuples without a collision and n with one.

    Either kind can be too rare for plain sampling to find it.
    """
    rho = population.rho
    log_clean = k * np.log1p(-rho)
    anchors = rng.choice(len(rho), n, p=softmax(np.log(rho) + log_clean))
    clean = _fill(population, anchors, population.draw_other_classes(anchors, k, rng), b, rng)

    some = -np.expm1(log_clean)
    anchors = rng.choice(len(rho), n, p=rho * some / (rho @ some))
    n_collisions = binom.isf(rng.random_sample(n) * some[anchors], k, rho[anchors]).clip(1, k)
    others = population.draw_other_classes(anchors, k, rng)
    classes = np.where(np.arange(k) < n_collisions[:, None], anchors[:, None], others)
    return clean, _fill(population, anchors, classes, b, rng)


def _fill(
    population: Population, anchors: NDArray, classes: NDArray, b: int, rng: np.random.RandomState
) -> Tuples:
    """Draw the rows of tuples whose anchors, (n,), and negatives, (n, k), have these classes."""
    Z, n = population.Z, len(anchors)
    blocks = np.column_stack([anchors, classes])
    scores, mean_scores = np.zeros(blocks.shape), np.empty(blocks.shape)
    for chunk in gen_batches(n, max(1, _CHUNK // (blocks.shape[1] * Z.shape[1]))):
        x = Z[population.draw_rows(anchors[chunk], rng)][:, :, None]
        mean_scores[chunk] = (population.means[blocks[chunk]] @ x)[:, :, 0]
        for _ in range(b):
            scores[chunk] += (Z[population.draw_rows(blocks[chunk], rng)] @ x)[:, :, 0]
    return Tuples(
        weights=np.full(n, 1 / n),
        margins=(scores[:, :1] - scores[:, 1:]) / b,
        mean_margins=mean_scores[:, :1] - mean_scores[:, 1:],
        classes=classes,
        collides=classes == anchors[:, None],
    )
