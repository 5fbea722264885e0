"""Made-up people, entered with typing errors."""

import numpy as np
import pandas as pd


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


def f1(found, true):
    found, true = ({tuple(pair) for pair in pairs} for pairs in (found, true))
    return 2 * len(found & true) / (len(found) + len(true))


EVERYONE = people(600)
OURS, THEIRS = retyped(EVERYONE[:400], 1), retyped(EVERYONE[200:], 2)
MATCHES = np.column_stack([np.arange(200, 400), np.arange(200)])
