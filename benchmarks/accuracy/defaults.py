"""Accuracy of ``ContrastiveEmbedder(random_state=seed)``, with nothing else set, on each task."""

from benchmarks.common import Results, data_folder, parser, timed, warm_up
from benchmarks.tasks import TASKS
from sklearn_curl import ContrastiveEmbedder


def measure(folder, task, seed):
    load, score = TASKS[task]
    data = load(folder, seed)
    embedder, seconds = timed(
        ContrastiveEmbedder(random_state=seed).fit, data.X, groups=data.groups
    )
    return {
        **score(data, embedder.transform),
        "fit seconds": seconds,
        "chosen": embedder.best_params_,
        "groups by epoch": [epoch.get("n_groups") for epoch in embedder.history_],
    }


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--seeds", type=int, default=3)
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "defaults")
    warm_up()
    for task in args.tasks:
        for seed in range(args.seeds):
            results.measure(lambda **key: measure(folder, **key), task=task, seed=seed)
    rows = results.frame().drop(columns=["seed", "chosen", "groups by epoch"])
    for name in ("mean", "min", "max"):
        table = rows.groupby("task", sort=False).agg(name)
        print(f"\nThe {name} over seeds\n{table.round(2).to_string(na_rep='')}")


if __name__ == "__main__":
    main()
