"""
Your own torch module, with skorch callbacks
============================================

Any module that maps a batch to a matrix can be the encoder. Here a small convolutional network
reads the digits as images, while skorch callbacks set the learning rate and stop the training.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from skorch.callbacks import EarlyStopping, LRScheduler
from torch import nn

from sklearn_curl import ContrastiveEmbedder, MeanClassifier
from sklearn_curl.datasets import make_groups
from sklearn_curl.plotting import TrainingCurveDisplay

digits = load_digits()
X, X_test, y, y_test = train_test_split(digits.images[:, None], digits.target, random_state=0)

torch.manual_seed(0)  # the module's own weights are the start
network = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.ReLU(),
    nn.Conv2d(16, 32, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(32 * 4 * 4, 16),
)

# %%
# A number for ``max_epochs`` leaves stopping to the callback, which watches the loss on held-out
# groups.

embedder = ContrastiveEmbedder(
    encoder=network,
    temperature=0.5,
    learning_rate=0.005,
    batch_size=128,
    max_epochs=60,
    validation_fraction=0.2,
    callbacks=[
        LRScheduler("ExponentialLR", gamma=0.95),
        EarlyStopping(patience=4, threshold=0.002, load_best=True),
    ],
    random_state=0,
).fit(X, groups=make_groups(y, 4, random_state=0))

classifier = MeanClassifier(n_shots=5, random_state=0).fit(embedder.transform(X), y)
print(f"Stopped after {embedder.max_epochs_} of 60 epochs")
print(f"Accuracy with 5 labels a class: {classifier.score(embedder.transform(X_test), y_test):.3f}")

# %%
# What a callback records is in ``history_``, beside the losses.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
TrainingCurveDisplay.from_estimator(embedder, ax=left)
history = embedder.history_
right.plot([row["epoch"] for row in history], [row["event_lr"] for row in history], marker=".")
right.set(xlabel="Epoch", ylabel="Learning rate", ylim=(0, None))
right.locator_params(axis="x", integer=True)
plt.show()
