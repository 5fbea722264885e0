"""Teaching the pair model from the known matches, and from the surest pairs that it finds itself.

How many records have no partner is estimated in turns with the model, so that its probabilities
hold.
"""

import numpy as np

from .examples import Examples
from .known import Known
from .partners import Partners
from .pool import features_for

_ROUNDS = 3
_ENOUGH_KNOWN = 300  # records with a match, from which no more are guessed


def teach(partners: Partners, known: Known, seed: int) -> Examples:
    """Give the examples to train on, after some rounds of guessing."""
    pool, way = partners.pool, partners.ways[-1]
    is_match, is_other = known.labels(pool.neighbours.pairs)
    if not len(is_match):  # no two records have anything in common
        return Examples(pool, is_match, np.zeros(0), None)
    is_open = pool.is_found & ~is_other & ~partners.settled(is_match)
    if len(np.unique(pool.owners[is_match])) >= _ENOUGH_KNOWN:
        is_open[:] = False
    guessed, odds = partners.first_guess(), 0.5
    for number in range(_ROUNDS):
        examples = partners.examples(is_match, is_other, guessed & is_open, odds)
        model = examples.fit(way, range(seed + number, seed + number + 1))
        probabilities = model.probabilities(features_for(way, pool.neighbours, pool.reverse))
        probabilities = np.where(is_match, 1, probabilities * pool.is_found * ~is_other)
        odds = _odds_of_no_partner(pool.owners, probabilities)
        guessed = partners.guess(probabilities)
    return partners.examples(is_match, is_other, guessed & is_open, odds)


def _odds_of_no_partner(owners: np.ndarray, probabilities: np.ndarray) -> float:
    misses = np.bincount(owners, np.log1p(-probabilities.clip(max=0.999)))
    alone = np.exp(misses[np.unique(owners)]).mean()
    return float(np.clip(alone / (1.001 - alone), 0.05, 20))
