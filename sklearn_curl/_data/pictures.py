"""Rows that are pictures: arrays, PIL images or the paths of files."""

import os
from pathlib import Path

from .rows import Rows, kind_of, spread_sample

_SUFFIXES = (".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def is_file(row: object) -> bool:
    try:
        return isinstance(row, str | os.PathLike) and Path(row).expanduser().is_file()
    except (OSError, RuntimeError):  # a text that no path could be
        return False


def names_pictures(rows: Rows) -> bool:
    """Whether nearly all of these rows end like image files, or are files of any name."""
    if len(rows.shape) != 1:
        return False
    sample = spread_sample(rows, 100).tolist()
    paths = [os.fspath(row) for row in sample if isinstance(row, str | os.PathLike)]
    n_named = sum(path.strip().lower().endswith(_SUFFIXES) for path in paths)
    if n_named > 0.9 * len(sample):
        return True
    return bool(paths) and all(os.sep in path and is_file(path) for path in paths)


def are_pictures(rows: Rows) -> bool:
    return kind_of(rows) in {"images", "objects"} or names_pictures(rows)


def refuse_picture_paths(rows: Rows, name: str) -> None:
    """Read as text, paths would teach a model the names of their folders."""
    if names_pictures(rows):
        raise ValueError(
            f"{name} holds the paths of pictures, such as {rows[:1].tolist()[0]!r}. To read the "
            'pictures, give a list of them to preprocessor=Pretrained("facebook/dinov2-small"), '
            "or to FewShotClassifier with that as pretrained=. To read the names as text, set "
            "preprocessor='words', or 'text' in column_kinds."
        )
