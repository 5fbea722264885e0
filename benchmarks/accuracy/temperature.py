"""The default temperature against fixed ones, on parts of wiki-articles of growing size."""

from functools import partial
from itertools import product

import numpy as np

from benchmarks.common import Results, data_folder, parser
from benchmarks.tasks import mean_scores, wiki_articles
from sklearn_curl import ContrastiveEmbedder

SIZES = {7000: 100, 21_000: 300, 70_000: 1000, 140_000: 1000, 424_060: 3029}  # rows: articles


def measure(task, rows, temperature, seed):
    n_articles = min(SIZES[rows], task.y_train.max() + 1)
    is_used = (task.y_train < n_articles) & (np.arange(len(task.X)) % 140 < rows // SIZES[rows])
    X, y, is_asked = task.X[is_used], task.y_train[is_used], task.y_test < n_articles
    embedder = ContrastiveEmbedder(temperature=temperature, random_state=seed)
    embed = embedder.fit(X, groups=task.groups[is_used]).transform
    parts = embed(X), y, embed(task.X_test[is_asked]), task.y_test[is_asked]
    scores = mean_scores(*parts, ["TOP-1"], n_shots=5, n_draws=3)
    return {**scores, "used": embedder.temperature_}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--rows", nargs="+", type=int, choices=SIZES, default=list(SIZES))
    arguments.add_argument("--temperatures", nargs="*", type=float, default=[0.05, 0.1, 0.2])
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--split", choices=["valid", "test"], default="test")
    args = arguments.parse_args(argv)
    task = wiki_articles(data_folder(args), split=args.split)
    results = Results(args, f"temperature-{args.split}")
    for rows, temperature, seed in product(
        args.rows, ["auto", *args.temperatures], range(args.seeds)
    ):
        results.measure(partial(measure, task), rows=rows, temperature=temperature, seed=seed)
    table = results.frame().astype({"temperature": str})
    print(table.pivot_table("mu-5 TOP-1", "rows", "temperature").round(1).to_string())


if __name__ == "__main__":
    main()
