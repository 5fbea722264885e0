"""Train the record matcher's prior, and write it into the package.

Each round's network learns from the log odds that the rounds before it give.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from joblib import Parallel, delayed
from scipy.special import expit
from torch import nn

from benchmarks.prior.tables import make_job, make_job_with_relatives_across
from sklearn_curl._data.rows import unit_length
from sklearn_curl._matching import prior
from sklearn_curl._matching.blocking import N_CANDIDATES, PRETRAINED, BlockingIndex
from sklearn_curl._matching.comparison import Comparisons
from sklearn_curl._matching.prior import SHIPPED
from sklearn_curl._matching.records import RecordVectorizer
from sklearn_curl._matching.table import RecordTable
from sklearn_curl._preprocessing.cells import LATEST_READER
from sklearn_curl._preprocessing.sketch import sketch

N_ROUNDS, N_MEMBERS = 3, 3
NO_COUNTS = prior.TableCounts.none(1)
N_BY_LEVEL, N_BY_SIDE = NO_COUNTS.by_level.shape[-1], NO_COUNTS.by_side.shape[-1]
N_OVERALL = 7
BLUR = 0.1
PAIRS_A_JOB = 250  # that a network is trained on, drawn where the last round was in doubt or wrong
BATCH = 512


@dataclass
class Example:
    """A job on its way through the rounds. One that ``is_blind`` gets no counts of its table."""

    candidates: prior.CandidatePairs
    is_match: np.ndarray
    log_odds: np.ndarray
    is_blind: bool

    @classmethod
    def of(cls, job, seed):
        rng = np.random.default_rng(seed)
        ours = theirs = RecordTable.of(job.left, "X", LATEST_READER)
        if job.right is not None:
            theirs = RecordTable.of(job.right, "candidates", LATEST_READER)
        left, right = RecordVectorizer.fit_transform(ours, theirs)
        if rng.random() < 0.15:
            add_view(left, right, job, rng)
        right.index = BlockingIndex.of(right)
        compared = Comparisons.of_candidates(left, right, left.distinct, N_CANDIDATES)
        is_looked_up = left is not right and rng.random() < 0.25
        candidates = prior.CandidatePairs(left, right, compared)
        candidates.are_rivals_known = np.full(len(compared), not is_looked_up)
        for records in (left, right):  # the rounds need none of these, and they are large
            assert len(records.is_nearly_empty)  # which is kept
            records.terms = records.words = records.codes = records.cells = records.index = None
            records.reader.keys = records.reader.counts = None
        is_blind = is_looked_up and rng.random() < 0.35
        return cls(candidates, job.are_matches(compared.pairs), candidates.start(), is_blind)

    def round(self, number):
        counts = prior.TableCounts.none(self.candidates.compared.levels.shape[1])
        return self.candidates.round(self.log_odds, number, counts if self.is_blind else None)

    def sample(self, number, rng):
        """Some pairs' inputs, labels and weights. The weights undo the uneven draw."""
        p = expit(self.log_odds)
        interest = 0.01 + np.sqrt(abs(self.is_match - p)) + 0.1 * self.is_match
        chances = (PAIRS_A_JOB * interest / interest.sum()).clip(max=1)
        some = np.flatnonzero(rng.random(len(p)) < chances)
        # A job with many matches counts for more than one with few, but not in proportion.
        weights = 1 / chances[some] / (20 + self.is_match.sum()) ** 0.7
        return (*self.round(number).inputs(some), self.is_match[some], weights)


def add_view(left, right, job, rng):
    """Stand in for a pretrained model: it sees the terms, and a little of what a record is."""
    ids = [job.left_ids, job.left_ids if job.right is None else job.right_ids]
    meanings = unit_length(rng.normal(size=(1 + max(map(max, ids)), 128)))
    common = unit_length(rng.normal(size=(1, 128)))
    meaning, noise, offset = rng.uniform(0, [0.6, 0.5, 0.9])
    for records, own in zip((left, right), ids, strict=True):
        vectors = sketch(records.terms, 128) + meaning * meanings[own] + offset * common
        vectors += noise * unit_length(rng.normal(size=vectors.shape))
        records.views[PRETRAINED] = unit_length(vectors).astype(np.float32)


class Network(nn.Module):
    """One member of the package's network, in torch."""

    def __init__(self, n_column_inputs, n_end_inputs, n_pair_inputs):
        super().__init__()

        def two_layers(*widths):
            first, second = nn.Linear(*widths[:2]), nn.Linear(*widths[1:])
            return nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

        self.column = two_layers(n_column_inputs, 48, 24)
        self.end = two_layers(n_end_inputs, 32, 16)
        self.pair = two_layers(2 * 24 + 2 * 16 + n_pair_inputs, 64, 32)
        self.out = nn.Linear(32, 1)

    def forward(self, columns, is_filled, ends, whole):
        columns, ends = self.column(columns) * is_filled, self.end(ends)
        pooled = [columns.sum(0), columns.amax(0), ends.sum(0), ends.amax(0)]
        return self.out(self.pair(torch.cat([*pooled, whole], 1)))[:, 0]


def batches_of(samples, rng):
    """Mix the pairs of all jobs that have as many columns."""
    by_width = {}
    for sample in samples:
        by_width.setdefault(len(sample[0]), []).append(sample)
    by_width.pop(0, None)
    batches, axes = [], [1, 1, 1, 0, 0, 0]
    for alike in by_width.values():
        parts = zip(zip(*alike, strict=True), axes, strict=True)
        arrays = [np.concatenate(own, axis, dtype=np.float32) for own, axis in parts]
        n_pairs = len(arrays[-1])
        for rows in np.array_split(rng.permutation(n_pairs), 1 + n_pairs // BATCH):
            own = zip(arrays, axes, strict=True)
            batches.append([torch.from_numpy(array.take(rows, axis)) for array, axis in own])
    return batches


def blurred(inputs, n_last):
    """Add noise to the inputs that describe the table, or each job would be learned by heart."""
    inputs = inputs.clone()
    inputs[..., -n_last:] += BLUR * torch.randn(inputs.shape[-2], n_last)
    return inputs


def train(batches, n_epochs, rng, start=None):
    network = Network(*(batches[0][place].shape[-1] for place in (0, 2, 3)))
    if start is not None:
        network.load_state_dict({name: torch.tensor(own) for name, own in start.items()})
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    steps = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 6e-3, n_epochs * len(batches), pct_start=0.1
    )
    scale = len(batches) / sum(batch[-1].sum() for batch in batches)
    for _ in range(n_epochs):
        total = 0
        for place in rng.permutation(len(batches)):
            columns, is_filled, ends, whole, is_match, weights = batches[place]
            inputs = (
                blurred(columns, N_BY_LEVEL),
                is_filled,
                blurred(ends, N_BY_SIDE),
                blurred(whole, N_OVERALL),
            )
            loss = nn.functional.binary_cross_entropy_with_logits(
                network(*inputs), is_match, scale * weights, reduction="sum"
            )
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            optimizer.step()
            steps.step()
            total += loss.item()
    print(f"loss {total / len(batches):.4f}", flush=True)
    return {name: own.numpy() for name, own in network.state_dict().items()}


def train_rounds(examples, n_epochs):
    torch.manual_seed(0)
    rng, networks, members = np.random.default_rng(0), [], N_MEMBERS * [None]
    for example in examples:
        example.log_odds = example.candidates.start()
    for number in range(N_ROUNDS):
        for example in examples if number else ():
            example.log_odds = example.round(number - 1).apply(networks[-1])
        batches = batches_of([example.sample(number, rng) for example in examples], rng)
        members = [train(batches, n_epochs, rng, start) for start in members]
        networks.append({name: np.float16([own[name] for own in members]) for name in members[0]})
        del batches
    return networks


def generated_example(seed, make=make_job):
    return Example.of(make(seed), seed)


def generated_examples(n_jobs, n_processes):
    tasks = [(seed, make_job) for seed in range(n_jobs)]
    tasks += [(seed, make_job_with_relatives_across) for seed in range(n_jobs // 36)]
    examples = Parallel(n_processes)(delayed(generated_example)(*task) for task in tasks)
    return [example for example in examples if len(example.is_match)]


def save(networks, path):
    arrays = {f"{i}/{name}": a for i, own in enumerate(networks) for name, a in own.items()}
    np.savez_compressed(path, **arrays)


def main(argv=None):
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--jobs", type=int, default=4500, help="how many to generate")
    arguments.add_argument("--epochs", type=int, default=5)
    arguments.add_argument("--output", type=Path, default=SHIPPED)
    arguments.add_argument("--processes", type=int, default=-1, help="that generate them")
    args = arguments.parse_args(argv)
    save(train_rounds(generated_examples(args.jobs, args.processes), args.epochs), args.output)


if __name__ == "__main__":
    main()
