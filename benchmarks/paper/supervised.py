"""Training on class labels with cross-entropy: a whole encoder, or a linear layer alone."""

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from sklearn_curl import MeanClassifier
from sklearn_curl.encoders import CNNEncoder, LinearEncoder


class _KernelMuon(torch.optim.Muon):
    """Muon for convolution kernels, as the embedder's CNN has it: flattened, and in float32."""

    class _KeepFloat32(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            function = torch.clone if function is torch.Tensor.bfloat16 else function
            return function(*args, **kwargs or {})

    def __init__(self, kernels, weight_decay):
        self.views = {kernel: kernel.detach().view(len(kernel), -1) for kernel in kernels}
        options = {"momentum": 0.9, "adjust_lr_fn": "match_rms_adamw"}
        super().__init__(self.views.values(), weight_decay=weight_decay, **options)

    def step(self):
        for kernel, view in self.views.items():
            view.grad, kernel.grad = kernel.grad.flatten(1), None
        with self._KeepFloat32():
            super().step()


def _train(parameters, logits_of, codes, learning_rate, batch_size, max_epochs, weight_decay=0.0):
    """Train at a rate that rises, holds, and falls to zero over the last third of the steps."""
    rng, n_batches = np.random.default_rng(0), -(-len(codes) // batch_size)
    batches = [
        rows
        for _ in range(max_epochs)
        for rows in np.array_split(rng.permutation(len(codes)), n_batches)
    ]
    others = [parameter for parameter in parameters if parameter.ndim <= 2]
    optimizers = [torch.optim.AdamW(others, weight_decay=weight_decay, fused=True)]
    if kernels := [parameter for parameter in parameters if parameter.ndim > 2]:
        optimizers.append(_KernelMuon(kernels, weight_decay))
    for step, rows in enumerate(batches):
        rate = learning_rate * min(1, (step + 1) / 5, 3 * (1 - step / len(batches)))
        functional.cross_entropy(logits_of(rows), torch.from_numpy(codes[rows])).backward()
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()


class TrainedLinear(ClassifierMixin, BaseEstimator):
    """The paper's TR: a logistic regression by minibatches, which thousands of classes need.

    It starts from the mean classifier, so that an epoch or two is enough.
    """

    def __init__(self, temperature, learning_rate, batch_size, max_epochs):
        self.temperature = temperature
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs

    def fit(self, Z, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        means = torch.tensor(MeanClassifier().fit(Z, y).means_, dtype=torch.float32)
        self.weight_ = functional.normalize(means).requires_grad_()
        self.bias_ = torch.zeros(len(means), requires_grad=True)
        schedule = self.learning_rate, self.batch_size, self.max_epochs
        _train([self.weight_, self.bias_], lambda rows: self._logits(Z[rows]), codes, *schedule)
        return self

    @torch.no_grad()
    def decision_function(self, Z):
        return self._logits(Z).numpy()

    def _logits(self, Z):
        return functional.linear(torch.tensor(Z) / self.temperature, self.weight_, self.bias_)


def supervised_transform(X, y, n_components, temperature, augment, **schedule):
    """Train an encoder under a last layer, and return what embeds rows without that layer.

    As in the embedder, embeddings have unit length and logits are divided by a temperature.
    """
    torch.manual_seed(0)
    classes, codes = np.unique(y, return_inverse=True)
    if sparse.issparse(X):
        encoder, encode = LinearEncoder(X.shape[1], n_components), _encode_sparse
    else:
        encoder, encode = CNNEncoder(X.shape[-1], n_components), _encode_images
    last_layer = nn.Parameter(torch.randn(len(classes), n_components) / n_components**0.5)

    def logits_of(rows):
        Z = functional.normalize(encode(encoder, X[rows], augment))
        return Z @ (functional.normalize(last_layer) / temperature).T

    _train([*encoder.parameters(), last_layer], logits_of, codes, **schedule)
    encoder.eval()

    @torch.no_grad()
    def transform(X):
        parts = [encode(encoder, X[i : i + 500], 0.0) for i in range(0, X.shape[0], 500)]
        return functional.normalize(torch.cat(parts)).numpy()

    return transform


def _encode_sparse(encoder, X, dropout):
    indices, starts, values = map(torch.from_numpy, (X.indices, X.indptr[:-1], X.data))
    values = functional.dropout(values, dropout)
    return functional.embedding_bag(
        indices, encoder.weight, starts, mode="sum", per_sample_weights=values
    )


def _encode_images(encoder, X, dropout):
    images = (torch.tensor(X).permute(0, 3, 1, 2) - 128.0) / 64
    if encoder.training:
        images = functional.dropout(_flip_and_shift(images), dropout)
    return encoder(images)


def _flip_and_shift(images):
    """Mirror half the images, and shift each by up to a sixteenth, as the embedder does."""
    n, size = len(images), images.shape[-1]
    images = torch.where(torch.rand(n, 1, 1, 1) < 0.5, images.flip(3), images)
    padded = functional.pad(images, [size // 16] * 4, mode="replicate")
    corners = torch.randint(2 * (size // 16) + 1, (n, 2)).tolist()
    return torch.stack(
        [
            padded[i, :, top : top + size, left : left + size]
            for i, (top, left) in enumerate(corners)
        ]
    )
