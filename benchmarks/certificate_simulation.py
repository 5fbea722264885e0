"""Check the certificate against the exact accuracy of simulated latent-class models.

Run ``python benchmarks/certificate_simulation.py``. Each model has a finite set of unit-length
rows, so its class means and its accuracy are known exactly. Every second model has skewed class
probabilities. Noise runs from none, where the bound is tightest, to overwhelming.
"""

import argparse
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import FunctionTransformer, normalize

from sklearn_curl import SimilarPairs
from sklearn_curl.theory import certify

ROWS_A_CLASS, DIMENSION = 40, 32
NOISE_LEVELS = (0.0, 0.3, 0.6, 1.5, 4.0)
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


if __name__ == "__main__":
    main()
