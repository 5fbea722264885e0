"""What the labels add to the pair classifier: a linear correction of the prior, and a forest."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.optimize import minimize
from scipy.special import expit, logit, xlogy

from .._classification import cross_fit
from .._utils.progress import show_stage
from .blocking import keys_of, paired, pairs_of
from .comparison import are_among, in_chunks, in_order
from .prior import SURE, CandidatePairs, Rounds, highest, leads

LEARNED = "learned"  # the view of an embedder that was trained on the known matches
BANDS = np.array([-8, -6, -4, -2, -1, 0, 1, 2, 4])  # of log odds, within which pairs count as alike
SURE_LINK, FAR = 2, -8  # log odds. A line through doubtful pairs says nothing of those far below.
MOST_EXAMPLES = 10_000  # labelled pairs, and as many others

_N_TREES, _DEPTH = 60, 16
_PRIOR_MATCHES = 30  # the unlabelled pairs' weight, in matches, beside labels of both kinds
_MOST_IMBALANCE = 4.0  # between the labelled shares of the matches and of the near misses
_LEAST_RECAPTURED, _MOST_SHIFT = 20, 1.5  # matches, and log odds
_LEAST_GAIN = 1.0  # standard errors by which the forest must lower the held-out log loss
# How far the prior's log odds are expected to be off: for all pairs alike, in proportion, and by a
# pair's features. In simulated reviews, wider ones gained nothing.
_SPREADS = 0.7, 0.2, 1.5
_WRONG_ANSWERS = 0.02


def pair_features(
    rounds: Rounds, index: np.ndarray, learned: np.ndarray | None = None
) -> np.ndarray:
    """Unlike the prior, what learns from labels tells the columns apart."""
    last, candidates = rounds.rounds[-1], rounds.candidates
    ends, whole = last.end_inputs(index), last.pair_inputs(index)
    ends[1] = np.where(candidates.are_rivals_known[index, None], ends[1], ends[0])
    columns = candidates.compared.columns[index] * np.float32(1 / 255)
    parts = [rounds.log_odds[index, None], whole, ends.min(axis=0), ends.max(axis=0)]
    parts.append(columns.reshape(len(whole), np.prod(columns.shape[1:])))
    return np.hstack(parts if learned is None else [*parts, learned[index]], dtype=np.float32)


def learned_measures(
    candidates: CandidatePairs, views: Any, near: np.ndarray, altered: np.ndarray | None = None
) -> np.ndarray:
    """Each pair's cosine in both tables' learned ``views``, and its leads. ``near`` has rivals."""
    left, right, pairs = candidates.left, candidates.right, candidates.compared.pairs
    n_sides = 1 + (left is right)
    rivals = np.vstack([(candidates.source or candidates).compared.pairs, near])
    rivals = pairs_of(np.unique(keys_of(in_order(rivals, left is right))))
    best = highest(
        rivals[:, :n_sides].ravel(), paired(views[0], views[1], rivals).repeat(n_sides), len(left)
    )
    cosines = paired(views[0], views[1], pairs)
    listed = np.where(are_among(pairs, rivals, False), cosines, -np.inf)
    cosines = cosines if altered is None else altered
    gaps = np.min([leads(cosines, best[rows], listed) for rows in pairs.T[:n_sides]], axis=0)
    return np.column_stack([cosines, *gaps[:3]])


@dataclass
class LabelSample:
    """How the labelled pairs were chosen, as far as they show it.

    *Answers* are labels of pairs that were picked before the answer was known. However doubtful
    those were, they show how often such pairs match. Matches that were known beforehand do not,
    since no non-matches come with them, and they show as a surplus among the sure links.

    The shares are the labelled ones of all matches, of as many near misses, and of the sure links.
    ``answered`` is each pair's chance to be an answer.
    """

    is_match: np.ndarray
    is_other: np.ndarray
    match_share: float
    miss_share: float
    sure_share: float
    has_known_matches: bool
    answered: np.ndarray

    @classmethod
    def of(cls, log_odds: np.ndarray, is_match: np.ndarray, is_other: np.ndarray) -> Self:
        probabilities = np.where(is_match | is_other, is_match, expit(log_odds))
        n_matches, misses = probabilities.sum(), np.flatnonzero(probabilities < 0.5)
        near_misses = misses[np.argsort(-log_odds[misses])[: 1 + round(n_matches)]]
        match_share = is_match.sum() / (n_matches + 1)
        miss_share = is_other[near_misses].sum() / (len(near_misses) + 1)
        is_sure = log_odds > SURE_LINK
        sure_share = is_match[is_sure].mean() if is_sure.any() else match_share
        surplus = float(sure_share - 1.5 * miss_share)  # a review may favour links a little

        bands = np.digitize(log_odds, BANDS)
        reviewed = np.bincount(bands, is_other) / (1 + np.bincount(bands, 1 - probabilities))
        reviewed = np.where(log_odds > 0, reviewed[bands].clip(min=miss_share), reviewed[bands])
        if is_other.any():
            # Where every answer was yes, no non-match shows the review. But known matches cannot
            # make up more of a band than they do of the sure links.
            labelled = np.bincount(bands, is_match | is_other) / (1 + np.bincount(bands))
            reviewed = np.maximum(reviewed, labelled[bands] - sure_share)
        if has_known_matches := surplus > 0 or not is_other.any():
            answered = is_other + is_match * reviewed / (reviewed + surplus + 1e-9)
        else:
            answered = (is_match | is_other).astype(float)
        return cls(
            is_match, is_other, match_share, miss_share, sure_share, has_known_matches, answered
        )

    @property
    def is_labelled(self) -> np.ndarray:
        return self.is_match | self.is_other


@dataclass
class LinearCorrection:
    """What is added to the prior's log odds: a ``shift``, and ``slopes`` for a pair's features."""

    shift: float = 0.0
    slopes: np.ndarray | None = None

    @classmethod
    def of_known_matches(cls, log_odds: np.ndarray, sample: LabelSample) -> Self:
        """Shift the log odds up, by capture and recapture.

        If a third of the sure pairs are known matches, then each known match among the doubtful
        pairs stands for three. There is no shift unless that count is two standard errors above the
        prior's, nor if more are known than chance could give, as when users sought them out.
        """
        is_doubtful, size = (log_odds > -3) & (log_odds < 1), len(log_odds)
        if sample.is_match[:size][log_odds > SURE_LINK].sum() < _LEAST_RECAPTURED:
            return cls()
        n_known = (sample.is_match * (1 - sample.answered))[:size][is_doubtful].sum()
        at_least, cautious = (n_known - np.sqrt(n_known) * np.r_[2, 1]) / sample.sure_share
        shifts = np.linspace(0, _MOST_SHIFT, 16)
        totals = [expit(log_odds[is_doubtful] + shift).sum() for shift in shifts]
        if at_least <= totals[0] or cautious > is_doubtful.sum():
            return cls()
        return cls(float(np.interp(cautious, totals, shifts)))

    def with_answers(
        self, X: np.ndarray, y: np.ndarray, weights: np.ndarray, usual: np.ndarray
    ) -> Self:
        """Fit a logistic regression, which a Gaussian penalty holds near the log odds so far.

        The first feature is the prior's log odds. The features of ``usual`` pairs set the scale.
        """
        centre, scales = usual.mean(axis=0), 1 / (usual.std(axis=0) + 0.05)
        scales *= _SPREADS[2] / np.linalg.norm(usual.std(axis=0) * scales).clip(min=1)
        centre[0], scales[0] = 0, _SPREADS[1]
        design = np.column_stack([np.full(len(X), _SPREADS[0]), (X - centre) * scales])
        signs, before = 2.0 * y - 1, self.log_odds(X)

        def loss_and_gradient(terms: np.ndarray) -> tuple[float, np.ndarray]:
            right = expit(signs * (before + design @ terms))
            likelihoods = _WRONG_ANSWERS + right
            pulls = weights * signs * right * (1 - right) / likelihoods
            return terms @ terms / 2 - weights @ np.log(likelihoods), terms - pulls @ design

        terms = minimize(
            loss_and_gradient, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B"
        ).x
        slopes = (terms[1:] * scales).astype(np.float32)
        return type(self)(float(self.shift + _SPREADS[0] * terms[0] - slopes @ centre), slopes)

    def log_odds(self, X: np.ndarray) -> np.ndarray:
        if self.slopes is None:
            return X[:, 0] + self.shift
        return X[:, 0] + (X[:, 0] > FAR) * (self.shift + X @ self.slopes)

    def apply(self, rounds: Rounds) -> np.ndarray:
        if self.slopes is None:
            return rounds.log_odds + self.shift
        log_odds, index = rounds.log_odds.copy(), np.flatnonzero(rounds.log_odds > FAR)
        parts = in_chunks(
            lambda own: self.log_odds(pair_features(rounds, own)), index, 4096, "correcting"
        )
        log_odds[index] = np.concatenate(parts)
        return log_odds


def examples_for_forest(
    rounds: Rounds, pairs: np.ndarray, log_odds: np.ndarray, sample: LabelSample, seed: int
) -> tuple[np.ndarray, Rounds, np.ndarray, np.ndarray]:
    """Give the index of some ``pairs``, their own rounds, their targets and their weights.

    An unlabelled one has a guess as its target. The ``pairs`` start with those of the ``rounds``.
    """
    rng, is_labelled = np.random.default_rng(seed), sample.is_labelled
    labelled = rng.permutation(np.flatnonzero(is_labelled))[:MOST_EXAMPLES]
    weights = np.full(len(labelled), is_labelled.sum() / len(labelled))
    interest = ~is_labelled * (0.05 + np.sqrt(expit(log_odds)))
    chances = (MOST_EXAMPLES * interest / max(1, interest.sum())).clip(max=1)
    others = np.flatnonzero(rng.random(len(chances)) < chances)
    other_weights = 1 / chances[others]
    imbalance = sample.match_share / sample.miss_share if sample.miss_share else np.inf
    if 1 / _MOST_IMBALANCE <= imbalance <= _MOST_IMBALANCE:
        # Labels of both kinds need the guesses only where there are no labels.
        weights[sample.is_other[labelled]] *= imbalance
        other_weights *= min(1, _PRIOR_MATCHES / (1 + expit(log_odds[~is_labelled]).sum()))
    index = np.r_[labelled, others]
    examples = rounds.again(pairs[index])

    # A known match tells against its rivals, and leaves fewer matches among the unlabelled pairs.
    last, own, size = rounds.rounds[-1], examples.rounds[-1], len(rounds.log_odds)
    told = np.where(is_labelled[:size], SURE * (2 * sample.is_match[:size] - 1), last.log_odds)
    last = rounds.candidates.round(told.astype(np.float32), -1, last.counts)
    changed = replace(own, rivals=last.rivals, graph=last.graph).apply(rounds.networks[-1])
    guesses = (log_odds[index] + changed - own.apply(rounds.networks[-1]))[len(labelled) :]
    guesses += np.log1p(-sample.match_share) - np.log1p(-sample.miss_share)
    targets = np.r_[sample.is_match[labelled], expit(guesses)]
    return index, examples, targets, np.r_[weights, other_weights]


def log_losses(targets: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    p = expit(log_odds.astype(float)).clip(1e-3, 1 - 1e-3)  # one wrong label must not decide
    return -xlogy(targets, p) - xlogy(1 - targets, 1 - p)


@dataclass
class Forest:
    """Extremely randomised trees as arrays, whose probability has a ``weight`` beside the prior's.

    Node i sends a pair to ``children[i, 1]`` if its feature is above the threshold.
    """

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray
    weight: float = 1.0

    @classmethod
    def fit(cls, X: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor

        # A leaf needs the weight of two labels, or it would repeat the prior's answer for a pair.
        least = min(0.5, 2 / weights.sum())
        model = ExtraTreesRegressor(_N_TREES, max_depth=_DEPTH, max_features=0.3)
        model.set_params(min_weight_fraction_leaf=least)
        model.set_params(n_jobs=effective_n_jobs(None), random_state=seed).fit(X, y, weights)
        trees = [own.tree_ for own in model.estimators_]
        roots, children = np.cumsum([0] + [tree.node_count for tree in trees[:-1]]), []
        for root, tree in zip(roots, trees, strict=True):
            own = np.column_stack([tree.children_left, tree.children_right])
            stays = np.arange(len(own))[:, None]  # a leaf is its own child
            children.append(root + np.where(own < 0, stays, own))
        return cls(
            roots,
            np.concatenate([tree.feature.clip(min=0) for tree in trees], dtype=np.int32),
            np.concatenate([tree.threshold for tree in trees], dtype=np.float32),
            np.concatenate(children, dtype=np.int32),
            np.concatenate([tree.value.ravel() for tree in trees], dtype=np.float32),
        )

    def log_odds(self, X: np.ndarray) -> np.ndarray:
        nodes, starts = np.tile(self.roots, (len(X), 1)), X.shape[1] * np.arange(len(X))[:, None]
        for _ in range(_DEPTH):
            is_above = X.take(starts + self.features.take(nodes)) > self.thresholds.take(nodes)
            nodes = self.children.take(2 * nodes + is_above)
        return logit(self.values.take(nodes).mean(axis=1).clip(1e-4, 1 - 1e-4))

    def correct(
        self, log_odds: np.ndarray, features_of: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        index = np.arange(len(log_odds))
        parts = in_chunks(lambda own: self.log_odds(features_of(own)), index, 1024, "correcting")
        return blended(log_odds, np.concatenate(parts), self.weight)


def blended(of_prior: np.ndarray, of_forest: np.ndarray, weight: float) -> np.ndarray:
    """Average the probabilities, so that a prior that is sure and wrong can be overruled."""
    return logit((1 - weight) * expit(of_prior) + weight * expit(of_forest))


def held_out_log_odds(
    X: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    before: np.ndarray,
    folds: np.ndarray,
    seed: int,
) -> tuple[np.ndarray, float]:
    """Cross-fit the forest. Give its blend with the log odds ``before``, and its weight in that.

    The weight is 0 unless held-out pairs show a clear gain, so labels do not make things worse.
    """

    def predict(fold: int) -> np.ndarray:
        show_stage("learning from the labels", fold, folds.max() + 1)
        rest = folds != fold
        return Forest.fit(X[rest], y[rest], weights[rest], seed).log_odds(X[~rest])

    of_forest = cross_fit(folds, predict) if np.ptp(folds) else before
    options = np.linspace(0, 1, 6)
    losses = weights * [log_losses(y, blended(before, of_forest, own)) for own in options]
    best = losses.sum(axis=1).argmin()
    gains = losses[0] - losses[best]
    is_clear = gains.sum() > _LEAST_GAIN * np.sqrt(gains @ gains)
    weight = float(options[best]) if is_clear else 0.0
    return blended(before, of_forest, weight), weight
