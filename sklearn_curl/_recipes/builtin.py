"""The recipes of the built-in encoders."""

from typing import Any, ClassVar

import numpy as np

from .._data.graph import SimilarityGraph
from .._preprocessing.features import DenseFeatures, Features, n_features
from .._preprocessing.preprocessor import EncoderInput
from .._torch.batches import Batches
from .._utils.rules import SHARE, WIDTHS, integer, one_of
from ..encoders import CNNEncoder, GRUEncoder, LinearEncoder, MLPEncoder
from .base import HIGH_RATE_SLACK, MAX_COMPONENTS, MILD, SHARP, SMALL_DATA, Guess, Recipe
from .starts import MAX_FEATURES, linear_start

# The best rates of a table of terms, by the number of rows. Long steps memorise a small set.
_RATES = {2000: 0.3, 12_000: 1.0, 50_000: 1.0, 400_000: 2.0}
_LARGE_SPARSE_DATA = 20_000  # rows. On seven smaller sets, no trial moved the temperature.
_BATCH_PIXELS = 2**22  # for which the CNN holds about 2 GB of activations


class Linear(Recipe):
    name, module_class = "linear", LinearEncoder
    keys: ClassVar = {"start": one_of("projection", "spectral")}
    reads, tried_on = ("vectors", "sparse", "images"), ("vectors", "sparse")
    table = "weight"
    keeps_geometry = True

    def guess(self, features: Features, n_rows: int) -> Guess:
        guess = super().guess(features, n_rows)
        if features.kind != "sparse":
            return guess._replace(learning_rate=0.003)
        # A term's whole vector takes a step, of a length that does not depend on the data's scale.
        rate = round(float(np.interp(np.log(n_rows), np.log([*_RATES]), [*_RATES.values()])), 1)
        is_large = n_rows > _LARGE_SPARSE_DATA
        return guess._replace(
            learning_rate=rate,
            short_run_rate=1.0,
            tries_rate=False,
            tries_temperature=is_large,
            patience=16,
        )

    def is_tried_on(self, features: Features) -> bool:
        """In a spectrum or an aligned image, position may be all that counts. A CNN ignores it."""
        return super().is_tried_on(features) or _is_solvable(features)

    def max_components(self, features: Features) -> int:
        return min(MAX_COMPONENTS, n_features(features))

    def starts(self, features: Features, given: str | None) -> list[str | None]:
        if _is_solvable(features):
            return [given] if given else ["spectral", "projection"]
        if given == "spectral":
            raise ValueError(
                f"start='spectral' needs dense input of at most {MAX_FEATURES} features. Use "
                "start='projection', or a preprocessor that reduces the input."
            )
        return ["projection"]

    def initialize(
        self, module: Any, start: str | None, batches: Batches, graph: SimilarityGraph
    ) -> None:
        if start and isinstance(batches.features, DenseFeatures) and _is_solvable(batches.features):
            random = module.weight.data
            random.copy_(linear_start(start, batches.features, graph, random))


def _is_solvable(features: Features) -> bool:
    return isinstance(features, DenseFeatures) and n_features(features) <= MAX_FEATURES


class MLP(Recipe):
    name, module_class = "mlp", MLPEncoder
    keys: ClassVar = {"widths": WIDTHS, "dropout": SHARE}
    reads, tried_on = ("vectors", "sparse", "images"), ("vectors",)
    table = "first.weight"

    def guess(self, features: Features, n_rows: int) -> Guess:
        guess = super().guess(features, n_rows)
        if features.kind == "sparse":
            return guess
        if n_rows <= SMALL_DATA:  # on digits, as accurate in half the steps
            guess = guess._replace(learning_rate=0.02, patience=24)
        return guess._replace(tries_rate=False)


class CNN(Recipe):
    name, module_class = "cnn", CNNEncoder
    keys: ClassVar = {"widths": WIDTHS, "dropout": SHARE}
    reads = tried_on = ("images",)
    needs = "images or signals (3-D or 4-D)"
    is_deep = True
    rows_at_once = 128  # of 32 x 32 pixels; with 256, a CPU takes 1.6 times as long a row
    merges_groups = True
    weight_decay, muon, bfloat16 = 0.1, True, True

    def guess(self, features: Features, n_rows: int) -> Guess:
        # At a low temperature a CNN memorises a few rows, and trials near it then look alike.
        temperature = MILD if n_rows <= SMALL_DATA else SHARP
        return Guess(
            0.01,
            temperature,
            max_rows=700_000,  # on CIFAR-100, 1.2 million gain 2 points in 45% more time
            max_batch_size=int(np.clip(_BATCH_PIXELS // np.prod(features.shape[2:]), 8, 256)),
            max_epochs=24,
            tries_rate=False,
            slack=HIGH_RATE_SLACK,
        )

    def sizes(self, features: Features) -> dict[str, Any]:
        return {"n_channels": features.shape[1], "signal": len(features.shape) == 3}


class GRU(Recipe):
    name, module_class = "gru", GRUEncoder
    keys: ClassVar = {"width": integer(1), "dropout": SHARE}
    reads = tried_on = ("sequences",)
    needs = "raw text"
    input = EncoderInput(word_order=True)
    table = "words.weight"
    is_deep, rows_at_once = True, 256

    def guess(self, features: Features, n_rows: int) -> Guess:
        return Guess(0.001, SHARP, 800_000, 512, slack=HIGH_RATE_SLACK)

    def sizes(self, features: Features) -> dict[str, Any]:
        return {"n_tokens": n_features(features)}
