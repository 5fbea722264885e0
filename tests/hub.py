"""Pretrained models for the tests: real ones where they can be had, and a tiny one."""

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


def write_tiny_bert(folder, texts):
    """Save an untrained model that knows the words of the texts."""
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(texts).split()))]
    BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 64}
    config = BertConfig(vocab_size=len(words), num_attention_heads=1, num_hidden_layers=1, **sizes)
    BertModel(config).save_pretrained(folder)
    return folder
