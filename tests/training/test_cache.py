"""memory=: one training for each key, and never a stale or half-written entry."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from skorch.callbacks import Callback, LRScheduler
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_latent_classes
from tests.models import rows

X, y, groups = make_latent_classes(100, n_classes=3, random_state=0)


class Tally(Callback):
    """Adds a character to a file for each training, in whichever process."""

    def __init__(self, path):
        self.path = path

    def on_train_begin(self, net, **_):
        with self.path.open("a") as file:
            file.write(".")


@pytest.fixture
def embedder(tmp_path):
    def make(callbacks=(), **parameters):
        fixed = {"n_components": 4, "encoder": "linear", "max_epochs": 2, "device": "cpu"}
        fixed |= {"validation_fraction": 0, "random_state": 0, "memory": tmp_path / "cache"}
        callbacks = [Tally(tmp_path / "tally"), *callbacks]
        return ContrastiveEmbedder(callbacks=callbacks, **fixed | parameters)

    make.trainings = lambda: len((tmp_path / "tally").read_text())
    return make


@pytest.mark.parametrize("mmap_mode", [None, "r"])
def test_a_hit_equals_a_training(embedder, tmp_path, mmap_mode):
    memory = joblib.Memory(tmp_path / "other", mmap_mode=mmap_mode, verbose=0)
    first, hit, uncached = (
        embedder(memory=m).fit(X, groups=groups) for m in (memory, memory, None)
    )
    assert embedder.trainings() == 2
    assert_array_equal(hit.transform(X), uncached.transform(X))
    assert hit.history_ == first.history_


@pytest.mark.parametrize("n_jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_search_trains_each_candidate_once(embedder, n_jobs):
    pipeline = Pipeline([("embed", embedder()), ("clf", MeanClassifier())])
    search = GridSearchCV(pipeline, {"embed__n_components": [2, 3]}, cv=4, n_jobs=n_jobs)
    search.set_params(error_score="raise")
    search.fit(X, y, embed__pairs=SimilarPairs.from_groups(X, groups))
    assert embedder.trainings() == 2


def test_those_who_come_during_a_training_wait_for_it(embedder):
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: embedder().fit_transform(X, groups=groups), range(3)))
    assert embedder.trainings() == 1
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-20], lambda data: data[:900] + b"\xff" * 8 + data[908:]],
)
def test_a_damaged_entry_is_trained_again(embedder, tmp_path, damage):
    expected = embedder().fit_transform(X, groups=groups)
    (entry,) = tmp_path.rglob("*.zip")
    entry.write_bytes(damage(entry.read_bytes()))
    with pytest.warns(UserWarning, match=r"cache entry.*damaged"):
        embedder().fit(X, groups=groups)
    assert_array_equal(embedder().fit_transform(X, groups=groups), expected)
    assert embedder.trainings() == 2


def test_clearing_a_joblib_memory_clears_the_fits(embedder, tmp_path):
    memory = joblib.Memory(tmp_path / "other", verbose=0)
    for _ in range(2):
        embedder(memory=memory).fit(X, groups=groups)
        memory.clear(warn=False)
    assert embedder.trainings() == 2


def linear(weight):
    module = nn.Linear(X.shape[1], 4, bias=False)
    module.weight.data = weight * torch.eye(4, X.shape[1])
    return module


@pytest.mark.parametrize(
    "parameters",
    [
        lambda v: {"temperature": v},
        lambda v: {"random_state": v},
        lambda v: {"loss": "hinge", "loss_params": {"margin": v}},
        lambda v: {"encoder": linear(v)},
        lambda v: {"augment": lambda batch: batch * v},
        lambda v: {"preprocessor": StandardScaler(with_std=v == 1)},
        lambda v: {"callbacks": [LRScheduler("LambdaLR", lr_lambda=lambda epoch: 1 / v)]},
    ],
)
def test_equal_parameters_hit_and_others_miss(embedder, parameters):
    counts = []
    for value in (1, 1, 2):
        embedder(**parameters(value)).fit(X, groups=groups)
        counts.append(embedder.trainings())
    assert counts == [1, 1, 2]


def test_other_rows_or_groups_miss(embedder):
    nudged = X.copy()
    nudged[-1, -1] += 0.001
    for given, ids in [(X, groups), (nudged, groups), (X, np.roll(groups, 1)), (X.copy(), groups)]:
        embedder().fit(given, groups=ids)
    assert embedder.trainings() == 3


def test_a_warm_start_is_keyed_by_its_start(embedder):
    fitted = embedder(warm_start=True).fit(X, groups=groups).fit(X, groups=groups)
    assert len(fitted.history_) == 4


NOTEBOOK_CELLS = {
    "method": """
class Net(nn.Module):
    def __init__(self): super().__init__()
    def forward(self, x): return self.scale(x)
    def scale(self, x): return x * VALUE
result = Net()""",
    "base class": """
class Base:
    def __call__(self, x): return x * VALUE
class Augment(Base): pass
result = Augment()""",
    "transformer": """
from sklearn.base import BaseEstimator, TransformerMixin
class Scale(TransformerMixin, BaseEstimator):
    def transform(self, X): return X * VALUE
    def get_feature_names_out(self, names): return names
result = Scale()""",
    "helper": """
def helper(x): return helper(x[0]) if x.ndim > 2 else x * VALUE
result = lambda x: helper(x)""",
    "global array": "mask = np.full(3, VALUE)\nresult = lambda x: [row * mask for row in x]",
    "global object": "import argparse\nc = argparse.Namespace(v=VALUE)\nresult = lambda x: c.v",
    "global dict": "config = {'scale': [VALUE]}\nresult = lambda x: config['scale'][0]",
    "class attribute": "class Config: scale = VALUE\nresult = lambda x: Config.scale",
    "property": "class A:\n    @property\n    def v(self): return VALUE\nresult = A()",
    "bound method": "class A:\n    def f(self): return VALUE\nresult = A().f",
    "decorated": "import functools\n@functools.cache\ndef f(): return VALUE\nresult = lambda: f()",
    "keyword default": "def result(x, *, scale=VALUE): return x * scale",
    "recurrent module": "result = nn.GRU(2, 2)\nfor p in result.parameters(): p.data.fill_(VALUE)",
}


class Holder(Callback):
    """Makes any object a part of the parameters."""

    def __init__(self, held):
        self.held = held


@pytest.mark.parametrize("cell", NOTEBOOK_CELLS)
def test_edited_code_is_trained_again(embedder, cell):
    counts = []
    for value in "223":
        namespace = {"__name__": "__main__", "nn": nn, "np": np}
        exec(NOTEBOOK_CELLS[cell].replace("VALUE", value), namespace)
        holding = embedder([Holder(namespace["result"])], max_epochs=1, preprocessor=None)
        holding.fit(X[:8], groups=np.arange(8) // 2)
        counts.append(embedder.trainings())
    assert counts == [1, 1, 2]


STREAM = (row for row in X)


@pytest.mark.parametrize(
    "augment",
    [
        lambda batch: STREAM and batch,
        lambda batch: rows and batch,
    ],
    ids=["a generator", "the user's module"],
)
def test_what_cannot_be_keyed_is_not_cached(embedder, tmp_path, augment):
    for _ in range(2):
        with pytest.warns(UserWarning, match="No cache or checkpoint is used"):
            embedder(augment=augment, checkpoint=tmp_path).fit(X, groups=groups)
    assert embedder.trainings() == 2


@pytest.mark.parametrize("load", [np.load, lambda path: joblib.load(path.with_suffix(".joblib"))])
def test_a_preprocessor_is_known_by_what_it_returns(embedder, tmp_path, load):
    path = tmp_path / "columns.npy"
    preprocessor = FunctionTransformer(lambda rows: rows[:, load(path)])
    for columns in ([0, 1, 2, 3], [0, 1, 2, 3], [4, 5, 6, 7]):
        np.save(path, columns)
        joblib.dump(columns, path.with_suffix(".joblib"))
        Z = embedder(preprocessor=preprocessor).fit_transform(X, groups=groups)
    assert embedder.trainings() == 2
    assert_array_equal(Z, embedder(memory=None).fit_transform(X[:, 4:8], groups=groups))


def test_a_hit_warns_of_the_data_as_the_first_fit_did(embedder):
    table = pd.DataFrame({"size": ["oops", *X[1:, 0].round(2).astype(str)], "other": X[:, 1]})
    for _ in range(2):
        with pytest.warns(UserWarning, match="cells that are not a number"):
            embedder().fit(table, groups=groups)
    assert embedder.trainings() == 1


def test_a_file_system_with_no_locks_only_loses_the_cache(embedder, monkeypatch):
    def refuse(*args, **kwargs):
        raise NotImplementedError("FileSystem does not appear to support flock")

    monkeypatch.setattr("filelock.FileLock.acquire", refuse)
    with pytest.warns(UserWarning, match=r"without its memory.*flock"):
        Z = embedder().fit_transform(X, groups=groups)
    assert_array_equal(Z, embedder(memory=None).fit_transform(X, groups=groups))
