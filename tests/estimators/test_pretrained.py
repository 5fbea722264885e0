"""Pretrained, against the libraries' own calls: on tiny local models, and on the real ones."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, Pretrained
from tests.hub import on_the_hub, write_tiny_bert

pytestmark = pytest.mark.slow

TEXTS = ["my card is lost", "top up failed", "my card is lost", "", "lost card"]
COLOURS = [(200, 20, 20), (20, 200, 20), (20, 20, 200)]
PICTURES = [
    Image.new("RGB", (20 + i, 40 - i), tuple(c + i for c in COLOURS[i // 2 % 3])) for i in range(24)
]
LABELS = np.arange(24) // 2 % 3


@pytest.fixture(scope="module")
def text_folder(tmp_path_factory):
    return write_tiny_bert(tmp_path_factory.mktemp("text"), TEXTS)


@pytest.fixture(scope="module")
def image_folder(tmp_path_factory):
    from transformers import BitImageProcessorPil, Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("image")
    BitImageProcessorPil(size={"shortest_edge": 28}, crop_size=28).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_attention_heads": 1, "num_hidden_layers": 1}
    Dinov2Model(Dinov2Config(image_size=28, **sizes)).save_pretrained(folder)
    return folder


@pytest.fixture(params=["local", "sentence-transformers/all-MiniLM-L6-v2"])
def text_model(request, text_folder):
    return str(text_folder) if request.param == "local" else on_the_hub(request.param)


@pytest.fixture(params=["local", "facebook/dinov2-small"])
def image_model(request, image_folder):
    return str(image_folder) if request.param == "local" else on_the_hub(request.param)


def test_text_is_what_encode_gives_and_the_file_holds_no_weights(text_model):
    from sentence_transformers import SentenceTransformer

    frozen = Pretrained(text_model).fit()
    expected = SentenceTransformer(text_model, device="cpu").encode(TEXTS)
    for rows in (TEXTS, pd.Series(TEXTS).replace("", None), pd.DataFrame({"text": TEXTS})):
        assert_allclose(frozen.transform(rows), expected, atol=1e-5)
    assert len(frozen.get_feature_names_out()) == expected.shape[1]
    saved = pickle.dumps(frozen)
    assert len(frozen.revision_) == 40
    assert len(saved) < 1000
    assert_array_equal(pickle.loads(saved).transform(TEXTS), frozen.transform(TEXTS))


def test_pictures_in_any_form_give_the_models_pooled_output(image_model, tmp_path):
    from transformers import AutoImageProcessor, AutoModel

    rng = np.random.default_rng(0)
    arrays = [rng.integers(256, size=(30 + 9 * i, 40, 3), dtype=np.uint8) for i in range(2)]
    pictures, paths = list(map(Image.fromarray, arrays)), [tmp_path / "a.png", tmp_path / "b.png"]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path)
    inputs = AutoImageProcessor.from_pretrained(image_model)(pictures, return_tensors="pt")
    expected = AutoModel.from_pretrained(image_model)(**inputs).pooler_output.detach()
    channels_first = [torch.tensor(array).permute(2, 0, 1) / 255 for array in arrays]
    for rows in (pictures, arrays, paths, list(map(str, paths)), channels_first):
        assert_allclose(Pretrained(image_model).transform(rows), expected, atol=1e-3)


def test_a_photo_is_turned_upright(image_folder, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(30, 50, 3), dtype=np.uint8)
    tags = Image.Exif()
    tags[0x0112] = 6  # a phone that was held upright
    Image.fromarray(np.rot90(pixels)).save(tmp_path / "turned.png", exif=tags)
    frozen = Pretrained(image_folder)
    assert_allclose(frozen.transform([tmp_path / "turned.png"]), frozen.transform([pixels]))


def test_each_distinct_row_is_encoded_once(text_folder, monkeypatch):
    from sentence_transformers import SentenceTransformer

    seen, encode = [], SentenceTransformer.encode
    spy = lambda self, rows, **more: seen.extend(rows) or encode(self, rows, **more)  # noqa: E731
    monkeypatch.setattr(SentenceTransformer, "encode", spy)
    Pretrained(text_folder).transform(3 * TEXTS)
    assert sorted(seen) == sorted(set(TEXTS))


def test_pictures_of_any_size_through_both_estimators(image_folder, tmp_path):
    paths = [str(tmp_path / f"{'cat' if i % 2 else 'dog'}_{i}.png") for i in range(24)]
    for picture, path in zip(PICTURES, paths, strict=True):
        picture.save(path)
    groups, few = np.arange(24) // 2, np.where(np.arange(24) < 12, LABELS, np.nan)
    embedder = ContrastiveEmbedder(4, max_epochs=1, validation_fraction=0, random_state=0)
    through = clone(embedder).set_params(preprocessor=Pretrained(image_folder))
    Z = through.fit_transform(PICTURES, groups=groups)
    assert_allclose(through.fit_transform(paths, groups=groups), Z, atol=1e-5)
    for rows in (PICTURES, paths):
        clf = FewShotClassifier(embedder, pretrained=image_folder).fit(rows, few, groups=groups)
        assert all("pretrained" in entry["name"] for entry in clf.report_[:-1])
        assert pickle.loads(pickle.dumps(clf)).score(rows, LABELS) == 1


def test_the_wrong_kind_of_rows_is_named(text_folder, image_folder):
    for folder, rows, words in [
        (text_folder, ["a.jpg", "b.png"], "paths of pictures"),
        (text_folder, PICTURES, "reads a list of texts"),
        (image_folder, np.ones((2, 5)), "reads pictures"),
        (image_folder, -np.ones((2, 9, 9, 3)), "from 0 to 255"),
    ]:
        with pytest.raises(ValueError, match=words):
            Pretrained(folder).transform(rows)
    with pytest.raises(FileNotFoundError, match="my card"):
        Pretrained(image_folder).transform(TEXTS[:1])


def test_a_folder_that_changed_after_fit_is_refused(text_folder):
    frozen = Pretrained(text_folder).fit()
    (text_folder / "notes.txt").write_text("changed")
    with pytest.raises(ValueError, match="not those that were there in fit"):
        frozen.transform(TEXTS)
