"""Finding, among the arguments of a fit, the rows to learn from and which are similar."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._data.frames import names_of
from ..._data.graph import Edges, Groups, SimilarityGraph
from ..._data.pairs import SimilarPairs, as_pairs
from ..._data.rows import Rows, as_rows, describe, is_frame, kind_of, spread_sample, squared_norms
from ..._preprocessing.numbers import check_numbers
from ..._utils.warnings import NoSimilarityWarning, at_the_call

_HOW_TO_PASS = """Pass groups= or pairs= to {method}. In a Pipeline whose step is named "{step}":
    metadata routing off:  {method}(X, y, {step}__groups=ids)  or  {step}__pairs=SimilarPairs(...)
    metadata routing on:   {method}(X, y, groups=ids)  or  pairs=SimilarPairs(...)
With routing off, a search gives a bare groups= to its splitter alone."""
_HOW_TO_SCORE = """Pass groups= to score, or a SimilarPairs as X. A search hands groups= to score
only with metadata routing on; with it off, set similarity="y" and pass the ids as y."""
_EARLIER_STEPS = (
    "Rows in pairs= do not pass through earlier Pipeline steps: move those steps into the "
    "embedder's preprocessor=."
)


@dataclass(frozen=True)
class Supervision:
    """What a fit learns from. If ``noisy``, each row is linked only to a copy of itself."""

    pairs: SimilarPairs
    graph: SimilarityGraph
    noisy: bool
    labels: bool  # the groups are classes, so none may be held out whole

    @property
    def rows(self) -> Rows:
        return self.pairs._rows


def find_supervision(
    similarity: str, X: Any, y: Any, groups: Any, pairs: Any, method: str
) -> Supervision:
    """Apply the ``similarity`` parameter. ``y`` is read only if that is "y"."""
    if isinstance(X, SimilarPairs):
        if pairs is not None or groups is not None or similarity == "y":
            raise ValueError(
                "X is a SimilarPairs, which says on its own what is similar. Leave out groups=, "
                "pairs= and similarity='y', or pass plain rows as X."
            )
        pairs = X
    if similarity == "y":
        if y is None:
            raise ValueError(
                "With similarity='y' the embedder requires y to be passed, but the target y is "
                "None. Pass the group ids as y."
            )
        given: SimilarPairs | None = SimilarPairs.from_groups(X, y)
    elif pairs is not None:
        given = as_pairs(pairs)
    else:
        given = None if groups is None else SimilarPairs.from_groups(X, groups)

    if given is not None and similarity != "noise":
        return Supervision(given, _usable(given._graph), noisy=False, labels=similarity == "y")
    if similarity == "given":
        raise ValueError(
            f"similarity='given', but nothing says which rows are similar. {how_to_pass(method)}"
        )
    rows = as_rows(X) if given is None else given._rows
    if rows.shape[0] < 2:
        raise ValueError("X has 1 sample, but contrast needs at least 2. Give more rows.")
    copies = Groups.of_copies(rows.shape[0])
    return Supervision(SimilarPairs._of(rows, copies), copies, noisy=True, labels=False)


def warn_if_guessed(similarity: str, supervision: Supervision, method: str) -> None:
    if supervision.noisy and similarity == "auto":
        warnings.warn(
            "Nothing says which rows are similar, so each is paired with a noisy copy of itself, "
            f"which teaches little. {how_to_pass(method)}\n"
            "Set similarity='noise' if this is what you want.",
            NoSimilarityWarning,
            stacklevel=at_the_call(),
        )


def warn_if_marks(y: Any, supervision: Supervision) -> None:
    """Other libraries take ``y`` for whether each pair matches."""
    given = supervision.pairs._graph
    if y is None or not isinstance(given, Edges) or np.shape(y)[:1] != (len(given),):
        return
    if set(np.ravel(y).tolist()) in ({0, 1}, {-1, 1}):
        warnings.warn(
            "y has a 0 or 1 for each pair, but it is not read: every pair is trained on as "
            "similar. If y says which pairs match, use SimilarPairs(left, right, match=y).",
            stacklevel=at_the_call(),
        )


def how_to_pass(method: str, step: str = "embed") -> str:
    return _HOW_TO_SCORE if method == "score" else _HOW_TO_PASS.format(method=method, step=step)


def _usable(graph: Groups | Edges) -> SimilarityGraph:
    if isinstance(graph, Edges):
        graph = graph.informative()
        if len(graph) < 2:
            raise ValueError(
                f"There are {len(graph)} pairs of two different rows, but at least 2 are needed: "
                "a row is not its own positive, and one pair has no negatives."
            )
    elif len(graph) == 0:
        raise ValueError(
            "No two rows share a group id: all groups are singletons, or their ids are missing. "
            "Give similar rows the same id."
        )
    elif len(graph) == 1:
        raise ValueError(
            "There is a single group of two or more rows, so no row has a negative. Give at least "
            "two groups."
        )
    return graph


def check_like_pairs(X: Rows, rows: Rows) -> None:
    """Refuse an ``X`` of another kind than the pairs' rows, and warn of another scale."""
    sample = spread_sample(rows, 1000)
    if is_frame(X) and is_frame(sample):
        if names_of(X) != names_of(sample):
            raise ValueError(
                f"X has the columns {names_of(X)}, but the pairs have {names_of(sample)}. "
                f"{_EARLIER_STEPS}"
            )
    elif describe(X) != describe(rows):
        raise ValueError(
            f"X holds {describe(X)}, but the pairs hold {describe(rows)}. {_EARLIER_STEPS}"
        )
    if {kind_of(X), kind_of(rows)} <= {"vectors", "images"} and len(X.shape) > 1:
        size, other_size = _typical_size(spread_sample(X, 1000)), _typical_size(sample)
        if (size > 3 * other_size or other_size > 3 * size) and X.shape[0] >= 5:
            warnings.warn(
                f"X and the pairs differ in scale: a typical row has length {size:.3g} in X and "
                f"{other_size:.3g} in the pairs. {_EARLIER_STEPS}",
                stacklevel=at_the_call(),
            )


def _typical_size(rows: Rows) -> float:
    """The median length of the rows; NaN if only a preprocessor could make numbers of them."""
    try:
        values = check_numbers(rows, missing_cells=True).astype(np.float64)
    except (TypeError, ValueError):
        return np.nan
    if isinstance(values, np.ndarray):
        values = np.nan_to_num(values.reshape(len(values), -1))
    return float(np.median(np.sqrt(squared_norms(values))))
