"""Running an encoder, built-in or the user's, as a torch module."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._data.rows import Rows, chunks
from .._model.model import OWN, Encoder, Model, NotFinite
from .._preprocessing.features import DenseFeatures, Features, n_features
from .._preprocessing.preprocessor import Preprocessor
from .batches import Batches
from .devices import advice_on_memory

_VALUES_AT_ONCE = 2**22  # of large pictures, whose activations take a hundred times as much
_UNKNOWN_ID = (
    "X holds an id that the encoder's embedding layer lacks. Ids must run from 0 to below its "
    "num_embeddings, and a text must not be longer than the model allows."
)


@dataclass
class Network:
    """A model in torch form, on a device. ``arguments`` are those that built the module."""

    preprocessor: Preprocessor
    module: nn.Module
    arguments: dict[str, Any]
    normalize: bool
    device: torch.device
    rows_at_once: int
    reads_sparse: bool
    n_components: int

    def batches(self, features: Features) -> Batches:
        check_ids(self.module, features)
        return Batches(features, self.device, dense=not self.reads_sparse)

    def embed(self, batches: Batches, index: np.ndarray, normalize: bool) -> Tensor:
        """Embed these rows in evaluation mode."""
        size = self.rows_at_once
        if batches.features.kind == "images":
            size = min(size, 1 + _VALUES_AT_ONCE // n_features(batches.features))
        cuts = (batches.cut(index[start : start + size]) for start in range(0, len(index), size))
        return self.embed_each(cuts, normalize)

    @torch.no_grad()
    def embed_each(self, batches: Iterable[Any], normalize: bool) -> Tensor:
        self.module.eval()
        parts = [encode(self.module, batch) for batch in batches]
        Z = parts[0] if len(parts) == 1 else torch.cat(parts)
        return unit_rows(Z) if normalize else Z

    def encode_into(self, features: Features, out: np.ndarray) -> None:
        """Write the embedding of all these rows into an array."""
        with advice_on_memory(self.device):
            Z = self.embed(self.batches(features), np.arange(len(out)), self.normalize)
            if not Z.sum().isfinite():
                raise NotFinite
            torch.from_numpy(out).copy_(Z)

    def transform(self, rows: Rows) -> np.ndarray:
        """Embed raw rows with the current weights."""
        encoder = Encoder(OWN, {}, {}, self.module)
        model = Model(self.preprocessor, encoder, self.n_components, self.normalize)
        return model.transform(rows, self.encode_into)


def check_ids(module: nn.Module, features: Features) -> None:
    """Refuse ids beyond every table of the module. On CUDA, one would spoil the whole process."""
    tables = [m for m in module.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)]
    is_on_host = all(table.weight.is_cpu for table in tables)  # there, torch raises by itself
    if is_on_host or not isinstance(features, DenseFeatures) or features[:1].dtype.kind != "i":
        return
    n_ids = sum(table.num_embeddings for table in tables)
    if any(part.min() < 0 or part.max() >= n_ids for part in chunks(features.rows)):
        raise ValueError(_UNKNOWN_ID)


def encode(module: nn.Module, batch: Any) -> Tensor:
    """Apply an encoder. Pretrained text models are called, and pooled, as they expect."""
    try:
        output = _call(module, batch)
    except IndexError as error:
        if "index out of range in self" not in str(error):  # the words of nn.Embedding
            raise
        raise ValueError(_UNKNOWN_ID) from error
    if isinstance(output, Mapping) and "sentence_embedding" in output:
        output = output["sentence_embedding"][:, : getattr(module, "truncate_dim", None)]
    elif isinstance(output, Mapping) and "last_hidden_state" in output:
        mask = batch["attention_mask"][:, :, None]
        output = (output["last_hidden_state"] * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)
    if not isinstance(output, Tensor) or output.ndim != 2:
        got = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ValueError(f"encoder must map a batch to a tensor of shape (n, d); it gave {got}.")
    return output.float()


def _call(module: nn.Module, batch: Any) -> Any:
    if not isinstance(batch, Mapping):
        return module(batch)
    first = next(iter(inspect.signature(module.forward).parameters.values()))
    by_name = first.name in batch or first.kind is first.VAR_KEYWORD
    return module(**batch) if by_name else module(dict(batch))


def unit_rows(raw: Tensor) -> Tensor:
    """Scale rows to length 1. A zero row, from an empty text say, stays zero with no gradient."""
    length = torch.linalg.vector_norm(raw, dim=1, keepdim=True)
    return raw / length.masked_fill(length == 0, torch.inf)
