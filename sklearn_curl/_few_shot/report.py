"""The report: how accurate each part is on held-out labels, and how sure one can be of that."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from .scorers import Scorer
from .stacking import Evidence, Stack

Entry = dict[str, Any]

_LEVEL = 0.9
# What each entry "blend without …" leaves out
_PARTS: dict[str, Callable[[Scorer], bool]] = {
    "groups": lambda scorer: scorer.needs_groups,
    "context": lambda scorer: scorer.context is not None,
    "student": lambda scorer: scorer.is_taught,
    "head": lambda scorer: scorer.part == "head",
    "descriptions": lambda scorer: scorer.part == "descriptions",
}


def report(
    scorers: Sequence[Scorer], stack: Stack, evidence: Evidence | None, groups: np.ndarray
) -> list[Entry]:
    """``groups`` has a code for each row of the evidence."""

    def entry(name: str, weight: float, members: Sequence[Scorer]) -> Entry:
        figures = dict.fromkeys(("accuracy", "low", "high"), np.nan)
        if evidence is not None:
            figures = accuracy_of(evidence.decisions(members), evidence.Y, groups)
        return {"name": name, "weight": weight, **figures}

    by_name = defaultdict(list)
    for scorer in sorted(scorers, key=lambda scorer: scorer.context is not None):
        by_name["context" if scorer.context else scorer.part or scorer.name].append(scorer)
    entries = [
        entry(name, sum(stack.shares.get(scorer.name, 0.0) for scorer in members), members)
        for name, members in by_name.items()
    ]
    for part, belongs in _PARTS.items() if evidence is not None else ():
        rest = [scorer for scorer in scorers if not belongs(scorer)]
        if 0 < len(rest) < len(scorers):
            entries.append(entry(f"blend without {part}", 0.0, rest))
    return [*entries, entry("blend", 1.0, scorers)]


def micro_f1_terms(decided: Any, Y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's part of the numerator and the denominator. With one label, F1 is accuracy."""
    return (decided * Y).sum(axis=1), (decided.sum(axis=1) + Y.sum(axis=1)) / 2


def accuracy_of(decided: np.ndarray, Y: np.ndarray, groups: np.ndarray) -> dict[str, float]:
    """Wilson's interval, for as many independent rows as the groups are worth."""
    codes = np.unique(groups, return_inverse=True)[1]
    hits, totals = (np.bincount(codes, terms) for terms in micro_f1_terms(decided, Y))
    share, n_groups = hits.sum() / totals.sum(), len(hits)
    variance = np.sum((hits - share * totals) ** 2) / totals.sum() ** 2
    variance *= n_groups / max(1, n_groups - 1)
    n = n_groups
    if variance > 0:
        n = np.clip(share * (1 - share) / variance, min(n_groups, totals.sum()), totals.sum())
    z = stats.t.ppf((1 + _LEVEL) / 2, max(1, n_groups - 1))
    middle = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    reach = z / (1 + z**2 / n) * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = np.clip([middle - reach, middle + reach], [0, share], [share, 1])
    return {"accuracy": float(share), "low": float(low), "high": float(high)}
