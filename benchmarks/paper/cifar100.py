"""The unsupervised CNN on CIFAR-100: its accuracy, training time and peak memory.

It resumes after an interruption, and saves the embeddings, which table1 then reads.
"""

import joblib
import numpy as np

from .. import tasks
from ..common import Results, data_folder, parser, peak_gigabytes, timed
from .shared import embedded, fitted, show, sized

SETTINGS = {  # chosen on a tenth of the training images; the epochs take 20 minutes on older cores
    "encoder": "cnn",
    "n_components": 128,
    "temperature": 0.06,
    "learning_rate": 0.01,
    "batch_size": 200,
    "max_epochs": 15,
    "augment": 0.0,  # flips and shifts alone
    "merge_groups": False,  # the paper has no such step
}
METRICS = ["AVG-2", "AVG-5", "TOP-5", "TOP-1"]


def trained(args, **changes):
    """Return the run's row and the file of its embeddings, after training if that is needed."""
    settings = sized(SETTINGS | changes, args)
    folder = args.results / f"cifar100-{joblib.hash(settings)[:8]}"

    def run(settings):
        task = tasks.cifar100(data_folder(args))
        embedder, seconds = timed(fitted, task, settings, checkpoint=folder / "checkpoint")
        costs = {
            "fit seconds": seconds,
            # Unlike the above, this includes the epochs before an interruption.
            "epoch seconds": sum(epoch["dur"] for epoch in embedder.history_),
            "peak GB": peak_gigabytes(),
        }
        parts = embedded(task, embedder.transform)
        np.savez(folder / "embeddings.npz", *parts)
        return costs | tasks.mean_scores(*parts, METRICS)

    return Results(args, "cifar100").measure(run, settings=settings), folder / "embeddings.npz"


def main(argv=None):
    options = parser(__doc__)
    options.add_argument("--epochs", type=int, default=SETTINGS["max_epochs"])
    args = options.parse_args(argv)
    row, _ = trained(args, max_epochs=args.epochs)
    show([row], digits=2)


if __name__ == "__main__":
    main()
