"""How well the labelled pairs are judged by a model that has not seen them."""

from typing import Any

import numpy as np

from .learning import Examples

Entry = dict[str, Any]

LEAST_KNOWN = 10  # matches
_NEARLY_ALL = 0.9  # of the links. With so many labelled, the rest cannot move the precision far.


def empty_report() -> list[Entry]:
    figures = dict.fromkeys(("precision", "recall", "candidate_recall"), np.nan)
    return [{"name": name, **figures} for name in ("TF-IDF", "matcher")]


def report_of(
    examples: Examples,
    cosines: np.ndarray,
    log_odds: np.ndarray,
    are_found: list[np.ndarray],
    is_asked: np.ndarray,
) -> list[Entry]:
    """The arrays are of the examples. ``are_found`` marks either entry's candidates, and
    ``is_asked`` the matches that recall is measured on.

    Known matches alone do not show how many other links are wrong, so they give no precision.
    """
    report, weights, targets = empty_report(), examples.weights, examples.targets
    if is_asked.sum() < LEAST_KNOWN:
        return report
    is_near = cosines >= _best_threshold(cosines, examples)
    for entry, is_above, is_found in zip(report, (is_near, log_odds >= 0), are_found, strict=True):
        is_link = is_above & is_found
        entry["recall"] = float(is_link[is_asked].mean())
        entry["candidate_recall"] = float(is_found[is_asked].mean())
        is_judged = is_link & examples.is_labelled
        are_nearly_all = weights @ is_judged >= _NEARLY_ALL * (weights @ is_link)
        if is_judged.sum() >= LEAST_KNOWN and (examples.are_balanced or are_nearly_all):
            entry["precision"] = float(np.average(targets[is_judged], weights=weights[is_judged]))
    return report


def _best_threshold(cosines: np.ndarray, examples: Examples) -> float:
    """The one with the highest F1."""
    order = np.argsort(-cosines)
    n_right = np.cumsum((examples.weights * examples.targets)[order])
    return cosines[order[np.argmax(n_right / (np.cumsum(examples.weights[order]) + n_right[-1]))]]
