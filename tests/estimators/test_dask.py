"""A search on joblib's Dask back end, with a cluster that talks TCP on the loopback interface."""

import joblib
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_latent_classes

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

X, y, groups = make_latent_classes(200, n_classes=3, random_state=0)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    cluster = distributed.LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **options,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def arrivals(monkeypatch):
    """Gets an entry whenever a SimilarPairs is unpickled. The workers are in this process."""
    entries = []

    def arrive(pairs, state):
        entries.append(1)
        vars(pairs).update(state)

    monkeypatch.setattr(SimilarPairs, "__setstate__", arrive, raising=False)
    return entries


def scores(pairs, routing, n_jobs):
    embedder = ContrastiveEmbedder(
        encoder="linear", max_epochs=1, validation_fraction=0, device="cpu", random_state=0
    )
    pipeline = Pipeline([("embed", embedder), ("clf", MeanClassifier())])
    grid = {"embed__n_components": [1, 2, 3, 4, 5]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs, error_score="raise")
    with config_context(enable_metadata_routing=routing):
        search.fit(X[:60], y[:60], **{"pairs" if routing else "embed__pairs": pairs})
    return [*search.cv_results_["mean_test_score"], search.best_estimator_["clf"].means_.sum()]


@pytest.mark.parametrize("routing", [False, True])
def test_scattered_pairs_are_sent_once_to_each_worker(client, arrivals, routing):
    pairs = SimilarPairs.from_groups(X, groups)
    expected = scores(pairs, routing, n_jobs=1)
    with joblib.parallel_config(backend="dask"):
        scattered = client.scatter(pairs, broadcast=True, hash=False)
        assert_array_equal(scores(scattered, routing, n_jobs=-1), expected)
    assert 2 <= len(arrivals) <= 4  # two workers, the scheduler and the refit; not 10 fits


def test_plain_pairs_work_but_travel_with_the_tasks(client, arrivals):
    pairs = SimilarPairs.from_groups(X, groups)
    expected = scores(pairs, False, n_jobs=1)
    with joblib.parallel_config(backend="dask"):
        assert_array_equal(scores(pairs, False, n_jobs=-1), expected)
    assert len(arrivals) > 4
