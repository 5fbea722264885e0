"""CPU time and peak memory at one size and at ten times that, along each axis that has a limit.

Each measurement has a process of its own, whose memory and time are capped. A third one gives an
input beyond the limit, which must be refused. The memory is what the work adds to its input.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.common import Results, parser, warm_up
from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, RecordMatcher

CAP_BYTES, CAP_SECONDS = 8 * 2**30, 120
GROUPS = np.arange(64) // 2
FEW = np.where(GROUPS < 16, GROUPS % 2, np.nan)


def embedder(**parameters):
    return ContrastiveEmbedder(
        16, max_epochs=2, validation_fraction=0, random_state=0, **parameters
    )


def fit_and_predict(X, y=FEW, groups=GROUPS, **parameters):
    clf = FewShotClassifier(embedder(**parameters), random_state=0)
    return lambda: clf.fit(X, y, groups=groups).predict(X)


def text(n_characters, seed=0):
    """Words of six characters and a space, nearly all of them distinct."""
    numbers = np.random.default_rng(seed).integers(10**5, size=n_characters // 7 + 1)
    return " ".join(f"w{number:05}" for number in numbers)


def one_long_text(n):
    return fit_and_predict([text(n), *(text(70, seed) for seed in GROUPS[1:])])


def explaining(n):
    clf = FewShotClassifier(embedder()).fit([text(70, g) for g in GROUPS], FEW, groups=GROUPS)
    long = text(n)
    return lambda: clf.explain([long])


def numbers(n):
    return np.random.default_rng(0).random((64, n), np.float32)


def sparse_columns(n):
    columns = np.random.default_rng(0).integers(n, size=64 * 20)
    return fit_and_predict(sparse.csr_array((np.ones(1280), columns, np.arange(65) * 20), (64, n)))


def classes(n):
    """Two labels a class, among as many rows at each size."""
    rng, groups = np.random.default_rng(0), np.arange(max(4000, 4 * n)) // 2
    X = rng.normal(size=(n, 32))[groups % n] + rng.normal(size=(len(groups), 32))
    is_labelled = (groups < 2 * n) & (np.arange(len(groups)) % 2 == 0)
    return fit_and_predict(X, np.where(is_labelled, groups % n, np.nan), groups)


def categories(n):
    """Each category takes two rows."""
    groups = np.arange(2 * n) // 2
    table = pd.DataFrame({"shop": groups.astype(str), "size": groups % 7})
    return lambda: embedder(column_kinds={"shop": "category"}).fit_transform(table, groups=groups)


def pixels(n):
    side = int(np.ceil(n**0.5))
    X = np.random.default_rng(0).integers(256, size=(64, side, side), dtype=np.uint8)
    return lambda: embedder(encoder="cnn").fit_transform(X, groups=GROUPS)


def matching(n_records, n_columns, **parameters):
    values = np.random.default_rng(0).integers(1000, size=(n_records, n_columns))
    records = pd.DataFrame(values).add_prefix("c").assign(kind="all alike")
    return lambda: RecordMatcher(**parameters).fit(records).cluster(records)


# What prepares the work for a size; the smaller size; and one beyond the limit
AXES = {
    "characters": (one_long_text, 1_000_000 - 7, 10_000_001),
    "characters, in explain": (explaining, 5000, 10_000_001),
    "columns": (lambda n: fit_and_predict(numbers(n)), 20_000, 200_001),
    "columns of a frame": (lambda n: fit_and_predict(pd.DataFrame(numbers(n))), 500, 200_001),
    "sparse columns": (sparse_columns, 200_000, 2**24 + 1),
    "classes": (classes, 100, 5001),
    "categories": (categories, 10_000, 1_000_001),
    "pixels": (pixels, 3200, 2**20 + 1),
    "candidates": (lambda n: matching(1500, 4, n_candidates=n), 100, 1001),
    "columns of records": (lambda n: matching(64, n), 200, 200_001),
}


def megabytes(field):
    """A figure of this process's memory, from Linux."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1000 for line in lines if line.startswith(field))


def run(axis, size):
    resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))
    warm_up()
    work = AXES[axis][0](size)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts anew
    before, start, is_refused = megabytes("VmRSS"), time.process_time(), False
    try:
        work()
    except ValueError as error:
        if "the limit is" not in str(error):
            raise
        is_refused = True
    seconds = time.process_time() - start
    return {"CPU seconds": seconds, "MB": megabytes("VmHWM") - before, "refused": is_refused}


def measure(axis, size):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["sklearn_curl._training.entry", "torch._dynamo", "pandas"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(run, axis, size).result()


def main(argv=None):
    arguments = parser(__doc__, data=False)
    arguments.add_argument("--axes", nargs="+", choices=AXES, default=list(AXES))
    args = arguments.parse_args(argv)
    results = Results(args, "limits")
    for axis in args.axes:
        _, size, beyond = AXES[axis]
        size //= 20 if args.quick else 1
        for own in (size, 10 * size, beyond):
            results.measure(measure, axis=axis, size=own)
    print(results.frame().round(2).to_string(index=False))


if __name__ == "__main__":
    main()
