"""A fit of the matcher: blocking, comparison, the prior's rounds, and then the labels."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.utils import Bunch

from .._classification import cross_fit, group_folds
from .._data.pairs import SimilarPairs
from .._embedder import ContrastiveEmbedder
from .._utils.warnings import NothingLearnedWarning
from .blocking import NO_PAIRS, BlockingIndex, nearest_vectors
from .comparison import Comparisons, are_among, in_order
from .labels import components
from .learning import (
    FAR,
    LEARNED,
    MOST_EXAMPLES,
    Forest,
    LabelSample,
    LinearCorrection,
    examples_for_forest,
    held_out_log_odds,
    learned_measures,
    log_losses,
    pair_features,
)
from .model import MatchingModel, ScoredPairs, view_of
from .prior import CandidatePairs, Network, Rounds
from .records import RecordVectorizer
from .report import Entry, empty_report, held_out_of, report_of
from .table import RecordTable

_LEAST_LABELS = 10
_LEAST_FOR_EMBEDDER = 100  # known matches, for the forest too
_LEAST_GAIN = 0.03  # of the held-out log loss, for which the embedder is kept
_N_FOLDS = 4
_N_USUAL = 300  # doubtful pairs, whose features set the scale of the linear correction


def without_labels(
    ours: RecordTable,
    theirs: RecordTable,
    views: dict[str, Any],
    n_candidates: int,
    networks: list[Network],
) -> Rounds:
    """Do the part of a fit that labels do not change, which is most of it."""
    left, right = RecordVectorizer.fit_transform(ours, theirs)
    for records in [left] if left is right else [left, right]:
        records.views = {name: view_of(records, own) for name, own in views.items()}
    right.index = BlockingIndex.of(right)
    compared = Comparisons.of_candidates(left, right, left.distinct, n_candidates)
    right.index = None
    return Rounds.of_tables(CandidatePairs(left, right, compared), networks)


@dataclass
class LabelFitting:
    """It adds to a ``model`` what the labels teach, where held-out labels show that this helps."""

    model: MatchingModel
    rounds: Rounds
    embedder: ContrastiveEmbedder
    seed: int

    def __post_init__(self) -> None:
        self.left, self.right = self.rounds.candidates.left, self.rounds.candidates.right
        self.matches, self.non_matches = self._labelled_pairs()

    def fit(self) -> tuple[ScoredPairs, list[Entry], Bunch]:
        """Give the scores of the fit's tables, the report, and the held-out labels."""
        model, rounds, left, right = self.model, self.rounds, self.left, self.right
        if len(self.matches) + len(self.non_matches) < _LEAST_LABELS:
            return model.score_candidates(rounds, NO_PAIRS), empty_report(), held_out_of()

        # The pairs are the candidates, and then those that only labels or an embedder found.
        halves = self._embed_halves()
        near = np.vstack([NO_PAIRS, *(half.near for half in halves)])
        asked, candidates = self.matches[:MOST_EXAMPLES], rounds.candidates.compared.pairs
        more = in_order(np.vstack([asked, self.non_matches[:MOST_EXAMPLES], near]), left is right)
        more = np.unique(more[~are_among(more, candidates, False)], axis=0)
        of_more, pairs = rounds.again(more), np.vstack([candidates, more])
        verdicts = model.labels.verdicts(left, right, pairs)
        sample = LabelSample.of(np.r_[rounds.log_odds, of_more.log_odds], *verdicts)

        held_out = np.r_[self._fit_correction(sample), model.correction.apply(of_more)]
        if len(self.matches) >= _LEAST_FOR_EMBEDDER:
            self._fit_forest(pairs, held_out, sample, halves)
        scored = model.score_candidates(rounds, model.near(left, right, left.distinct))

        unlabelled = np.flatnonzero(~sample.is_labelled[: len(candidates)])
        held_out[unlabelled] = logit(scored.probabilities[unlabelled])
        are_found = 2 * [np.arange(len(pairs)) < len(candidates)]
        if LEARNED in model.views:
            are_found[1] = are_found[0] | are_among(pairs, near, left is right)
        cosines = np.r_[rounds.candidates.compared.cosines, of_more.candidates.compared.cosines]
        is_asked = are_among(pairs, asked, left is right)
        report = report_of(left, right, pairs, held_out, cosines, sample, are_found, is_asked)
        shown = np.flatnonzero(sample.is_labelled)[:: 1 + sample.is_labelled.sum() // MOST_EXAMPLES]
        return scored, report, held_out_of(expit(held_out[shown]), sample.is_match[shown])

    def _fit_correction(self, sample: LabelSample) -> np.ndarray:
        """Give the candidates' log odds, which are held-out ones for the answers."""
        model, rounds = self.model, self.rounds
        is_match, answered = (
            own[: len(rounds.log_odds)] for own in (sample.is_match, sample.answered)
        )
        shift = LinearCorrection.of_known_matches(rounds.log_odds, sample)
        model.correction = shift
        answers = np.flatnonzero(answered * (rounds.log_odds > FAR))
        if not len(
            answers := np.random.default_rng(self.seed).permutation(answers)[:MOST_EXAMPLES]
        ):
            return shift.apply(rounds)
        X, y, weights = pair_features(rounds, answers), is_match[answers], answered[answers]
        usual = pair_features(rounds, np.argsort(abs(rounds.log_odds))[:_N_USUAL])
        folds = self._folds[rounds.candidates.compared.pairs[answers, 0]]

        def predict(fold: int) -> np.ndarray:
            rest = folds != fold
            return shift.with_answers(X[rest], y[rest], weights[rest], usual).log_odds(X[~rest])

        held_out = cross_fit(folds, predict)
        if weights @ log_losses(y, held_out) >= weights @ log_losses(y, shift.log_odds(X)):
            return shift.apply(rounds)
        model.correction = shift.with_answers(X, y, weights, usual)
        log_odds = model.correction.apply(rounds)
        log_odds[answers] = held_out
        return log_odds

    def _fit_forest(
        self, pairs: np.ndarray, log_odds: np.ndarray, sample: LabelSample, halves: list["_Half"]
    ) -> None:
        """Replace its examples' ``log_odds`` by held-out ones too."""
        model, seed = self.model, self.seed
        index, examples, y, weights = examples_for_forest(
            self.rounds, pairs, log_odds, sample, seed
        )
        folds = self._folds[pairs[index, 0]]
        X = pair_features(examples, np.arange(len(index)))
        held_out, weight = held_out_log_odds(X, y, weights, log_odds[index], folds, seed)
        if halves:
            # An embedder memorises its matches, so each pair is seen by the one that lacks its own.
            even, odd = (learned_measures(examples.candidates, *half) for half in halves)
            wider = np.hstack([X, np.where(folds[:, None] % 2, odd, even)], dtype=np.float32)
            own, own_weight = held_out_log_odds(wider, y, weights, log_odds[index], folds, seed)
            losses = weights @ log_losses(y, own), weights @ log_losses(y, held_out)
            if losses[0] < (1 - _LEAST_GAIN) * losses[1]:
                X, held_out, weight = wider, own, own_weight
                model.views[LEARNED] = self._trained(self.matches)
                model.add_views(self.left, self.right)
        if weight:
            model.forest = Forest.fit(X, y, weights, seed)
            model.forest.weight = weight
        log_odds[index] = held_out

    def _labelled_pairs(self) -> list[np.ndarray]:
        """The matches and the non-matches among distinct records, in random order."""
        left, right, rng = self.left, self.right, np.random.default_rng(self.seed)
        kinds = []
        for pairs in self.model.labels.as_pairs(left, right):
            pairs = np.column_stack([left.originals[pairs[:, 0]], right.originals[pairs[:, 1]]])
            if left is right:
                pairs = in_order(pairs[pairs[:, 0] != pairs[:, 1]], True)
            kinds.append(rng.permutation(np.unique(pairs, axis=0)))
        return kinds

    @cached_property
    def _folds(self) -> np.ndarray:
        """Give each left record a fold, the same one to those that known matches join."""
        matches = self.matches + np.r_[0, self._offset]
        joined = components(matches, self._offset + len(self.right))[: len(self.left)]
        return group_folds(joined, _N_FOLDS, np.random.RandomState(self.seed))

    @property
    def _offset(self) -> int:
        """Where the right records start, if both tables are numbered through."""
        return 0 if self.left is self.right else len(self.left)

    def _embed_halves(self) -> list["_Half"]:
        left, right, sides = self.left, self.right, self._folds[self.matches[:, 0]] % 2
        is_lopsided = np.bincount(sides, minlength=2).min() < _LEAST_FOR_EMBEDDER // 4
        if len(sides) < _LEAST_FOR_EMBEDDER or is_lopsided:  # as when most are of one thing
            return []
        halves = []
        for side in (0, 1):
            embedder = self._trained(self.matches[sides != side])
            ours = view_of(left, embedder)
            views = ours, ours if left is right else view_of(right, embedder)
            rows = left.distinct[self._folds[left.distinct] % 2 == side]
            near = nearest_vectors(left, right, views, rows, self.model.n_candidates)
            halves.append(_Half(views, near))
        return halves

    def _trained(self, matches: np.ndarray) -> ContrastiveEmbedder:
        embedder = clone(self.embedder).set_params(column_kinds=None)
        texts = self.left.table.joined()
        if self.left is not self.right:
            texts = np.concatenate([texts, self.right.table.joined()])
        with warnings.catch_warnings(action="ignore", category=NothingLearnedWarning):
            warnings.filterwarnings("ignore", "The held-out pairs share")  # it is validated here
            return embedder.fit(SimilarPairs.from_edges(texts, matches + np.r_[0, self._offset]))


class _Half(NamedTuple):
    """Both tables as an embedder sees them that lacks the matches of half of the left records,
    and the candidates that it finds for those."""

    views: tuple[np.ndarray, np.ndarray]
    near: np.ndarray
