"""Saved estimators are plain, small, and go on loading."""

import io
import json
import pickle
import re
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import config_context
from sklearn.decomposition import PCA
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.encoders import MLPEncoder
from tests.models.generate import encoders, fit
from tests.models.generate_composed import COMPOSED
from tests.models.generate_fits import cases, fitted_attributes
from tests.models.generate_pretrained import FITS
from tests.models.rows import FOLDER, GROUPS, check_index, inputs, output

FORMAT = MeanClassifier().__getstate__()["format"]
INPUTS = inputs()
X, y, groups = make_latent_classes(200, nuisance_spread=1.0, random_state=0)


@cache
def fitted(name):
    if name == "tuned":
        tuned = ContrastiveEmbedder(4, encoder="linear", max_epochs=3, random_state=0)
        return tuned.fit(X, groups=groups)
    return fit(name, INPUTS[name])


def small(**parameters):
    fixed = {"max_epochs": 1, "validation_fraction": 0, "device": "cpu", "random_state": 0}
    return ContrastiveEmbedder(4, **fixed | parameters)


def reloaded(estimator):
    return pickle.loads(pickle.dumps(estimator))


def classes_of(estimator):
    parts = [getattr(estimator, "embedder", None) or estimator, estimator]
    return sorted({f"sklearn_curl.{type(part).__name__}" for part in parts})


def names_in(data):
    """The classes and functions that loading this pickle imports."""
    names = set()

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    Listing(io.BytesIO(data)).load()
    return names


def files_of(names):
    """The saved files with these names. A format has those of the models that it could hold."""
    paths = [path for path in sorted(FOLDER.glob("format-*/*.pickle")) if path.stem in names]
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}-{p.stem}")


def test_each_format_has_files_and_each_file_a_test():
    names = {*INPUTS, *cases(), *encoders(), *FITS, *COMPOSED, "index"}
    assert {path.stem for path in FOLDER.glob("format-*/*.pickle")} == names
    assert {path.stem for path in FOLDER.glob(f"format-{FORMAT}/*.pickle")} == names


@files_of(["index"])
def test_a_saved_index_goes_on_serving(path):
    check_index(path)


@files_of(INPUTS)
def test_files_of_every_format_give_their_outputs(path):
    name = path.stem
    estimator = pickle.loads(path.read_bytes())
    assert_allclose(output(estimator, INPUTS[name]), np.load(path.with_suffix(".npy")), atol=1e-5)
    if isinstance(estimator, ContrastiveEmbedder):
        n_epochs = len(estimator.history_)
        assert len(estimator.partial_fit(INPUTS[name], groups=GROUPS).history_) == n_epochs + 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@files_of(cases())
def test_files_of_every_format_keep_their_attributes_and_train_on(path):
    name = path.stem
    rows, ids, _ = cases()[name]
    embedder, saved = pickle.loads(path.read_bytes()), np.load(path.with_suffix(".npy"))
    assert_allclose(embedder.transform(rows), saved, atol=1e-5)
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_equal({key: fitted_attributes(embedder)[key] for key in expected}, expected)
    assert bool(embedder.trials_) == (name in {"tuned", "sketched_table"})

    embedder.set_params(warm_start=True, validation_fraction=0, learning_rate=1e-3)
    embedder.fit(rows, groups=ids)
    assert len(embedder.history_) == len(expected["history_"]) + 2
    assert 0 < np.abs(embedder.transform(rows) - saved).mean() < 0.05


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@files_of(COMPOSED)
def test_files_that_hold_the_users_estimators_give_their_outputs(path):
    estimator, rows = pickle.loads(path.read_bytes()), INPUTS[COMPOSED[path.stem][0]]
    assert_allclose(output(estimator, rows), np.load(path.with_suffix(".npy")), atol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Much of a text")
@files_of(FITS)
def test_files_that_refer_to_a_pretrained_model_give_their_outputs(path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    estimator = pickle.loads(path.read_bytes())
    assert_allclose(output(estimator, INPUTS["text"]), np.load(path.with_suffix(".npy")), atol=1e-4)


@files_of(encoders())
def test_encoders_passed_as_instances_go_on_loading(path):
    name = path.stem
    new, batch = encoders()[name]
    old = pickle.loads(path.read_bytes())
    assert_allclose(old(batch).detach(), np.load(path.with_suffix(".npy")), atol=1e-5)
    assert not [n for n in names_in(pickle.dumps(new)) if "sklearn_curl" in n and "._" in n]


@pytest.mark.parametrize("name", [*INPUTS, "tuned"])
def test_a_pickle_names_only_the_estimator_and_numpy(name):
    estimator = fitted(name)
    others = {n for n in names_in(pickle.dumps(estimator)) if not n.startswith("numpy.")}
    assert others == set(classes_of(estimator))


@pytest.mark.parametrize("name", INPUTS)
def test_joblib_memmap_and_skops_round_trips(name, tmp_path):
    skops = pytest.importorskip("skops.io")
    estimator, expected = fitted(name), output(fitted(name), INPUTS[name])
    joblib.dump(estimator, tmp_path / "model")
    data = skops.dumps(estimator)
    trusted = classes_of(estimator)
    assert skops.get_untrusted_types(data=data) == trusted
    for loaded in joblib.load(tmp_path / "model", mmap_mode="r"), skops.loads(data, trusted):
        assert_array_equal(output(loaded, INPUTS[name]), expected)
        assert repr(loaded) == repr(estimator) or estimator.distill  # its teacher is not saved
        if name == "streamed":
            loaded.partial_fit(INPUTS[name], groups=GROUPS)


def test_fitted_attributes_survive_and_are_stored_once():
    estimator = fitted("tuned")
    public = [
        {k: v for k, v in vars(e).items() if k[0] != "_"} for e in (estimator, reloaded(estimator))
    ]
    assert estimator.trials_
    assert_equal(*public)
    assert not {"history_", "trials_"} & estimator.__getstate__()["other"].keys()


def test_the_size_does_not_grow_with_the_rows():
    few, many = (pickle.dumps(small().fit(X[:n], groups=groups[:n])) for n in (40, 400))
    assert abs(len(many) - len(few)) < X[0].nbytes
    assert b"failed" not in pickle.dumps(fitted("words"))


def test_the_optimiser_is_saved_only_if_training_may_go_on():
    plain = small(encoder="mlp").fit(X, groups=groups)
    weights = sum(4 * parameter.numel() for parameter in plain.encoder_.parameters())
    warm = small(encoder="mlp", warm_start=True).fit(X, groups=groups)
    streamed = small(encoder="mlp").partial_fit(X, groups=groups)
    assert [round(len(pickle.dumps(e)) / weights) for e in (plain, warm, streamed)] == [1, 3, 3]


@pytest.mark.parametrize("name", ["dense", "classifier"])
def test_a_newer_format_says_to_upgrade(name, monkeypatch):
    estimator = fitted(name)
    newer = estimator.__getstate__() | {"format": FORMAT + 1}
    with monkeypatch.context() as patch:
        patch.setattr(type(estimator), "__getstate__", lambda _: newer)
        data = pickle.dumps(estimator)
    with pytest.raises(ValueError, match=f"in format {FORMAT + 1}.*Upgrade"):
        pickle.loads(data)


def test_a_parameter_that_a_file_lacks_gets_its_default():
    older = small(verbose=1)
    del older.verbose
    assert reloaded(older).get_params()["verbose"] == 0


def test_a_file_outlives_a_change_of_an_encoders_defaults(monkeypatch):
    estimator = small(encoder="mlp").fit(X, groups=groups)
    data = pickle.dumps(estimator)
    monkeypatch.setitem(MLPEncoder.__init__.__kwdefaults__, "widths", (3, 3))
    assert_array_equal(pickle.loads(data).transform(X), estimator.transform(X))


def test_requests_and_the_output_container_survive():
    with config_context(enable_metadata_routing=True):
        embedder = small().set_fit_request(groups="thread", pairs=False)
        classifier = MeanClassifier().set_score_request(sample_weight="w")
    embedder.set_output(transform="pandas").fit(X, groups=groups)
    assert not [name for name in names_in(pickle.dumps(embedder)) if name.startswith("sklearn.")]
    loaded = reloaded(embedder)
    assert loaded.get_metadata_routing().fit.requests == {"groups": "thread", "pairs": False}
    assert reloaded(classifier).get_metadata_routing().score.requests == {"sample_weight": "w"}
    pd.testing.assert_frame_equal(loaded.transform(X), embedder.transform(X))


def test_own_objects_are_pickled_as_they_are():
    estimator = small(encoder=nn.Linear(5, 4), preprocessor=PCA(5)).fit(X, groups=groups)
    assert_array_equal(reloaded(estimator).transform(X), estimator.transform(X))


@pytest.mark.parametrize("device", ["cuda", "cuda:63", torch.device("cuda:63")], ids=repr)
def test_a_model_of_an_absent_gpu_predicts_on_the_cpu(device):
    estimator = small().fit(X, groups=groups)
    expected, score = estimator.transform(X), estimator.score(X, groups=groups)
    loaded = reloaded(estimator.set_params(device=device))
    assert_allclose(loaded.transform(X), expected, atol=1e-4)
    assert loaded.score(X, groups=groups) == pytest.approx(score, abs=0.01)


def test_loading_leaves_the_global_generator_alone():
    data, before = pickle.dumps(fitted("gru")), torch.get_rng_state()
    pickle.loads(data)
    assert torch.equal(torch.get_rng_state(), before)


class Narrowed(ContrastiveEmbedder):
    """A user's subclass, whose signature cannot list the parameters of later releases."""

    def __init__(self, width=3):
        super().__init__(width, max_epochs=1, validation_fraction=0)
        self.width = width


def test_a_subclass_and_the_users_own_attributes_survive():
    estimator = Narrowed(5).fit(X, groups=groups)
    estimator.note = {"type": "mine"}
    del estimator.weight_bits
    loaded = reloaded(estimator)
    assert (loaded.note, loaded.width, loaded.weight_bits) == ({"type": "mine"}, 5, "auto")
    assert_array_equal(loaded.transform(X), estimator.transform(X))


def keys_in(record):
    """The keys of each type of record."""
    if isinstance(record, dict):
        if isinstance(record.get("type"), str):
            yield record["type"], frozenset(record) - {"type"}
        for part in record.values():
            yield from keys_in(part)


def test_the_page_on_the_format_has_every_saved_key():
    page = (FOLDER.parents[1] / "docs/format.rst").read_text()
    entries = dict(re.findall(r"^``(\w+)``.*\n((?:   .*\n|\n)+)", page, flags=re.MULTILINE))
    records = {record for name in INPUTS for record in keys_in(fitted(name).__getstate__())}
    assert len(records) > 10
    for kind, keys in records:
        assert keys <= set(re.findall(r"``(\w+)``", entries[kind])), kind


@files_of(["few_shot_warm"])
def test_a_saved_classifier_starts_warm_with_its_twins(path, monkeypatch):
    clf = pickle.loads(path.read_bytes())
    held, labels = clf.held_out_, np.full(48, None)
    labels[held.rows] = held.labels
    monkeypatch.setattr(ContrastiveEmbedder, "fit", None)
    clf.fit(INPUTS["few_shot_warm"], labels, groups=GROUPS)
    assert np.isfinite(clf.held_out_.probabilities).all()


@pytest.mark.parametrize("number", [2, 3])
def test_a_classifier_of_an_older_release_does_not_start_warm(number):
    """Its embedder may not know the rows that it saw, so the report could not avoid them."""
    clf = pickle.loads((FOLDER / f"format-{number}" / "few_shot_text.pickle").read_bytes())
    old, y = clf.embedders_["input"], np.array(["a", "b", "c"])[GROUPS % 3]
    clf.set_params(warm_start=True).fit(INPUTS["few_shot_text"], y, groups=GROUPS)
    assert clf.embedders_["input"] is not old


@files_of(["few_shot_text", "few_shot_several"])
def test_a_saved_classifier_has_a_held_out_prediction_for_each_label(path):
    held = pickle.loads(path.read_bytes()).held_out_
    assert held.predictions.shape == held.labels.shape
    assert held.predictions.dtype == held.labels.dtype
