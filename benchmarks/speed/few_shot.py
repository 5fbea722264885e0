"""What the few-shot classifier costs to fit and to serve, on sgd's domains."""

import pickle
import tempfile
import tracemalloc

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from benchmarks.accuracy.by_hand import regression
from benchmarks.common import Results, data_folder, parser, timed, warm_up
from benchmarks.natural_tasks import load
from benchmarks.peers.setfit_model import fit_setfit
from benchmarks.tasks import MINILM
from sklearn_curl import FewShotClassifier, Pretrained


def fit(task, draw=0, **given):
    classifier = FewShotClassifier(random_state=0, **given)
    return classifier.fit(task.train.text, task.draw("5 a class", draw), groups=task.train.group)


def fitting(task, cache):
    """Seconds of a first fit with MiniLM, of a refit with other labels, and of a SetFit fit."""
    Pretrained(MINILM).transform(["no side pays for the download or the imports"])
    with tempfile.TemporaryDirectory() as empty:
        first, again = (
            timed(fit, task, draw, pretrained=MINILM, memory=empty)[1] for draw in (1, 0)
        )
    setfit = timed(fit_setfit, MINILM, *task.labelled(task.draw("5 a class", 0)), seed=0)[1]
    return {"first fit": first, "refit": again, "SetFit": setfit}


def speeds(models, texts):
    """The best of some rounds, in each of which all models take their turn."""
    rounds = [
        {
            (name, "rows a second"): len(texts) / timed(model.predict, texts)[1],
            (name, "calls of one row"): 100
            / timed(lambda m=model: [m.predict([t]) for t in texts[:100]])[1],
        }
        for _ in range(7)
        for name, model in models.items()
    ]
    return {", ".join(key): float(best) for key, best in pd.DataFrame(rounds).max().items()}


def serving(task, cache):
    words = FrozenEstimator(TfidfVectorizer(ngram_range=(1, 2)).fit(task.train.text))
    models = {
        "TF-IDF": make_pipeline(words, regression()).fit(*task.labelled(task.draw("5 a class", 0))),
        "no model": fit(task, memory=cache),
    }
    return speeds(models, [*task.train.text, *task.test.text])


def distilling(task, cache):
    models = {
        name: fit(task, pretrained=MINILM, distill=name == "distilled", memory=cache)
        for name in ("MiniLM", "distilled")
    }
    texts = list(task.test.text)
    rates = {
        name: len(texts) / min(timed(model.predict, texts)[1] for _ in range(3))
        for name, model in models.items()
    }
    return {f"{name}, rows a second": rate for name, rate in rates.items()} | {
        "distilled, MB": len(pickle.dumps(models["distilled"])) / 1e6
    }


def growing(task, cache):
    """Ten times the unlabeled rows, with no pretrained model. Memory is numpy's and Python's."""
    y, figures = task.draw("5 a class", 0), {}
    for times in (1, 10):
        copies = range(times)
        texts = pd.concat([task.train.text + f" v{copy}" for copy in copies])
        groups = pd.concat([task.train.group + copy * 10**6 for copy in copies])
        labels = pd.concat([y.where([copy == 0] * len(y)) for copy in copies])
        tracemalloc.start()
        seconds = timed(FewShotClassifier(random_state=0).fit, texts, labels, groups=groups)[1]
        figures |= {
            f"seconds, {times}×": seconds,
            f"MB, {times}×": tracemalloc.get_traced_memory()[1] / 1e6,
        }
        tracemalloc.stop()
    return figures


COSTS = {function.__name__: function for function in (fitting, serving, distilling, growing)}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--costs", nargs="+", choices=COSTS, default=list(COSTS))
    args = arguments.parse_args(argv)
    task, results = load(data_folder(args), "sgd domain"), Results(args, "few_shot")
    warm_up()
    for name in args.costs:
        results.measure(lambda cost: COSTS[cost](task, str(args.results / "cache")), cost=name)
    print(results.frame().set_index("cost").stack().dropna().round(2).to_string())


if __name__ == "__main__":
    main()
