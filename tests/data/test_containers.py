"""Rows, ids and labels in the containers that users have."""

import tracemalloc
from collections import UserList
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.preprocessing import FunctionTransformer

from sklearn_curl import (
    ContrastiveEmbedder,
    FewShotClassifier,
    MeanClassifier,
    SimilarPairs,
    suggest_rows,
)
from sklearn_curl.metrics import nearest_matches, retrieval_score, top_k_score, top_k_scorer
from sklearn_curl.theory import alignment, loss_report

GROUPS, Y = np.arange(20) // 2, np.arange(20) // 10
X = np.random.default_rng(0).integers(-8, 8, size=(20, 4)).astype(np.float32)


def quick(**parameters):
    return ContrastiveEmbedder(4, max_epochs=1, validation_fraction=0, random_state=0, **parameters)


OBJECTS = {
    "tokens": [["a", "b", "c"][: 1 + i % 3] for i in range(20)],
    "tokens of one length": [["a", str(i)] for i in range(20)],
    "ragged arrays": [np.arange(2.0 + i) for i in range(20)],
    "pictures": [Image.new("RGB", (8 + i, 8), (i, 0, 0)) for i in range(20)],
    "pictures of one size": [Image.new("RGB", (8, 8), (i, 0, 0)) for i in range(20)],
}


@pytest.mark.parametrize(
    "container", [list, UserList, lambda rows: pd.Series(np.fromiter(rows, object))]
)
@pytest.mark.parametrize("kind", OBJECTS)
def test_objects_reach_a_preprocessor_as_they_are(kind, container):
    rows, seen = OBJECTS[kind], []
    numbers = FunctionTransformer(lambda given: seen.append(given) or X[: len(given)])
    quick(preprocessor=numbers).fit(container(rows), groups=GROUPS).transform(container(rows))
    assert [list(map(id, given)) for given in seen] == [list(map(id, rows))] * 2


def test_pictures_of_one_size_are_their_pixels_and_ragged_ones_are_refused():
    pictures, cnn = OBJECTS["pictures of one size"], quick(encoder_params={"widths": [2]})
    expected = cnn.fit_transform(np.stack(pictures), groups=GROUPS)
    assert_allclose(cnn.fit_transform(pictures, groups=GROUPS), expected)
    with pytest.raises(ValueError, match="differ in shape"):
        cnn.fit(OBJECTS["pictures"], groups=GROUPS)


@pytest.mark.parametrize(
    ("container", "preprocessor"),
    [
        (list, "auto"),
        (np.stack, "auto"),
        (lambda rows: pd.Series(np.fromiter(rows, object)), "auto"),
        (list, FunctionTransformer(lambda given: X[: len(given)])),
    ],
)
def test_an_embedder_knows_the_pictures_that_it_was_trained_on(container, preprocessor):
    pictures = OBJECTS["pictures of one size"]
    embedder = quick(preprocessor=preprocessor).fit(container(pictures[::2]), groups=GROUPS[:10])
    assert embedder.was_trained_on(pictures).tolist() == [True, False] * 10


@pytest.mark.parametrize(
    "container", [list, lambda p: list(map(Path, p)), lambda p: pd.DataFrame({"f": p})]
)
def test_paths_of_pictures_are_refused_with_the_right_call(container):
    paths = [f"photos/{'cat' if i < 10 else 'dog'}/{i}.JPG" for i in range(20)]
    for estimator in (quick(), FewShotClassifier(quick())):
        with pytest.raises(ValueError, match=r"paths of pictures.*Pretrained"):
            estimator.fit(container(paths), Y, groups=GROUPS)
    assert quick(preprocessor="words").fit_transform(paths, groups=GROUPS).shape == (20, 4)


@pytest.mark.parametrize(
    "rows",
    [
        pd.Series(list(X)),
        pl.Series(X.tolist()),
        torch.tensor(X).bfloat16(),
        torch.tensor(X, requires_grad=True),
        list(torch.tensor(X, requires_grad=True)),
    ],
    ids=["pandas", "polars", "bfloat16", "gradient", "list of tensors"],
)
def test_everything_takes_tensors_and_a_series_of_vectors(rows):
    y, groups = torch.tensor(Y), torch.tensor(GROUPS)
    for call in (
        lambda A: quick().fit_transform(A, groups=groups),
        lambda A: MeanClassifier().fit(A, y).predict_proba(A),
        lambda A: FewShotClassifier(quick(), random_state=0).fit(A, y, groups=groups).predict(A),
        lambda A: top_k_scorer()(MeanClassifier().fit(X, Y), A, y),
        lambda A: top_k_score(y, A, labels=range(4)),
        lambda A: retrieval_score(A, groups),
        lambda A: nearest_matches(A).cosines,
        lambda A: suggest_rows(A, 3, random_state=0),
        lambda A: loss_report(A, y).bound,
        lambda A: alignment(A, groups),
    ):
        assert_allclose(call(rows), call(X), atol=1e-4)


@pytest.mark.parametrize("container", [UserList, pl.Series, pd.Series])
def test_short_texts_are_not_padded_to_a_long_one(container):
    rows = container(["short"] * 999 + ["word " * 10_000])
    tracemalloc.start()
    SimilarPairs.from_groups(rows, np.arange(1000) // 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


@pytest.mark.parametrize("container", [lambda y: pd.Series(y, dtype="Int64"), pl.Series, list])
def test_large_labels_stay_exact(container):
    labels = container([2**60, 2**60 + 1] * 2)
    assert_array_equal(MeanClassifier().fit(X[:4], labels).classes_, [2**60, 2**60 + 1])


@pytest.mark.parametrize("other", ["caf\u00e9 ", "Caf\u00e9", "cafe\u0301"])
def test_ids_and_labels_that_look_alike_are_refused(other):
    values = ["caf\u00e9", other, "b", "b"]
    with pytest.raises(ValueError, match=r"groups has both.*only in spaces, case"):
        SimilarPairs.from_groups(X[:4], values)
    with pytest.raises(ValueError, match="y has both"):
        MeanClassifier().fit(X[:4], values)
    with pytest.raises(ValueError, match="y has both"):
        FewShotClassifier(quick()).fit(X, values * 5, groups=GROUPS)
