"""RecordMatcher: the scikit-learn contract."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import joblib
import numpy as np
from joblib import Memory
from numpy.typing import ArrayLike
from sklearn.utils import Bunch, Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from .._cache import cached, key_of
from .._data.pairs import check_pairs
from .._embedder import ContrastiveEmbedder, inner_embedder
from .._model.estimator import LastingEstimator, forget_fit, seed_of, unchanged_on_error
from .._model.format import Record, add_records, on_the_cpu, pack, unpack
from .._preprocessing.cells import LATEST_READER
from .._preprocessing.preprocessor import fit_transformer
from .._pretrained.transformer import PRETRAINED_RULE, as_transformer, follow_move
from .._utils import rules
from .._utils.progress import progress_bar
from .._utils.rules import check_limit
from .blocking import N_CANDIDATES, NO_PAIRS, PRETRAINED
from .clusters import check_known_ids, cluster_ids
from .fitting import LabelFitting, without_labels
from .format_3 import ModelOfFormat3, VectorizerOfFormat3
from .index import IndexedTable, RecordIndex
from .labels import PairLabels
from .learning import Forest, LinearCorrection
from .links import links, pair_probabilities
from .model import BaseMatchingModel, FittedTables, MatchingModel
from .prior import TableEstimates, load_networks
from .records import Records, RecordVectorizer
from .report import held_out_of
from .review import column_effects, suggestions
from .table import RecordTable, has_no_rows

_RULES = {
    "embedder": [rules.NONE, rules.instance("a ContrastiveEmbedder", ContrastiveEmbedder)],
    "pretrained": PRETRAINED_RULE,
    "n_candidates": [rules.AUTO, rules.integer(2)],
    "n_jobs": [rules.NONE, rules.instance("an integer", Integral)],
    "memory": rules.MEMORY,
    "random_state": rules.RANDOM_STATE,
    "verbose": rules.VERBOSE,
}

add_records(matcher=MatchingModel, record_reader=RecordVectorizer, estimates=TableEstimates)
add_records(labels=PairLabels, correction=LinearCorrection, forest=Forest)
add_records(matcher_3=ModelOfFormat3, record_reader_3=VectorizerOfFormat3)


class RecordMatcher(LastingEstimator):
    """Link the records of two tables, or find the duplicates in one.

    It searches each record's nearest candidates, and gives each pair a probability. There is no
    blocking rule to write, and no comparison for a column. It needs no labels, and estimates how
    many of the records have a match. Read more in :doc:`/guide/matching`.

    Parameters
    ----------
    embedder : ContrastiveEmbedder, default=None
        An embedder to clone. From 100 known matches on, it learns from the records' text, and is
        kept if it helps on held-out ones. Columns that its ``column_kinds`` marks "ignore" are left
        out of all matching. None is ``ContrastiveEmbedder()``.
    pretrained : str, path or transformer, default=None
        The name or folder of a text model for :class:`Pretrained`, or any transformer of texts. It
        reads each record's cells, joined.
    n_candidates : int or "auto", default="auto"
        How many of its nearest candidates a record is compared with, at least. "auto" is 10. One
        with many near neighbours gets up to 100.
    n_jobs : int, default=None
        How many chunks of records are worked on at once, in threads. Blocking uses the active
        joblib backend. None is 1 outside a ``joblib.parallel_config``, and -1 is all cores.
    memory : str, path or joblib.Memory, default=None
        A folder for the work that labels do not change, so that a refit with new answers is quick.
        **It holds the records.** With it, ``random_state=None`` stands for 0.
    random_state : int, RandomState or None, default=None
        Seeds what learns from labels: the folds, the forest, and an embedder that has no seed.
    verbose : int, default=0
        Whether to show a progress bar, which names the stage.

    Attributes
    ----------
    performance_ : Bunch
        How good the links of the fit's tables are, as estimated from the labels. It has the
        ``precision`` and the ``recall``, their 90% intervals as ``precision_low``,
        ``precision_high``, ``recall_low`` and ``recall_high``, and the ``candidate_recall``, which
        is the share of the matches that blocking finds. All are NaN with fewer than ten labelled
        pairs. The precision needs a non-match among those, and the ``candidate_recall`` needs
        matches that were known beforehand, since a review asks only about candidates.
    report_ : list of dict
        The same figures with a ``name``: first for a baseline, "TF-IDF", which is the best
        threshold on that cosine alone, and last for the "matcher".
    held_out_ : Bunch
        For up to 10,000 labelled pairs, ``is_match`` and the ``probability`` from a model that had
        not seen that label. They are empty with fewer than ten.

    Examples
    --------
    >>> from sklearn_curl import RecordMatcher
    >>> ours = ["Ann Lee, 4 Mill Road, Leeds", "Omar Haddad, 9 Quay Street, Hull"]
    >>> theirs = ["Omar Hadad, 9 Quay St, Hull", "Kim Park, 2 Elm Way, York"]
    >>> links = RecordMatcher().fit(ours, candidates=theirs).link(ours, theirs)
    >>> links.left, links.right
    (array([1]), array([0]))
    """

    __module__ = "sklearn_curl"
    _fit_attributes = ("_model", "report_", "held_out_")
    _model: BaseMatchingModel

    def __init__(
        self,
        embedder: ContrastiveEmbedder | None = None,
        *,
        pretrained: Any = None,
        n_candidates: int | str = "auto",
        n_jobs: int | None = None,
        memory: str | os.PathLike[str] | Memory | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.embedder = embedder
        self.pretrained = pretrained
        self.n_candidates = n_candidates
        self.n_jobs = n_jobs
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        candidates: Any = None,
        matches: ArrayLike | None = None,
        non_matches: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn what a match looks like. A fit that fails changes nothing.

        Parameters
        ----------
        X : DataFrame or list of str
            The records.
        y : None
            Must be None. Give known cluster ids as ``groups``.
        candidates : DataFrame, list of str or RecordIndex, default=None
            A second table, whose columns may differ. Without it, the pairs are within ``X``.
        matches : array-like of int, of shape (n_matches, 2), default=None
            Row numbers in ``X`` and in ``candidates`` of some pairs that match. They are linked,
            or put into one cluster.
        non_matches : array-like of int, of shape (n_non_matches, 2), default=None
            The same for some that do not, which are kept apart. A pair that is in both counts as
            unlabelled, with a warning.
        groups : array-like of shape (n_samples,), default=None
            The known cluster ids within ``X``. A missing or blank one is unknown. Records
            with different ids are kept apart.

        Returns
        -------
        RecordMatcher
            This estimator, fitted.
        """
        rules.check_parameters(self, _RULES)
        if y is not None:
            raise ValueError(
                "RecordMatcher takes no y. Give a second table as candidates=, and known cluster "
                "ids as groups=."
            )
        n = N_CANDIDATES if isinstance(self.n_candidates, str) else self.n_candidates
        check_limit("candidates for one record", n, "n_candidates")
        seed = seed_of(self.random_state, self.memory)
        embedder = inner_embedder(self.embedder, seed, self.memory, self.verbose)
        ignored = [name for name, kind in (embedder.column_kinds or {}).items() if kind == "ignore"]
        ours = theirs = RecordTable.of(X, "X", LATEST_READER, ignored)
        if isinstance(candidates, RecordIndex):
            theirs = candidates.indexed.table
        elif candidates is not None:
            theirs = RecordTable.of(candidates, "candidates", LATEST_READER, ignored)
        for name, table in {"X": ours, "candidates": theirs}.items():
            if not len(table):
                raise ValueError(f"{name} has no rows: found 0 sample(s), and fit needs some.")

        with unchanged_on_error(self), self._working():
            forget_fit(self)
            views, networks = self._views(ours, theirs, embedder.device, seed), load_networks()
            inputs = ours, theirs, views, n, networks
            key = None if self.memory is None else key_of([*inputs, ours is theirs])
            rounds = cached(self.memory, key, lambda: without_labels(*inputs))
            left, right = rounds.candidates.left, rounds.candidates.right
            labels = PairLabels.of(left, right, matches, non_matches, groups)
            records = labels.attach(left, 0), labels.attach(right, 1)
            model = MatchingModel(
                left.reader, ignored, views, n, "", labels, networks, rounds.estimates()
            )
            scored, self.report_, self.held_out_ = LabelFitting(model, rounds, embedder, seed).fit()
            rounds.candidates.compared.forget_measures()
            model.fitted = FittedTables((ours, theirs), records, rounds, scored)
            model.token = joblib.hash([left.reader, labels, right.views, list(views), seed])
            self._model = model
        return self

    def link(
        self, X: Any, candidates: Any = None, *, threshold: float = 0.5, one_to_one: bool = False
    ) -> Bunch:
        """Find the candidates that match each record, or the matching pairs within one table.

        Against ``candidates``, a record's links do not depend on the other records of ``X``.

        Parameters
        ----------
        X : DataFrame or list of str
            The records.
        candidates : DataFrame, list of str or RecordIndex, default=None
            The records to search. With None, the pairs are within ``X``, each once and with its
            lower row on the left.
        threshold : float, default=0.5
            The least probability of a link.
        one_to_one : bool, default=False
            With True, no record is in two links, and the likelier ones are kept.

        Returns
        -------
        Bunch
            The row numbers ``left`` and ``right`` and the ``probability`` of each link, by the left
            record and then the likeliest first. ``pd.DataFrame`` takes it as it is.
        """
        check_scalar(threshold, "threshold", Real, min_val=0, max_val=1)
        left, right = self._both(X, candidates)
        pairs, probabilities = NO_PAIRS, np.zeros(0)
        if left is not None and right is not None:
            with self._working():
                pairs, probabilities = links(self._model, left, right, threshold, one_to_one)
        return Bunch(left=pairs[:, 0], right=pairs[:, 1], probability=probabilities)

    def cluster(
        self, X: Any, *, known: ArrayLike | None = None, threshold: float = 0.5
    ) -> np.ndarray:
        """Give the records of one thing the same id.

        Parameters
        ----------
        X : DataFrame or list of str
            The records.
        known : array-like of int, of shape (n_samples,), default=None
            The ids of an earlier call, with None or NaN for new records. They are all kept, so two
            known clusters never join, whatever ``fit`` was told.
        threshold : float, default=0.5
            The least mean probability of the pairs between two clusters that join.

        Returns
        -------
        ndarray of int, of shape (n_samples,)
            New ids count up from the largest known one, or from 0.
        """
        check_scalar(threshold, "threshold", Real, min_val=0, max_val=1)
        if (records := self._searched(X, 0, "X")) is None:
            return np.zeros(0, np.int64)
        ids = check_known_ids(known, len(records))
        with self._working():
            return cluster_ids(self._model, records, ids, threshold)

    def score_pairs(self, X: Any, candidates: Any, pairs: ArrayLike) -> np.ndarray:
        """Give the probability that each of some pairs is a match.

        Parameters
        ----------
        X : DataFrame or list of str
            The records.
        candidates : DataFrame, list of str, RecordIndex or None
            The other table, all of which counts as rivals. With None, the pairs are within ``X``.
        pairs : array-like of int, of shape (n_pairs, 2)
            Row numbers in the two.

        Returns
        -------
        ndarray of shape (n_pairs,)
            As `link` would give them.
        """
        left, right = self._both(X, None if candidates is X else candidates)
        checked = check_pairs(pairs, len(left or ()), len(right or ()), "pairs")
        if left is None or right is None or not len(checked):
            return np.zeros(0)
        with self._working():
            return pair_probabilities(self._model, left, right, checked)

    def suggest_pairs(self, X: Any, candidates: Any = None, n: int = 20) -> Bunch:
        """Choose the pairs whose answers would teach most, and none that `fit` was told.

        The most doubtful pairs come first. The last fifth is drawn at random from the links and
        from the other candidates, so that ``report_`` can notice if the matcher is sure and wrong.

        Parameters
        ----------
        X : DataFrame or list of str
            The records.
        candidates : DataFrame, list of str or RecordIndex, default=None
            The other table. With None, the pairs are within ``X``.
        n : int, default=20
            How many pairs to give, at most.

        Returns
        -------
        Bunch
            The row numbers ``left`` and ``right``, and the ``probability`` of each pair.
        """
        check_scalar(n, "n", Integral, min_val=1)
        left, right = self._both(X, None if candidates is X else candidates)
        pairs, probabilities = NO_PAIRS, np.zeros(0)
        if left is not None and right is not None:
            with self._working():
                pairs, probabilities = suggestions(self._model, left, right, n)
        return Bunch(left=pairs[:, 0], right=pairs[:, 1], probability=probabilities)

    def explain(self, X: Any, candidates: Any, pairs: ArrayLike) -> list[list[tuple[Any, float]]]:
        """Say how much each column speaks for or against some pairs.

        A column's effect is how much higher the pair's log odds are than they would be if both of
        its cells were empty. Columns back each other up, so the effects do not sum to the log odds.
        A pair that `fit` was told is explained like any other.

        Parameters
        ----------
        X : DataFrame or list of str
            The records.
        candidates : DataFrame, list of str, RecordIndex or None
            The other table. With None, the pairs are within ``X``.
        pairs : array-like of int, of shape (n_pairs, 2)
            Row numbers in the two.

        Returns
        -------
        list of list of tuple
            For each pair, (column, effect), with the largest effect of either sign first. A column
            that both tables have goes by its name in ``X``. At most 64 columns are explained.
        """
        left, right = self._both(X, None if candidates is X else candidates)
        if not isinstance(self._model, MatchingModel):
            raise ValueError("A matcher that release 0.3 saved cannot explain. Fit it again.")
        checked = check_pairs(pairs, len(left or ()), len(right or ()), "pairs")
        if left is None or right is None or not len(checked):
            return []
        with self._working():
            return column_effects(self._model, left, right, checked)

    def index(self, candidates: Any) -> RecordIndex:
        """Make a table ready to be searched, once for many calls.

        Parameters
        ----------
        candidates : DataFrame or list of str
            The records to search.

        Returns
        -------
        RecordIndex
            Pass it as ``candidates``. It can be saved, and it holds the records.
        """
        check_is_fitted(self)
        index = RecordIndex.__new__(RecordIndex)
        index.indexed = IndexedTable(self._model.table(candidates, "candidates"))
        index.indexed.records_for(self._model)
        return index

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A fitted matcher follows its pretrained model to a new folder."""
        super().set_params(**params)
        if hasattr(self, "_model"):
            follow_move(self._model.views.get(PRETRAINED), self.pretrained)
        return self

    @property
    def performance_(self) -> Bunch:
        check_is_fitted(self)
        return Bunch(**{name: value for name, value in self.report_[-1].items() if name != "name"})

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Let all stages within this block share ``n_jobs`` and one progress bar."""
        jobs = {} if self.n_jobs is None else {"n_jobs": self.n_jobs}
        with joblib.parallel_config(**jobs), progress_bar(self.verbose, "reading"):
            yield

    def _views(
        self, ours: RecordTable, theirs: RecordTable, device: Any, seed: int
    ) -> dict[str, Any]:
        if self.pretrained is None:
            return {}
        model = as_transformer(self.pretrained, device, self.verbose)
        texts = (
            ours.joined() if ours is theirs else np.concatenate([ours.joined(), theirs.joined()])
        )
        return {PRETRAINED: fit_transformer(model, texts, seed)}

    def _searched(self, X: Any, side: int, name: str) -> Records | None:
        """None stands for a table with no rows."""
        check_is_fitted(self)
        if isinstance(X, RecordIndex):
            return X.indexed.records_for(self._model)
        if has_no_rows(X):
            return None
        return self._model.searched(self._model.table(X, name), side, name)

    def _both(self, X: Any, candidates: Any) -> tuple[Records | None, Records | None]:
        if candidates is None:
            records = self._searched(X, 0, "X")
            return records, records
        right = self._searched(candidates, 1, "candidates")
        if right is None or has_no_rows(X):
            return self._searched(X, 0, "X"), right
        table = X.indexed.table if isinstance(X, RecordIndex) else self._model.table(X, "X")
        return self._model.looked_up(table, right), right

    def _save_fit(self) -> Record:
        model = replace(self._model, views=on_the_cpu(self._model.views))
        return {"model": pack(model), "report": self.report_, "held_out": dict(self.held_out_)}

    def _load_fit(self, record: Record) -> None:
        self._model = unpack(record["model"])
        self.report_, self.held_out_ = record["report"], held_out_of(**record.get("held_out", {}))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags
