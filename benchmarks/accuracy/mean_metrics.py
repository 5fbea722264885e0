"""The mean classifier's three metrics on one embedding of each task. No test row is read."""

from dataclasses import replace

import numpy as np
from sklearn.model_selection import train_test_split

from benchmarks import natural_tasks, tasks
from benchmarks.accuracy.merging import SETTINGS, halved
from benchmarks.common import Results, data_folder, parser
from sklearn_curl import ContrastiveEmbedder, MeanClassifier

METRICS = ("dot", "cosine", "euclidean")
SIMULATED = ("digits", "banking77", "banking77-minilm", "cifar100")
TASKS = (*natural_tasks.TASKS, *SIMULATED, "wiki-articles", "imdb")
MOST_ROWS = 140_000  # of wiki-articles and imdb: a thousand articles


def without_test_rows(task):
    """Score a fifth of the training groups, which the embedder then does not see."""
    is_held = task.groups % 5 == 0
    X, y = task.X[~is_held], task.y_train[~is_held]
    return tasks.Task(X, task.groups[~is_held], X, y, task.X[is_held], task.y_train[is_held])


def load(folder, name):
    if name in natural_tasks.TASKS:
        task = natural_tasks.load(folder, name, "valid")
        train, valid = (rows.dropna(subset="label") for rows in (task.train, task.test))
        labelled = (rows[c].to_numpy(object) for rows in (train, valid) for c in ("text", "label"))
        return tasks.Task(task.train.text, task.train.group, *labelled)
    if name in SIMULATED:
        task = tasks.TASKS[name][0](folder)
        return without_test_rows(replace(task, X=halved(task.X)) if name == "cifar100" else task)
    if name == "imdb":
        task = tasks.imdb(folder)
        X, X_held, y, y_held = train_test_split(task.X_train, task.y_train, random_state=0)
        return tasks.Task(task.X[:MOST_ROWS], task.groups[:MOST_ROWS], X, y, X_held, y_held)
    task = tasks.wiki_articles(folder, split="valid")
    X, groups, y = (part[:MOST_ROWS] for part in (task.X, task.groups, task.y_train))
    is_kept = np.isin(task.y_test, y)
    return tasks.Task(X, groups, X, y, task.X_test[is_kept], task.y_test[is_kept])


def measure(folder, task):
    data = load(folder, task)
    embedder = ContrastiveEmbedder(**SETTINGS if task == "cifar100" else {}, random_state=0)
    embedder.fit(data.X, groups=data.groups)
    Z, Z_held = embedder.transform(data.X_train), embedder.transform(data.X_test)

    y, rng = data.y_train, np.random.default_rng(0)
    unevenly = [rng.choice(len(y), 5 * len(set(y)), replace=False) for _ in range(5)]

    def accuracy(metric, rows=slice(None), **parameters):
        classifier = MeanClassifier(metric, **parameters).fit(Z[rows], y[rows])
        return 100 * classifier.score(Z_held, data.y_test)

    scores = {}
    for metric in METRICS:
        evenly = [accuracy(metric, n_shots=5, random_state=draw) for draw in range(5)]
        scores[f"mu {metric}"], scores[f"mu-5 {metric}"] = accuracy(metric), np.mean(evenly)
        scores[f"random {metric}"] = np.mean([accuracy(metric, rows) for rows in unevenly])
    return scores


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "mean_metrics")
    for task in args.tasks:
        results.measure(lambda task: measure(folder, task), task=task)
    table = results.frame().set_index("task")
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
