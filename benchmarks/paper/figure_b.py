"""Figure (b): accuracy against the unlabeled data M and the negatives k, on wiki-articles.

The batch stays the same as k grows, and the largest k is all other blocks of the batch. The curve
is repeated on a few articles, where k comes to exceed the number of classes several times.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .. import tasks
from ..common import Results, data_folder
from .shared import arguments, embedded, first_classes, fitted, show, sized, thinned, vectorised

SETTINGS = {"n_components": 128, "temperature": 0.07, "learning_rate": 2, "augment": 0.2}
CURVES = [  # what varies, on how many articles (None is all), and further settings
    ("M", None, {"batch_size": 2000, "max_epochs": 3}),
    ("k", None, {"batch_size": 10_000, "max_epochs": 2}),
    ("k", 200, {"batch_size": 10_000, "max_epochs": 8}),
]
VALUES = {"M": (1, 2, 4, 7, 14), "k": (1, 4, 16, 64, 256, None)}  # M in blocks for each article
QUICK_VALUES = {"M": (2, 14), "k": (1, None)}
TEST_STEP = 4  # all articles are scored on every fourth test row
METRICS = ["AVG-2", "TOP-1"]
LABELS = {"M": "Unlabeled blocks of 10 sentences (M)", "k": "Negatives (k)"}


def point(task, varied, value, settings):
    if varied == "M":
        used = np.arange(len(task.groups)) % 140 < 10 * value
        task = replace(task, X=task.X[used], groups=task.groups[used])
    k = value if varied == "k" else None
    embedder = fitted(task, settings, n_negatives=k)
    n_rows = len(task.groups)
    n_batches = -(-n_rows // embedder.batch_size_)
    return {
        "classes": len(np.unique(task.y_train)),
        "M": n_rows // 10,
        "k": k or n_rows // 10 // n_batches - 1,
        **tasks.mean_scores(*embedded(task, embedder.transform), METRICS),
    }


def draw(table):
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    grid = figure.subplots(len(METRICS), len(LABELS), sharex="col")
    for axes, (varied, label) in zip(grid.T, LABELS.items(), strict=True):
        for ax, metric in zip(axes, METRICS, strict=True):
            for classes, curve in table[table.varied == varied].groupby("classes", sort=False):
                ax.plot(curve[varied], curve[f"mu {metric}"], "o-", label=f"{classes} articles")
            ax.set(xscale="log", ylabel=f"{metric} (%)")
            ax.set_xticks(curve[varied], curve[varied].tolist())
            ax.minorticks_off()
        axes[0].legend()
        axes[-1].set_xlabel(label)
    return figure


def main(argv=None):
    args = arguments(__doc__, argv)
    results = Results(args, "figure_b")
    load = cache(lambda: vectorised(tasks.wiki_articles(data_folder(args))))

    def run(varied, articles, value, settings, test_step):
        task = thinned(first_classes(load(), articles), test_step)
        return point(task, varied, value, settings)

    rows = [
        results.measure(
            run,
            varied=varied,
            articles=6 if articles and args.quick else articles,
            value=value,
            settings=sized(SETTINGS | more, args),
            test_step=1 if articles else TEST_STEP,
        )
        for varied, articles, more in CURVES
        for value in (QUICK_VALUES if args.quick else VALUES)[varied]
    ]
    table = pd.DataFrame(rows).drop(columns=["articles", "value"])
    draw(table).savefig(results.path.with_suffix(".png"), dpi=130)
    show(table)


if __name__ == "__main__":
    main()
