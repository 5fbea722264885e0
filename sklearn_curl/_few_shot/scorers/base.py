"""What a scorer is, what it is told of a fit, and what it learns from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from ..._data.rows import Matrix
from ..heads import Head
from ..sources import CONTEXT_OF, LEARNED, NEED_PRETRAINED, PRETRAINED, Batch
from ..targets import Task
from ..threads import CONTEXTS
from ..views import View


@dataclass
class Setting:
    """What decides which scorers a fit has. ``views`` has the plain view of each source."""

    corpus: Batch
    views: dict[str, View]
    task: Task
    n_labels: int
    n_classes: int
    described: list[str]  # the sources that can read the descriptions, if there are any
    context: str | None
    distill: bool

    @property
    def has_groups(self) -> bool:
        return bool(self.corpus.threads.sizes.max() > 1)

    def dense_views(self) -> list[View]:
        """Those to average over windows. What was learned on pretrained vectors adds nothing."""
        names = [name for name in self.views if name != LEARNED[PRETRAINED]]
        return [self.views[name] for name in names if not sparse.issparse(self.corpus[name])]


@dataclass
class Material:
    """The corpus under one set of embedders, with what all folds that use them can share."""

    corpus: Batch
    labelled: np.ndarray  # rows of the corpus
    phrases: Batch | None  # the descriptions
    phrase_classes: sparse.csr_array | None
    shared: dict[Any, Any] = field(default_factory=dict)

    def labelled_view(self, view: View) -> Matrix:
        key = "labelled", view.name
        if key not in self.shared:
            self.shared[key] = self.corpus.view(view)[self.labelled]
        return self.shared[key]

    def forget(self) -> None:
        self.shared.clear()
        self.corpus.forget_views()


@dataclass
class Lesson:
    """All that a scorer may learn from.

    ``used`` says which of the material's labelled rows count, and ``Y`` has their classes.
    ``is_visible`` is False for the rows of the corpus that are held out, with their groups.
    """

    material: Material
    task: Task
    used: np.ndarray
    Y: sparse.csr_array
    is_visible: np.ndarray
    taught: np.ndarray | None = None  # a teacher's probabilities, for every row of the corpus
    shared: dict[Any, Any] = field(default_factory=dict)

    @property
    def rows(self) -> np.ndarray:
        """The numbers of the labelled rows in the corpus."""
        return self.material.labelled[self.used]

    def examples(self, view: View) -> Matrix:
        return self.material.labelled_view(view)[self.used]


@dataclass
class Scorer:
    """One way to score the classes. The labels weigh it against the others.

    ``prior`` is its weight before any label has spoken, and ``views`` is all that it reads.
    """

    name: str
    views: list[View]
    prior: float

    part = ""  # the entry of the report, where it has none of its own
    is_taught = False  # whether it needs the teacher's probabilities

    @classmethod
    def offer(cls, setting: Setting) -> Iterator["Scorer"]:
        """Yield the scorers of this kind that suit a fit."""
        raise NotImplementedError

    def fit(self, lesson: Lesson) -> Head:
        raise NotImplementedError

    @property
    def context(self) -> str | None:
        """How much of a row's group it reads."""
        needs = (CONTEXT_OF.get(view.window or view.source) for view in self.views)
        return max(needs, key=CONTEXTS.index, default=None)

    @property
    def needs_pretrained(self) -> bool:
        return any(view.source in NEED_PRETRAINED for view in self.views)

    @property
    def needs_groups(self) -> bool:
        """Whether a user with no groups would have to do without it."""
        is_learned = any(view.source in LEARNED.values() for view in self.views)
        return is_learned or self.is_taught or self.context is not None
