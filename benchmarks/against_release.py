"""The default ``fit``, and ``transform`` of 100,000 rows, here and in another version, in one run.

--other names a checkout of that version: git worktree add ../release a8bc9f6
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import sklearn_curl
from benchmarks.common import Results, data_folder, parser, timed, warm_up
from benchmarks.tasks import TASKS

HERE = Path(__file__).resolve().parents[1]
_CHILD = """
import sys
sys.path[:0] = sys.argv[1:2]
import sklearn_curl
sys.path[:0] = sys.argv[2:3]
from benchmarks.against_release import time_one
time_one(*sys.argv[3:])
"""


def time_one(folder, task, seed):
    """Print the times and the scores of the version that this process has imported."""
    folder, seed = Path(folder) if folder else None, int(seed)
    load, score = TASKS[task]
    data = load(folder, seed)
    warm_up()
    embedder = sklearn_curl.ContrastiveEmbedder(random_state=seed)
    fit = timed(embedder.fit, data.X, groups=data.groups)[1]
    index = np.arange(100_000 if folder else 1000) % len(data.X)
    rows = data.X.iloc[index] if hasattr(data.X, "iloc") else data.X[index]
    transform = min(timed(embedder.transform, rows)[1] for _ in range(2))
    times = {"fit seconds": fit, "transform seconds": transform}
    print(json.dumps(times | score(data, embedder.transform)))


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--other", type=Path, required=True)
    default = ["digits", "banking77", "amazon-google", "wiki-articles"]
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=default)
    arguments.add_argument("--seeds", type=int, default=1)
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "against_release")
    checkouts = {"other": args.other.resolve(), "this": HERE}

    def measure(task, seed, version):
        given = [checkouts[version], HERE, folder or "", task, str(seed)]
        printed = subprocess.check_output([sys.executable, "-c", _CHILD, *map(os.fspath, given)])
        return json.loads(printed)

    for task in args.tasks:
        for seed in range(args.seeds):
            for version in checkouts:
                results.measure(measure, task=task, seed=seed, version=version)
    means = results.frame().drop(columns="seed").groupby(["task", "version"], sort=False).mean()
    print(means.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
