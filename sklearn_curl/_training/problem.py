"""One fit's data and options: what its trials and its final training have in common."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from .._devices import check_fits
from .._encoding import embed
from .._fingerprint import fingerprint
from .._inputs.augment import Augment
from .._inputs.features import DenseFeatures, Features, SparseFeatures
from .._inputs.reader import Reader
from .._links import Links
from .._model import Model, blueprint_of, build
from .._options import LOSSES, Options
from .._similarity import Evidence
from .._version import __version__
from . import starts
from .holdout import MIN_BLOCKS_TO_JUDGE, hold_out
from .objective import Objective
from .sampler import Sampler
from .seeding import private_generator, seeded
from .settings import Settings, n_features
from .team import Team
from .validation import Validator, Verdict

NOISE_DROPOUT = 0.2


@dataclass
class Problem:
    """Builds the parts of a training run from settings, and keeps those that runs share."""

    evidence: Evidence
    options: Options
    device: torch.device
    team: Team
    seed: int
    verbose: bool
    _views: dict[str | None, tuple[Reader, Features]] = field(default_factory=dict)
    _validators: dict[str | None, Validator] = field(default_factory=dict)

    @cached_property
    def split(self) -> tuple[Links, Links | None]:
        """The links to train on, and the held-out ones."""
        return hold_out(self.evidence.links, self.options, self.evidence.labels, self.seed)

    @property
    def can_judge(self) -> bool:
        """Whether held-out rows can decide anything. Noisy copies say nothing of the classes."""
        held = self.split[1]
        enough = held is not None and held.block_counts(1).sum() >= MIN_BLOCKS_TO_JUDGE
        return bool(enough) and not self.evidence.noisy

    def key(self, is_seeded: bool, *more: object) -> str:
        """Hash all that decides the result. Callbacks may differ by rank: the leader's count."""
        evidence, options = self.evidence, replace(self.options, callbacks=[])
        data = [evidence.pairs._fingerprint, evidence.noisy, evidence.labels]
        setting = [__version__, self.device.type, self.team.size, is_seeded and self.seed]
        callbacks = self.team.from_leader(lambda: fingerprint(self.options.callbacks))
        return fingerprint([data, vars(options), callbacks, setting, more])

    def view(self, text: str | None, reader: Reader | None = None) -> tuple[Reader, Features]:
        """The features under one choice of text preprocessor, or under a fitted ``reader``."""
        if text not in self._views:
            rows, options = self.evidence.rows, self.options
            if reader is None:
                preprocessor = text or seeded(options.preprocessor, self.seed)
                layout = options.encoder_params.get("layout")
                reader, features = Reader.fit_read(rows, preprocessor, options.encoder, layout)
            else:
                features = reader.read(rows)
            features.move(self.device)
            self._views[text] = reader, features
        return self._views[text]

    def features(self, settings: Settings) -> Features:
        return self.view(settings.text)[1]

    def validator(self, settings: Settings) -> Validator | None:
        held = self.split[1]
        if held is not None and settings.text not in self._validators:
            corruption = self.augment(settings) if self.evidence.noisy else None
            self._validators[settings.text] = Validator(self.features(settings), held, corruption)
        return self._validators.get(settings.text)

    def judge(self, model: Model, settings: Settings) -> Verdict:
        validator = self.validator(settings)
        assert validator is not None
        return self.team.from_leader(lambda: validator.judge(model.module, model.normalize))

    def augment(self, settings: Settings) -> Augment:
        return augmentation(self.options, settings, self.evidence.noisy)

    def sampler(self, links: Links, settings: Settings) -> Sampler:
        options = self.options
        all_pairs = isinstance(options.loss, str) and options.loss == "all_pairs"
        sampler = Sampler(
            links, settings.batch_size, options.block_size, options.n_negatives, all_pairs
        )
        n_rows = sampler.n_rows / len(sampler)
        n_columns = n_rows if all_pairs else sampler.n_blocks / len(sampler)
        remedy = "Lower batch_size or n_negatives."
        check_fits(8 * n_rows * n_columns, self.device, "The logits of a batch", remedy)
        return sampler

    def objective(self, settings: Settings) -> Objective:
        loss, arguments = self.options.loss, dict(self.options.loss_params)
        if isinstance(loss, nn.Module):
            loss = copy.deepcopy(loss)
        else:
            if loss == "debiased":  # its floor is the least similarity, which needs unit rows
                arguments["temperature"] = settings.temperature if self.options.normalize else 1e-30
            loss = LOSSES[loss](**arguments)
        return Objective(loss, settings.temperature, self.options.normalize)

    def untrained(self, settings: Settings) -> Model:
        """A model at its start, on the device."""
        reader, features = self.view(settings.text)
        with private_generator(self.device, self.seed):
            if isinstance(self.options.encoder, nn.Module):
                module, blueprint = copy.deepcopy(self.options.encoder).to(self.device), None
                n_components = self._own_width(module, features)
            else:
                blueprint, n_components = self._blueprint(settings), settings.n_components
                module = self._build(blueprint, settings).to(self.device)
        self.team.copy_leader(module.state_dict().values())
        return Model(reader, module, blueprint, n_components, self.options.normalize)

    def _blueprint(self, settings: Settings) -> dict[str, Any]:
        features = self.features(settings)
        if settings.encoder == "cnn":
            size = {"n_channels": features.shape[1], "signal": len(features.shape) == 3}
        else:
            size = {"n_tokens" if settings.encoder == "gru" else "n_features": n_features(features)}
        given = {
            k: v for k, v in self.options.encoder_params.items() if k not in {"start", "layout"}
        }
        return blueprint_of(settings.encoder, n_components=settings.n_components, **size, **given)

    def _build(self, blueprint: dict[str, Any], settings: Settings) -> nn.Module:
        features = self.features(settings)
        with torch.device("meta"):
            n_weights = sum(parameter.numel() for parameter in build(blueprint).parameters())
        copies = 2 if isinstance(features, SparseFeatures) else 4  # gradients, moments, the best
        n_values = copies * n_weights + 4 * settings.n_components * min(settings.batch_size, 4096)
        remedy = "Lower n_components or the encoder's widths, or give fewer features."
        check_fits(4 * n_values, self.device, f"Training {n_weights:,} weights", remedy)
        module: Any = build(blueprint)
        narrow = isinstance(features, DenseFeatures) and n_features(features) <= starts.MAX_FEATURES
        if settings.start and narrow:
            random = module.weight.data
            random.copy_(starts.linear_start(settings.start, features, self.split[0], random))
        return module

    def _own_width(self, module: nn.Module, features: Features) -> int:
        """Try the user's module on two rows, which also gives lazy layers their sizes."""
        try:
            n_rows, width = embed(module, features, np.arange(2), normalize=False).shape
        except (RuntimeError, IndexError, TypeError) as error:
            raise ValueError(
                f"encoder failed on a batch of rows of shape {features.shape[1:]}: {error}. Make "
                "its first layer fit that shape; torch.nn.LazyLinear finds the width itself."
            ) from error
        if n_rows != 2:
            raise ValueError(
                f"encoder must return one row for each row of the batch, but gave {n_rows} for 2. "
                "Pool or flatten only the axes after the first."
            )
        if self.options.n_components not in ("auto", width):
            raise ValueError(
                f"n_components={self.options.n_components}, but encoder returns {width} columns. "
                "Leave n_components at 'auto'."
            )
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ValueError(
                "encoder has no weights to train. Use a frozen model as preprocessor=."
            )
        return width


def augmentation(options: Options, settings: Settings, noisy: bool) -> Augment:
    """What corrupts a batch. Copies of one row must be corrupted, or they would be equal."""
    if callable(options.augment):
        return options.augment
    return (settings.dropout or NOISE_DROPOUT) if noisy else settings.dropout
