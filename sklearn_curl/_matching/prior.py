"""The pair classifier's prior: what duplicates look like, and what a table adds to that.

It works in rounds, as expectation maximisation does in the model of Fellegi and Sunter. A round
starts from the pairs' log odds so far, and counts what they say of the table: the share of records
that have a match, and how often matches and other pairs agree in each column. A small network then
gives each pair new log odds, from its comparison, those counts, and its records' rivals.

Saved models rely on the networks' inputs, and on the order of those.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from .._preprocessing.text import find_keys
from .._utils.progress import progress
from .blocking import PRETRAINED, paired
from .comparison import DISAGREES, N_LEVELS, Comparisons, Work
from .network import SURE, Network, forward
from .records import Records

Index = np.ndarray | slice  # of pairs

_N_RIVALS = 6
_CUTS = np.array([-3, -1, 1, 3, 5])  # log odds at which the records with a match are counted
# Where matches are rare, the last round alone lost 9 points of F1. Where there are none, the first
# alone made half as many false pairs again.
_MOST_FIRST_WEIGHT, _FEW_MATCHES = 0.75, 30
_CHUNK_CELLS = 2**14  # so that the layers stay in the processor's cache


@dataclass
class TableCounts:
    """What a round's log odds say of a table. Those of two tables can be added.

    ``agreement`` counts the pairs at each level of each column: the matches, the sure matches, and
    the others. Its last column is for `Judging.overall_levels`.

    ``partners`` counts, for the left and the right table: the records, those with a copy, those
    whose first, second and last rival matches, and those whose first is above each cut.
    """

    agreement: np.ndarray
    partners: np.ndarray

    @classmethod
    def none(cls, n_fields: int) -> Self:
        return cls(np.zeros((3, n_fields + 1, N_LEVELS)), np.zeros((2, 5 + len(_CUTS))))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.agreement + other.agreement, self.partners + other.partners)

    @cached_property
    def by_level(self) -> np.ndarray:
        """The network's inputs for each level of each column."""
        counts = self.agreement[:, :, 1:] + 0.25
        totals = counts.sum(axis=2, keepdims=True)
        shares = counts / totals
        at_most = shares.cumsum(axis=2)
        inputs = [
            *np.log(shares) / 5,
            *np.log(at_most[:2]) / 5,
            *np.log(totals[:2]).clip(max=7) / 7,
        ]
        inputs += [*shares[:, :, -1:], *at_most[:, :, 1:2]]
        table = np.stack(np.broadcast_arrays(*inputs), axis=-1)
        return np.pad(table, [(0, 0), (1, 0), (0, 0)]).astype(np.float32)

    @cached_property
    def by_side(self) -> np.ndarray:
        """The network's inputs for the left and the right table."""
        n_records, counts = self.partners[:, :1], self.partners[:, 1:]
        shares = (counts + 0.5) / (n_records + 1)
        several = (counts[:, 2:4] + 0.1) / (counts[:, 1:2] + 1)
        size = np.log1p(n_records).clip(max=8) / 8
        inputs = [size, shares, np.log(shares).clip(min=-7) / 5, np.log(several).clip(min=-7) / 5]
        return np.hstack(inputs).astype(np.float32)


@dataclass
class Estimates:
    """What the rounds found in the tables of a fit. Each array has an entry for each round.

    For two tables, ``rivals`` has those of the right records, last by any view's cosine. Those
    records, and the left ones, are known by their sorted digests.
    """

    agreement: np.ndarray
    partners: np.ndarray
    rivals: np.ndarray | None
    left: np.ndarray
    right: np.ndarray
    tables: str

    def counts(self, number: int) -> TableCounts:
        return TableCounts(self.agreement[number], self.partners[number])

    def are_of(self, left: Records, right: Records) -> bool:
        return self.tables == _digest(left, right)


def estimate(
    left: Records,
    right: Records,
    compared: Comparisons,
    networks: list[Network],
    work: Work,
    earlier: Estimates | None = None,
) -> tuple["Round", np.ndarray, Estimates]:
    """Judge whole tables. Give the last round, its new log odds, and what all rounds found.

    The counts of an ``earlier`` table help where this one is small.
    """
    judging = Judging(left, right, compared, np.ones(len(compared), bool))
    if earlier is not None and (earlier.rivals is not None or earlier.are_of(left, right)):
        earlier = None
    answers, counts, rivals = [judging.start()], [], []
    for number, network in enumerate(progress(networks, work.verbose, "classifying")):
        last = judging.round(answers[-1], number)
        if earlier is not None:
            last.counts += earlier.counts(number)
        answers.append(last.apply(network, work))
        counts.append(last.counts)
        rivals.append(last.rivals[1])
    agreement, partners = (
        np.array([c.agreement for c in counts]),
        np.array([c.partners for c in counts]),
    )
    no_digests = left.digests[:0]
    found = Estimates(agreement, partners, None, no_digests, no_digests, _digest(left, right))
    if left is not right:
        found.left, (found.right, first) = np.unique(left.digests), np.unique(right.digests, True)
        rivals += [judging.rivals_by_view[1]] if PRETRAINED in left.views else []
        found.rivals = np.array(rivals)[:, first]
    return last, _final(answers, last.counts), found


def look_up(
    left: Records,
    right: Records,
    compared: Comparisons,
    networks: list[Network],
    work: Work,
    fitted: Estimates,
) -> tuple["Round", np.ndarray]:
    """Judge each left record by itself. All that others would add comes from the fit.

    A fit on one table says nothing of how many records of another have a match.
    """
    ours, theirs = compared.pairs.T
    judging = Judging(left, right, compared, np.zeros(len(compared), bool))
    judging.right_rows = np.zeros(len(compared), int)
    judging.right_rivals = np.zeros((len(networks) + 1, 1, _N_RIVALS + 1), np.float32)
    if fitted.rivals is not None:
        judging.right_rivals = fitted.rivals
        judging.right_rows = find_keys(right.digests[theirs], fitted.right)
        were_in_fit = find_keys(left.digests[ours], fitted.left) >= 0
        judging.are_rivals_known = were_in_fit & (judging.right_rows >= 0)
    answers, no_counts = [judging.start()], TableCounts.none(compared.levels.shape[1])
    for number, network in enumerate(networks):
        counts = no_counts if fitted.rivals is None else fitted.counts(number)
        last = judging.round(answers[-1], number, counts)
        answers.append(last.apply(network, work))
    return last, _final(answers, last.counts)


def _final(answers: list[np.ndarray], counts: TableCounts) -> np.ndarray:
    """Trust the later rounds as far as the table has sure matches to learn from.

    With few, they take the habits of a handful of pairs for those of all matches.
    """
    n_sure = float(counts.agreement[1, -1].sum())
    first_weight = _MOST_FIRST_WEIGHT * _FEW_MATCHES / (_FEW_MATCHES + n_sure)
    return first_weight * answers[1] + (1 - first_weight) * answers[-1]


def _digest(left: Records, right: Records) -> str:
    """Tell these tables, as they read, from any others."""
    digests = [left.digests] if left is right else [left.digests, right.digests]
    return " ".join(hashlib.sha256(own.tobytes()).hexdigest() for own in digests)


# For the left and the right records, their few highest log odds and the sum of their probabilities
Rivals = tuple[np.ndarray, np.ndarray]


@dataclass
class Judging:
    """The comparisons of two tables, or of one, on their way through the rounds.

    ``are_rivals_known`` marks the pairs whose right record's rivals count. If those come from a
    fit, they are in the ``right_rows`` of ``right_rivals``.
    """

    left: Records
    right: Records
    compared: Comparisons
    are_rivals_known: np.ndarray
    right_rows: np.ndarray | None = None
    right_rivals: np.ndarray | None = None

    @property
    def is_one_table(self) -> bool:
        return self.left is self.right

    @cached_property
    def overall_levels(self) -> np.ndarray:
        """The highest where no column disagrees, and one lower for each that does.

        Mistakes strike columns one by one, whereas relatives differ in several at once.
        """
        levels = self.compared.levels
        n_disagreeing = np.count_nonzero((levels > 0) & (levels <= DISAGREES), axis=1)
        return (N_LEVELS - 1 - n_disagreeing).clip(min=1).astype(np.uint8)

    def start(self) -> np.ndarray:
        """The first log odds, from the cosine alone."""
        return _log_odds_of(self.compared.cosines)

    def rivals(self, log_odds: np.ndarray, number: int) -> Rivals:
        pairs, own = (part[self.compared.is_candidate] for part in (self.compared.pairs, log_odds))
        if self.is_one_table:
            best = highest(pairs.ravel(), own.repeat(2), len(self.left))
            return best, best
        left = highest(pairs[:, 0], own, len(self.left))
        if self.right_rivals is not None:
            return left, self.right_rivals[number]
        return left, highest(pairs[:, 1], own, len(self.right))

    @cached_property
    def rivals_by_terms(self) -> Rivals:
        return self.rivals(self.start(), 0)

    @cached_property
    def rivals_by_view(self) -> Rivals:
        return self.rivals(_log_odds_of(self.compared.view_cosines), -1)

    def round(
        self, log_odds: np.ndarray, number: int, counts: TableCounts | None = None
    ) -> "Round":
        rivals = self.rivals(log_odds, number) if number else self.rivals_by_terms
        return Round(self, log_odds, counts or self.count(log_odds, rivals), rivals)

    def count(self, log_odds: np.ndarray, rivals: Rivals) -> TableCounts:
        counts = TableCounts.none(self.compared.levels.shape[1])
        weights = np.array([expit(log_odds), expit(2 * log_odds - 6), expit(-log_odds)])
        weights *= self.compared.is_candidate
        for column, levels in enumerate([*self.compared.levels.T, self.overall_levels]):
            levels = levels.astype(np.intp)
            counts.agreement[:, column] = [np.bincount(levels, own, N_LEVELS) for own in weights]
        for side, (records, best) in enumerate(zip((self.left, self.right), rivals, strict=True)):
            rows = records.distinct[~records.is_nearly_empty[records.distinct]]
            counts.partners[side] = [
                len(rows),
                np.sum(records.n_copies[rows] > 1),
                *expit(best[rows][:, [0, 1, _N_RIVALS - 1]]).sum(axis=0),
                *expit(2 * (best[rows, :1] - _CUTS)).sum(axis=0),
            ]
        return counts


@dataclass
class Round:
    """All that a network reads."""

    judging: Judging
    log_odds: np.ndarray
    counts: TableCounts
    rivals: Rivals

    @cached_property
    def _through_others(self) -> np.ndarray:
        """For each pair, how many third records match both of its own."""
        if not self.judging.is_one_table:
            return np.zeros(len(self.log_odds), np.float32)
        compared, size = self.judging.compared, len(self.judging.left)
        is_likely = compared.is_candidate & (self.log_odds > -3)
        ends = tuple(compared.pairs[is_likely].T)
        graph = sparse.csr_array((expit(self.log_odds[is_likely]), ends), (size, size))
        graph += graph.T
        return paired(graph, graph, compared.pairs)

    def inputs(self, index: Index) -> tuple[np.ndarray, ...]:
        """Give those of each column, whether it is filled, those of each end, and of the pair."""
        levels, measures = (
            self.judging.compared.levels[index].T,
            self.judging.compared.columns[index],
        )
        by_level = self.counts.by_level[np.arange(len(levels))[:, None], levels]
        columns = np.concatenate([_floats(measures.swapaxes(0, 1)), by_level], axis=2)
        is_filled = (levels > 0)[:, :, None].astype(np.float32)
        ends = self.end_inputs(index)
        by_side = np.repeat(self.counts.by_side[:, None], ends.shape[1], axis=1)
        return columns, is_filled, np.concatenate([ends, by_side], axis=2), self.pair_inputs(index)

    def end_inputs(self, index: Index) -> np.ndarray:
        """How each pair stands among the rivals of its left record, and of its right one."""
        judging, compared, log_odds = self.judging, self.judging.compared, self.log_odds[index]
        by_terms, by_view = (
            _log_odds_of(c[index]) for c in (compared.cosines, compared.view_cosines)
        )
        is_listed, ends = compared.is_candidate[index], []
        for side, rows in enumerate(compared.pairs[index].T):
            if side == 1 and judging.right_rows is not None:
                rows = judging.right_rows[index]
            best = self.rivals[side][rows]
            n_others = (best[:, -1] - expit(log_odds) * is_listed).clip(min=0)
            view_leads = 2 * [np.zeros(len(rows))]
            if PRETRAINED in judging.left.views:
                view_leads = leads(by_view, judging.rivals_by_view[side][rows], is_listed)[::2]
            ends.append(
                [
                    np.ones(len(rows)),
                    np.log1p(n_others) / 3,
                    self._through_others[index] / (n_others + 0.5),
                    *leads(log_odds, best, is_listed),
                    *leads(by_terms, judging.rivals_by_terms[side][rows], is_listed),
                    *view_leads,
                ]
            )
        inputs = np.array(ends, np.float32)
        inputs[1] *= judging.are_rivals_known[index]
        return inputs.swapaxes(1, 2)

    def pair_inputs(self, index: Index) -> np.ndarray:
        judging, compared = self.judging, self.judging.compared
        inputs = np.broadcast_arrays(
            self.log_odds[index] / 6,
            compared.cosines[index],
            compared.view_cosines[index],
            np.log1p(self._through_others[index]) / 2,
            PRETRAINED in judging.left.views,
            judging.is_one_table,
            judging.overall_levels[index] / N_LEVELS,
            np.log1p(compared.levels.shape[1]) / 3,
            min(np.log(judging.right.reader.n_records), 9) / 9,
        )
        levels, by_level = judging.overall_levels[index], self.counts.by_level[-1]
        overall = by_level[levels, :5], by_level[(levels + 1).clip(max=N_LEVELS - 1), :2]
        return np.hstack([np.array(inputs, np.float32).T, _floats(compared.whole[index]), *overall])

    def apply(self, network: Network, work: Work) -> np.ndarray:
        """Give the new log odds."""
        size = _CHUNK_CELLS // (3 + self.judging.compared.levels.shape[1])
        parts = work.slices(
            lambda own: forward(network, *self.inputs(own)), len(self.log_odds), size
        )
        return np.concatenate(parts)


def _floats(measures: np.ndarray) -> np.ndarray:
    return measures * np.float32(1 / 255)


def _log_odds_of(cosines: np.ndarray) -> np.ndarray:
    return (12 * (cosines - 0.6)).clip(min=-SURE)


def highest(owners: np.ndarray, log_odds: np.ndarray, n_owners: int) -> np.ndarray:
    """For each owner its highest log odds in order, and then the sum of its probabilities."""
    # The bits of a positive float sort as it does, so one sort of integers orders all.
    gaps = (np.float32(SURE) - log_odds).view(np.int32)
    keys = np.sort(owners.astype(np.int64) << 32 | gaps)
    ordered = np.append(SURE - keys.astype(np.int32).view(np.float32), np.float32(-SURE))
    sizes = np.bincount(owners, minlength=n_owners)[:, None]
    ranks = np.arange(_N_RIVALS)
    best = ordered[np.where(ranks < sizes, sizes.cumsum(axis=0) - sizes + ranks, -1)]
    return np.column_stack([best, np.bincount(owners, expit(log_odds), n_owners)]).astype(
        np.float32
    )


def leads(own: np.ndarray, best: np.ndarray, is_listed: np.ndarray) -> list[np.ndarray]:
    """How far a pair leads its record's first, second and fifth rival. Equal pairs get the same."""
    gaps = []
    for rank in (0, 1, 4):
        is_itself_or_above = is_listed & (own >= best[:, rank] - 1e-3)
        gaps.append((own - np.where(is_itself_or_above, best[:, rank + 1], best[:, rank])) / 6)
    return [*gaps, np.tanh(6 * gaps[0])]
