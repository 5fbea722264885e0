"""
Blocks against pairs
====================

With groups of more than two rows, an anchor can be compared with the mean of a block of its group,
in place of a single row. A mean is less noisy, so the loss is a tighter bound on the supervised
loss. Whether training on blocks also gives a better encoder depends on the data.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.theory import loss_report

X, y, groups = make_latent_classes(800, group_size=10, n_classes=30, spread=1.2, random_state=0)
train, block_sizes = groups < 400, [1, 2, 4, 9]


def fit(block_size, seed):
    return ContrastiveEmbedder(
        16,
        block_size=block_size,
        n_negatives=8,
        encoder="mlp",
        temperature=0.2,
        learning_rate=0.01,
        max_epochs=8,
        validation_fraction=0,
        random_state=seed,
    ).fit(X[train], groups=groups[train])


# %%
# First, one encoder under the losses of several block sizes. Then, encoders trained with each block
# size, for the same number of epochs and from three seeds. ``block_size=1`` is the pair loss.
# On these noisy classes, larger blocks both tighten the bound and raise the accuracy.

Z = fit(1, seed=0).transform(X[~train])
reports = [
    loss_report(Z, y[~train], block_size=b, temperature=0.2, random_state=0) for b in block_sizes
]


def accuracy(embedder):
    Z = embedder.transform(X)
    return MeanClassifier("dot").fit(Z[train], y[train]).score(Z[~train], y[~train])


scores = np.array([[accuracy(fit(b, seed)) for seed in range(3)] for b in block_sizes])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left.plot(block_sizes, [report.bound for report in reports], "o--", color="C3", label="Bound")
left.axhline(reports[0].mean_classifier_loss, color="C2", label="Supervised loss")
left.set(title="One encoder", ylabel="Loss in bits", ylim=(0, 1.15 * reports[0].bound))
left.legend()
right.plot(block_sizes, scores, ".", color="C0", alpha=0.5)
right.plot(block_sizes, scores.mean(axis=1), color="C0")
right.set(title="Trained with each block size", ylabel="Accuracy on 30 classes")
for ax in (left, right):
    ax.set(xlabel="Block size (b)", xticks=block_sizes)
plt.show()
