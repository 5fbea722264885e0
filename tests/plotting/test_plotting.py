"""The displays draw the numbers they are given, and matplotlib stays optional."""

import subprocess
import sys
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.plotting import (
    BoundCurveDisplay,
    BoundRecorder,
    EmbeddingDisplay,
    LabelCurveDisplay,
    SearchDisplay,
    TrainingCurveDisplay,
)
from sklearn_curl.theory import loss_report

matplotlib.use("Agg")

HISTORY = [
    {"epoch": epoch, "train_loss": 4 / epoch, "chance_loss": 5.0, "chance_score": 0.1}
    | {"valid_loss": loss, "valid_score": score}
    for epoch, loss, score in [(1, 4.5, 0.3), (2, 3.0, 0.6), (3, np.nan, np.nan)]
]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def curves(display):
    display.figure_.canvas.draw()
    return {line.get_label(): list(line.get_ydata()) for line in display.lines_}


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_importing_does_not_load_matplotlib():
    code = "import sys, sklearn_curl.plotting; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_missing_matplotlib_names_the_extra(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "matplotlib", None)
        with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
            TrainingCurveDisplay(history=HISTORY).plot()


def test_training_curves():
    _, ax = plt.subplots()
    display = TrainingCurveDisplay.from_estimator(SimpleNamespace(history_=HISTORY), ax=ax)
    assert display.ax_ is ax
    assert len(plt.get_fignums()) == 1
    np.testing.assert_equal(
        curves(display),
        {"Training": [4, 2, 4 / 3], "Held out": [4.5, 3, np.nan], "Chance in training": [5, 5, 5]},
    )
    np.testing.assert_equal(
        curves(display.plot(metric="score")), {"Held out": [0.3, 0.6, np.nan], "Chance": [0.1] * 3}
    )


def test_a_search_shows_the_history_of_its_best_embedder():
    X, y, groups = make_latent_classes(40, n_classes=2, random_state=0)
    pipeline = make_pipeline(ContrastiveEmbedder(2, validation_fraction=0), MeanClassifier())
    search = GridSearchCV(pipeline, {"contrastiveembedder__max_epochs": [2]}, cv=2)
    search.fit(X, y, contrastiveembedder__groups=groups)
    losses = [epoch["train_loss"] for epoch in search.best_estimator_[0].history_]
    assert curves(TrainingCurveDisplay.from_estimator(search))["Training"] == losses


def test_histories_that_lack_something():
    display = TrainingCurveDisplay(history=[{"epoch": 1, "train_loss": 2.0, "chance_loss": 3.0}])
    assert curves(display.plot()) == {"Training": [2], "Chance in training": [3]}
    with pytest.raises(ValueError, match="validation_fraction"):
        display.plot(metric="score")
    with pytest.raises(ValueError, match="'loss' or 'score'"):
        display.plot(metric="accuracy")
    with pytest.raises(ValueError, match="BoundRecorder"):
        BoundCurveDisplay(history=HISTORY).plot()
    with pytest.raises(ValueError, match="fitted ContrastiveEmbedder"):
        TrainingCurveDisplay.from_estimator(ContrastiveEmbedder())


def test_recorded_bound_is_that_of_the_encoder_and_leaves_training_alone():
    X, y, groups = make_latent_classes(150, random_state=0)
    settings = {"temperature": 0.4, "max_epochs": 3, "validation_fraction": 0, "random_state": 0}
    recorder = BoundRecorder(X[:60], y[:60], loss="hinge")
    embedder = ContrastiveEmbedder(callbacks=[recorder], **settings)
    pipeline = make_pipeline(embedder, MeanClassifier())
    pipeline.fit(X, y, contrastiveembedder__groups=groups)

    drawn = np.array(list(curves(BoundCurveDisplay.from_estimator(pipeline)).values()))
    final = loss_report(embedder.transform(X[:60]), y[:60], loss="hinge", temperature=0.4)
    assert drawn.shape == (3, 3)
    assert_allclose(
        drawn[:, -1], [final.unsupervised_loss, final.bound, final.mean_classifier_loss], atol=1e-5
    )
    assert drawn[0, 0] != drawn[0, -1]
    plain = ContrastiveEmbedder(**settings).fit(X, groups=groups)
    assert_array_equal(plain.transform(X), embedder.transform(X))
    assert len(curves(TrainingCurveDisplay.from_estimator(plain))) == 2


def test_search_curves_take_the_best_of_other_parameters():
    rows = [
        (None, 8, 0.1, 0.7),
        (16, 8, 0.1, np.nan),
        (16, 8, 0.5, 0.6),
        (2, 8, 0.1, 0.5),
        (2, 8, 0.5, 0.4),
        (2, 4, 0.1, 0.3),
        (None, 4, 0.1, 0.2),
    ]
    results = pd.DataFrame(
        {
            "params": [{"e__n_negatives": k, "e__n_components": d, "t": t} for k, d, t, _ in rows],
            "mean_test_score": [row[-1] for row in rows],
            "std_test_score": 0.01,
        }
    )
    display = SearchDisplay(cv_results=results).plot(hue="n_components")
    assert curves(display) == {"4": [0.3, 0.2], "8": [0.5, 0.6, 0.7]}
    assert list(display.lines_[0].get_xdata()) == [0, 2]
    assert texts(display.ax_.get_xticklabels()) == ["2", "16", "None"]
    assert list(curves(display.plot(x="n_components")).values()) == [[0.3, 0.7]]


def test_search_with_several_metrics():
    grid = {"n_neighbors": [1, 8, 64], "weights": ["uniform", "distance"]}
    search = GridSearchCV(
        KNeighborsClassifier(), grid, scoring=["accuracy", "f1_macro"], refit="f1_macro", cv=2
    )
    with pytest.raises(NotFittedError):
        SearchDisplay.from_estimator(search)
    search.fit(*load_iris(return_X_y=True))
    display = SearchDisplay.from_estimator(search, x="n_neighbors")
    assert_array_equal(curves(display)["distance"], search.cv_results_["mean_test_f1_macro"][1::2])
    assert display.ax_.get_xscale() == "log"
    with pytest.raises(ValueError, match="n_neighbors"):
        SearchDisplay.from_estimator(search)
    with pytest.raises(ValueError, match="f1_macro"):
        SearchDisplay.from_estimator(search, x="weights", metric="top5")


def test_label_curve_trains_on_n_rows_a_class_and_tests_on_others():
    y, seen = np.tile(["a", "b", "c"], 9), []

    class Spy(MeanClassifier):
        def fit(self, X, y):
            super().fit(X, y)
            self.rows_ = X[:, 0]
            return self

    def scorer(spy, X, y):
        seen.append((spy.rows_, X[:, 0]))
        return len(spy.rows_)

    display = LabelCurveDisplay.from_estimator(
        FunctionTransformer(lambda rows: rows - 100),
        np.arange(100, 127)[:, None],
        y,
        n_shots=[4, 1],
        classifier=Spy(),
        scoring=scorer,
        n_repeats=3,
        random_state=0,
    )
    assert_array_equal(display.line_.get_xydata(), [[1, 3], [4, 12]])
    for train, test in seen:
        assert len(set(np.bincount(train % 3, minlength=3))) == 1
        assert len(set(test) - set(train)) == len(test) == 15
    assert len({tuple(test) for _, test in seen}) == 3


def test_label_curves_share_axes():
    X, y = load_iris(return_X_y=True)
    first = LabelCurveDisplay.from_estimator(None, X, y, n_repeats=2, name="raw", random_state=0)
    perfect = LabelCurveDisplay.from_estimator(None, np.eye(3)[y], y, name="best", ax=first.ax_)
    assert_array_equal(perfect.scores, np.ones((4, 10)))
    assert texts(first.ax_.get_legend().get_texts()) == ["raw", "best"]
    assert first.ax_.get_ylabel() == "Accuracy"
    with pytest.raises(ValueError, match="Lower n_shots"):
        LabelCurveDisplay.from_estimator(None, X, y, n_shots=[50])
    with pytest.raises(ValueError, match="positive integers"):
        LabelCurveDisplay.from_estimator(None, X, y, n_shots=[0, 1])


def test_map_keeps_labels_with_their_rows_and_greys_out_rare_classes():
    y = np.repeat(np.arange(20), [2, 2, *[10] * 18])
    X = pd.DataFrame({"class": y, "row": np.arange(len(y))}, index=np.arange(len(y))[::-1])
    display = EmbeddingDisplay.from_estimator(None, X, X["class"], max_samples=180, random_state=0)
    drawn = {s.get_label(): set(s.get_offsets()[:, 0]) for s in display.scatters_}
    assert drawn == {str(c): {c} for c in range(2, 20)} | {"2 more": {0, 1}}
    assert len({tuple(s.get_facecolor()[0]) for s in display.scatters_}) == 19
    assert len(display.points) == 180


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_map_of_a_plane_keeps_its_distances(container):
    rng = np.random.RandomState(0)
    X = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 5))
    display = EmbeddingDisplay.from_estimator(FunctionTransformer(container), X, random_state=0)
    assert_allclose(pdist(display.scatters_[0].get_offsets()), pdist(X))
    assert display.ax_.get_legend() is None
    with pytest.raises(ValueError, match="n_components=2"):
        EmbeddingDisplay.from_estimator(None, X, reducer=PCA(3))


@pytest.mark.parametrize("name", ["_other", "price_$10_$20", "$5 to $9", r"$\\frac$"])
def test_the_users_text_stays_text(name):
    points = EmbeddingDisplay(points=np.eye(2), labels=[name, "z"], axis_name=name).plot()
    curve = LabelCurveDisplay(n_shots=[1], scores=[[1]], score_name=name).plot(name=name)
    results = {"params": [{"a": name, "b": name}], "mean_test_score": [1], "std_test_score": [0]}
    for display in (points, curve, SearchDisplay(cv_results=results).plot(x="a")):
        display.figure_.canvas.draw()
        assert display.ax_.get_legend().get_texts()[0].get_text() == name
        texts = display.figure_.findobj(matplotlib.text.Text)
        assert not any(text.get_parse_math() for text in texts if name in text.get_text())
