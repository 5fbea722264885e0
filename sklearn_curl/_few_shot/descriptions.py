"""The ``descriptions``: their phrases, and the rows that stand in for labels that are lacking."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.ids import one_hot, refuse_lookalikes
from .._data.labels import check_labels, positions
from .._data.rows import are_pictures, as_objects, kind_of
from .base_estimators import Base, TrainingSet
from .corpus import GROUP, Threads
from .features import INPUT, LEARNED, PRETRAINED, Batch, PretrainedVectors, vectors_of
from .folds import Fold

_SEEDS = 16  # rows a class; 8 and 40 each did over a point worse
_ENOUGH_LABELS = 10  # for a class to need no seed; with 5, a first label could do harm
_GROUP_WEIGHT = 0.5  # of the group's mean score, against the row's own; 2 did a little worse


@dataclass
class Phrases:
    """The ``texts`` that describe the classes, and the class that ``owns`` each."""

    texts: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, descriptions: Mapping[Any, Any]) -> Self:
        pairs = []
        for label, given in descriptions.items():
            texts = list(given) if isinstance(given, list | tuple) else [given]
            if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
                raise ValueError(
                    f"descriptions[{label!r}] must be a phrase or a list of phrases; got "
                    f"{given!r:.80}. Leave out a class that has none."
                )
            pairs += [(text, label) for text in texts]
        phrases, owners = zip(*pairs, strict=True)
        return cls(as_objects(phrases), check_labels(list(owners), "The keys of descriptions"))

    def readers(self, corpus: Batch) -> list[str]:
        """Name the sources that can read a phrase as they read a row."""
        source = corpus.sources.named.get(PRETRAINED)
        if kind_of(corpus.rows) == "text" and not are_pictures(corpus.rows):
            forms = [INPUT, PRETRAINED]
        elif isinstance(source, PretrainedVectors) and source.text_columns is not None:
            forms = [PRETRAINED]
        else:
            raise ValueError(
                "descriptions are compared with the rows, so X must be texts, or a table of "
                "several columns with a text model as pretrained."
            )
        names = [name for form in forms for name in (form, LEARNED[form])]
        return [name for name in names if name in corpus.sources.named]

    def like(self, corpus: Batch, classes: np.ndarray) -> TrainingSet:
        """The phrases, read as the rows of that corpus are."""
        batch = Batch(self.texts, Threads(np.full(len(self.texts), -1)), corpus.sources, False)
        if isinstance(source := corpus.sources.named.get(PRETRAINED), PretrainedVectors):
            batch.vectors[PRETRAINED] = vectors_of(source.preprocessor, self.texts)
        Y = one_hot(positions(self.owners, classes), len(classes))
        return TrainingSet(batch, np.arange(len(self.texts)), Y, np.ones(len(self.texts)))

    def check_spelling(self, labels: np.ndarray) -> None:
        names = as_objects([str(name) for name in (*labels, *self.owners) if isinstance(name, str)])
        refuse_lookalikes(names, "y with the keys of descriptions")


def seed_rows(describers: list[Base], fold: Fold) -> tuple[np.ndarray, sparse.csr_array]:
    """Choose the surest rows of each described class, from groups with no label, and one of each.

    While other classes have only such seeds, a class with a few labels needs some to compete. Once
    all have labels, seeds would only add errors.
    """
    threads = fold.corpus.threads
    assert fold.phrases is not None
    fold.fit(describers)
    scores = np.asarray(sum(b.prior * fold.models[b.name].scores(fold.corpus) for b in describers))
    scores = scores + _GROUP_WEIGHT * threads.means(GROUP, scores)
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    is_free = ~np.isin(threads.codes, threads.codes[fold.rows])
    most = np.clip(is_free.sum() // (4 * scores.shape[1]), 1, _SEEDS)
    counts, is_described = fold.Y.sum(axis=0), fold.phrases.Y.sum(axis=0) > 0
    need = np.mean(counts == 0) * (1 - counts / _ENOUGH_LABELS)
    n_seeds = np.round(most * np.where(counts == 0, 1, need)).astype(int)
    rows, codes = [np.zeros(0, int)], [np.zeros(0, int)]
    for code in np.flatnonzero((n_seeds > 0) & is_described):
        own = scores[:, code]
        margins = own - np.where(own == best, second, best)
        order = np.argsort(-(own + margins), kind="stable")
        order = order[is_free[order]]
        firsts = np.sort(np.unique(threads.codes[order], return_index=True)[1])
        chosen = order[firsts[: n_seeds[code]]]
        is_free[chosen] = False
        rows.append(chosen)
        codes.append(np.full(len(chosen), code))
    return np.concatenate(rows), one_hot(np.concatenate(codes), scores.shape[1])
