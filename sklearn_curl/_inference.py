"""Running a fitted model: in numpy where that will do, and else in torch."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ._data.rows import Rows
from ._model.model import CHUNK_ROWS, Encode, Model
from ._utils.dependencies import is_installed, require
from ._utils.rules import is_auto

if TYPE_CHECKING:
    from torch import nn


def embed(model: Model, rows: Rows, device: Any) -> np.ndarray:
    """Embed raw rows."""
    return model.transform(rows, in_torch(model, rows.shape[0], device))


def in_torch(model: Model, n_rows: int, device: Any) -> Encode | None:
    """Give the encoder on its device, or None if numpy is to run it.

    With ``device="auto"``, torch is never loaded just to look for a GPU: that takes seconds.
    """
    if model.needs_torch:
        require(f"A model with the encoder {model.encoder.name!r}", "torch")
    else:
        is_worth_a_gpu = n_rows > CHUNK_ROWS and "torch" in sys.modules
        stays = not is_worth_a_gpu if is_auto(device) else device == "cpu"
        if stays or not is_installed("torch"):
            return None

    from ._recipes import network_of
    from ._torch.devices import CPU, find_device

    device = find_device(device, or_cpu=True)
    if device == CPU and not model.needs_torch:
        return None
    is_handed_out = model.encoder.module is not None  # so its weights may have changed
    if device not in model.networks or is_handed_out:
        model.networks[device] = network_of(model, device)
    return model.networks[device].encode_into


def module_of(model: Model) -> "nn.Module":
    """Hand out the encoder as a module. What the user does to it changes the model."""
    require("ContrastiveEmbedder.encoder_", "torch")
    from ._recipes import recipe_of

    if model.encoder.module is None:
        model.encoder.module = recipe_of(model).restore(model.encoder)
        model.networks.clear()
    return model.encoder.module
