"""The settings of one training run, and the rules that give first guesses for "auto"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import nn

from .._inputs.features import (
    DenseFeatures,
    Features,
    NamedFeatures,
    SequenceFeatures,
    SparseFeatures,
)
from .._links import MAX_BLOCK_ROWS, Groups, Links
from .._options import Options, encoder_keys, is_auto
from . import starts

MAX_COMPONENTS = 512


@dataclass(frozen=True)
class Settings:
    """A value for each "auto". ``encoder`` is "own" for a module of the user's."""

    text: str | None
    encoder: str
    start: str | None
    n_components: int
    temperature: float
    learning_rate: float
    batch_size: int
    dropout: float | None
    max_epochs: int

    @property
    def is_deep(self) -> bool:
        """Whether the encoder, not the loss, is what a step costs."""
        return self.encoder in {"cnn", "gru", "own"}


def encoder_choices(options: Options, features: Features) -> list[str]:
    """List the encoders worth trying on these features, the likeliest first."""
    if isinstance(options.encoder, nn.Module):
        return ["own"]
    if isinstance(features, NamedFeatures):
        raise ValueError(
            "The preprocessor returns a dict, as a tokenizer does, which no built-in encoder "
            "reads. Pass the model that goes with it as encoder=."
        )
    if isinstance(features, SequenceFeatures):
        able = likely = ["gru"]
    elif isinstance(features, SparseFeatures):
        able, likely = ["linear", "mlp"], ["linear"]
    elif len(features.shape) > 2:
        able, likely = ["cnn", "mlp", "linear"], ["cnn"]
    else:
        able = likely = ["mlp", "linear"]
    if not is_auto(options.encoder):
        if options.encoder not in able:
            needs = "raw text" if options.encoder == "gru" else "images or signals (3-D or 4-D)"
            raise ValueError(
                f"encoder={options.encoder!r} needs {needs}. Use {able[0]!r} or 'auto'."
            )
        return [options.encoder]
    suited = [name for name in able if set(options.encoder_params) <= encoder_keys(name)]
    if not suited:
        raise ValueError(
            f"No encoder for this data takes all the keys of encoder_params="
            f"{options.encoder_params}. Name the encoder, and give only its keys."
        )
    return [name for name in suited if name in likely] or suited[:1]


def start_choices(options: Options, features: Features, encoder: str) -> list[Any]:
    """List the starts worth trying. Only a linear encoder of narrow dense input has a choice."""
    solvable = isinstance(features, DenseFeatures) and n_features(features) <= starts.MAX_FEATURES
    given = options.encoder_params.get("start")
    if given == "spectral" and not solvable:
        raise ValueError(
            f"start='spectral' needs dense input of at most {starts.MAX_FEATURES} features. Use "
            "start='projection', or a preprocessor that reduces the input."
        )
    if encoder != "linear":
        return [None]
    return [given] if given else ["spectral", "projection"] if solvable else ["projection"]


def n_features(features: Features) -> int:
    return int(np.prod(features.shape[1:]))


def first_guess(
    options: Options, features: Features, links: Links, text: str | None, encoder: str
) -> Settings:
    """Obey the explicit values, and guess the others from the data's kind and size."""
    is_sparse, n_rows = isinstance(features, SparseFeatures), links.n_anchors
    is_pretrained = isinstance(features, NamedFeatures)
    is_deep = encoder in {"cnn", "gru", "own"}
    is_small = n_rows <= 2000

    n_components = 256 if is_sparse else 64 if is_small else 128
    if encoder == "linear":
        n_components = min(n_components, n_features(features))
    learning_rate = {"mlp": 0.01, "cnn": 0.01, "gru": 0.001}.get(encoder, 0.003)
    if is_sparse and encoder == "linear":
        learning_rate = 1.0
    if is_pretrained:
        learning_rate = 5e-5

    # Large batches give more negatives and efficient products; an epoch still needs some steps.
    largest = 64 if is_pretrained else 512 if is_deep else 800 * _block_rows(options, links)
    batch_size = min(largest, 8192, max(256, 2 ** round(np.log2(n_rows / 20))))
    batch_size = max(batch_size, _least_batch_size(options, links))

    n_rows_at_most = 800_000 if encoder in {"cnn", "gru"} else 4_000_000
    if is_sparse:  # later steps go on lowering the held-out loss, but blur the coarse classes
        n_rows_at_most = 1_500_000
    if is_pretrained:
        n_rows_at_most = 100_000
    n_steps = -(-n_rows // batch_size)
    max_epochs = int(np.clip(min(n_rows_at_most / n_rows, max(15, 600 / n_steps)), 3, 90))

    # At a low temperature a CNN memorises a few rows, and trials near it then look alike.
    is_sharp = is_sparse or is_pretrained or encoder == "gru" or (encoder == "cnn" and not is_small)

    guesses: dict[str, Any] = {
        "n_components": n_components,
        "temperature": 0.125 if is_sharp else 0.32,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "max_epochs": max_epochs,
    }
    given = {
        name: getattr(options, name) for name in guesses if not is_auto(getattr(options, name))
    }
    start = start_choices(options, features, encoder)[0]
    dropout = _dropout(options, features, n_rows)
    return Settings(text, encoder, start, dropout=dropout, **{**guesses, **given})


def _dropout(options: Options, features: Features, n_rows: int) -> float | None:
    if not is_auto(options.augment):
        return None if callable(options.augment) else options.augment
    if len(features.shape) > 2:
        return 0.0
    if isinstance(features, DenseFeatures):  # of a few columns, none can be spared
        return min(0.2 if n_rows < 100_000 else 0.1, round(n_features(features) / 320, 2))
    return 0.3 if n_rows < 100_000 else 0.2


def _block_rows(options: Options, links: Links) -> int:
    most = MAX_BLOCK_ROWS if options.block_size is None else options.block_size + 1
    return int(np.ceil(links.sizes.clip(max=most).mean()))


def _least_batch_size(options: Options, links: Links) -> int:
    return ((options.n_negatives or 1) + 1) * _block_rows(options, links)


def check_blocks(options: Options, links: Links) -> None:
    """Refuse a block size or a number of negatives that the data or the batch cannot give."""
    b, k = options.block_size, options.n_negatives
    if b is not None and b >= links.sizes.max():
        unit = "group" if isinstance(links, Groups) else "pair (use SimilarPairs.from_groups)"
        raise ValueError(
            f"block_size={b} needs {b + 1} similar rows, an anchor and its block, but there are at "
            f"most {links.sizes.max()} in a {unit}. Lower block_size, or set it to None."
        )
    if k is not None and k >= len(links):
        raise ValueError(
            f"n_negatives={k}, but a row has only {len(links) - 1} other groups or pairs to draw "
            "them from. Lower n_negatives, or set it to None to use all."
        )
    least = _least_batch_size(options, links)
    if not is_auto(options.batch_size) and options.batch_size < least:
        raise ValueError(
            f"batch_size={options.batch_size} cannot hold a block and its negatives (n_negatives="
            f"{k}, block_size={b}), which take {least} rows. Raise batch_size, or lower the others."
        )


def as_parameters(settings: Settings, options: Options) -> dict[str, Any]:
    """Spell the settings as the embedder's parameters, leaving out the user's own objects."""
    names = ("n_components", "temperature", "learning_rate", "batch_size", "max_epochs")
    parameters = {name: getattr(settings, name) for name in names}
    if settings.encoder != "own":
        parameters["encoder"] = settings.encoder
    if settings.start:
        parameters["encoder_params"] = {**options.encoder_params, "start": settings.start}
    if settings.text:
        parameters["preprocessor"] = settings.text
    if not callable(options.augment):
        parameters["augment"] = settings.dropout
    return parameters
