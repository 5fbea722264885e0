"""The features of texts, as an encoder of the user's gets them."""

import torch
from torch import nn

from sklearn_curl import ContrastiveEmbedder


class Unchanged(nn.Module):
    def __init__(self):
        super().__init__()
        self.one = nn.Parameter(torch.ones(()))  # an encoder must have something to train

    def forward(self, batch):
        return self.one * batch


def reader(texts, preprocessor="words"):
    """Fit on the texts, and give the function from texts to their features."""
    embedder = ContrastiveEmbedder(
        encoder=Unchanged(),
        preprocessor=preprocessor,
        similarity="noise",
        normalize=False,
        max_epochs=0,
        validation_fraction=0,
        random_state=0,
    )
    return embedder.fit(texts).transform
