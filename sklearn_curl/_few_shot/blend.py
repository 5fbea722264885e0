"""The fitted blend, and how it answers: for single rows, in context, or for pooled groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
from scipy import sparse

from .._classification.ranking import stack_chunks
from .._data.labels import row_chunks
from .._data.rows import Rows, take
from .folding import Folded
from .heads import Head, Linear, Pooled, Scores
from .sources import Batch, Sources
from .stacking import Stack
from .targets import Task, task_for
from .threads import GROUP, SO_FAR, Threads

Measure = Callable[[Batch], np.ndarray]  # a row of numbers for each row of a batch
# Makes the answers from such numbers, and from how many rows were pooled in each
Finish = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Blend:
    """Heads, and their weights for a row ``alone`` and for one ``in_context``.

    ``nearness`` has the shares of the class means in `score_samples`. ``correlation`` says how much
    the scores of a group's rows repeat each other, from 0 to 1.
    """

    sources: Sources
    heads: dict[str, Head]
    alone: Stack
    in_context: Stack | None
    context: str | None
    nearness: dict[str, float]
    correlation: float = 1.0
    is_multilabel: bool = False
    _folded: dict[str, Folded] = field(default_factory=dict, init=False)

    @property
    def task(self) -> Task:
        return task_for(self.is_multilabel)

    def reads_context(self, threads: Threads) -> np.ndarray:
        """Under "before", a first row cannot know whether others will follow."""
        if self.in_context is None:
            return np.zeros(len(threads), bool)
        return threads.has_id if self.context == "before" else threads.group_sizes > 1

    def log_odds(self, batch: Batch) -> np.ndarray:
        in_context = self.reads_context(batch.threads)
        if self.in_context is None or not in_context.any():
            return self._blended("alone", self.alone, batch)
        blended = self._blended("in context", self.in_context, batch)
        if not in_context.all():
            blended[~in_context] = self._blended("alone", self.alone, batch)[~in_context]
        return blended

    def _blended(self, name: str, stack: Stack, batch: Batch) -> np.ndarray:
        if not batch.is_exact:  # in a fit, where a blend is asked once
            return stack.blend(Scores(batch, self.heads))
        if name not in self._folded:
            self._folded[name] = Folded.of(stack, self.heads, batch)
        return self._folded[name].log_odds(batch)

    def thresholds(self, threads: Threads) -> np.ndarray:
        """A column with the log odds that a class must pass in each row."""
        in_context = (self.in_context or self.alone).threshold
        return np.where(self.reads_context(threads), in_context, self.alone.threshold)[:, None]

    def margins(self, batch: Batch) -> np.ndarray:
        return self.log_odds(batch) - self.thresholds(batch.threads)

    def cosines(self, batch: Batch) -> np.ndarray:
        """To each class, averaged over the views and over the context."""
        heads = [(self.heads[name], share) for name, share in self.nearness.items()]
        cosines = sum(s * head.cosines(batch) for head, s in heads if isinstance(head, Linear))
        if self.context is None:
            return np.asarray(cosines)
        return batch.threads.means(
            SO_FAR if self.context == "before" else GROUP, np.asarray(cosines)
        )

    def probabilities(self, log_odds: np.ndarray, n_pooled: np.ndarray) -> np.ndarray:
        """Pooled rows are as sure as so many independent ones as their correlation leaves."""
        return self.task.probabilities(log_odds * independent_rows(n_pooled, self.correlation))

    def answer(
        self, rows: Rows, threads: Threads | None, measure: Measure, finish: Finish
    ) -> np.ndarray:
        """Measure some rows at a time. With no ``context``, average over each group."""
        n_rows, n_classes = rows.shape[0], len(self.alone.intercepts)

        def single_rows() -> Iterator[tuple[slice, np.ndarray]]:
            for chunk in row_chunks(n_rows, n_classes):
                no_groups = Threads(np.full(chunk.stop - chunk.start, -1))
                yield chunk, measure(Batch(take(rows, chunk), no_groups, self.sources))

        def alone(values: np.ndarray) -> np.ndarray:
            return finish(values, np.ones(len(values)))

        if threads is None:
            return stack_chunks((alone(values) for _, values in single_rows()), n_rows)
        if self.context is None:
            shares = sparse.csc_array((1 / threads.group_sizes, (threads.codes, np.arange(n_rows))))
            pooled = reduce(np.add, (shares[:, chunk] @ part for chunk, part in single_rows()))
            return finish(pooled, threads.sizes)[threads.codes]
        chunks = list(threads.chunks(next(row_chunks(n_rows, n_classes)).stop))
        batches = (Batch(take(rows, part), threads.subset(part), self.sources) for part in chunks)
        answers = stack_chunks((alone(measure(batch)) for batch in batches), n_rows)
        return answers[np.argsort(np.concatenate(chunks))]

    def compact(self) -> "Blend":
        """Drop the heads that have no weight, and round the large tables."""
        used = {*self.alone.weights, *(self.in_context or self.alone).weights, *self.nearness}
        used |= {head.of for name in used if isinstance(head := self.heads[name], Pooled)}
        heads = {
            name: head.rounded() if isinstance(head, Linear) else head
            for name, head in self.heads.items()
            if name in used
        }
        return replace(self, heads=heads)


def independent_rows(n_pooled: np.ndarray, correlation: float) -> np.ndarray:
    """Kish's effective size of each group, as a column."""
    return (n_pooled / (1 + (n_pooled - 1) * correlation))[:, None]
