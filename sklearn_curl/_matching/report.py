"""How good the links of the fit's tables are, from labels that are no random sample.

It is a Bayesian estimate under stratified sampling. The pairs are sorted into bands by their log
odds, which are held-out ones for the labelled pairs. The labels in a band then say how many of its
other pairs match, so it does no harm that the doubtful bands have most of them.
"""

from typing import Any

import numpy as np
from scipy.special import betaln, expit, softmax
from sklearn.utils import Bunch

from .labels import components
from .learning import BANDS, SURE_LINK, LabelSample
from .records import Records

Entry = dict[str, Any]

_FIGURES = [f"{name}{end}" for name in ("precision", "recall") for end in ("", "_low", "_high")]
_QUANTILES, _N_DRAWS = [0.5, 0.05, 0.95], 4000
# Before the labels, the odds of an error are those that the probabilities claim, times a factor for
# all links or all other pairs, whose logarithm is normal. Each band may stray further, by a beta
# distribution of this shape.
_LOG_FACTORS, _SPREAD, _SHAPE = np.linspace(-4, 4, 33), 1.0, 0.5
_LEAST_KNOWN = 20  # labelled sure links. A review of 200 pairs draws about as many.
_SURE_AND_WRONG = 0.03  # of the links, beyond what the probabilities claim
# The matches that blocking is taken to miss among 2,000 records (in larger tables it misses more),
# and a stand-in for the countless pairs that it does not find.
_UNFOUND_SHARE, _N_UNFOUND = 0.01, 10**14


def empty_report() -> list[Entry]:
    figures = dict.fromkeys([*_FIGURES, "candidate_recall"], np.nan)
    return [{"name": name, **figures} for name in ("TF-IDF", "matcher")]


def held_out_of(probability: Any = (), is_match: Any = ()) -> Bunch:
    return Bunch(probability=np.array(probability, float), is_match=np.array(is_match, bool))


def report_of(
    left: Records,
    right: Records,
    pairs: np.ndarray,
    log_odds: np.ndarray,
    cosines: np.ndarray,
    sample: LabelSample,
    are_found: list[np.ndarray],
    is_asked: np.ndarray,
) -> list[Entry]:
    """Estimate both entries from all scored ``pairs``.

    ``are_found`` marks either entry's candidates, and ``is_asked`` the known matches that were
    looked for among them.
    """
    is_found, is_match = are_found[1], sample.is_match
    # A pair stands for those of its records' copies. Of large groups, only some pairs were asked.
    sizes = (left.n_copies[pairs[:, 0]] * right.n_copies[pairs[:, 1]]).astype(float)
    scale = max(1, np.sum(is_match & is_found) / max(1, np.sum(is_asked & is_found)))
    sizes[~is_found] *= scale * is_match[~is_found]
    copies = left.n_copies[~left.is_nearly_empty] * (left is right)
    n_of_copies = copies @ (copies - 1) / 2

    bands = np.where(is_found, 1 + np.digitize(log_odds, BANDS), 0)
    is_open = is_found & ~sample.is_labelled
    expected = is_open * expit(log_odds.astype(float)).clip(1e-6, 1 - 1e-4)
    n_unfound = _UNFOUND_SHARE * max(1, len(right) / 2000) ** 0.5 * (1 + expected.sum())
    if left is right:  # A thing with many records has more pairs than they have candidates.
        things = components(pairs[is_found & (log_odds > SURE_LINK) & ~sample.is_other], len(left))
        n_records = np.bincount(things)
        n_unfound += n_records @ (n_records - 1) / 2 - np.equal(*things[pairs.T]).sum()
    draws = _draw_open_matches(bands, expected, n_unfound, is_open, sample)
    # The pairs of a band share its matches by their probabilities.
    shares = sizes * expected / np.bincount(bands, expected)[bands].clip(min=1e-12)

    def n_matches_among(marked: np.ndarray) -> np.ndarray:
        of_bands = np.bincount(bands, shares * marked, draws.shape[1])
        return n_of_copies + sizes @ (marked & is_match) + draws @ of_bands

    n_matches = (n_matches_among(sizes > 0) + draws[:, 0]).clip(min=1e-9)
    of_each_pair = sizes * is_match + shares * draws.mean(axis=0)[bands]
    is_near = cosines >= _best_threshold(cosines, of_each_pair, sizes)
    links = is_near & are_found[0], is_match | is_open & (log_odds >= 0)
    # A review asks only about candidates, so it cannot show the matches that blocking missed.
    # Matches that were known beforehand can, and most of those are sure links.
    n_sure = np.sum(is_match & (log_odds > SURE_LINK))
    is_only_a_review = sample.is_other.any() and n_sure < _LEAST_KNOWN
    report = empty_report()
    for entry, is_link, is_candidate in zip(report, links, are_found, strict=True):
        n_right, n_links = n_matches_among(is_link), n_of_copies + sizes @ is_link
        precision = np.full(3, np.nan)
        if n_links and sample.is_other.any():  # Matches alone cannot show that a link is wrong.
            precision = np.quantile(n_right / n_links, _QUANTILES).clip(max=1)
        figures = [*precision.tolist(), *np.quantile(n_right / n_matches, _QUANTILES).tolist()]
        entry.update(zip(_FIGURES, figures, strict=True))
        if not is_only_a_review:
            entry["candidate_recall"] = float(np.median(n_matches_among(is_candidate) / n_matches))
    return report


def _draw_open_matches(
    bands: np.ndarray,
    expected: np.ndarray,
    n_unfound: float,
    is_open: np.ndarray,
    sample: LabelSample,
) -> np.ndarray:
    """Draw the number of matches among each band's unlabelled pairs, many times.

    The first band is of the pairs that blocking did not find.
    """
    rng, are_links = np.random.default_rng(0), np.r_[False, False, BANDS >= 0]
    n_open, n_expected, n_matches, n_no, n_answers = (
        np.bincount(bands, own, len(are_links))
        for own in (is_open, expected, sample.is_match, sample.is_other, sample.answered)
    )
    n_yes = (n_answers - n_no).clip(min=0)
    n_open[0], n_expected[0] = _N_UNFOUND, n_unfound
    n_yes[0] = 0  # No pair there was asked about, though its answer may follow from others.
    n_errors, n_right = np.where(are_links, [n_no, n_yes], [n_yes, n_no])
    if sample.has_known_matches:  # They are like a search of their share of each band.
        share = min(sample.sure_share, 0.999)
        n_errors = np.where(are_links, n_errors, n_matches)
        n_right = np.where(are_links, n_right, np.maximum(n_no, n_open * share / (1 - share)))
    claimed = np.where(are_links, n_open - (1 - _SURE_AND_WRONG) * n_expected, n_expected)
    odds = np.where(n_open > 0, claimed / (n_open - claimed).clip(min=1e-9), 1)

    errors = np.zeros((_N_DRAWS, len(are_links)))
    sides = np.where(n_open > 0, np.r_[0, 1 + are_links[1:]], -1)
    for side in sides == np.arange(3)[:, None]:
        before = _SHAPE / (np.exp(_LOG_FACTORS)[:, None] * odds[side])
        after = _SHAPE + n_errors[side], before + n_right[side]
        evidence = (betaln(*after) - betaln(_SHAPE, before)).sum(axis=1)
        chances = softmax(evidence - (_LOG_FACTORS / _SPREAD) ** 2 / 2)
        rates = rng.beta(after[0], after[1][rng.choice(len(chances), _N_DRAWS, p=chances)])
        errors[:, side] = rng.binomial(n_open[side].astype(np.int64), rates)
    return np.where(are_links, n_open - errors, errors)


def _best_threshold(cosines: np.ndarray, n_matches: np.ndarray, sizes: np.ndarray) -> float:
    """The one with the highest F1."""
    order = np.argsort(-cosines)
    n_right = np.cumsum(n_matches[order])
    return cosines[order[np.argmax(n_right / (np.cumsum(sizes[order]) + n_right[-1] + 1e-9))]]
