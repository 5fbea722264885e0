"""Real pretrained models, for the tests that can have them."""

import os
from functools import cache

import pytest


@cache
def _failure(name):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except Exception as error:
        return error
    return None


def on_the_hub(name):
    """Return the name. Offline, skip the test, unless this is CI."""
    if (error := _failure(name)) is not None:
        if os.environ.get("CI"):
            raise error
        pytest.skip(f"{name} cannot be downloaded")
    return name
