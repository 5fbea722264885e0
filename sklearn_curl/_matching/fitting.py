"""A whole fit of the matcher."""

import warnings
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from .._data.pairs import SimilarPairs
from .._embedder import ContrastiveEmbedder
from .._utils.warnings import NothingLearnedWarning
from .features import margins
from .known import NO_PAIRS, Known
from .model import MatchingModel, Rivals, view_of
from .neighbours import Neighbours, Work
from .partners import partners_in
from .pool import MUTUAL, Pool
from .records import Reader, Records
from .report import Entry, cross_validate
from .search import make_searchable, nearest
from .teaching import teach

LEARNED = "learned"
_MOST_WHOLE, _SAMPLE = 20_000, 3000  # left records that are all searched, and those of more
_SAMPLE_OF_ONE_TABLE = 1000
_LEAST_FOR_EMBEDDER = 100  # known matches
_LEAST_GAIN = 0.03  # of the held-out log loss, for which the embedder is kept
_N_NETWORKS = 3
# A record is nearly empty if its words weigh less than this share of a usual record's, and less
# than so many words that no other record has.
_EMPTY_SHARE, _EMPTY_WORDS = 0.35, 1.5


@dataclass
class Fitting:
    """``views`` has the fitted transformers of which both tables hold vectors."""

    left: Records
    right: Records
    known: Known
    views: dict[str, Any]
    n_candidates: int
    work: Work
    seed: int

    def fit(self, embedder: ContrastiveEmbedder) -> tuple[MatchingModel, list[Entry]]:
        left, right, known, seed = self.left, self.right, self.known, self.seed
        reader = left.reader
        for name, view in list(self.views.items()):
            self._set_view(name, view)
        make_searchable(right)
        halves, pool = known.halves(left is right, seed), self._pool()
        report, loss = cross_validate(pool, known, halves, seed)
        taught = pool
        if len(known.matches) >= _LEAST_FOR_EMBEDDER and not np.isnan(loss):
            out_of_fold = self._out_of_fold(embedder, halves)
            own_report, own_loss = cross_validate(out_of_fold, known, halves, seed)
            helps = own_loss < (1 - _LEAST_GAIN) * loss
            self._set_view(LEARNED, self._trained(embedder, known) if helps else None)
            if helps:
                report, taught, pool = [report[0], own_report[1]], out_of_fold, self._pool()

        partners = partners_in(taught)
        examples, seeds = teach(partners, known, seed), range(seed, seed + _N_NETWORKS)
        models = {way: examples.fit(way, seeds) for way in partners.ways}
        ignored = ignored_by(embedder)
        rivals = self._rivals(pool) if MUTUAL in models else None
        token = joblib.hash(
            [reader.keys, reader.idf, reader.names, [m.first for m in models.values()], left.views]
        )
        model = MatchingModel(
            reader,
            ignored,
            self.views,
            models,
            rivals,
            self.n_candidates,
            self._least_mass(reader),
            left is right,
            token,
        )
        return model, report

    def _set_view(self, name: str, transformer: Any) -> None:
        tables = [self.left] if self.left is self.right else [self.left, self.right]
        if transformer is None:
            del self.views[name]
            for records in tables:
                del records.views[name]
            return
        self.views[name] = transformer
        for records in tables:
            records.views[name] = view_of(records, transformer)

    def _pool(self) -> Pool:
        left, known, rng = self.left, self.known, np.random.default_rng(self.seed)
        rows = np.unique(left.originals)
        is_whole = len(rows) <= _MOST_WHOLE
        more = np.vstack([NO_PAIRS, known.matches, known.non_matches])
        if not is_whole:
            n_rows = _SAMPLE_OF_ONE_TABLE if left is self.right else _SAMPLE
            told = rng.permutation(np.unique(more[:, 0]))[: n_rows // 2]
            rows = np.union1d(rng.choice(rows, n_rows, replace=False), told)
        if not is_whole and left is self.right:  # with their neighbours, so that clusters show
            rows = np.union1d(rows, nearest(left, left, rows, self.n_candidates)[:, 1])
        found = self.work.neighbours(left, self.right, rows, self.n_candidates, more)
        reverse = margins(found.cosines, found.rivals(len(self.right))[found.pairs[:, 1]])
        return Pool(found, reverse, is_whole, left is self.right)

    def _out_of_fold(self, embedder: ContrastiveEmbedder, halves: np.ndarray) -> Pool:
        """An embedder memorises its matches, so each record is seen by one that lacks its own."""
        parts = []
        for half in (0, 1):
            self._set_view(LEARNED, self._trained(embedder, self.known.of_records(halves != half)))
            pool = self._pool()
            parts.append(pool.subset(halves[pool.owners] == half))
        neighbours = Neighbours.joined([part.neighbours for part in parts])
        joined = Pool(
            neighbours,
            np.vstack([part.reverse for part in parts]),
            pool.is_whole,
            pool.is_one_table,
        )
        return joined.subset(np.argsort(joined.owners, kind="stable"))

    def _trained(self, template: ContrastiveEmbedder, known: Known) -> ContrastiveEmbedder:
        embedder = clone(template).set_params(column_kinds=None)
        texts, offset = self.left.table.joined(), 0
        if self.left is not self.right:
            texts, offset = np.concatenate([texts, self.right.table.joined()]), len(texts)
        edges = np.add(known.matches, [0, offset])
        with warnings.catch_warnings(action="ignore", category=NothingLearnedWarning):
            warnings.filterwarnings("ignore", "The held-out pairs share")  # it is judged here
            return embedder.fit(SimilarPairs.from_edges(texts, edges))

    def _rivals(self, pool: Pool) -> Rivals:
        digests, first = np.unique(self.right.digests, return_index=True)
        best = pool.neighbours.rivals(len(self.right))[first]
        return Rivals(np.unique(self.left.digests), digests, best)

    def _least_mass(self, reader: Reader) -> float:
        usual = min(np.median(records.masses[:, 0]) for records in (self.left, self.right))
        return float(min(_EMPTY_SHARE * usual, _EMPTY_WORDS * reader.idf[-1]))


def ignored_by(embedder: ContrastiveEmbedder) -> list[Any]:
    return [name for name, kind in (embedder.column_kinds or {}).items() if kind == "ignore"]
