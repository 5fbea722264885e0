"""A frozen model of text."""

import threading
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from .._data.pictures import is_file, names_pictures
from .._data.rows import Rows, describe, kind_of
from .._preprocessing.tokens import as_text
from .._torch.devices import advice_on_memory, computes_in_bfloat16
from .tokenizing import warn_if_cut, warn_if_unknown


class TextModel:
    def __init__(self, name: str, revision: str | None, device: torch.device) -> None:
        self.name, self.device = name, device
        self.model = SentenceTransformer(name, revision=revision, device=str(device))
        self._lock = threading.Lock()  # each call sets the tokenizer's truncation and padding

    @cached_property
    def width(self) -> int:
        with self._lock:
            return len(self.model.encode(""))

    def encode(
        self, rows: Rows, batch_size: int, prompt: str | None, verbose: int, is_rough: bool
    ) -> np.ndarray:
        self._check(rows)
        texts = [as_text(row) for row in rows.tolist()]
        is_quicker = is_rough and computes_in_bfloat16(self.device)
        precision = (
            torch.autocast(self.device.type, torch.bfloat16) if is_quicker else nullcontext()
        )
        with self._lock, advice_on_memory(self.device), precision:
            warn_if_cut(self.model, texts, prompt, self.name)
            warn_if_unknown(self.model, texts, self.name)
            vectors: Any = self.model.encode(
                texts, prompt=prompt, batch_size=batch_size, show_progress_bar=bool(verbose)
            )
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
