"""The recipes of the built-in encoders."""

from typing import Any, ClassVar

from .._data.graph import SimilarityGraph
from .._preprocessing.features import DenseFeatures, Features, n_features
from .._preprocessing.preprocessor import EncoderInput
from .._torch.batches import Batches
from .._utils.rules import SHARE, WIDTHS, integer, one_of
from ..encoders import CNNEncoder, GRUEncoder, LinearEncoder, MLPEncoder
from .base import MAX_COMPONENTS, MILD, SHARP, SMALL_DATA, Guess, Recipe
from .starts import MAX_FEATURES, linear_start


class Linear(Recipe):
    name, module_class = "linear", LinearEncoder
    keys: ClassVar = {"start": one_of("projection", "spectral")}
    reads, tried_on = ("vectors", "sparse", "images"), ("vectors", "sparse")
    table = "weight"
    keeps_geometry = True

    def guess(self, features: Features, n_rows: int) -> Guess:
        rate = 1.0 if features.kind == "sparse" else 0.003  # a term's whole vector takes a step
        return super().guess(features, n_rows)._replace(learning_rate=rate)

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


class CNN(Recipe):
    name, module_class = "cnn", CNNEncoder
    keys: ClassVar = {"widths": WIDTHS, "dropout": SHARE}
    reads = tried_on = ("images",)
    needs = "images or signals (3-D or 4-D)"
    is_deep, rows_at_once = True, 256
    weight_decay, muon, bfloat16 = 0.1, True, True

    def guess(self, features: Features, n_rows: int) -> Guess:
        # At a low temperature a CNN memorises a few rows, and trials near it then look alike.
        return Guess(0.01, MILD if n_rows <= SMALL_DATA else SHARP, 800_000, 512)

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
        return Guess(0.001, SHARP, 800_000, 512)

    def sizes(self, features: Features) -> dict[str, Any]:
        return {"n_tokens": n_features(features)}
