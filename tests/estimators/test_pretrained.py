"""Pretrained, against the libraries' own calls: on tiny local models, and on the real ones."""

import json
import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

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
    arrays = [rng.integers(256, size=(30 + 9 * i, 30 + 9 * i, 3), dtype=np.uint8) for i in range(2)]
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


def test_a_prompt_is_put_before_each_text_and_is_part_of_the_key(text_folder, tmp_path):
    prompted, plain = Pretrained(text_folder, prompt="lost "), Pretrained(text_folder)
    assert_allclose(prompted.transform(["card"]), plain.transform(["lost card"]), atol=1e-5)
    embedder = ContrastiveEmbedder(4, max_epochs=0, validation_fraction=0, random_state=0)
    for own in (plain, prompted):
        embedder.set_params(preprocessor=own, memory=tmp_path)
        embedder.fit(TEXTS[:2] * 2, groups=[0, 1, 0, 1])
    assert len(list(tmp_path.rglob("*.zip"))) == 2


def test_threads_get_the_answers_of_one(text_folder):
    batches, frozen = (
        [["my card is lost " * 200], ["top up " * 300, "lost"]],
        Pretrained(text_folder),
    )
    expected = list(map(frozen.transform, batches))

    def ask(number):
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
    squares = [PICTURES[0].resize((64, 64))]
    maps = model(**processor(squares, return_tensors="pt")).last_hidden_state.detach()
    assert_allclose(Pretrained(tmp_path).transform(squares), maps.mean((2, 3)), atol=1e-5)


def test_weights_that_were_saved_as_float16_run_in_float32(tmp_path):
    from transformers import BertModel

    half, whole = (write_tiny_bert(tmp_path / name, TEXTS) for name in ("half", "whole"))
    model = BertModel.from_pretrained(half).half()
    model.save_pretrained(half)
    model.float().save_pretrained(whole)
    assert_allclose(*(Pretrained(own).transform(TEXTS) for own in (half, whole)), atol=1e-6)


def test_a_fitted_estimator_follows_a_folder_that_moved(tmp_path, text_folder):
    old, other = (write_tiny_bert(tmp_path / name, TEXTS) for name in ("old", "other"))
    texts, groups = [f"{TEXTS[i % 2]} {'up ' * i}" for i in range(24)], np.arange(24) % 12
    small = ContrastiveEmbedder(4, max_epochs=1, validation_fraction=0)
    clf = FewShotClassifier(small, pretrained=old).fit(texts, groups % 2, groups=groups)
    embedder = clone(small).set_params(preprocessor=Pretrained(old)).fit(texts, groups=groups)
    expected = clf.predict_proba(texts), embedder.transform(texts)
    new = old.rename(tmp_path / "new")
    for folder in (other, text_folder):  # the last two models stay in memory
        Pretrained(folder).transform(TEXTS)
    with pytest.raises(FileNotFoundError, match="If its folder has moved"):
        embedder.set_params(preprocessor__model=other).transform(texts)
    loaded = pickle.loads(pickle.dumps(clf)).set_params(pretrained=new)
    assert_array_equal(pickle.loads(pickle.dumps(loaded)).predict_proba(texts), expected[0])
    assert_array_equal(embedder.set_params(preprocessor__model=new).transform(texts), expected[1])


def test_new_weights_under_the_old_time_stamp_are_loaded(tmp_path):
    folder, other = (write_tiny_bert(tmp_path / name, TEXTS) for name in ("a", "b"))
    before = Pretrained(folder).transform(TEXTS)
    weights, status = folder / "model.safetensors", (folder / "model.safetensors").stat()
    shutil.copy(other / weights.name, tmp_path / "copy")
    (tmp_path / "copy").replace(weights)
    os.utime(weights, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_array_equal(Pretrained(folder).transform(TEXTS), Pretrained(other).transform(TEXTS))
    assert not np.allclose(Pretrained(folder).transform(TEXTS), before)


def test_half_an_emoji_is_dropped(text_model):
    Z = Pretrained(text_model).transform(["lost card", "lost card \ud83d", "\ude00 lost card"])
    assert_allclose(Z[1:], Z[[0, 0]], atol=1e-5)


def test_a_long_text_is_the_mean_of_its_parts(text_model):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(text_model, device="cpu")
    parts = [f"{word} " * (model.max_seq_length - 2) for word in ("card", "lost")]
    short, long = Pretrained(text_model).transform(["top up", "".join(parts)])
    mean = model.encode(parts).mean(axis=0)
    assert_allclose(long / np.linalg.norm(long), mean / np.linalg.norm(mean), atol=1e-5)
    assert_allclose(short, model.encode("top up"), atol=1e-5)


@pytest.mark.parametrize("size", [(280, 28), (28, 280)])
def test_the_ends_of_a_long_picture_count(image_model, size):
    blank, marked = Image.new("RGB", size, "white"), Image.new("RGB", size, "white")
    marked.paste("red", (0, 0, min(size[0], 56), min(size[1], 56)))
    assert np.ptp(Pretrained(image_model).transform([blank, marked]), axis=0).max() > 0.01


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (50, 1)])
def test_a_tiny_picture_keeps_its_colour(image_folder, size):
    tiny, usual = (Image.new("RGB", own, COLOURS[0]) for own in (size, (28, 28)))
    Z = Pretrained(image_folder).transform([usual, tiny, np.asarray(tiny)])
    assert_allclose(Z[1:], Z[[0, 0]], atol=1e-4)


def test_pictures_with_the_same_pixels_may_differ(image_folder):
    plain, turned, clear = (Image.fromarray(GREY // 128 * 100) for _ in range(3))
    turned.getexif()[0x0112], clear.info["transparency"] = 6, 0
    pictures, frozen = [plain, turned, clear], Pretrained(image_folder)
    alone = np.vstack([frozen.transform([picture]) for picture in pictures])
    assert len(np.unique(alone, axis=0)) == 3
    assert_allclose(frozen.transform(pictures), alone, atol=1e-4)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_picture_is_refused_before_it_is_decoded(image_folder, tmp_path):
    Image.new("1", (13_000, 13_000)).save(tmp_path / "huge.png")
    with pytest.raises(ValueError, match=r"huge\.png has 169,000,000 pixels"):
        Pretrained(image_folder).transform([tmp_path / "huge.png"])


def test_a_model_of_timms_names_what_it_needs(tmp_path, monkeypatch):
    for library in ("timm", "torchvision"):
        monkeypatch.setitem(sys.modules, library, None)
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": {}}))
    with pytest.raises(ModuleNotFoundError, match="pip install timm torchvision"):
        Pretrained(tmp_path).transform(PICTURES)
