"""The pair classifier's prior: what duplicates look like, and what a table adds to that.

It works in rounds, as expectation maximisation does in the model of Fellegi and Sunter. A round
starts from the pairs' log odds so far, and counts what they say of the table: the share of records
that have a match, and how often matches and other pairs agree in each column. A small network then
gives each pair new log odds, from its comparison, those counts, and its records' rivals.

``python -m benchmarks.prior.train`` trains the networks, on generated tables with any share of
duplicates. Saved models rely on the networks' inputs, and on the order of those.
"""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import expit

from .blocking import PRETRAINED, keys_of, paired, places_of
from .comparison import DISAGREES, N_LEVELS, Comparisons, in_chunks
from .records import Records

Index = np.ndarray | slice  # of pairs

_N_RIVALS = 6
_CUTS = np.array([-3, -1, 1, 3, 5])  # log odds at which the records with a match are counted
# Where matches are rare, the last round alone lost 9 points of F1. Where there are none, the first
# alone made half as many false pairs again.
_MOST_FIRST_WEIGHT, _FEW_MATCHES = 0.75, 30
_HOPELESS = -9  # log odds. Such pairs, which are most, are spared the later rounds.
_CHUNK_CELLS = 2**14  # so that the layers stay in the processor's cache
Network = dict[str, np.ndarray]  # the weights of several members, stacked

SURE = 12.0  # the largest log odds
SHIPPED = Path(__file__).with_name("prior.npz")


@dataclass
class TableCounts:
    """What a round's log odds say of a table. Those of two tables can be added.

    ``agreement`` counts the pairs at each level of each column: the matches, the sure matches, and
    the others. Its last column is for `CandidatePairs.overall_levels`.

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
class TableEstimates:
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


@dataclass
class Rounds:
    """The prior's rounds over some pairs, and the ``log_odds`` that they end with."""

    networks: list[Network]
    rounds: list["Round"]
    log_odds: np.ndarray

    @classmethod
    def run(
        cls,
        candidates: "CandidatePairs",
        networks: list[Network],
        round_of: Callable[[np.ndarray, int], "Round"],
    ) -> Self:
        """``round_of`` makes a round from the log odds so far and its number."""
        answers, rounds = [candidates.start()], []
        for number, network in enumerate(networks):
            rounds.append(round_of(answers[-1], number))
            answers.append(rounds[-1].apply(network, _HOPELESS if number else -np.inf))
        # The later rounds are trusted as far as the table has sure matches to learn from. With
        # few, they take the habits of a handful of pairs for those of all matches.
        n_sure = float(rounds[-1].counts.agreement[1, -1].sum())
        first_weight = _MOST_FIRST_WEIGHT * _FEW_MATCHES / (_FEW_MATCHES + n_sure)
        return cls(networks, rounds, first_weight * answers[1] + (1 - first_weight) * answers[-1])

    @classmethod
    def of_tables(
        cls,
        candidates: "CandidatePairs",
        networks: list[Network],
        earlier: TableEstimates | None = None,
    ) -> Self:
        """Score whole tables. The counts of an ``earlier`` table help where this one is small."""
        tables = _digest(candidates.left, candidates.right)

        def round_of(log_odds: np.ndarray, number: int) -> Round:
            own = candidates.round(log_odds, number)
            if earlier is not None and earlier.rivals is None and earlier.tables != tables:
                own.counts += earlier.counts(number)
            return own

        return cls.run(candidates, networks, round_of)

    @classmethod
    def of_records(
        cls, candidates: "CandidatePairs", networks: list[Network], fitted: TableEstimates
    ) -> Self:
        """Score each left record by itself. All that others would add comes from the fit.

        A fit on one table says nothing of how many records of another have a match.
        """
        candidates.fitted = fitted
        no_counts = TableCounts.none(candidates.compared.levels.shape[1])

        def round_of(log_odds: np.ndarray, number: int) -> Round:
            counts = no_counts if fitted.rivals is None else fitted.counts(number)
            return candidates.round(log_odds, number, counts)

        return cls.run(candidates, networks, round_of)

    @property
    def candidates(self) -> "CandidatePairs":
        return self.rounds[0].candidates

    def again(self, pairs: np.ndarray, altered: Comparisons | None = None) -> Self:
        """Score any pairs beside the same rivals, by their own comparisons or ``altered`` ones."""
        source, unaltered = self.candidates, None
        if altered is None:
            compared = Comparisons.of(source.left, source.right, pairs)
        else:
            compared, unaltered = altered, self.again(pairs)
        is_candidate = places_of(keys_of(pairs), keys_of(source.compared.pairs)) >= 0
        compared = replace(compared, pairs=pairs, is_candidate=is_candidate)
        candidates = replace(source, compared=compared, source=source)

        def round_of(log_odds: np.ndarray, number: int) -> Round:
            own = replace(self.rounds[number], candidates=candidates, log_odds=log_odds)
            own.unaltered = None if unaltered is None else unaltered.rounds[number]
            return own

        return self.run(candidates, self.networks, round_of)

    def estimates(self) -> TableEstimates:
        left, right = self.candidates.left, self.candidates.right
        agreement = np.array([own.counts.agreement for own in self.rounds])
        partners = np.array([own.counts.partners for own in self.rounds])
        none = left.digests[:0]
        found = TableEstimates(agreement, partners, None, none, none, _digest(left, right))
        if left is not right:
            rivals = [own.rivals[1] for own in self.rounds]
            if PRETRAINED in left.views:
                rivals.append(self.candidates.rivals_by_view[1])
            found.left = np.unique(left.digests)
            found.right, first = np.unique(right.digests, return_index=True)
            found.rivals = np.array(rivals)[:, first]
        return found


def _digest(left: Records, right: Records) -> str:
    """Tell these tables, as they read, from any others."""
    digests = [left.digests] if left is right else [left.digests, right.digests]
    return " ".join(hashlib.sha256(own.tobytes()).hexdigest() for own in digests)


# For the left and the right records, their few highest log odds and the sum of their probabilities
Rivals = tuple[np.ndarray, np.ndarray]


@dataclass
class CandidatePairs:
    """The comparisons of two tables, or of one, on their way through the rounds.

    The rivals of a pair are among these pairs, or among those of a ``source``. With ``fitted``,
    those of its right record come from a fit.
    """

    left: Records
    right: Records
    compared: Comparisons
    fitted: TableEstimates | None = None
    source: "CandidatePairs | None" = None

    @cached_property
    def right_rows(self) -> np.ndarray:
        """Where the rivals of each pair's right record are."""
        theirs = self.compared.pairs[:, 1]
        if self.fitted is None:
            return theirs
        return places_of(self.right.digests[theirs], self.fitted.right)

    @cached_property
    def are_rivals_known(self) -> np.ndarray:
        """Mark the pairs whose right record's rivals count."""
        if self.fitted is None:
            return np.ones(len(self.compared), bool)
        left_rows = places_of(self.left.digests[self.compared.pairs[:, 0]], self.fitted.left)
        return (left_rows >= 0) & (self.right_rows >= 0)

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
        pairs = self.compared.pairs
        if self.is_one_table:
            best = highest(pairs.ravel(), log_odds.repeat(2), len(self.left))
            return best, best
        left = highest(pairs[:, 0], log_odds, len(self.left))
        if self.fitted is None:
            return left, highest(pairs[:, 1], log_odds, len(self.right))
        if self.fitted.rivals is None:
            return left, np.zeros((1, _N_RIVALS + 1), np.float32)
        return left, self.fitted.rivals[number]

    @cached_property
    def rivals_by_terms(self) -> Rivals:
        return self.source.rivals_by_terms if self.source else self.rivals(self.start(), 0)

    @cached_property
    def rivals_by_view(self) -> Rivals:
        if self.source:
            return self.source.rivals_by_view
        return self.rivals(_log_odds_of(self.compared.view_cosines), -1)

    def round(
        self, log_odds: np.ndarray, number: int, counts: TableCounts | None = None
    ) -> "Round":
        rivals = self.rivals(log_odds, number) if number else self.rivals_by_terms
        graph = None
        if self.is_one_table:
            is_likely, size = log_odds > -3, len(self.left)
            ends = tuple(self.compared.pairs[is_likely].T)
            graph = sparse.csr_array((expit(log_odds[is_likely]), ends), (size, size))
            graph += graph.T
        return Round(self, log_odds, counts or self.count(log_odds, rivals), rivals, graph)

    def count(self, log_odds: np.ndarray, rivals: Rivals) -> TableCounts:
        counts = TableCounts.none(self.compared.levels.shape[1])
        weights = np.array([expit(log_odds), expit(2 * log_odds - 6), expit(-log_odds)])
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
    """All that a network reads. Within one table, ``graph`` has the likely pairs' probabilities.

    If the pairs were altered, they stand among the ``rivals`` as they are in ``unaltered``.
    """

    candidates: CandidatePairs
    log_odds: np.ndarray
    counts: TableCounts
    rivals: Rivals
    graph: sparse.csr_array | None
    unaltered: "Round | None" = None

    @cached_property
    def through_others(self) -> np.ndarray:
        """For each pair, how many third records match both of its own."""
        if self.graph is None:
            return np.zeros(len(self.log_odds), np.float32)
        return paired(self.graph, self.graph, self.candidates.compared.pairs)

    def scores(self, index: Index) -> np.ndarray:
        """The log odds so far, and those by the terms and by the pretrained view alone."""
        compared = self.candidates.compared
        cosines = np.array([compared.cosines[index], compared.view_cosines[index]])
        return np.vstack([self.log_odds[index], _log_odds_of(cosines)])

    def inputs(self, index: Index) -> tuple[np.ndarray, ...]:
        """Give those of each column, whether it is filled, those of each end, and of the pair."""
        levels, measures = (
            self.candidates.compared.levels[index].T,
            self.candidates.compared.columns[index],
        )
        by_level = self.counts.by_level[np.arange(len(levels))[:, None], levels]
        columns = np.concatenate([_floats(measures.swapaxes(0, 1)), by_level], axis=2)
        is_filled = (levels > 0)[:, :, None].astype(np.float32)
        ends = self.end_inputs(index)
        by_side = np.repeat(self.counts.by_side[:, None], ends.shape[1], axis=1)
        return columns, is_filled, np.concatenate([ends, by_side], axis=2), self.pair_inputs(index)

    def end_inputs(self, index: Index) -> np.ndarray:
        """How each pair stands among the rivals of its left record, and of its right one."""
        candidates, compared = self.candidates, self.candidates.compared
        own, ends = self.scores(index), []
        listed = np.where(
            compared.is_candidate[index], (self.unaltered or self).scores(index), -np.inf
        )
        for side, rows in enumerate((compared.pairs[index, 0], candidates.right_rows[index])):
            best = self.rivals[side][rows]
            n_others = (best[:, -1] - expit(listed[0])).clip(min=0)
            view_leads = 2 * [np.zeros(len(rows))]
            if PRETRAINED in candidates.left.views:
                view_leads = leads(own[2], candidates.rivals_by_view[side][rows], listed[2])[::2]
            ends.append(
                [
                    np.ones(len(rows)),
                    np.log1p(n_others) / 3,
                    self.through_others[index] / (n_others + 0.5),
                    *leads(own[0], best, listed[0]),
                    *leads(own[1], candidates.rivals_by_terms[side][rows], listed[1]),
                    *view_leads,
                ]
            )
        inputs = np.array(ends, np.float32)
        inputs[1] *= candidates.are_rivals_known[index]
        return inputs.swapaxes(1, 2)

    def pair_inputs(self, index: Index) -> np.ndarray:
        candidates, compared = self.candidates, self.candidates.compared
        inputs = np.broadcast_arrays(
            self.log_odds[index] / 6,
            compared.cosines[index],
            compared.view_cosines[index],
            np.log1p(self.through_others[index]) / 2,
            PRETRAINED in candidates.left.views,
            candidates.is_one_table,
            candidates.overall_levels[index] / N_LEVELS,
            np.log1p(compared.levels.shape[1]) / 3,
            min(np.log(candidates.right.reader.n_records), 9) / 9,
        )
        levels, by_level = candidates.overall_levels[index], self.counts.by_level[-1]
        overall = by_level[levels, :5], by_level[(levels + 1).clip(max=N_LEVELS - 1), :2]
        return np.hstack([np.array(inputs, np.float32).T, _floats(compared.whole[index]), *overall])

    def apply(self, network: Network, least: float = -np.inf) -> np.ndarray:
        """Give the new log odds. Those below ``least`` stay as they are."""
        log_odds, index = self.log_odds.copy(), np.flatnonzero(self.log_odds >= least)
        size = _CHUNK_CELLS // (3 + self.candidates.compared.levels.shape[1])
        parts = in_chunks(
            lambda own: forward(network, *self.inputs(own)), index, size, "classifying"
        )
        log_odds[index] = np.concatenate(parts)
        return log_odds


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


def leads(own: np.ndarray, best: np.ndarray, listed: np.ndarray) -> list[np.ndarray]:
    """How far a pair leads its record's first, second and fifth rival. Equal pairs get the same.

    ``listed`` has the score with which it is itself among the ``best``, or minus infinity.
    """
    gaps = []
    for rank in (0, 1, 4):
        is_itself_or_above = listed >= best[:, rank] - 1e-3
        gaps.append((own - np.where(is_itself_or_above, best[:, rank + 1], best[:, rank])) / 6)
    return [*gaps, np.tanh(6 * gaps[0])]


def load_networks() -> list[Network]:
    """Give one for each round."""
    networks: dict[str, Network] = {}
    with np.load(SHIPPED) as arrays:
        for key, array in arrays.items():
            number, name = key.split("/")
            networks.setdefault(number, {})[name] = array
    return list(networks.values())


def forward(network: Network, *inputs: np.ndarray) -> np.ndarray:
    """Average the members' log odds. On tables unlike those that it saw, one alone is erratic."""
    members = zip(*network.values(), strict=True)
    log_odds = [_forward(dict(zip(network, own, strict=True)), *inputs) for own in members]
    return np.clip(log_odds, -SURE, SURE).mean(axis=0)


def _forward(
    weights: Network,
    columns: np.ndarray,
    is_filled: np.ndarray,
    ends: np.ndarray,
    whole: np.ndarray,
) -> np.ndarray:
    """The same layers read every column, and both ends, so their number and order do not matter."""

    def layer(name: str, inputs: np.ndarray) -> np.ndarray:
        weight, bias = (weights[f"{name}.{own}"].astype(np.float32) for own in ("weight", "bias"))
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ weight.T
        outputs += bias
        return outputs.reshape(*inputs.shape[:-1], len(bias))

    def two_layers(name: str, inputs: np.ndarray) -> np.ndarray:
        for own in (f"{name}.0", f"{name}.2"):
            inputs = layer(own, inputs)
            np.maximum(inputs, 0, out=inputs)
        return inputs

    columns, ends = two_layers("column", columns) * is_filled, two_layers("end", ends)
    pooled = [
        columns.sum(axis=0),
        columns.max(axis=0, initial=0),
        ends.sum(axis=0),
        ends.max(axis=0),
    ]
    return layer("out", two_layers("pair", np.hstack([*pooled, whole])))[:, 0]
