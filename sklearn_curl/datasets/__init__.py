"""Small data to try things on, the paper's data sets, and a reader for folders of grouped text."""

from ._docstrings import load_docstrings
from ._fetch import fetch_cifar100, fetch_imdb, fetch_wiki3029
from ._generate import make_groups, make_latent_classes
from ._text import load_text_groups

__all__ = [
    "fetch_cifar100",
    "fetch_imdb",
    "fetch_wiki3029",
    "load_docstrings",
    "load_text_groups",
    "make_groups",
    "make_latent_classes",
]
