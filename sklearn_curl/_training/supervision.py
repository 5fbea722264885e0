"""Finding, among the arguments of a fit, the rows to learn from and which are similar."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._data.frames import names_of
from .._data.graph import Edges, Groups, SimilarityGraph
from .._data.hashing import row_digests
from .._data.pairs import SimilarPairs, as_pairs, linked
from .._data.rows import (
    Rows,
    as_column,
    as_rows,
    describe,
    is_frame,
    kind_of,
    spread_sample,
    squared_norms,
)
from .._preprocessing.features import Features
from .._preprocessing.numbers import check_numbers
from .._preprocessing.parts import Parts, has_parts
from .._preprocessing.preprocessor import Preprocessor
from .._utils.warnings import NoSimilarityWarning, at_the_call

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
    """What a fit learns from. ``similarity`` is that parameter, with "auto" resolved.

    The ``graph`` links examples. Those are the rows, or else their ``parts``.
    """

    similarity: str
    pairs: SimilarPairs
    graph: SimilarityGraph
    parts: Parts | None = None

    @property
    def rows(self) -> Rows:
        return self.pairs.rows

    @property
    def noisy(self) -> bool:
        """Whether each row is linked only to a copy of itself."""
        return self.similarity == "noise"

    @property
    def labels(self) -> bool:
        """Whether the groups are classes, so that none may be held out whole."""
        return self.similarity == "y"

    @cached_property
    def digests(self) -> np.ndarray:
        """A hash of each example. Copies of a text have the same parts."""
        if self.parts is None:
            return self.pairs.digests
        return self.pairs.digests[self.parts.owners] + self.parts.places.astype(np.uint64)

    def examples(self, preprocessor: Any) -> Rows:
        """The rows that the graph links, for this ``preprocessor`` parameter to read."""
        if self.parts is None:
            return self.rows
        return self.parts.cut(repeats_cells=hasattr(preprocessor, "transform"))

    def features(self, fitted: Preprocessor) -> Features:
        return fitted.transform(fitted.conform(self.examples(fitted.transformer)))


def find_supervision(
    similarity: str,
    X: Any,
    y: Any,
    groups: Any,
    pairs: Any,
    method: str,
    column_kinds: Mapping[Any, str],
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
        _refuse_marks(X, y, given, similarity)
    else:
        given = None if groups is None else SimilarPairs.from_groups(X, groups)

    if given is not None and similarity not in {"noise", "parts"}:
        return Supervision("y" if similarity == "y" else "given", given, _usable(given.graph))
    if similarity == "given":
        raise ValueError(
            f"similarity='given', but nothing says which rows are similar. {how_to_pass(method)}"
        )
    rows = as_rows(X) if given is None else given.rows
    if rows.shape[0] < 2:
        raise ValueError("X has 1 sample, but contrast needs at least 2. Give more rows.")
    copies = Groups.of_copies(rows.shape[0])
    if similarity == "parts" or (similarity == "auto" and has_parts(rows, column_kinds)):
        parts = Parts.of(rows, column_kinds)
        return Supervision("parts", linked(rows, copies), parts.graph, parts)
    return Supervision("noise", linked(rows, copies), copies)


def warn_if_guessed(similarity: str, supervision: Supervision, method: str) -> None:
    if supervision.noisy and similarity == "auto":
        warnings.warn(
            "Nothing says which rows are similar, so each is paired with a noisy copy of itself, "
            f"which teaches little. {how_to_pass(method)}\n"
            "Set similarity='noise' if this is what you want.",
            NoSimilarityWarning,
            stacklevel=at_the_call(),
        )


def _refuse_marks(X: Any, y: Any, pairs: SimilarPairs, similarity: str) -> None:
    """Other libraries take ``y`` for whether each pair matches, or how well."""
    n_pairs = len(pairs.graph)
    if y is None or not isinstance(pairs.graph, Edges):
        return
    marks = as_column(y)
    if marks.shape[:1] != (n_pairs,) or set(marks.ravel().tolist()) == {1}:
        return
    remedy = "leave y out"
    if X is not pairs:  # then y may be the classes of X
        is_binary = len(set(marks.ravel().tolist())) == 2
        if not (is_binary and similarity == "auto" and _is_a_side(as_rows(X), pairs)):
            return
        remedy = "set similarity='given'"
    raise ValueError(
        "y has a value for each pair, but every pair would be trained on as similar. If y says "
        f"which pairs match, use SimilarPairs(left, right, match=y). If it does not, {remedy}."
    )


def _is_a_side(X: Rows, pairs: SimilarPairs) -> bool:
    digests, sides = row_digests(X), pairs.digests[pairs.graph.members].reshape(-1, 2).T
    return any(np.array_equal(digests, side) for side in sides)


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
    """Refuse an ``X`` of another kind than the pairs' rows, or on another scale."""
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
        lengths, others = _lengths(spread_sample(X, 1000)), _lengths(sample)
        size, other_size = np.median(lengths), np.median(others)
        is_far = size > 3 * other_size or other_size > 3 * size
        is_unusual = not 0.05 < np.mean(others < size) < 0.95  # some data spans many scales
        if is_far and is_unusual and X.shape[0] >= 5:
            raise ValueError(
                f"X and the pairs differ in scale: a typical row has length {size:.3g} in X and "
                f"{other_size:.3g} in the pairs. Give both in the same units. {_EARLIER_STEPS}"
            )


def _lengths(rows: Rows) -> np.ndarray:
    """The length of each row; NaN if only a preprocessor could make numbers of them."""
    try:
        values = check_numbers(rows, missing_cells=True).astype(np.float64)
    except (TypeError, ValueError):
        return np.full(1, np.nan)
    if isinstance(values, np.ndarray):
        values = np.nan_to_num(values.reshape(len(values), -1))
    return np.sqrt(squared_norms(values))
