"""How sure an answer is, and how sure it must be for a wanted precision."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._classification import labels_needed, safe_threshold
from .._data import frames
from .._data.labels import is_unlabeled
from .._data.rows import Rows, as_objects, kind_of, squared_norms
from .corpus import Threads
from .features import Batch
from .predictor import Predictor

ALONE, IN_CONTEXT, POOLED = "alone", "in context", "pooled"  # the ways in which one can ask
_UNFAMILIAR = 0.1  # A row is doubted if it is further from every class than all but this share.
_TOO_FAR = 0.02  # It is declined if that holds of all but this share of the answered labels.


@dataclass
class Outcomes:
    """How the held-out rows fared, asked in one way."""

    confidence: np.ndarray
    nearness: np.ndarray
    is_right: np.ndarray

    def sureness(self, confidence: np.ndarray, nearness: np.ndarray) -> np.ndarray:
        """Probabilities only compare the known classes, so a row far from all is doubted."""
        if not len(self.nearness):
            return confidence
        low, middle = np.quantile(self.nearness, [_UNFAMILIAR, 0.5])
        return confidence * np.interp(nearness, [low - 2 * (middle - low) - 1e-6, low], [0, 1])

    def are_sure(
        self, confidence: np.ndarray, nearness: np.ndarray, precision: float
    ) -> np.ndarray:
        """Mark the new rows to answer. If the precision cannot be shown, warn, and mark none."""
        own = self.sureness(self.confidence, self.nearness)
        threshold = safe_threshold(own, self.is_right, precision)
        if threshold == np.inf:
            warnings.warn(
                f"No row is answered: the {len(own)} held-out labels cannot show a precision of "
                f"{precision:g}. That takes about {labels_needed(own, self.is_right, precision)} "
                "labels or more. Label more rows at random, or ask for less.",
                stacklevel=4,
            )
            return np.zeros(len(confidence), bool)
        # A row of a new class can get a high probability, but lies further out than others that do.
        least_nearness = np.quantile(self.nearness[own >= threshold], _TOO_FAR, method="lower")
        return (self.sureness(confidence, nearness) >= threshold) & (nearness >= least_nearness)


_NO_OUTCOMES = Outcomes(np.zeros(0), np.zeros(0), np.zeros(0, bool))


def sure_answers(
    predictor: Predictor,
    outcomes: dict[str, Outcomes],
    rows: Rows,
    threads: Threads | None,
    precision: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Mark each row's classes, and the rows that are sure enough to answer.

    Each row is held to the threshold of the way in which it is read.
    """
    ways = np.full(rows.shape[0], ALONE, object)
    if threads is not None and predictor.context is None:
        ways[threads.group_sizes > 1] = POOLED
    elif threads is not None:
        ways[predictor.reads_context(threads)] = IN_CONTEXT
    decided, confidence, nearness = verdicts(predictor, rows, threads)
    is_sure = np.zeros(len(ways), bool)
    for way in sorted(set(ways)):
        past, own = outcomes.get(way, _NO_OUTCOMES), ways == way
        is_sure[own] = past.are_sure(confidence[own], nearness[own], precision)
    return decided, is_sure & ~are_empty(rows)


def verdicts(predictor: Predictor, rows: Rows, threads: Threads | None) -> tuple[np.ndarray, ...]:
    """What `judge` says of raw rows."""

    def finish(measured: np.ndarray, n_pooled: np.ndarray) -> np.ndarray:
        return np.column_stack(judge(predictor, measured, n_pooled))

    columns = predictor.answer(rows, threads, partial(measure, predictor), finish)
    return columns[:, :-2] > 0, columns[:, -2], columns[:, -1]


def measure(predictor: Predictor, batch: Batch) -> np.ndarray:
    """The log odds, the margins and the cosines, side by side, from one reading of the rows."""
    log_odds = predictor.log_odds(batch)
    return np.hstack(
        [log_odds, log_odds - predictor.thresholds(batch.threads), predictor.cosines(batch)]
    )


def judge(
    predictor: Predictor, measured: np.ndarray, n_pooled: np.ndarray
) -> tuple[np.ndarray, ...]:
    """From what `measure` gives: the classes decided on, the confidence, and the nearness."""
    log_odds, margins, cosines = np.hsplit(measured, 3)
    decided = predictor.task.decide(margins)
    confidence = predictor.task.confidence(predictor.probabilities(log_odds, n_pooled), decided)
    return decided, confidence, cosines.max(axis=1)


def are_empty(rows: Rows) -> np.ndarray:
    """Mark blank texts, records with no cell, and vectors of zeros."""
    if frames.is_frame(rows):
        columns = (as_objects(frames.cells_of(rows, i)) for i in range(rows.shape[1]))
        return np.all([is_unlabeled(cells) for cells in columns], axis=0)
    if kind_of(rows) == "text":
        return is_unlabeled(rows)
    if kind_of(rows) == "vectors" and rows.ndim == 2 and rows.dtype.kind in "biuf":
        return squared_norms(rows.astype(np.float32)) == 0
    return np.zeros(rows.shape[0], bool)
