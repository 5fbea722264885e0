"""Kill a checkpointed fit twenty times at random moments, and compare it with an unbroken one.

    python -m benchmarks.safety.kills

It fails unless the embeddings are equal bit for bit, and no kill cost more than the one epoch
that was running or being saved. It needs fork, and so Linux.
"""

import multiprocessing
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from skorch.callbacks import Callback

from benchmarks.common import Results, parser, timed
from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.datasets import make_latent_classes


class Report(Callback):
    """Append the number of each epoch to a file, as it begins."""

    def __init__(self, path):
        self.path = path

    def on_epoch_begin(self, net, **_):
        with self.path.open("a") as file:
            file.write(f"{len(net.history)}\n")


def begun(log):
    return [int(line) for line in log.read_text().split()]


def measure(n_kills):
    X, _, groups = make_latent_classes(300, random_state=0)
    rng, n_epochs = np.random.default_rng(0), 6 * n_kills

    def fit(folder):
        # Wide weights and few rows, so that many kills land in the writing of a checkpoint.
        embedder = ContrastiveEmbedder(
            256,
            encoder="mlp",
            encoder_params={"widths": [1024], "dropout": 0.1},
            temperature=0.3,
            learning_rate=0.001,
            max_epochs=n_epochs,
            device="cpu",
            checkpoint=folder,
            callbacks=[Report(folder / "log")],
            random_state=0,
        )
        return embedder.fit(X, groups=groups)

    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        unbroken, seconds = timed(fit, Path(first))
        folder, log, in_writing = Path(second), Path(second, "log"), 0
        log.touch()
        for _ in range(n_kills):
            n_begun = len(begun(log))
            child = multiprocessing.get_context("fork").Process(target=fit, args=(folder,))
            child.start()
            while len(begun(log)) == n_begun and child.is_alive():
                time.sleep(0.001)
            typical = np.median([row["dur"] for row in unbroken.history_])
            time.sleep(rng.uniform(0, min(3 * seconds / n_epochs, 6 * typical)))
            child.kill()
            child.join()
            if child.exitcode != -9:
                sys.exit(f"The fit ended with status {child.exitcode} before it was killed.")
            in_writing += any(folder.glob("*.draft"))
        resumed, epochs = fit(folder), begun(log)
    return {
        "identical": bool(np.array_equal(resumed.transform(X), unbroken.transform(X))),
        "epochs": n_epochs,
        "epochs_begun": len(epochs),
        "most_epochs_lost": int(1 - np.diff(epochs).min()),
        "kills_that_left_a_draft": in_writing,
    }


def main():
    args = parser(__doc__, data=False).parse_args()
    torch.set_num_threads(1)  # a forked process cannot use its parent's threads
    warnings.filterwarnings("error", message="The checkpoint")
    row = Results(args, "kills").measure(measure, n_kills=4 if args.quick else 20)
    if not row["identical"] or row["most_epochs_lost"] > 1:
        sys.exit(f"The kills did harm: {row}")


if __name__ == "__main__":
    main()
