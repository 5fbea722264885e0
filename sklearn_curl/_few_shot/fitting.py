"""A whole fit of the few-shot classifier."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .._classification.blending import Candidate, Labelled, fit_blend
from .._classification.views import MAX_WHITENED, Matrix, View, within_groups
from .._data.graph import components_of, membership_of
from .._data.hashing import row_digests
from .._data.ids import one_hot
from .._data.pairs import SimilarPairs
from .._data.rows import Rows, take, unit_length
from .._model.blend import Blend, Branch
from .._utils.progress import progress
from .branches import BranchBuilder
from .reading import INPUT, PRETRAINED, read_branch

# What decides with one label a class. It favours the input, which is what a user would fall back
# on, and gives nothing to the views that can be far worse.
_PRIOR = {INPUT: 1.0, PRETRAINED: 3.0}
_LEARNED_PRIOR = 0.5
_LEARNED = {INPUT: "learned", PRETRAINED: "learned on pretrained"}
# One round suits groups that follow the classes loosely, and more suit those that follow them well.
_ROUNDS = {"refined once": 1, "refined": 4}
_SAMPLE_ROWS = 20_000  # read at once, and enough to see what groups share


@dataclass
class Examples:
    """The labelled rows. ``places`` has their numbers among the unlabeled ones, where known."""

    rows: Rows
    y: np.ndarray
    group_codes: np.ndarray  # from the user's ids; -1 for none
    places: np.ndarray | None


def fit_few_shot(
    examples: Examples,
    rows: Rows,
    pairs: SimilarPairs | None,
    pretrained: Any,
    builder: BranchBuilder,
) -> tuple[Blend, list[dict[str, Any]]]:
    """Learn from all ``rows`` and their ``pairs``, and then weigh the views on the examples."""
    places, share_seen = examples.places, 1.0
    if places is None:
        assert pairs is not None
        places, share_seen = _find(examples.rows, pairs._digests)
    sources, own = {INPUT: rows}, {INPUT: examples.rows}
    if pretrained is not None:
        pretrained = builder.fit_pretrained(pretrained, rows)
        sources[PRETRAINED] = vectors = builder.vectors(pretrained, rows)
        all_found = places.min() >= 0
        own[PRETRAINED] = vectors[places] if all_found else builder.vectors(pretrained, own[INPUT])
    branches, device = builder.fit(sources, pairs), str(builder.template.device)

    n_rows = rows.shape[0]
    membership = sparse.csr_array((0, n_rows), dtype=np.float32)
    if pairs is not None:
        membership = membership_of(pairs._graph, np.arange(n_rows))
    candidates: list[Candidate] = []
    for name, branch in branches.items():
        unlabeled = _Unlabeled(branch, sources[name], membership, device, builder.verbose)
        candidates += _candidates(name, unlabeled, own[name])

    in_groups = one_hot(places, n_rows) @ membership.T
    together = components_of(sparse.hstack([in_groups, one_hot(examples.group_codes)]))
    labelled = Labelled(examples.y, together, in_groups.tocsr(), share_seen * (pairs is not None))
    rng = np.random.RandomState(builder.seed)
    views, intercepts, report = fit_blend(candidates, labelled, rng, builder.verbose)
    named = {fitted.view.name: fitted for fitted in views}
    return Blend(pretrained, branches, named, intercepts, device), report


def _find(wanted: Rows, among: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the place of each row that occurs just once, or -1, and the share that occurs at all."""
    digests, first, counts = np.unique(among, return_index=True, return_counts=True)
    sought = row_digests(wanted)
    position = np.searchsorted(digests[:-1], sought)
    found = digests[position] == sought
    return np.where(found & (counts[position] == 1), first[position], -1), float(found.mean())


@dataclass
class _Unlabeled:
    """The unlabeled groups, as one branch reads them."""

    branch: Branch
    rows: Rows
    membership: sparse.csr_array
    device: str
    verbose: int

    def read(self, groups: Any, learned: bool) -> tuple[sparse.csr_array, Matrix]:
        """Return the membership of these groups among their own rows, and those rows."""
        part = self.membership[groups]
        members = np.unique(part.indices)
        forms = read_branch(self.branch, take(self.rows, members), [learned], self.device)
        return part[:, members], forms[learned]

    @property
    def n_at_once(self) -> int:
        return max(2, _SAMPLE_ROWS * self.membership.shape[0] // self.membership.nnz)

    def sample(self) -> tuple[sparse.csr_array, Matrix]:
        order = np.random.default_rng(0).permutation(self.membership.shape[0])
        return self.read(np.sort(order[: self.n_at_once]), learned=False)

    def learned_means(self) -> np.ndarray:
        starts = range(0, self.membership.shape[0], self.n_at_once)
        parts = (
            self.read(slice(start, start + self.n_at_once), learned=True)
            for start in progress(starts, self.verbose, "means of the groups")
        )
        return np.concatenate([unit_length(part @ unit_length(Z)) for part, Z in parts])


def _candidates(name: str, unlabeled: _Unlabeled, examples: Rows) -> Iterator[Candidate]:
    """Yield the views of one branch."""
    branch, has_groups = unlabeled.branch, unlabeled.membership.nnz > 0
    wanted = [False] if branch.model is None else [False, True]
    forms = read_branch(branch, examples, wanted, unlabeled.device)

    def candidate(view: View, prior: float = 0, means: np.ndarray | None = None) -> Candidate:
        return Candidate(view, view.project(forms[view.learned]), prior, means)

    is_sparse = sparse.issparse(forms[False])
    by_angle = is_sparse or branch.reader.are_embeddings
    yield candidate(View(name, name, metric="cosine" if by_angle else "euclidean"), _PRIOR[name])
    step = branch.reader.scaler
    if not by_angle and step is not None and len(set(step.factor) - {0}) > 1:
        # Columns were standardised one by one, which blows up noise if they share a unit.
        spreads = 1 / np.where(step.factor > 0, step.factor, np.inf)
        factors = (spreads / spreads.max()).astype(np.float32)
        yield candidate(View(f"{name}, unscaled", name, metric="euclidean", factors=factors))
    if has_groups and (is_sparse or forms[False].shape[1] <= MAX_WHITENED):
        membership, X = unlabeled.sample()
        yield candidate(within_groups(f"{name}, within groups", name, X, membership))
    if branch.model is not None:
        yield candidate(View(_LEARNED[name], name, learned=True), _LEARNED_PRIOR)
    if branch.model is not None and has_groups:
        means = unlabeled.learned_means()
        for suffix, rounds in _ROUNDS.items():
            view = View(f"{_LEARNED[name]}, {suffix}", name, learned=True, rounds=rounds)
            yield candidate(view, means=means)
