"""Reading the ``descriptions`` parameter, and its phrases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._data.ids import one_hot, refuse_lookalikes
from .._data.labels import check_labels
from .._data.pictures import are_pictures
from .._data.rows import as_objects, kind_of
from .sources import INPUT, LEARNED, PRETRAINED, Batch, PretrainedVectors
from .threads import Threads


@dataclass
class Phrases:
    """The ``texts`` that describe the classes, and the class that ``owns`` each."""

    texts: np.ndarray
    owners: np.ndarray
    _pretrained: np.ndarray | None = None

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

    def classes(self, among: np.ndarray) -> sparse.csr_array:
        """A row for each class, with a one for each of its phrases."""
        return one_hot(np.searchsorted(among, self.owners), len(among)).T.tocsr()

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

    def read_like(self, corpus: Batch) -> Batch:
        batch = Batch(self.texts, Threads(np.full(len(self.texts), -1)), corpus.sources, False)
        if isinstance(source := corpus.sources.named.get(PRETRAINED), PretrainedVectors):
            if self._pretrained is None:
                self._pretrained = source.encode(self.texts)
            batch.vectors[PRETRAINED] = self._pretrained
        return batch

    def check_spelling(self, labels: np.ndarray) -> None:
        names = as_objects([str(name) for name in (*labels, *self.owners) if isinstance(name, str)])
        refuse_lookalikes(names, "y with the keys of descriptions")
