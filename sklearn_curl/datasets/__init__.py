"""Generated data, the paper's data sets, and a reader for folders of grouped text."""

from ._generate import make_groups, make_latent_classes

__all__ = ["make_groups", "make_latent_classes"]
