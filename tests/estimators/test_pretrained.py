"""Pretrained, against the libraries' own calls: on tiny local models, and on the real ones."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import clone

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, Pretrained
from sklearn_curl._cache.keys import fingerprint
from sklearn_curl._utils.warnings import collecting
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
        assert list(clf.embedders_) == ["pretrained"]
        assert pickle.loads(pickle.dumps(clf)).score(rows, LABELS) == 1


def test_the_wrong_kind_of_rows_is_named(text_folder, image_folder, tmp_path):
    PICTURES[0].save(tmp_path / "a.jpg")
    for folder, rows, words in [
        (text_folder, [str(tmp_path / "a.jpg")], "paths of pictures"),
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
    (text_folder / "README.md").write_text("our model")
    frozen.transform(TEXTS)
    (text_folder / "added_tokens.txt").write_text("changed")
    with pytest.raises(ValueError, match="not those that were there in fit"):
        frozen.transform(TEXTS)


def test_a_prompt_is_put_before_each_text_and_is_part_of_the_key(text_folder):
    prompted, plain = Pretrained(text_folder, prompt="lost "), Pretrained(text_folder)
    assert_allclose(prompted.transform(["card"]), plain.transform(["lost card"]), atol=1e-5)
    assert fingerprint(prompted) != fingerprint(plain)


def test_threads_get_the_answers_of_one(text_folder):
    batches, frozen = (
        [["my card is lost " * 200], ["top up " * 300, "lost"]],
        Pretrained(text_folder),
    )
    with collecting():
        expected = list(map(frozen.transform, batches))

    def ask(number):
        with collecting():
            assert_allclose(frozen.transform(batches[number % 2]), expected[number % 2], atol=1e-5)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, range(100)))


def test_a_script_that_the_model_cannot_read_is_named(text_folder):
    with pytest.warns(UserWarning, match="unknown to the vocabulary"):
        Pretrained(text_folder).transform(["ลืมรหัสผ่าน", "my card is lost"])


def test_markup_is_no_text_within_an_estimator(text_folder):
    embedder = ContrastiveEmbedder(4, preprocessor=Pretrained(text_folder), max_epochs=0)
    embedder.set_params(validation_fraction=0).fit(TEXTS[:2] * 2, groups=[0, 1, 0, 1])
    assert_allclose(*embedder.transform(["lost card", "<p>lost <b>card</b></p>"]), atol=1e-5)


GREY = np.random.default_rng(0).integers(256, size=(28, 28), dtype=np.uint8)


@pytest.mark.parametrize(
    "form",
    [
        Image.fromarray((GREY / 255).astype(np.float32)),
        Image.fromarray(GREY.astype(np.int32) * 257),
        GREY.astype(np.uint16) * 257,
        np.where(GREY == 255, 1.02, np.where(GREY == 0, -0.02, GREY / 255)),
        np.dstack([0 * GREY] * 3 + [255 - GREY]),
    ],
    ids=["mode F", "mode I", "16 bits", "overshot", "transparent"],
)
def test_pictures_of_any_depth(image_folder, form):
    frozen = Pretrained(image_folder)
    assert_allclose(frozen.transform([form]), frozen.transform([GREY]), atol=1e-4)


def test_feature_maps_are_averaged_over_their_places(image_folder, tmp_path):
    from transformers import AutoImageProcessor, PoolFormerConfig, PoolFormerModel

    model = PoolFormerModel(PoolFormerConfig(depths=[1] * 4, hidden_sizes=[4, 4, 4, 6])).eval()
    processor = AutoImageProcessor.from_pretrained(image_folder, crop_size=64, do_resize=False)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    maps = model(**processor(PICTURES[:1], return_tensors="pt")).last_hidden_state.detach()
    assert_allclose(Pretrained(tmp_path).transform(PICTURES[:1]), maps.mean((2, 3)), atol=1e-5)
