"""Progress bars, which an installation for serving need not have."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def progress(steps: Iterable[T], verbose: int, name: str) -> Iterable[T]:
    if not verbose:
        return steps
    from tqdm import tqdm

    return tqdm(list(steps), desc=name)
