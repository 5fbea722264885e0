"""Taking out of a text what is not its message."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._data.graph import SimilarityGraph, offsets_of
from .._data.rows import Rows, as_objects, chunks, take
from .boilerplate import Boilerplate
from .markup import without_markup
from .tokens import as_text

_MOST_THREADS, _MOST_MESSAGES, _MOST_CHARACTERS = 1000, 6, 300_000  # to learn boilerplate from


@dataclass
class Cleaner:
    """It removes markup, and any ``boilerplate`` that the groups of the fit showed."""

    boilerplate: Boilerplate | None

    @classmethod
    def fit(cls, texts: Rows, graph: SimilarityGraph | None) -> Self:
        return cls(None if graph is None else Boilerplate.learn(_some_threads(texts, graph)))

    def clean(self, texts: Rows) -> np.ndarray:
        cleaned = []
        for chunk in chunks(texts, 1024):
            plain = [text if type(text) is str else as_text(text) for text in chunk.tolist()]
            plain = [without_markup(text) if "<" in text or "&" in text else text for text in plain]
            cleaned += plain if self.boilerplate is None else self.boilerplate.remove(plain)
        return as_objects(cleaned)


def _some_threads(texts: Rows, graph: SimilarityGraph) -> list[list[str]]:
    rng = np.random.default_rng(0)
    some = graph.subset(rng.choice(len(graph), min(len(graph), _MOST_THREADS), replace=False))
    threads, n_characters = [], 0
    for rows in np.split(some.members, offsets_of(some.sizes)[1:-1]):
        threads.append(Cleaner(None).clean(take(texts, rows[:_MOST_MESSAGES])).tolist())
        n_characters += sum(map(len, threads[-1]))
        if n_characters > _MOST_CHARACTERS and len(threads) >= 40:
            break
    return threads
