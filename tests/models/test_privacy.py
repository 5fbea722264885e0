"""No saved model, cache or checkpoint holds text of the rows in clear."""

import pickle
import pickletools
import zipfile

import numpy as np
import pandas as pd
import pytest

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, RecordMatcher
from sklearn_curl.plotting import BoundRecorder
from tests.models.rows import FOLDER, inputs

GROUPS = np.arange(240) // 3
TABLE = pd.DataFrame(
    {
        "text": [f"secretword{group % 4} of secretthread{group}" for group in GROUPS],
        "email": [f"secret{group // 2}@example.com" for group in GROUPS],
        "name": [f"Ann Secret{group % 9}" for group in GROUPS],
        "amount": ["secret note", *(f"{n}.5" for n in range(239))],
    }
)


def quick(**parameters):
    return ContrastiveEmbedder(4, max_epochs=1, validation_fraction=0, random_state=0, **parameters)


@pytest.mark.parametrize("columns", [list(TABLE), ["email", "name", "amount"]])
def test_a_classifier_its_cache_and_its_checkpoint(columns, tmp_path):
    clf = FewShotClassifier(quick(checkpoint=tmp_path / "a"), memory=tmp_path / "b")
    with pytest.warns(UserWarning, match="secret note"):
        clf.fit(TABLE[columns], np.where(GROUPS < 20, GROUPS % 4, np.nan), groups=GROUPS)
    assert clf.column_kinds_["email"] == clf.column_kinds_["name"] == "category"
    files = [path for path in tmp_path.rglob("*.*") if path.stat().st_size]
    assert {path.relative_to(tmp_path).parts[0] for path in files} == {"a", "b"}
    contents = [pickle.dumps(clf)]
    for path in files:
        with zipfile.ZipFile(path) as archive:
            contents += map(archive.read, archive.namelist())
    assert not any(b"secret" in content.lower() for content in contents)


def test_an_embedder_is_saved_without_the_rows_of_its_recorder():
    embedder = quick(callbacks=[BoundRecorder(list(TABLE.text), GROUPS % 4)])
    unfitted = pickle.loads(pickle.dumps(embedder))  # as a search sends it to a worker
    saved = pickle.dumps(unfitted.fit(TABLE.text, groups=GROUPS))
    assert b"secret" not in saved
    assert "bound" in pickle.loads(saved).history_[-1]


@pytest.mark.parametrize("name", [None, "bound"])
@pytest.mark.parametrize("outer", [FewShotClassifier, RecordMatcher])
def test_an_estimator_is_saved_without_the_rows_of_its_embedders_recorder(outer, name):
    recorder = BoundRecorder(list(TABLE.text), GROUPS % 4)
    embedder = quick(callbacks=[(name, recorder) if name else recorder])
    y = GROUPS % 4 if outer is FewShotClassifier else None
    fitted = outer(embedder).fit(TABLE.text, y, groups=GROUPS)
    assert b"secret" not in pickle.dumps(fitted)
    assert len(fitted.embedder.callbacks) == 1


@pytest.mark.parametrize("number", [1, 2, 3])
def test_saving_an_older_file_again_hides_its_categories(number):
    old, level = (FOLDER / f"format-{number}/plain_table.pickle").read_bytes(), "a"

    def strings_in(data):
        return [value for _, value, _ in pickletools.genops(data) if isinstance(value, str)]

    assert level in inputs()["plain_table"].shop.tolist()
    assert level in strings_in(old)
    assert level not in strings_in(pickle.dumps(pickle.loads(old)))
