"""Fit and transform a memmap of 5 million × 256 float32 values, and one a tenth as long.

    python -m benchmarks.size.out_of_core

It reports the peak of anonymous memory (the file's pages are not counted: the system may drop
them) and the time per row of a one-epoch fit. It needs Linux, and 5 GB in the temporary folder.
"""

import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.common import Results, parser, timed
from sklearn_curl import ContrastiveEmbedder

N_FEATURES, N_SHARED, SLICE = 256, 32, 20_000


def write_rows(path, n_rows):
    """Uniform noise, of which consecutive rows share the first columns."""
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        for start in range(0, n_rows, SLICE):
            rows = rng.random((min(SLICE, n_rows - start), N_FEATURES), dtype=np.float32)
            rows[1::2, :N_SHARED] = rows[::2, :N_SHARED]
            rows.tofile(file)
    return np.memmap(path, np.float32, "r", shape=(n_rows, N_FEATURES))


def anonymous_gigabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e9


@contextmanager
def watching_memory(row, name):
    """Sample the anonymous memory every 10 ms, and put its peak into the row."""
    done, row[name] = threading.Event(), anonymous_gigabytes()

    def sample():
        while not done.wait(0.01):
            row[name] = max(row[name], anonymous_gigabytes())

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def embedder():
    return ContrastiveEmbedder(
        32,
        encoder="linear",
        temperature=0.2,
        learning_rate=0.01,
        max_epochs=1,
        device="cpu",
        random_state=0,
    )


def transform_to_file(fitted, X, path):
    Z = np.memmap(path, np.float32, "w+", shape=(len(X), fitted.n_components_))
    for start in range(0, len(X), SLICE):
        Z[start : start + SLICE] = fitted.transform(X[start : start + SLICE])


def measure(n_rows):
    row = {}
    with tempfile.TemporaryDirectory() as folder:
        X, groups = write_rows(Path(folder, "X"), n_rows), np.arange(n_rows) // 2
        embedder().fit(X[:2000], groups=groups[:2000])  # torch imports much at its first step
        with watching_memory(row, "fit_peak_gb"):
            fitted, seconds = timed(embedder().fit, X, groups=groups)
        row["fit_us_per_row"] = 1e6 * seconds / n_rows
        row["epoch_us_per_row"] = 1e6 * fitted.history_[0]["dur"] / n_rows
        with watching_memory(row, "transform_peak_gb"):
            _, seconds = timed(transform_to_file, fitted, X, Path(folder, "Z"))
        row["transform_us_per_row"] = 1e6 * seconds / n_rows
    return {**row, "validation_score": fitted.validation_score_}


def main():
    args = parser(__doc__, data=False).parse_args()
    if sys.platform != "linux":
        sys.exit("This benchmark reads /proc/self/status, which only Linux has.")
    results, sizes = Results(args, "out_of_core"), (500_000, 5_000_000)
    small, large = (results.measure(measure, n_rows=n // 100 if args.quick else n) for n in sizes)
    print(results.frame().round(3).to_string(index=False))
    ratio = large["fit_us_per_row"] / small["fit_us_per_row"]
    print(f"Peak {large['fit_peak_gb']:.2f} GB (aim: under 1)")
    print(f"Time per row {ratio:.2f} times that of the shorter file (aim: at most 1.3)")


if __name__ == "__main__":
    main()
