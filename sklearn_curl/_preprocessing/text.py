"""The built-in preprocessors for text: TF-IDF of words or subwords, and word sequences.

Terms are known by their hashes, so a vocabulary is one plain array.
"""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import murmurhash3_32

from .._data.graph import offsets_of, ranges
from .._data.rows import Rows, scaled_rows, spread_sample
from .._utils.warnings import warn_of_input
from .features import Factors, SequenceFeatures, SparseFeatures
from .sharing import once
from .sketch import mixed
from .tokens import LATEST, Tokens, tokenize

_MAX_TERMS = 2**17
_MAX_PHRASES = 2**17
_SPARE_COLUMNS = 4096, 8192  # with 512, 8% of 300 new model numbers met a wrong one
PHRASE_WEIGHT = 0.5
_MAX_SUBWORD_ENTRIES = 10_000_000
_MAX_SEQUENCE = 256
_LEAST_TO_FACTOR = 256  # texts; fewer share too few words
_RUN_LENGTHS = 3, 4
_LONGEST_CUT = 64  # characters. A longer word is a hash or a file, and only matches as a whole.


def _counts(columns: np.ndarray, indptr: np.ndarray, width: int) -> sparse.csr_array:
    """Count the columns of each row."""
    index = np.int32 if len(columns) < 2**31 else np.int64
    entries = (np.ones(len(columns), np.float32), columns.astype(index), indptr.astype(index))
    counts = sparse.csr_array(entries, (len(indptr) - 1, width))
    counts.sum_duplicates()
    return counts


def _hash_runs(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Hash the runs of characters in one word after another, and say how many each word has."""
    lengths = np.fromiter(map(len, words), np.int64, len(words))
    counts = (lengths[:, None] + 1 - _RUN_LENGTHS).clip(min=0)
    text = "".join(words)
    starts = ranges(np.repeat(offsets_of(lengths)[:-1], len(_RUN_LENGTHS)), counts.ravel())
    ends = starts + np.repeat(np.tile(_RUN_LENGTHS, len(words)), counts.ravel())
    # Many words share their runs, so each is hashed once. 64 mixed bits tell which are equal.
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.uint64)
    first_three = codes[starts] << 42 | codes[starts + 1] << 21 | codes[starts + 2]
    fourth = np.where(ends - starts == 4, codes[ends - 1] + 1, 0)
    distinct, run = np.unique(mixed(first_three) + fourth, return_inverse=True)
    examples = np.empty(len(distinct), int)
    examples[run] = np.arange(len(run))
    runs = map(text.__getitem__, map(slice, starts[examples].tolist(), ends[examples].tolist()))
    return np.fromiter(map(murmurhash3_32, runs), np.int32)[run], counts.sum(axis=1)


class Terms(NamedTuple):
    """How often each text has each of some words, and each word each of some terms."""

    words: sparse.csr_array
    of_words: sparse.csr_array | None  # None where the terms are the words
    keys: np.ndarray

    @classmethod
    def of(cls, tokens: Tokens, subwords: bool, splitter: int = LATEST) -> "Terms":
        n_words = len(tokens.words)
        words = _counts(tokens.ids, tokens.indptr, n_words)
        if not (subwords and n_words):
            return cls(words, None, tokens.keys)
        most = math.inf if splitter == 1 else _LONGEST_CUT
        hashes, sizes = _hash_runs(
            [f" {w.lower()} " if len(w) <= most else "" for w in tokens.words]
        )
        hashes = np.abs(hashes.astype(np.int64)) % 2**30
        hashes, columns = np.unique(hashes, return_inverse=True)
        starts = offsets_of(sizes)
        own = np.arange(n_words + 1)  # each word is also a term by itself
        columns = np.insert(n_words + columns, starts[:-1], own[:-1])
        of_words = _counts(columns, starts + own, n_words + len(hashes))
        return cls(words, of_words, np.concatenate([tokens.keys, hashes + 2**32]))

    def counts(self) -> sparse.csr_array:
        """How often each text has each term."""
        return self.words if self.of_words is None else self.words @ self.of_words


def _counted(texts: Rows, subwords: bool, splitter: int) -> tuple[Tokens, Terms, sparse.csr_array]:
    """All of reading that needs no vocabulary."""
    tokens = once(texts, ("tokens", splitter), lambda: tokenize(texts, splitter))

    def count() -> tuple[Terms, sparse.csr_array]:
        terms = Terms.of(tokens, subwords, splitter)
        return terms, terms.counts()

    return tokens, *once(tokens, ("terms", subwords), count)


def _phrase_keys(tokens: Tokens) -> np.ndarray:
    """Return a key for each word together with the next, or -1 where its text ends."""
    keys = tokens.keys[tokens.ids]
    keys[:-1] = (keys[:-1] << 31) + keys[1:]
    ends = tokens.indptr[1:]
    keys[ends[ends > 0] - 1] = -1
    return keys


def idf_of(frequency: np.ndarray, n_texts: int) -> np.ndarray:
    return (1 + np.log((1 + n_texts) / (1 + frequency.clip(max=n_texts)))).astype(np.float32)


def _commonest(frequency: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.argsort(-frequency, kind="stable")[:most])


def find_keys(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return each key's position among the sorted known ones, or -1."""
    if len(keys) > len(known):  # then it pays to build a table
        position = _guess_by_hash(keys, known)
        is_unsure = position < 0
        position[is_unsure] = np.searchsorted(known[:-1], keys[is_unsure])
    elif len(keys) > 1000:
        order = np.argsort(keys)  # searches in order stay in the processor's cache
        position = np.empty(len(keys), np.int32)
        position[order] = np.searchsorted(known[:-1], keys[order])
    else:
        position = np.searchsorted(known[:-1], keys)
    return np.where(known[position] == keys, position, np.int32(-1))


def _guess_by_hash(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Give the only position that each key can have, or -1 if several known ones hash alike."""
    n_bits = (8 * len(known)).bit_length()

    def slots(values: np.ndarray) -> np.ndarray:
        spread = values.astype(np.uint64)
        spread *= np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing
        spread >>= np.uint64(64 - n_bits)
        return spread.view(np.int64)

    table, own, places = np.zeros(2**n_bits, np.int32), slots(known), np.arange(len(known))
    table[own] = places
    table[own[table[own] != places]] = -1
    return table[slots(keys)]


def _tf_idf(
    counts: np.ndarray, idf: np.ndarray, indptr: np.ndarray, length: float = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Weigh the entries of a matrix of counts, and give the scales that make its rows so long."""
    values, sizes = np.log(counts), np.diff(indptr)
    values += 1
    values *= idf
    scales = np.zeros(len(sizes), np.float32)
    scales[sizes > 0] = length / np.sqrt(np.add.reduceat(np.square(values), indptr[:-1][sizes > 0]))
    values *= np.repeat(scales, sizes)
    return values, scales


def _weighed(counts: sparse.csr_array, idf: np.ndarray, length: float = 1) -> sparse.csr_array:
    counts.data = _tf_idf(counts.data, idf[counts.indices], counts.indptr, length)[0]
    return counts


def _fit_terms(counts: sparse.csr_array, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the terms to keep, and a weight for each column, the spare ones last."""
    if not len(keys):
        raise ValueError("The texts hold no words: all are empty, missing or punctuation.")
    keys, term = np.unique(keys, return_inverse=True)
    frequency = np.bincount(term, np.bincount(counts.indices, minlength=len(term)))
    kept = _commonest(frequency, _MAX_TERMS)
    spare = np.ones(np.clip(len(kept) // 4, *_SPARE_COLUMNS))
    return keys[kept], idf_of(np.concatenate([frequency[kept], spare]), counts.shape[0])


@dataclass
class Vocabulary:
    """The most frequent terms have a column each. All others share a few spare columns.

    So two texts with the same unknown word, a new model number say, still have it in common.
    """

    keys: np.ndarray
    idf: np.ndarray
    splitter: int = field(default=LATEST, kw_only=True)

    def _columns(self, keys: np.ndarray) -> np.ndarray:
        column = find_keys(keys, self.keys)
        spare = len(self.keys) + keys % (len(self.idf) - len(self.keys))
        return np.where(column >= 0, column, spare).astype(np.int32)


@dataclass
class Words(Vocabulary):
    """TF-IDF, with logarithmic counts, of words and of recurring two-word phrases."""

    phrases: np.ndarray
    phrase_idf: np.ndarray
    phrase_weight: float
    _subwords = False

    @classmethod
    def fit_transform(
        cls, texts: Rows, phrase_weight: float = PHRASE_WEIGHT
    ) -> tuple[Self, SparseFeatures]:
        tokens, terms, counts = _counted(texts, cls._subwords, LATEST)
        candidates = _phrase_keys(tokens) if phrase_weight else np.empty(0, np.int64)
        phrases, frequency = np.unique(candidates, return_counts=True)
        recurring = (frequency > 1) & (phrases >= 0)
        phrases, frequency = phrases[recurring], frequency[recurring]
        kept = _commonest(frequency, _MAX_PHRASES)
        phrase_idf = idf_of(frequency[kept], counts.shape[0])
        step = cls(*_fit_terms(counts, terms.keys), phrases[kept], phrase_idf, phrase_weight)
        return step, SparseFeatures(step._weigh(tokens, terms, counts).matrix)

    def transform(self, texts: Rows) -> SparseFeatures:
        return self._weigh(*_counted(texts, self._subwords, self.splitter))

    def _weigh(self, tokens: Tokens, terms: Terms, counts: sparse.csr_array) -> SparseFeatures:
        n_texts, columns = counts.shape[0], self._columns(terms.keys)
        indices = columns[counts.indices]
        values, scales = _tf_idf(counts.data, self.idf[indices], counts.indptr)
        parts = [sparse.csr_array((values, indices, counts.indptr), (n_texts, len(self.idf)))]
        if len(self.phrases):
            column = find_keys(_phrase_keys(tokens), self.phrases)
            indptr = offsets_of(column >= 0)[tokens.indptr]
            phrases = _counts(column[column >= 0], indptr, len(self.phrases))
            parts.append(_weighed(phrases, self.phrase_idf, self.phrase_weight))
        factors = None
        if terms.of_words is not None and n_texts >= _LEAST_TO_FACTOR:
            # Long texts repeat most terms, which saves nothing and rounds badly.
            is_short = counts.data.max() < 100 and np.mean(counts.data > 1) < 0.3
            factors = partial(self._factors, terms, counts, scales, parts) if is_short else None
        return SparseFeatures(sparse.hstack(parts, "csr") if parts[1:] else parts[0], factors)

    def _factors(
        self,
        terms: Terms,
        counts: sparse.csr_array,
        scales: np.ndarray,
        parts: list[sparse.csr_array],
    ) -> Factors:
        """A text is the sum of its words' terms, less what the logarithm takes from repeats."""
        of_words, weighed = terms.of_words, parts[0]
        assert of_words is not None
        columns = self._columns(terms.keys)[of_words.indices]
        shape = of_words.shape[0], sum(part.shape[1] for part in parts)
        top = sparse.csr_array((of_words.data * self.idf[columns], columns, of_words.indptr), shape)
        repeats = np.flatnonzero(counts.data > 1)
        times = counts.data[repeats]
        less = weighed.data[repeats] * (1 - times / (1 + np.log(times)))
        indptr = np.searchsorted(repeats, counts.indptr).astype(np.int32)
        rest = sparse.csr_array((less, weighed.indices[repeats], indptr), weighed.shape)
        stacked = sparse.vstack([top, sparse.hstack([rest, *parts[1:]], "csr")], format="csr")
        return Factors(scaled_rows(terms.words, scales), stacked)


@dataclass
class Subwords(Words):
    """The same, with each word's runs of 3 and 4 characters as further terms."""

    _subwords = True


def text_step_for(texts: Rows) -> type[Words]:
    """Resolve "auto". Subwords beat words on every set that was tried, at ten times the entries."""
    sample = tokenize(spread_sample(texts, 200))
    n_words = len(sample.ids) * texts.shape[0] / (len(sample.indptr) - 1)
    return Subwords if 10 * n_words < _MAX_SUBWORD_ENTRIES else Words


@dataclass
class WordSequences(Vocabulary):
    """Each text as the columns of its first words, in order."""

    @classmethod
    def fit_transform(cls, texts: Rows) -> tuple[Self, SequenceFeatures]:
        tokens = tokenize(texts)
        step = cls(*_fit_terms(Terms.of(tokens, subwords=False).words, tokens.keys))
        return step, step._number(tokens)

    def transform(self, texts: Rows) -> SequenceFeatures:
        return self._number(tokenize(texts, self.splitter))

    def _number(self, tokens: Tokens) -> SequenceFeatures:
        ids = self._columns(tokens.keys)[tokens.ids]
        lengths = np.diff(tokens.indptr)
        if lengths.max() > _MAX_SEQUENCE:
            warn_of_input(
                f"The GRU reads the first {_MAX_SEQUENCE} words of a text, and some are longer. "
                "Split them, or use the default encoder, which reads every word."
            )
        lengths = lengths.clip(max=_MAX_SEQUENCE)
        return SequenceFeatures(ids, tokens.indptr[:-1], lengths, len(self.idf))

    def tf_idf(self, features: SequenceFeatures) -> sparse.csr_array:
        """The same texts without their word order."""
        ids = features.ids[ranges(features.starts, features.lengths)]
        return _weighed(_counts(ids, offsets_of(features.lengths), len(self.idf)), self.idf)
