import codecs
import unicodedata

import pytest

from sklearn_curl.datasets import load_text_groups

ROWS = ["Zoë ordered a café.", "東京 is far\u2028away"]
TEXT = "\n".join(ROWS) + "\n"
SAVED_AS = {
    "plain": TEXT.encode(),
    "utf-8 mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16 unmarked": TEXT.encode("utf-16-le"),
    "utf-16 unmarked big-endian": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "blank lines": TEXT.replace("\n", " \n\n \t\n").encode(),
    "no last line end": TEXT.strip().encode(),
    "joined files": b"".join(f"{row}\n".encode("utf-8-sig") for row in ROWS),
    "ctrl-z": TEXT.encode() + b"\x1a",
    "decomposed": unicodedata.normalize("NFD", TEXT).encode(),
    "no-break spaces": TEXT.replace(" ", "\u00a0").encode(),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=list(SAVED_AS))
def test_however_a_file_is_saved_its_rows_are_the_same(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    assert load_text_groups(tmp_path).data == ROWS


def test_files_come_by_name_and_strays_are_skipped(tmp_path):
    for name, text in {
        "b.TXT": "z\ny",
        "St. Ives.txt": "x",
        "a.txt": "w",
        "Empty.txt": "\n",
    }.items():
        (tmp_path / name).write_text(text)
    for name in [".DS_Store", "._a.txt", "~$a.txt", "Thumbs.db", "a.txt~"]:
        (tmp_path / name).write_bytes(b"\x00\x05\x16\x07\xff")
    (tmp_path / "folder.txt").mkdir()
    texts = load_text_groups(str(tmp_path))
    assert texts.data == ["x", "w", "z", "y"]
    assert texts.groups.tolist() == [0, 1, 2, 2]
    assert texts.group_names == ["St. Ives", "a", "b"]


def test_an_undecodable_file_is_named_and_its_encoding_can_be_given(tmp_path):
    (tmp_path / "marked.txt").write_bytes("né".encode("utf-16"))
    (tmp_path / "old.txt").write_bytes("fine\r\ncafé".encode("cp1252"))
    with pytest.raises(ValueError, match=r"old\.txt is not valid utf-8, at line 2.*encoding="):
        load_text_groups(tmp_path)
    assert load_text_groups(tmp_path, encoding="cp1252").data == ["né", "fine", "café"]
    with pytest.raises(ValueError, match="encoding='klingon' is unknown"):
        load_text_groups(tmp_path, encoding="klingon")


def test_a_nul_is_not_mistaken_for_utf_16(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"first\nsecond\0\n")
    with pytest.raises(ValueError, match=r"a\.txt has a NUL character at line 2"):
        load_text_groups(tmp_path)


def test_a_folder_without_matching_text_is_refused(tmp_path):
    (tmp_path / "notes.md").write_text("row")
    with pytest.raises(ValueError, match="set pattern="):
        load_text_groups(tmp_path)
    with pytest.raises(ValueError, match="not a folder"):
        load_text_groups(tmp_path / "notes.md")
    assert load_text_groups(tmp_path, pattern="*.md").data == ["row"]
