"""The embedder in pipelines and searches, with metadata routing off and on."""

import time
import uuid

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from sklearn import config_context
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from skorch.callbacks import Callback

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, NoSimilarityWarning, SimilarPairs
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.metrics import avg_k_scorer, top_k_scorer

X, y, groups = make_latent_classes(150, n_classes=6, n_features=12, n_nuisance=6, random_state=0)
few = np.concatenate([np.flatnonzero(y == c)[:10] for c in range(6)])
rng = np.random.default_rng(0)
TEXTS = [" ".join(f"w{c}x{i}" for i in rng.integers(8, size=4)) + " the end" for c in y]


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def prefix(request):
    """What a fit parameter of the step "embed" starts with."""
    with config_context(enable_metadata_routing=request.param):
        yield "" if request.param else "embed__"


def quick(**parameters):
    settings = {"n_components": 8, "max_epochs": 2, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(**{**settings, **parameters})


def pipeline(embedder, *earlier, **options):
    return Pipeline([*earlier, ("embed", embedder), ("clf", MeanClassifier())], **options)


class LeavesAFile(Callback):
    """Counts trainings across processes."""

    def __init__(self, folder, seconds):
        self.folder, self.seconds = folder, seconds

    def on_train_begin(self, net, **_):
        (self.folder / uuid.uuid4().hex).touch()
        time.sleep(self.seconds)


def search_example(folder, prefix, memory, n_jobs=1, seconds=0):
    """Return the number of trainings, and the scores."""
    folder.mkdir()
    search = GridSearchCV(
        pipeline(quick(memory=memory, callbacks=[LeavesAFile(folder, seconds)])),
        {"embed__n_negatives": [1, 8, 64], "embed__n_components": [4, 8]},
        scoring={"avg2": avg_k_scorer(2), "top5": top_k_scorer(5)},
        refit="avg2",
        n_jobs=n_jobs,
        error_score="raise",
    )
    search.fit(X[few], y[few], **{f"{prefix}pairs": SimilarPairs(X[::2], X[1::2])})
    scores = [search.cv_results_[f"mean_test_{name}"].tolist() for name in ("avg2", "top5")]
    return len(list(folder.iterdir())), scores


@pytest.fixture(scope="module")
def uncached(tmp_path_factory):
    with config_context(enable_metadata_routing=False):
        return search_example(tmp_path_factory.mktemp("uncached") / "log", "embed__", None)


def test_a_search_trains_once_for_each_candidate(tmp_path, prefix, uncached):
    assert uncached[0] == 31
    assert len(set(uncached[1][0])) > 1
    assert search_example(tmp_path / "log", prefix, tmp_path / "cache") == (6, uncached[1])


@pytest.mark.slow
def test_parallel_folds_wait_for_one_long_training(tmp_path, uncached):
    result = search_example(tmp_path / "log", "embed__", tmp_path / "cache", n_jobs=2, seconds=1.1)
    assert result == (6, uncached[1])


@pytest.mark.slow
def test_a_fit_keeps_the_thread_limit_of_its_worker():
    def threads_in_steps(embedder):
        seen = set()

        def note(batch):
            seen.add(torch.get_num_threads())
            return batch

        embedder.set_params(augment=note).fit(X, groups=groups)
        return seen

    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(threads_in_steps)(quick())]) == [{1}]


def test_raw_texts_with_thread_ids_and_few_labels(prefix):
    pairs = SimilarPairs.from_groups(TEXTS, groups)
    pipe = pipeline(quick()).fit([TEXTS[i] for i in few], y[few], **{f"{prefix}pairs": pairs})
    assert pipe.score(TEXTS, y) > 0.9


def test_groups_follow_their_rows_into_each_fold(prefix):
    pipe = pipeline(quick(similarity="given"), ("tfidf", TfidfVectorizer()))
    splitter = {"groups": groups} if prefix else {}
    parameters = {f"{prefix}groups": groups}
    scores = cross_val_score(pipe, TEXTS, y, cv=GroupKFold(2), params=parameters, **splitter)
    assert scores.min() > 0.9


def test_on_its_own_with_defaults():
    Z = ContrastiveEmbedder(random_state=0).fit(TEXTS, groups=groups).transform(TEXTS)
    assert MeanClassifier().fit(Z[few], y[few]).score(Z, y) > 0.9
    Z = ContrastiveEmbedder(random_state=0).fit(SimilarPairs(X[::2], X[1::2])).transform(X)
    raw, learned = (MeanClassifier().fit(A[few], y[few]).score(A, y) for A in (X, Z))
    assert learned > raw


def test_groups_that_reach_only_the_splitter_give_a_warning():
    search = GridSearchCV(pipeline(quick()), {}, cv=GroupKFold(2))
    with pytest.warns(NoSimilarityWarning, match=r"(?s)embed__groups=.*routing on"):
        search.fit(X, y, groups=groups)


def test_similarity_ids_can_differ_from_fold_ids():
    with config_context(enable_metadata_routing=True):
        pipe = pipeline(quick().set_fit_request(groups="thread"))
        search = GridSearchCV(pipe, {}, cv=GroupKFold(2))
        search.fit(X, y, groups=groups % 2, thread=groups)
    expected = quick().fit(X, groups=groups).transform(X)
    np.testing.assert_array_equal(search.best_estimator_["embed"].transform(X), expected)


def test_a_search_over_the_bare_embedder_scores_held_out_groups():
    grid, folds = {"temperature": [0.1, 0.5]}, GroupKFold(2)
    off = GridSearchCV(quick(similarity="y"), grid, cv=folds).fit(X, groups, groups=groups)
    with config_context(enable_metadata_routing=True):
        on = GridSearchCV(quick(), grid, cv=folds).fit(X, groups=groups)
    np.testing.assert_array_equal(*(s.cv_results_["mean_test_score"] for s in (off, on)))


def test_transform_input_sends_a_tuple_of_pairs_through_earlier_steps():
    with config_context(enable_metadata_routing=True):
        pipe = pipeline(quick(), ("scale", StandardScaler()), transform_input=["pairs"])
        pipe.fit(X, y, pairs=(X[::2], X[1::2]))
    scaled = StandardScaler().fit_transform(X)
    expected = quick().fit(SimilarPairs(scaled[::2], scaled[1::2])).transform(scaled)
    np.testing.assert_array_equal(pipe[:-1].transform(X), expected)


def test_pairs_that_missed_an_earlier_step_are_noticed():
    texts = SimilarPairs.from_groups(TEXTS, groups)
    with pytest.raises(ValueError, match="preprocessor="):
        pipeline(quick(), ("tfidf", TfidfVectorizer())).fit(TEXTS, y, embed__pairs=texts)
    with pytest.raises(ValueError, match=r"3 columns.*preprocessor="):
        quick().fit(X[:, :3], pairs=(X[::2], X[1::2]))
    scaled = pipeline(quick(), ("scale", StandardScaler()))
    with pytest.raises(ValueError, match=r"differ in scale.*preprocessor="):
        scaled.fit(10 * X, y, embed__pairs=(10 * X[::2], 10 * X[1::2]))


def test_a_search_goes_on_after_a_diverged_fit():
    pipe = pipeline(quick(normalize=False, encoder="mlp"))
    search = GridSearchCV(pipe, {"embed__learning_rate": [1e12, 0.01]}, cv=2)
    with pytest.warns(Warning, match="diverged|non-finite"):
        search.fit(X, y, embed__groups=groups)
    assert search.best_params_ == {"embed__learning_rate": 0.01}


def test_set_output_names_the_columns_and_keeps_the_index():
    frame = pd.DataFrame(X, index=rng.permutation(len(X))).add_prefix("x")
    embedder = quick(n_components=2).set_output(transform="pandas")
    Z = embedder.fit_transform(frame, groups=groups)
    assert Z.index.equals(frame.index)
    assert list(Z.columns) == ["contrastiveembedder0", "contrastiveembedder1"]
    assert list(embedder.feature_names_in_) == list(frame.columns)
    as_polars = embedder.set_output(transform="polars").transform(frame)
    assert isinstance(as_polars, pl.DataFrame)
    np.testing.assert_array_equal(as_polars, Z)
    with config_context(transform_output="pandas"):
        assert isinstance(quick().fit_transform(TEXTS, groups=groups), pd.DataFrame)
