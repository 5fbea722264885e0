"""Rows that are pictures: arrays, PIL images or the paths of files."""

import os

from .rows import Rows, kind_of, spread_sample

_SUFFIXES = (".avif", ".bmp", ".gif", ".heic", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def names_pictures(rows: Rows) -> bool:
    """Whether nearly all of these rows are the paths of image files."""
    if len(rows.shape) != 1:
        return False
    sample = spread_sample(rows, 100).tolist()
    paths = [os.fspath(row) for row in sample if isinstance(row, str | os.PathLike)]
    return sum(path.strip().lower().endswith(_SUFFIXES) for path in paths) > 0.9 * len(sample)


def are_pictures(rows: Rows) -> bool:
    return kind_of(rows) in {"images", "objects"} or names_pictures(rows)
