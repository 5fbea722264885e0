"""Check the certificate against the exact accuracy of simulated latent-class models.

Run ``python -m benchmarks.safety.certificate_simulation``.

Each model has a finite set of unit-length
rows, so its class means and its accuracy are known exactly. Every second model has skewed class
probabilities. Noise runs from hardly any, where the bound is tightest, to overwhelming.

Three more settings spoil the sample as real data does: with copies of rows and of groups, with
stock phrases that two large classes share, and with the embedder's training rows.
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import FunctionTransformer, normalize

from sklearn_curl import ContrastiveEmbedder, SimilarPairs
from sklearn_curl.theory import certify

ROWS_A_CLASS, DIMENSION = 40, 32
NOISE_LEVELS = (0.01, 0.3, 0.6, 1.5, 4.0)
WELL_SEPARATED = 0.99  # the least true accuracy of a model that counts as such


class Outcome(NamedTuple):
    skewed: bool
    accuracy: float
    bound: float
    bound_knowing_classes: float
    bound_on_random_pairs: float


def exact_accuracy(rows: np.ndarray, rho: np.ndarray) -> float:
    """Score the mean classifier on rows of shape (class, row, dimension). Ties are errors."""
    scores = rows @ rows.mean(axis=1).T
    wins = (np.einsum("crc->cr", scores)[:, :, None] > scores).mean(axis=1)
    return float(rho @ wins @ rho / (1 - rho @ rho))


def simulate(seed: int, delta: float = 0.05) -> Outcome:
    """Draw one model and one held-out sample of it, and certify the identity embedder."""
    rng = np.random.RandomState(seed)
    skewed, noise = seed % 2 == 1, NOISE_LEVELS[seed % len(NOISE_LEVELS)]
    n_classes = int(rng.choice([10, 30, 100]))
    n_groups, group_size = rng.choice([400, 2000]), rng.choice([2, 5, 10])
    rho = 1 / np.arange(1, n_classes + 1) if skewed else np.ones(n_classes)
    rho /= rho.sum()

    centres = rng.normal(size=(n_classes, 1, DIMENSION))
    rows = centres + noise * rng.normal(size=(n_classes, ROWS_A_CLASS, DIMENSION))
    rows = normalize(rows.reshape(-1, DIMENSION)).reshape(rows.shape)

    groups = np.repeat(np.arange(n_groups), group_size)
    classes = rng.choice(n_classes, n_groups, p=rho)[groups]
    X = rows[classes, rng.randint(ROWS_A_CLASS, size=len(groups))]

    def bound(ids: np.ndarray, max_classes: int | None = None) -> float:
        pairs = SimilarPairs.from_groups(X, ids)
        return certify(
            FunctionTransformer(), pairs, delta=delta, max_classes=max_classes, random_state=seed
        ).accuracy_lower_bound

    return Outcome(
        skewed,
        exact_accuracy(rows, rho),
        bound(groups),
        bound(groups, max_classes=n_classes),
        bound(rng.permutation(groups)),
    )


def with_copies(seed: int, delta: float = 0.05) -> tuple[float, float]:
    """Return the accuracy and its bound, where rows and whole groups were logged several times."""
    rng = np.random.RandomState(seed)
    rows = rng.normal(size=(30, 1, DIMENSION)) + rng.choice([0.6, 4, 20]) * rng.normal(
        size=(30, 400, DIMENSION)
    )
    rows /= np.linalg.norm(rows, axis=2, keepdims=True)
    groups = np.arange(1200) // 3
    X = rows[rng.randint(30, size=400)[groups], rng.randint(400, size=1200)]
    logged = np.repeat(np.arange(1200), rng.randint(1, 4, size=1200) if seed % 2 else 1)
    times = rng.choice([1, 20])
    ids = np.concatenate([groups[logged] + 400 * copy for copy in range(times)])
    pairs = SimilarPairs.from_groups(np.tile(X[logged], (times, 1)), ids)
    certificate = certify(FunctionTransformer(), pairs, delta=delta, random_state=seed)
    return exact_accuracy(rows, np.full(30, 1 / 30)), certificate.accuracy_lower_bound


def with_stock_phrases(seed: int, delta: float = 0.05) -> tuple[float, float]:
    """The same, where two large classes draw from the same five rows."""
    rng = np.random.RandomState(seed)
    rows = rng.normal(size=(50, 1, DIMENSION)) + 0.3 * rng.normal(size=(50, 2000, DIMENSION))
    rows[:2] = rows[0, np.arange(2000) % 5]
    rows /= np.linalg.norm(rows, axis=2, keepdims=True)
    large = rng.uniform(0.1, 0.4)
    rho = np.r_[large, large, np.full(48, (1 - 2 * large) / 48)]
    sides = rows[rng.choice(50, 1500, p=rho), rng.randint(2000, size=(2, 1500))]
    as_groups = SimilarPairs.from_groups(np.vstack(sides), np.arange(3000) % 1500)
    pairs = as_groups if seed % 2 else SimilarPairs(*sides)
    certificate = certify(FunctionTransformer(), pairs, delta=delta, random_state=seed)
    return exact_accuracy(rows, rho), certificate.accuracy_lower_bound


def with_training_rows(seed: int, delta: float = 0.05) -> tuple[float, float]:
    """The same, for an MLP that has memorised five sixths of the sample."""
    rng = np.random.RandomState(seed)
    rows = rng.choice([0.1, 2]) * rng.normal(size=(30, 1, 100)) + rng.normal(size=(30, 300, 100))
    groups = np.arange(1200) // 2
    X = rows[rng.randint(30, size=600)[groups], rng.randint(300, size=1200)]
    settings = {"temperature": 0.2, "max_epochs": 20, "augment": None, "validation_fraction": 0}
    embedder = ContrastiveEmbedder(32, encoder="mlp", random_state=seed, **settings)
    embedder.fit(X[:1000], groups=groups[:1000])
    with warnings.catch_warnings(action="ignore"):
        pairs = SimilarPairs.from_groups(X, groups)
        certificate = certify(embedder, pairs, delta=delta, random_state=seed)
    embedded = embedder.transform(rows.reshape(-1, 100)).reshape(30, 300, -1)
    return exact_accuracy(embedded, np.full(30, 1 / 30)), certificate.accuracy_lower_bound


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--delta", type=float, default=0.05)
    arguments = parser.parse_args()
    outcomes = [simulate(seed, arguments.delta) for seed in range(arguments.simulations)]
    skewed, accuracy, bound, knowing, on_random = map(np.array, zip(*outcomes, strict=True))

    print(f"{len(outcomes)} data sets, {skewed.sum()} skewed, delta = {arguments.delta}")
    for name, values in [("default", bound), ("max_classes given", knowing)]:
        print(f"{name}: false in {np.sum(values > accuracy + 1e-12)}")
        for kind, chosen in [("all", True), ("uniform", ~skewed), ("skewed", skewed)]:
            easy = values[(accuracy >= WELL_SEPARATED) & chosen]
            print(f"  median over {len(easy)} well-separated, {kind}: {np.median(easy):.3f}")
    print(f"random pairs: above 0 in {np.sum(on_random > 0)}, at most {on_random.max():.3f}")
    for setting in (with_copies, with_stock_phrases, with_training_rows):
        seeds = range(arguments.simulations // 5)
        accuracy, bound = np.transpose([setting(seed, arguments.delta) for seed in seeds])
        n_false = np.sum(bound > accuracy + 1e-12)
        print(f"{setting.__name__}: false in {n_false} of {len(seeds)}, at most {bound.max():.3f}")


if __name__ == "__main__":
    main()
