"""The three data sets of the paper: downloading them, and reading their files."""

import gzip
import hashlib
import shutil
import sys
import tarfile
import time
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from http.client import HTTPException
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import numpy as np
from sklearn.datasets import get_data_home
from sklearn.utils import Bunch, check_scalar

from .._utils.rules import check, one_of
from ._text import read_groups, read_text

_MAX_BYTES = 2**31  # of an archive's content: ten times what any of ours needs
_TIMEOUT = 60  # seconds in which a server sends nothing


@dataclass(frozen=True)
class Tarball:
    """A published ``.tar.gz`` file, and the folder in which its content is kept."""

    folder: str
    url: str
    sha256: str | None


_WIKI = Tarball("Wiki-3029", "https://nlp.cs.princeton.edu/CURL/Wiki-3029.tar.gz", sha256=None)
_WIKI_ARTICLES, _WIKI_SENTENCES = 3029, 200

_CIFAR = Tarball(
    "cifar-100-binary",
    "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz",
    sha256="58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec",
)
_CIFAR_IMAGES = {"train": 50_000, "test": 10_000}
_CIFAR_RECORD = np.dtype([("coarse", "u1"), ("fine", "u1"), ("planes", "u1", (3, 32, 32))])

_IMDB = Tarball(
    "aclImdb",
    "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
    sha256="c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
)
_IMDB_REVIEWS = {
    "train": {"train/neg": 12_500, "train/pos": 12_500},
    "test": {"test/neg": 12_500, "test/pos": 12_500},
    "unlabeled": {"train/unsup": 50_000},
}


def fetch_wiki3029(
    *,
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    n_retries: int = 3,
    delay: float = 1.0,
    verbose: bool = True,
) -> Bunch:
    """Load Wiki-3029: 200 sentences from each of 3029 Wikipedia articles (Arora et al., 2019).

    No checksum of the archive is known, so it is checked by its numbers of files and lines.

    Parameters
    ----------
    data_home : str or path-like, default=None
        The folder that holds ``Wiki-3029``, or will. None is scikit-learn's,
        :func:`~sklearn.datasets.get_data_home`.
    download_if_missing : bool, default=True
        If False, raise an OSError in place of downloading.
    n_retries : int, default=3
        How often a failed download is tried again.
    delay : float, default=1.0
        The seconds between tries.
    verbose : bool, default=True
        Whether to say that a download has started.

    Returns
    -------
    wiki : :class:`~sklearn.utils.Bunch`
        data : list of str of length 605800
            The sentences, by article and in file order.
        target : ndarray of shape (605800,)
            Each sentence's index into ``target_names``.
        target_names : list of str of length 3029
            The titles of the articles, sorted by file name.
    """
    return fetch(_WIKI, _read_wiki, data_home, download_if_missing, n_retries, delay, verbose)


def fetch_cifar100(
    *,
    subset: str = "train",
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    n_retries: int = 3,
    delay: float = 1.0,
    verbose: bool = True,
) -> Bunch:
    """Load CIFAR-100: colour images of 32 × 32 pixels in 100 classes (Krizhevsky, 2009).

    Parameters
    ----------
    subset : {"train", "test"}, default="train"
        The 50,000 training images or the 10,000 test images.
    data_home, download_if_missing, n_retries, delay, verbose : optional
        As in :func:`fetch_wiki3029`. The files are in the folder ``cifar-100-binary``.

    Returns
    -------
    cifar : :class:`~sklearn.utils.Bunch`
        data : ndarray of shape (n_samples, 32, 32, 3)
            The images, as uint8 red, green and blue.
        target : ndarray of shape (n_samples,)
            Each image's index into ``target_names``.
        coarse_target : ndarray of shape (n_samples,)
            Its superclass, one of 20.
        target_names : list of str of length 100
            The names of the classes.
    """
    check("subset", subset, [one_of(*_CIFAR_IMAGES)])
    read = partial(_read_cifar, subset=subset)
    return fetch(_CIFAR, read, data_home, download_if_missing, n_retries, delay, verbose)


def fetch_imdb(
    *,
    subset: str = "train",
    data_home: str | PathLike[str] | None = None,
    download_if_missing: bool = True,
    n_retries: int = 3,
    delay: float = 1.0,
    verbose: bool = True,
) -> Bunch:
    """Load the IMDb film reviews, labelled by sentiment (Maas et al., 2011).

    Parameters
    ----------
    subset : {"train", "test", "unlabeled"}, default="train"
        25,000 labelled reviews for training or for testing, or the 50,000 without labels.
    data_home, download_if_missing, n_retries, delay, verbose : optional
        As in :func:`fetch_wiki3029`. The files are in the folder ``aclImdb``.

    Returns
    -------
    imdb : :class:`~sklearn.utils.Bunch`
        data : list of str of length n_samples
            The reviews, with each ``<br />`` turned into a line break. All negative ones come
            first, so shuffle before taking a part.
        target : ndarray of shape (n_samples,) or None
            Each review's index into ``target_names``; None for the unlabeled reviews.
        target_names : list of str
            ``["neg", "pos"]``.
    """
    check("subset", subset, [one_of(*_IMDB_REVIEWS)])
    read = partial(_read_imdb, subset=subset)
    return fetch(_IMDB, read, data_home, download_if_missing, n_retries, delay, verbose)


def _read_wiki(folder: Path) -> Bunch:
    texts = read_groups(_text_files(folder, _WIKI_ARTICLES))
    if np.bincount(texts.groups).tolist() != [_WIKI_SENTENCES] * _WIKI_ARTICLES:
        raise ValueError(f"not every article has {_WIKI_SENTENCES} sentences")
    return Bunch(data=texts.data, target=texts.groups, target_names=texts.group_names)


def _read_cifar(folder: Path, subset: str) -> Bunch:
    path, n_images = folder / f"{subset}.bin", _CIFAR_IMAGES[subset]
    if path.stat().st_size != n_images * _CIFAR_RECORD.itemsize:
        raise ValueError(f"{path.name} does not have the size of {n_images} images")
    records = np.fromfile(path, dtype=_CIFAR_RECORD)
    return Bunch(
        data=np.ascontiguousarray(records["planes"].transpose(0, 2, 3, 1)),
        target=records["fine"].astype(np.int64),
        coarse_target=records["coarse"].astype(np.int64),
        target_names=read_text(folder / "fine_label_names.txt").split(),
    )


def _read_imdb(folder: Path, subset: str) -> Bunch:
    counts = _IMDB_REVIEWS[subset]
    paths = [path for part, count in counts.items() for path in _text_files(folder / part, count)]
    return Bunch(
        data=[read_text(path).replace("<br />", "\n") for path in paths],
        target=None if subset == "unlabeled" else np.repeat([0, 1], list(counts.values())),
        target_names=["neg", "pos"],
    )


def _text_files(folder: Path, expected: int) -> list[Path]:
    """List the text files by name, without the ``._`` companions that macOS adds."""
    names = sorted(path.name for path in folder.glob("*.txt") if not path.name.startswith("._"))
    if len(names) != expected:
        raise ValueError(f"{folder.name} has {len(names)} text files, not {expected}")
    return [folder / name for name in names]


def fetch(
    archive: Tarball,
    read: Callable[[Path], Bunch],
    data_home: str | PathLike[str] | None,
    download_if_missing: bool,
    n_retries: int,
    delay: float,
    verbose: bool,
) -> Bunch:
    """Give ``read(folder)``, after downloading the folder if it is missing.

    `read` raises OSError or ValueError for wrong content. A download is kept only once it is read.
    """
    check_scalar(n_retries, "n_retries", Integral, min_val=0)
    check_scalar(delay, "delay", Real, min_val=0)
    # get_data_home would create a mistyped folder, so it only supplies the default.
    home = Path(get_data_home() if data_home is None else data_home).expanduser()
    folder = home / archive.folder
    if folder.exists():
        try:
            return read(folder)
        except (OSError, ValueError) as error:
            raise OSError(
                f"{folder} is incomplete or damaged ({error}). Remove it and fetch it again."
            ) from error

    by_hand = f"unpack {archive.url} yourself, so that its files are in {folder}."
    if not download_if_missing:
        raise OSError(f"{folder} does not exist. Set download_if_missing=True, or {by_hand}")
    home.mkdir(parents=True, exist_ok=True)
    if verbose:
        print(f"Downloading {archive.url} to {folder}", file=sys.stderr)
    with TemporaryDirectory(prefix=f".{archive.folder}-", dir=home) as scratch:
        packed = Path(scratch, "archive.tar.gz")
        try:
            _download(archive, packed, n_retries, delay)
            unpacked = _unpack(packed, Path(scratch, "content"))
            result = read(unpacked)
        except (OSError, ValueError, HTTPException) as error:
            raise OSError(
                f"Could not fetch {archive.folder} ({error}). Try again later, or {by_hand}"
            ) from error
        try:
            unpacked.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process finished first.
                raise
    return result


def _download(archive: Tarball, path: Path, n_retries: int, delay: float) -> None:
    """scikit-learn's fetch_file would wait for ever on a silent server."""
    for n_left in range(n_retries, -1, -1):
        try:
            with urlopen(archive.url, timeout=_TIMEOUT) as response, path.open("wb") as file:
                shutil.copyfileobj(response, file)
                if file.tell() < int(response.headers.get("Content-Length", 0)):
                    raise OSError(f"the server sent only {file.tell()} bytes")
            break
        except OSError as error:
            if not n_left:
                raise
            warnings.warn(f"Retry downloading from {archive.url} ({error}).", stacklevel=4)
            time.sleep(delay)
    with path.open("rb") as content:
        checksum = hashlib.file_digest(content, "sha256").hexdigest()
    if archive.sha256 not in (None, checksum):
        raise OSError(f"its SHA256 checksum is {checksum}, not {archive.sha256}")


def _unpack(packed: Path, destination: Path) -> Path:
    """Write the archive's plain files, and give the folder that holds them all.

    tarfile's own safety filter is absent before Python 3.11.4, and lets links through.
    """
    destination.mkdir()
    destination, total = destination.resolve(), 0
    try:
        with gzip.open(packed) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
            for member in tar:
                target = (destination / member.name).resolve()
                if not target.is_relative_to(destination):
                    raise ValueError(f"the archive's {member.name!r} points outside its folder")
                if member.isdir():
                    continue
                content = tar.extractfile(member) if member.isfile() else None
                if content is None:
                    raise ValueError(f"the archive's {member.name!r} is not a plain file")
                total += member.size
                if total > _MAX_BYTES:
                    raise ValueError(f"the archive's content exceeds {_MAX_BYTES} bytes")
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
            stream.read(2**20)  # gzip verifies its checksum only at the end of the stream.
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"the download is not a sound .tar.gz archive: {error}") from error

    while True:
        entries = [path for path in destination.iterdir() if not path.name.startswith(".")]
        if len(entries) != 1 or not entries[0].is_dir():
            return destination
        destination = entries[0]
