"""Made-up people, entered with typing errors."""

import numpy as np
import pandas as pd

from sklearn_curl import RecordMatcher


def _words(rng, n):
    return np.array(["".join(rng.choice(list("abcdefghiklmnoprstuvw"), 7)) for _ in range(n)])


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    sizes = {"first": 40, "last": 150, "street": 100, "city": 12}
    columns = {name: rng.choice(_words(rng, size), n) for name, size in sizes.items()}
    return pd.DataFrame(columns).assign(phone=rng.integers(10**7, 10**8, n).astype(str))


def retyped(frame, seed):
    """A letter is lost from one cell in four, and one in ten is left empty."""
    rng = np.random.default_rng(seed)

    def retype(cell):
        chance, place = rng.random(), rng.integers(len(cell))
        if chance < 0.1:
            return None
        return cell[:place] + cell[place + 1 :] if chance < 0.35 else cell

    return frame.map(retype).reset_index(drop=True)


def born(n, seed):
    days = pd.to_timedelta(np.random.default_rng(seed).integers(21_000, size=n), "D")
    return (pd.Timestamp("1945-01-01") + days).strftime("%Y-%m-%d").to_numpy()


def stacked(*tables):
    return pd.concat(tables, ignore_index=True)


def clusters_of(records, **given):
    return RecordMatcher(random_state=0).fit(records, **given).cluster(records)


def links_of(ours, theirs, **given):
    links = RecordMatcher(random_state=0).fit(ours, candidates=theirs, **given).link(ours, theirs)
    return np.column_stack([links.left, links.right])


def f1(found, true):
    found, true = ({tuple(pair) for pair in pairs} for pairs in (found, true))
    return 2 * len(found & true) / (len(found) + len(true))


EVERYONE = people(600)
OURS, THEIRS = retyped(EVERYONE[:400], 1), retyped(EVERYONE[200:], 2)
MATCHES = np.column_stack([np.arange(200, 400), np.arange(200)])
