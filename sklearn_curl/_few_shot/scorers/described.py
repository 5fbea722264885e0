"""Scoring the classes by their descriptions, and finding rows for those that have no label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from ..._data.ids import one_hot
from ..._data.rows import spread_sample, unit_length
from ..heads import Linear, Scores
from ..sources import INPUT, LEARNED, PRETRAINED
from ..threads import GROUP
from .base import Lesson, Material, Scorer, Setting

# A pretrained model knows what a name means. The others know only where its words occur.
_PRIORS = {INPUT: 0.5, PRETRAINED: 2.0, LEARNED[INPUT]: 0.5, LEARNED[PRETRAINED]: 0.5}
_SAMPLE_ROWS = 5000
_SEEDS = 16  # rows a class; 8 did half a point worse
_GROUP_WEIGHT = 2.0  # of the group's mean score, against the row's own


@dataclass
class Descriptions(Scorer):
    """The cosine to each class's phrases, standardised over the corpus.

    Some phrases lie near every row, and would win them all. A class with none scores 0.
    """

    part = "descriptions"

    @classmethod
    def offer(cls, setting: Setting) -> Iterator[Scorer]:
        for name in setting.described:
            yield cls(f"descriptions, {name}", [setting.views[name]], _PRIORS[name])

    def fit(self, lesson: Lesson) -> Linear:
        return self.head(lesson.material)

    def head(self, material: Material) -> Linear:
        assert material.phrases is not None
        (view,) = self.views
        if self.name not in material.shared:
            phrases = unit_length(material.phrase_classes @ material.phrases.view(view))
            sample = spread_sample(material.corpus.view(view), _SAMPLE_ROWS)
            cosines = safe_sparse_dot(sample, phrases.T, dense_output=True)
            spreads = cosines.std(axis=0)
            spreads = spreads + spreads.mean() / 2 + 1e-6  # a rare word must not become huge
            table = (sparse.diags_array(1 / spreads) @ phrases).T
            table = table.tocsr() if sparse.issparse(table) else table
            material.shared[self.name] = Linear.of(view, table, -cosines.mean(axis=0) / spreads)
        return material.shared[self.name]


def seed_rows(
    scorers: list[Descriptions], material: Material, classes: np.ndarray
) -> tuple[np.ndarray, sparse.csr_array]:
    """Choose the surest rows of these classes, from groups that have no label, and one of each."""
    corpus, threads = material.corpus, material.corpus.threads
    reader = Scores(corpus, {scorer.name: scorer.head(material) for scorer in scorers})
    scores = np.asarray(sum(scorer.prior * reader[scorer.name] for scorer in scorers))
    scores = scores + _GROUP_WEIGHT * threads.means(GROUP, scores)
    second, best = np.partition(scores, -2, axis=1)[:, -2:].T
    is_free = ~np.isin(threads.codes, threads.codes[material.labelled])
    n_each = int(np.clip(is_free.sum() // (4 * scores.shape[1]), 1, _SEEDS))
    rows, codes = [np.zeros(0, int)], [np.zeros(0, int)]
    for code in classes:
        own = scores[:, code]
        margins = own - np.where(own == best, second, best)
        order = np.argsort(-(own + margins), kind="stable")
        order = order[is_free[order]]
        chosen = order[np.sort(np.unique(threads.codes[order], return_index=True)[1])[:n_each]]
        is_free[chosen] = False
        rows.append(chosen)
        codes.append(np.full(len(chosen), code))
    return np.concatenate(rows), one_hot(np.concatenate(codes), scores.shape[1])
