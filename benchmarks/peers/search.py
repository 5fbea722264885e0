"""Equal searches: each side trains as many configurations, and is scored at as many lengths."""

import importlib
import time
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from sklearn.preprocessing import normalize

from ..common import timed
from ..tasks import Task, mean_scores

OURS = "sklearn_curl"
MODULES = {
    OURS: "ours",
    "pytorch-metric-learning": "supcon",
    "sentence-transformers": "static_embedding",
    "CEBRA": "cebra_model",
    "NCA": "nca",
}


@dataclass
class SearchTask(Task):
    """A task whose ``X_test`` holds validation rows, which decide, and test rows, which do not."""

    is_validation: np.ndarray
    n_shots: int | None = None

    def scores(self, transform):
        """The mean classifier's TOP-1, on embeddings that are scaled to unit length."""
        Z, Z_held = (normalize(transform(X)) for X in (self.X_train, self.X_test))

        def accuracy(rows):
            parts = Z, self.y_train, Z_held[rows], self.y_test[rows]
            return mean_scores(*parts, ["TOP-1"], n_shots=self.n_shots).popitem()[1]

        return {"validation": accuracy(self.is_validation), "test": accuracy(~self.is_validation)}

    def through(self, transformer):
        """Return the task as the transformer's features, and the seconds for the training rows."""
        X, seconds = timed(transformer.fit_transform, self.X)
        return replace(self, X=X, X_train=X, X_test=transformer.transform(self.X_test)), seconds


class Watch:
    """A clock for training, which stands still while an embedding is scored."""

    def __init__(self, task, preprocessing, device):
        self.task, self.preprocessing, self.device = task, preprocessing, device
        self.points = []
        self.restart()

    def restart(self):
        self._start = self._now()

    def count_as_preprocessing(self, seconds):
        """Move time that has just passed from training to preprocessing."""
        self._start += seconds
        self.preprocessing += seconds

    def record(self, length, transform):
        seconds = self._now() - self._start
        times = {"training": seconds, "total": seconds + self.preprocessing}
        self.points.append({"length": length, **times, **self.task.scores(transform)})
        self._start = self._now() - seconds

    def _now(self):
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


def installed(sides):
    """The module of each side that can be imported."""
    modules = {}
    for side in sides:
        try:
            modules[side] = importlib.import_module(f".{MODULES[side]}", __package__)
        except ModuleNotFoundError as error:
            print(f"Skipping {side}: {error}.")
    return modules


def search(results, searches, load, features, *, seeds=(0,), warm_up=None, device="cpu"):
    """Measure each side's configurations, and list a point for each length and seed.

    ``searches`` maps a side to its lengths and its configurations. ``load(seed)`` gives the task,
    ``features(task)`` its shared preprocessing, and ``warm_up`` a small task of the same kind.
    """
    if len({tuple(map(len, grid)) for grid in searches.values()}) > 1:
        raise ValueError("Give each side the same number of lengths and of configurations.")
    modules, points = installed(searches), []

    @cache
    def prepared(prepare, seed):
        return prepare(load(seed))

    @cache
    def warmed(side):
        """The side's ``prepare``, after a run that pays for its lazy imports and first calls."""
        prepare = getattr(modules[side], "prepare", features)
        lengths, (settings, *_) = searches[side]
        task, _ = prepare(warm_up or load(seeds[0]))
        modules[side].train(task, settings, lengths[:1], Watch(task, 0, device))
        return prepare

    def run(side, settings, lengths, seed):
        task, seconds = prepared(warmed(side), seed)
        torch.manual_seed(seed)
        watch = Watch(task, seconds, device)
        modules[side].train(task, settings, lengths, watch)
        return {"points": watch.points}

    def untrained(side, seed):
        task, seconds = prepared(features, seed)
        point = {"length": 0, "training": 0.0, "total": seconds, **task.scores(lambda X: X)}
        return {"settings": {}, "points": [point]}

    for seed in seeds:
        rows = [results.measure(untrained, side="no embedding", seed=seed)]
        for side in modules:
            lengths, configurations = searches[side]
            key = {"side": side, "lengths": lengths, "seed": seed}
            rows += [results.measure(run, **key, settings=settings) for settings in configurations]
        for row in rows:
            settings = " ".join(f"{name}={value}" for name, value in row["settings"].items())
            points += [{"side": row["side"], "settings": settings, **p} for p in row["points"]]
    return points
