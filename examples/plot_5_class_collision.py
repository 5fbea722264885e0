"""
Class collision and too many negatives
======================================

A negative is drawn without labels, so it may be of the anchor's own class: a collision. The loss
then pushes apart rows that belong together. With few classes and many negatives, nearly every
anchor has one.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.theory import collision_probability

# %%
# There are four classes. The rows of a pair also share a "style" that has nothing to do with the
# class, as two photos may share their lighting. Only the style can tell a partner from a negative
# of the same class, so collisions reward the encoder for keeping it.

X, y, groups = make_latent_classes(1500, n_classes=4, n_features=12, n_nuisance=4, random_state=0)
rng = np.random.default_rng(0)
style = rng.normal(size=(1500, 6))[groups] + 0.5 * rng.normal(size=(3000, 6))
X, train = np.hstack([X, style]), groups < 1000

negatives = [1, 4, 16, 64, 256]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for n_classes, color in [(4, "black"), (100, "gray")]:
    chance = [collision_probability(n_classes, k) for k in negatives]
    left.plot(negatives, chance, marker="o", color=color, label=f"{n_classes} classes")

for temperature in [0.1, 0.5]:
    accuracy = []
    for k in negatives:
        embedder = ContrastiveEmbedder(
            16,
            n_negatives=k,
            encoder="mlp",
            temperature=temperature,
            learning_rate=0.01,
            batch_size=1024,
            max_epochs=30,
            validation_fraction=0,
            random_state=0,
        ).fit(X[train], groups=groups[train])
        Z = embedder.transform(X)
        draws = [MeanClassifier("dot", n_shots=1, random_state=seed) for seed in range(20)]
        scores = [draw.fit(Z[train], y[train]).score(Z[~train], y[~train]) for draw in draws]
        accuracy.append(np.mean(scores))
    right.plot(negatives, accuracy, marker="o", label=f"Temperature {temperature}")

left.set_ylabel("Chance of a collision")
right.set_ylabel("Accuracy on 4 classes, one label each")
for ax in (left, right):
    ax.set(xlabel="Negatives (k)", xscale="log")
    ax.set_xticks(negatives, map(str, negatives))
    ax.minorticks_off()
    ax.legend()
plt.show()

# %%
# Accuracy falls by a few points as negatives are added. The temperature matters more: a low one
# puts the weight on the nearest negatives, which are the collisions. With few classes, raise the
# temperature before you cut the negatives.
