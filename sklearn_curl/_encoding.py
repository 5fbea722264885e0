"""Applying an encoder, built-in or the user's, to batches."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._inputs.features import Features
from .encoders import LinearEncoder, MLPEncoder


def encode(module: nn.Module, batch: Any) -> Tensor:
    """Apply an encoder. Pretrained text models are called, and pooled, as they expect."""
    try:
        output = _call(module, batch)
    except IndexError as error:
        if "index out of range in self" not in str(error):  # the words of nn.Embedding
            raise
        raise ValueError(
            "X holds an id that the encoder's embedding layer lacks. Ids must run from 0 to below "
            "its num_embeddings, and a text must not be longer than the model allows."
        ) from error
    if isinstance(output, Mapping) and "sentence_embedding" in output:
        output = output["sentence_embedding"]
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


def rows_at_once(module: nn.Module) -> int:
    """How many rows to embed in one call: the activations of deep encoders are large."""
    return 4096 if isinstance(module, LinearEncoder | MLPEncoder) else 256


def embed(module: nn.Module, features: Features, index: np.ndarray, normalize: bool) -> Tensor:
    """Embed these rows in evaluation mode."""
    size = rows_at_once(module)
    batches = (features.cut(index[start : start + size]) for start in range(0, len(index), size))
    return embed_batches(module, batches, normalize)


@torch.no_grad()
def embed_batches(module: nn.Module, batches: Iterable[Any], normalize: bool) -> Tensor:
    module.eval()
    parts = [encode(module, batch) for batch in batches]
    Z = parts[0] if len(parts) == 1 else torch.cat(parts)
    return unit_rows(Z) if normalize else Z


def unit_rows(raw: Tensor) -> Tensor:
    """Scale rows to length 1. A zero row, from an empty text say, stays zero with no gradient."""
    length = torch.linalg.vector_norm(raw, dim=1, keepdim=True)
    return raw / length.masked_fill(length == 0, torch.inf)
