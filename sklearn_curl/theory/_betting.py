"""An upper confidence bound on a mean, by betting against it."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import logsumexp


def upper_confidence_bound(losses: NDArray, ceilings: NDArray, delta: float) -> float:
    """Bound a number θ in [0, 1] that is at most the expectation of every row of `losses`.

    `losses` has shape (n_statistics, n), with independent columns, and row j never exceeds
    ``ceilings[j] > 1``. A gambler who stakes the share λ of their wealth that each loss X is
    below m multiplies it by ``1 + λ (m - X) / (ceiling - m)``, which is positive, and at m = θ has
    expectation at most 1. So has the final wealth, averaged over rows and stakes: the average
    pays for trying them all. By Markov's inequality it reaches 1 / δ at m = θ with probability at
    most δ. Wealth grows with m, so the m at which it does reach 1 / δ is the bound.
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
