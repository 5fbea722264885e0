"""augment="auto" mirrors pictures only where that erases nothing that the groups share."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_groups

GROUPS = np.arange(600) // 3
ARROW, SLASH = np.tri(8), np.eye(8)
TENT = ARROW * ARROW[:, ::-1]


def pictures_of(*shapes):
    """Each group has one of the shapes, anywhere on noise."""
    rng = np.random.default_rng(0)
    pictures = rng.integers(90, size=(len(GROUPS), 16, 16)).astype(float)
    for picture, group in zip(pictures, GROUPS, strict=True):
        top, left = rng.integers(1, 8, size=2)
        picture[top : top + 8, left : left + 8] += 150 * shapes[group % len(shapes)]
    return pictures


def embedder(**parameters):
    fixed = {"encoder": "cnn", "encoder_params": {"widths": [8, 16]}, "max_epochs": 0}
    return ContrastiveEmbedder(8, validation_fraction=0, random_state=0, **fixed | parameters)


def augment_for(pictures, groups=GROUPS, **parameters):
    return embedder(**parameters).fit(pictures, groups=groups).best_params_["augment"]


def test_left_is_told_from_right():
    pictures, y = pictures_of(ARROW, ARROW[:, ::-1]), GROUPS % 2
    Z = embedder(max_epochs=6).fit(pictures[:450], groups=GROUPS[:450]).transform(pictures[450:])
    assert MeanClassifier().fit(Z[:20], y[450:470]).score(Z[20:], y[470:]) > 0.9


def test_no_mirror_where_some_classes_have_a_side():
    assert augment_for(pictures_of(SLASH, SLASH[:, ::-1], TENT, TENT[::-1])) is None
    digits = load_digits()
    assert augment_for(digits.images, make_groups(digits.target, 2, random_state=0)) is None


@pytest.mark.parametrize(("n_rows", "expected"), [(600, 0.0), (30, None)])
def test_a_mirror_once_enough_groups_show_that_sides_do_not_matter(n_rows, expected):
    assert augment_for(pictures_of(TENT, TENT[::-1])[:n_rows], GROUPS[:n_rows]) == expected


def test_a_number_always_mirrors():
    assert augment_for(pictures_of(ARROW, ARROW[:, ::-1]), augment=0.0) == 0.0
