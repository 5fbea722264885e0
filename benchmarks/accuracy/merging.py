"""What ``merge_groups`` gains in the same number of epochs, on CIFAR-100 at half its resolution."""

from dataclasses import replace

from benchmarks import tasks
from benchmarks.common import Results, data_folder, parser, timed
from sklearn_curl import ContrastiveEmbedder

SETTINGS = {"encoder": "cnn", "temperature": 0.125, "max_epochs": 9, "validation_fraction": 0}


def halved(images):
    n, height, width, n_channels = images.shape
    quads = images.reshape(n, height // 2, 2, width // 2, 2, n_channels)
    return quads.mean(axis=(2, 4), dtype="float32").round().astype("uint8")


def measure(folder, merge_groups, seed):
    task = tasks.cifar100(folder, seed)
    X = halved(task.X)
    task = replace(task, X=X, X_train=X, X_test=halved(task.X_test))
    embedder = ContrastiveEmbedder(**SETTINGS, merge_groups=merge_groups, random_state=seed)
    seconds = timed(embedder.fit, task.X, groups=task.groups)[1]
    return {**tasks.score_images(task, embedder.transform), "fit seconds": seconds}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "merging")
    for seed in range(args.seeds):
        for merge_groups in (False, "auto"):
            results.measure(
                lambda **key: measure(folder, **key), merge_groups=merge_groups, seed=seed
            )
    rows = results.frame().drop(columns="seed").astype({"merge_groups": str})
    print(rows.groupby("merge_groups").agg(["mean", "min", "max"]).T.round(2).to_string())


if __name__ == "__main__":
    main()
