"""One recipe for each kind of encoder. No other code tells the kinds apart."""

import copy
import inspect
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, get_args

import numpy as np
import torch
from scipy import linalg
from torch import Tensor, nn

from ._data.graph import SimilarityGraph
from ._model.model import OWN, Encoder, Hyperparameters, Model, weights_of
from ._model.quantization import QuantizedTable
from ._preprocessing.features import DenseFeatures, FeatureKind, Features, n_features
from ._preprocessing.numbers import LAYOUTS
from ._preprocessing.preprocessor import EncoderInput
from ._pretrained.tokenizing import Tokenizer
from ._torch.batches import Batches
from ._torch.devices import CPU, check_fits, to_tensor
from ._torch.network import Network, encode
from ._utils.rules import SHARE, WIDTHS, Rule, integer, is_auto, one_of
from .encoders import CNNEncoder, GRUEncoder, LinearEncoder, MLPEncoder

MAX_COMPONENTS = 512
SMALL_DATA = 2000  # rows
# Many hidden classes, as text has, call for a low temperature.
SHARP, MILD = 0.125, 0.32
_FEW_FEATURES = 128  # wider vectors, such as a pretrained model's, tell many classes apart
# On CIFAR-100 the held-out loss jumps by 3% from epoch to epoch, until the rate falls.
HIGH_RATE_SLACK = 0.05
# The best rates of a table of terms, by the number of rows. Long steps memorise a small set.
_RATES = {2000: 0.3, 12_000: 1.0, 50_000: 1.0, 400_000: 2.0}
_LARGE_SPARSE_DATA = 20_000  # rows. On seven smaller sets, no trial moved the temperature.
_BATCH_PIXELS = 2**22  # for which the CNN holds about 2 GB of activations

MAX_FEATURES = 2048  # the eigenproblems are cubic in this
_MAX_ROWS, _MAX_VALUES = 2**15, 2**24  # of the sample that moments come from
_RIDGE = 0.1


class Guess(NamedTuple):
    """Where tuning starts, and what a fit may spend."""

    learning_rate: float
    temperature: float
    max_rows: int = 4_000_000  # that all epochs together may pass over
    max_batch_size: int | None = None  # None: the loss, not the encoder, sets the limit
    max_epochs: int = 15  # more, if those are only a few steps
    short_run_rate: float = 0.0  # the least rate, if max_epochs allows only a few steps
    tries_rate: bool = True  # False where no trial was ever seen to find a better one
    tries_temperature: bool = True
    patience: int = 40  # steps without a gain on the held-out groups
    slack: float = 0.0  # see `Schedule`


class Recipe:
    """One kind of encoder: what it reads, how it is built, and how it trains.

    The defaults suit a shallow module of vectors that is built as
    ``module_class(n_features, n_components, **encoder_params)``.
    """

    name: ClassVar[str]  # the value of ``encoder``; it is saved with the model
    module_class: ClassVar[type[nn.Module]]
    keys: ClassVar[dict[str, Rule]] = {}  # of ``encoder_params``

    reads: tuple[FeatureKind, ...] = ("vectors",)
    needs = "dense vectors"  # the same in words
    tried_on: tuple[FeatureKind, ...] = ()  # by ``encoder="auto"``
    input = EncoderInput()
    reads_sparse = True  # else sparse rows are made dense, a batch at a time
    table: str | None = None  # the weights with a row for each term, which may be rounded

    is_deep = False  # whether the encoder, not the loss, is what a step costs
    fixes_width = False  # whether ``n_components`` is the module's to say
    keeps_geometry = False  # whether, untrained, it keeps the distances between rows
    rows_at_once = 4096  # to embed in one call
    merges_groups = False  # under ``merge_groups="auto"``
    weight_decay = 0.0
    muon = False  # for the kernels of convolutions
    bfloat16 = False  # in training, where the hardware has it

    def guess(self, features: Features, n_rows: int) -> Guess:
        if features.kind == "sparse":
            # Later steps go on lowering the held-out loss, but blur the coarse classes.
            return Guess(0.01, SHARP, max_rows=1_500_000)
        is_rich = n_rows > SMALL_DATA and n_features(features) > _FEW_FEATURES
        return Guess(0.01, SHARP if is_rich else MILD)

    def is_tried_on(self, features: Features) -> bool:
        return features.kind in self.tried_on

    def max_components(self, features: Features) -> int:
        return MAX_COMPONENTS

    def starts(self, features: Features, given: str | None) -> list[str | None]:
        """List the initialisations worth trying, the likeliest first."""
        return [None]

    def sizes(self, features: Features) -> dict[str, Any]:
        """The module's arguments that follow from the data."""
        return {"n_features": n_features(features)}

    def initialize(
        self, module: Any, start: str | None, batches: Batches, graph: SimilarityGraph
    ) -> None:
        """Replace the random weights of a new module, if there are better ones."""

    def default_preprocessor(self) -> Any:
        """What ``preprocessor="auto"`` stands for."""
        return "auto"

    def all_keys(self) -> dict[str, Rule]:
        return {"layout": one_of(*LAYOUTS), **self.keys}

    def create(
        self,
        hyper: Hyperparameters,
        given: Mapping[str, Any],
        batches: Batches,
        graph: SimilarityGraph,
    ) -> tuple[nn.Module, dict[str, Any]]:
        """Return an untrained module and its arguments, from the ``given`` encoder_params."""
        signature = inspect.signature(self.module_class)
        given = {key: value for key, value in given.items() if key in signature.parameters}
        call = signature.bind(
            n_components=hyper.n_components, **self.sizes(batches.features), **given
        )
        call.apply_defaults()  # so that a saved model outlives a change to them
        arguments = dict(call.arguments)
        self._check_size(arguments, hyper, batches)
        module = self.module_class(**arguments)
        self.initialize(module, hyper.start, batches, graph)
        return module, arguments

    def width(self, module: nn.Module, hyper: Hyperparameters, batches: Batches) -> int:
        """The number of columns that a new module returns."""
        return hyper.n_components

    def _check_size(
        self, arguments: dict[str, Any], hyper: Hyperparameters, batches: Batches
    ) -> None:
        with torch.device("meta"):
            n_weights = sum(p.numel() for p in self.module_class(**arguments).parameters())
        copies = 2 if batches.features.kind == "sparse" else 4  # gradients, moments, the best
        n_values = copies * n_weights + 4 * hyper.n_components * min(hyper.batch_size, 4096)
        remedy = "Lower n_components or the encoder's widths, or give fewer features."
        check_fits(4 * n_values, batches.device, f"Training {n_weights:,} weights", remedy)

    def store(self, module: nn.Module, arguments: dict[str, Any]) -> Encoder:
        """Turn a trained module, which is on the CPU, into what a model keeps."""
        return Encoder(self.name, arguments, weights_of(module))

    def restore(self, encoder: Encoder) -> nn.Module:
        """Undo `store`. The module shares the arrays that were not rounded."""
        with torch.device("meta"):
            module = self.module_class(**encoder.arguments).eval()
        state = {
            name: to_tensor(part.expand() if isinstance(part, QuantizedTable) else part)
            for name, part in encoder.weights.items()
        }
        module.load_state_dict(state, assign=True)
        return module


class LinearRecipe(Recipe):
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


class MLPRecipe(Recipe):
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


class CNNRecipe(Recipe):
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


class GRURecipe(Recipe):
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


def _sample(features: DenseFeatures, graph: SimilarityGraph) -> tuple[np.ndarray, np.ndarray]:
    """Return some blocks' rows as vectors, and the blocks' sizes."""
    rng = np.random.default_rng(0)
    n_rows = min(_MAX_ROWS, _MAX_VALUES // math.prod(features.shape[1:]))
    if len(graph) > n_rows:  # cutting millions of groups into blocks would be a fit's memory peak
        graph = graph.subset(rng.choice(len(graph), n_rows, replace=False))
    blocks = graph.blocks(None, rng)
    ends = np.cumsum(blocks.sizes)
    n_blocks = max(2, np.searchsorted(ends, n_rows, "right"))
    rows = features[blocks.rows[: ends[:n_blocks][-1]]]
    return rows.reshape(len(rows), -1).astype(np.float64), blocks.sizes[:n_blocks]


def spectral_weights(X: np.ndarray, sizes: np.ndarray, ridge: float) -> np.ndarray:
    """The linear map that minimises the spectral loss, its best direction first.

    With S = E[x xᵀ] and A = E[x x⁺ᵀ], its columns are the solutions of A v = λ S v, times √λ.
    ``X`` holds consecutive blocks of these sizes; ``ridge`` is a share of S's mean eigenvalue.
    """
    partners = np.repeat(np.add.reduceat(X, np.cumsum(sizes) - sizes), sizes, axis=0)
    partners -= X
    partners /= np.repeat(sizes - 1, sizes)[:, None]
    A, S = X.T @ partners / len(X), X.T @ X / len(X)
    S[np.diag_indices_from(S)] += ridge * (np.trace(S) / len(S) or 1)
    values, vectors = linalg.eigh(A, S)
    # A direction with no weight at all would get no gradient either.
    return (vectors * np.sqrt(values.clip(min=1e-4)))[:, ::-1]


def linear_start(
    start: str, features: DenseFeatures, graph: SimilarityGraph, random: Tensor
) -> Tensor:
    """Return weights in place of the ``random`` projection.

    "projection" keeps the geometry exactly if the output is wide enough, and else keeps the
    directions of most variance.
    """
    n_features, n_components = random.shape
    if start == "projection" and n_components >= n_features:
        return torch.linalg.qr(random.T)[0].T
    X, sizes = _sample(features, graph)
    if start == "projection":
        weights = linalg.eigh(X.T @ X)[1][:, ::-1][:, :n_components]
    else:
        weights = spectral_weights(X, sizes, _RIDGE)[:, :n_components]
        weights = weights * np.sqrt(min(n_features, n_components)) / np.linalg.norm(weights)
    # A solver may give either sign, and the same seed must give the same weights.
    weights = weights * np.sign(
        weights[np.abs(weights).argmax(axis=0), np.arange(weights.shape[1])]
    )
    result = 0.01 * random
    result[:, : weights.shape[1]] = torch.from_numpy(weights.astype(np.float32))
    return result


class OwnModule(Recipe):
    name = OWN
    reads, reads_sparse = get_args(FeatureKind), False
    is_deep = fixes_width = True

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        looks_up = any(isinstance(m, nn.Embedding | nn.EmbeddingBag) for m in module.modules())
        self.input = EncoderInput(ids=looks_up, as_given=True)
        if not isinstance(module, LinearEncoder | MLPEncoder):
            self.rows_at_once = 256

    def guess(self, features: Features, n_rows: int) -> Guess:
        guess = super().guess(features, n_rows)
        return guess._replace(learning_rate=0.003, max_batch_size=512, slack=HIGH_RATE_SLACK)

    def create(self, *_: Any, **__: Any) -> tuple[nn.Module, dict[str, Any]]:
        module = copy.deepcopy(self.module)
        # In half precision, small steps are rounded away or overflow.
        is_half = any(p.dtype in (torch.float16, torch.bfloat16) for p in module.parameters())
        return module.float() if is_half else module, {}

    def default_preprocessor(self) -> Any:
        """A sentence-transformers model reads text as in its ``encode``, default prompt and all."""
        is_a_sentence_model = hasattr(self.module, "default_prompt_name")
        return Tokenizer.of(self.module) if is_a_sentence_model else "auto"

    def width(self, module: nn.Module, hyper: Hyperparameters, batches: Batches) -> int:
        """Try the module on two rows, which also gives lazy layers their sizes."""
        try:
            with torch.no_grad():
                n_rows, width = encode(module.eval(), batches.cut(np.arange(2))).shape
        except (RuntimeError, IndexError, TypeError) as error:
            raise ValueError(
                f"encoder failed on a batch of rows of shape {batches.features.shape[1:]}: "
                f"{error}. Make its first layer fit that shape; torch.nn.LazyLinear finds the "
                "width itself."
            ) from error
        if n_rows != 2:
            raise ValueError(
                f"encoder must return one row for each row of the batch, but gave {n_rows} for 2. "
                "Pool or flatten only the axes after the first."
            )
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError(
                "encoder has no weights to train. Use a frozen model as preprocessor=."
            )
        return width

    def store(self, module: nn.Module, arguments: dict[str, Any]) -> Encoder:
        return Encoder(OWN, {}, {}, module)


class PretrainedModule(OwnModule):
    """A module that reads a tokenizer's output, and is only fine-tuned."""

    def guess(self, features: Features, n_rows: int) -> Guess:
        return Guess(5e-5, SHARP, 100_000, 64)


# Where several suit the data, tuning starts with the first.
RECIPES: dict[str, Recipe] = {
    recipe.name: recipe for recipe in (CNNRecipe(), GRURecipe(), MLPRecipe(), LinearRecipe())
}


def named_by(encoder: str | nn.Module) -> list[Recipe]:
    """List the recipes that a value of the ``encoder`` parameter allows."""
    if isinstance(encoder, nn.Module):
        return [OwnModule(encoder)]
    return list(RECIPES.values()) if is_auto(encoder) else [RECIPES[encoder]]


def input_for(encoder: str | nn.Module) -> EncoderInput:
    return EncoderInput() if is_auto(encoder) else named_by(encoder)[0].input


def recipes_for(
    encoder: str | nn.Module, given: Mapping[str, Any], features: Features
) -> list[Recipe]:
    """List the recipes worth trying on these features, with these ``encoder_params``."""
    if isinstance(encoder, nn.Module):
        return [(PretrainedModule if features.kind == "tokens" else OwnModule)(encoder)]
    able = [recipe for recipe in RECIPES.values() if features.kind in recipe.reads]
    if not able:
        raise ValueError(
            "The preprocessor returns a dict, as a tokenizer does, which no built-in encoder "
            "reads. Pass the model that goes with it as encoder=."
        )
    likely = [recipe for recipe in able if recipe.is_tried_on(features)]
    if not is_auto(encoder):
        if RECIPES[encoder] not in able:
            raise ValueError(
                f"{encoder=} needs {RECIPES[encoder].needs}. Use {likely[0].name!r} or 'auto'."
            )
        return [RECIPES[encoder]]
    suited = [recipe for recipe in able if given.keys() <= recipe.all_keys().keys()]
    if not suited:
        raise ValueError(
            f"No encoder for this data takes all the keys of encoder_params={given}. Name the "
            "encoder, and give only its keys."
        )
    return [recipe for recipe in suited if recipe in likely] or suited[:1]


def recipe_of(model: Model) -> Recipe:
    encoder = model.encoder
    return OwnModule(encoder.module) if encoder.name == OWN else RECIPES[encoder.name]


def network_of(model: Model, device: torch.device, *, private: bool = False) -> Network:
    """Give a model's torch form. On the CPU it shares the weights, unless it is ``private``."""
    recipe, encoder = recipe_of(model), model.encoder
    module = recipe.restore(encoder) if encoder.module is None else encoder.module
    if private or device != CPU:
        module = copy.deepcopy(module).to(device)
    return Network(
        model.preprocessor,
        module,
        encoder.arguments,
        model.normalize,
        device,
        recipe.rows_at_once,
        recipe.reads_sparse,
        model.n_components,
    )
