"""A frozen model of text."""

import threading
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from .._data.pictures import is_file, names_pictures
from .._data.rows import Rows, describe, kind_of, unit_length
from .._torch.devices import advice_on_memory, computes_in_bfloat16
from .tokenizing import as_texts, split_long, warn_if_cut, warn_if_unknown


class TextModel:
    def __init__(self, name: str, revision: str | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self.model = SentenceTransformer(
            name, revision=revision, device=str(device), model_kwargs={"dtype": torch.float32}
        )
        self._lock = threading.Lock()  # each call sets the tokenizer's truncation and padding

    @cached_property
    def width(self) -> int:
        with self._lock:
            return len(self.model.encode(""))

    def encode(
        self,
        rows: Rows,
        batch_size: int,
        prompt: str | None,
        verbose: int,
        is_rough: bool,
        reads_whole: bool,
    ) -> np.ndarray:
        self._check(rows)
        texts = as_texts(rows.tolist())
        is_quicker = is_rough and computes_in_bfloat16(self.device)
        precision = (
            torch.autocast(self.device.type, torch.bfloat16) if is_quicker else nullcontext()
        )
        with self._lock, advice_on_memory(self.device), precision:
            warn_if_unknown(self.model, texts, self.name)
            shares = None
            if reads_whole and getattr(getattr(self.model, "tokenizer", None), "is_fast", False):
                texts, shares = split_long(self.model, texts, prompt)
            else:
                warn_if_cut(self.model, texts, prompt, self.name)
            vectors: Any = self.model.encode(
                texts, prompt=prompt, batch_size=batch_size, show_progress_bar=bool(verbose)
            )
        if shares is not None:  # a mean is shorter than its parts, so it gets their length back
            lengths = shares @ np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors = unit_length(shares @ vectors) * lengths
        return np.asarray(vectors, np.float32)

    def _check(self, rows: Rows) -> None:
        """A message may well end in the name of a picture, so only files that exist count."""
        is_text = kind_of(rows) == "text"
        are_files = is_text and names_pictures(rows) and is_file(rows[0])
        if are_files or not is_text:
            raise ValueError(
                f"{self.name} reads a list of texts, but X holds "
                f"{'the paths of pictures' if are_files else describe(rows)}. Give one column of "
                "strings or, for pictures, an image model such as facebook/dinov2-small."
            )
