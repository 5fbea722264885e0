"""How well known matches are found by a model that has not seen them."""

from typing import Any

import numpy as np
from sklearn.metrics import log_loss, precision_recall_curve

from .examples import Examples
from .known import Known
from .partners import partners_in
from .pool import ALONE, Pool
from .teaching import teach

Entry = dict[str, Any]
_LEAST_KNOWN = 10


def cross_validate(
    pool: Pool, known: Known, halves: np.ndarray, seed: int
) -> tuple[list[Entry], float]:
    """Give the report and the log loss, with as many unpartnered records as there seem to be."""
    is_match, is_other = known.labels(pool.neighbours.pairs)
    names, keys = ("TF-IDF", "matcher"), ("precision", "recall", "candidate_recall")
    if min(np.sum(halves[known.matches[:, 0]] == half) for half in (0, 1)) < _LEAST_KNOWN // 2:
        return [{"name": name, **dict.fromkeys(keys, np.nan)} for name in names], np.nan
    partners = partners_in(pool)
    way, parts = partners.ways[-1], []
    for half in (0, 1):
        examples = teach(partners, known.of_records(halves != half), seed)
        is_held = halves[pool.owners] == half
        weights = is_held * partners.judged(is_match, is_other)
        held = Examples(pool, is_match & is_held, weights, examples.orphan_weight)
        X, y, weights = held.matrices(way)
        is_near = X[:, 0] >= _best_threshold(*examples.matrices(ALONE))
        parts.append(
            (is_near, examples.fit(way, range(seed, seed + 1)).probabilities(X), y, weights)
        )
    is_near, probabilities, y, weights = map(np.concatenate, zip(*parts, strict=True))
    found = float(pool.is_found[is_match].mean())
    entries = []
    for name, is_link in zip(names, (is_near, probabilities >= 0.5), strict=True):
        precision = (
            float(np.average(y[is_link], weights=weights[is_link])) if is_link.any() else np.nan
        )
        figures = precision, float(is_link[y].mean()) * found, found
        entries.append({"name": name, **dict(zip(keys, figures, strict=True))})
    return entries, log_loss(y, probabilities, sample_weight=weights, labels=[False, True])


def _best_threshold(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    precision, recall, thresholds = precision_recall_curve(y, X[:, 0], sample_weight=weights)
    return thresholds[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])]
