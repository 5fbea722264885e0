"""Few groups that follow the classes: is the default embedding ever worse than its own input?"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from benchmarks.common import Results, data_folder, parser
from benchmarks.tasks import banking77
from sklearn_curl import ContrastiveEmbedder, MeanClassifier, NothingLearnedWarning
from sklearn_curl.datasets import make_groups


def vectors(folder, rng):
    return load_digits(return_X_y=True)


def table(folder, rng):
    """Generated customers of six kinds: numbers in their own units, and two categories."""
    y = rng.integers(6, size=1800)
    numbers = (rng.normal(size=(6, 8))[y] + rng.normal(size=(1800, 8))) * np.geomspace(1, 1e4, 8)
    plan = np.where(rng.random(1800) < 0.7, y % 3, rng.integers(3, size=1800))
    columns = {"plan": np.array([*"abc"])[plan], "shop": rng.choice([*"vwxyz"], 1800)}
    return pd.DataFrame(numbers).add_prefix("x").assign(**columns), y


@cache
def _queries(folder):
    return banking77(folder)


def text(folder, rng):
    """The queries of 15 random intents."""
    task = _queries(folder)
    chosen = np.isin(task.y_train, rng.permutation(sorted(set(task.y_train)))[:15])
    return task.X[chosen], task.y_train[chosen]


def signals(folder, rng):
    """Generated: a bump at one of six places, in noise."""
    y = rng.integers(6, size=1800)
    bumps = np.exp(-((np.arange(32) - (6 + 4 * y)[:, None]) ** 2) / 8)
    return (bumps + 0.3 * rng.normal(size=bumps.shape))[:, None], y


KINDS = {kind.__name__: kind for kind in (vectors, table, text, signals)}


def measure(folder, kind, n_groups, seed):
    """Accuracy from 5 fresh labels a class, by the default and by the preprocessed input alone."""
    rng = np.random.default_rng(seed)
    X, y = KINDS[kind](folder, rng)
    rows = X.iloc if hasattr(X, "iloc") else X
    unlabeled, rest = np.split(rng.permutation(len(y)), [2 * n_groups])
    groups = make_groups(y[unlabeled], 2, random_state=seed)

    def accuracy(embedder):
        with warnings.catch_warnings(action="ignore", category=NothingLearnedWarning):
            Z = embedder.fit(rows[unlabeled], groups=groups).transform(rows[rest])
        few, labels = len(Z) // 2, y[rest]
        draws = (MeanClassifier("dot", n_shots=5, random_state=draw) for draw in range(5))
        scores = [draw.fit(Z[:few], labels[:few]).score(Z[few:], labels[few:]) for draw in draws]
        return 100 * float(np.mean(scores))

    default = ContrastiveEmbedder(random_state=seed)
    alone = ContrastiveEmbedder(keep_input=1, max_epochs=0, validation_fraction=0)
    return {"default": accuracy(default), "input": accuracy(alone), "kept": default.keep_input_}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    arguments.add_argument("--groups", nargs="+", type=int, default=[20, 50, 110, 200, 500])
    arguments.add_argument("--seeds", type=int, default=3)
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "small_data")
    for kind in args.kinds:
        for n_groups in args.groups:
            for seed in range(args.seeds):
                key = {"kind": kind, "n_groups": n_groups, "seed": seed}
                results.measure(lambda **key: measure(folder, **key), **key)
    rows = results.frame().eval("gain = default - input")
    print(rows.pivot_table(["input", "gain"], "kind", "n_groups").round(1).to_string())
    print(f"The worst single fit gains {rows.gain.min():.1f} points.")


if __name__ == "__main__":
    main()
