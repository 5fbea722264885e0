"""A frozen model of text."""

import threading
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sentence_transformers import SentenceTransformer

from .._data.rows import (
    Rows,
    as_objects,
    describe,
    is_file,
    kind_of,
    names_pictures,
    spread_sample,
    unit_length,
)
from .._torch.devices import advice_on_memory, computes_in_bfloat16
from .._utils.progress import progress
from .tokenizing import as_texts, split_long, warn_if_cut, warn_if_unknown

# In a batch. On a CPU, 32 long texts take a sixth longer each than 8, which stay in its cache.
_CPU_TOKENS, _GPU_TOKENS = 2048, 16_384
_MANY_CHARACTERS = 50_000  # Fewer take a few seconds at most in float32.
_N_PROBES, _LEAST_COSINE = 8, 0.999  # texts whose vectors bfloat16 must keep, and how well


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
        self, rows: Rows, batch_size: int | None, prompt: str | None, verbose: int, is_current: bool
    ) -> np.ndarray:
        """A model of an older format cuts long texts, and stays in float32."""
        self._check(rows)
        texts, shares = as_texts(rows.tolist()), None
        has_offsets = getattr(getattr(self.model, "tokenizer", None), "is_fast", False)
        with self._lock, advice_on_memory(self.device):
            warn_if_unknown(self.model, texts, self.name)
            if is_current and has_offsets:
                texts, lengths, shares = split_long(self.model, texts, prompt)
            else:
                warn_if_cut(self.model, texts, prompt, self.name)
                lengths = np.array([2 + len(text) // 4 for text in texts])
                lengths = lengths.clip(max=self.model.max_seq_length or np.inf).astype(int)
            is_half = is_current and self._bears_bfloat16(texts, prompt)
            order, parts = np.argsort(-lengths, kind="stable"), []
            for batch in progress(self._batches(lengths[order], batch_size), verbose, "encoding"):
                parts.append(self._vectors([texts[i] for i in order[batch]], prompt, is_half))
        vectors = np.concatenate(parts)[np.argsort(order)]
        if shares is not None:  # a mean is shorter than its parts, so it gets their length back
            norms = shares @ np.linalg.norm(vectors, axis=1, keepdims=True)
            vectors = unit_length(shares @ vectors) * norms
        return np.asarray(vectors, np.float32)

    def _batches(self, lengths: np.ndarray, batch_size: int | None) -> Iterator[slice]:
        """The ``lengths`` in tokens descend, so that a batch has next to no padding."""
        start, n_tokens = 0, _CPU_TOKENS if self.device.type == "cpu" else _GPU_TOKENS
        while start < len(lengths):
            size = batch_size or max(1, n_tokens // lengths[start])
            yield slice(start, start + size)
            start += size

    def _vectors(self, texts: list[str], prompt: str | None, is_half: bool) -> Any:
        with torch.autocast(self.device.type, torch.bfloat16) if is_half else nullcontext():
            return self.model.encode(
                texts, prompt=prompt, batch_size=len(texts), show_progress_bar=False
            )

    def _bears_bfloat16(self, texts: list[str], prompt: str | None) -> bool:
        """Whether it would save time on these texts, and leave the vectors of some as they are."""
        if sum(map(len, texts)) < _MANY_CHARACTERS or not computes_in_bfloat16(self.device):
            return False
        probes = spread_sample(as_objects(texts), _N_PROBES).tolist()
        exact, half = (unit_length(self._vectors(probes, prompt, own)) for own in (False, True))
        return bool(np.all((exact * half).sum(axis=1) >= _LEAST_COSINE))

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
