"""
Searching over negatives and dimension
======================================

One grid search chooses the number of negatives and the dimension by the accuracy of the classifier
that follows. The pairs go whole to every fold, so with ``memory`` the folds share one training for
each candidate.
"""

import tempfile

import matplotlib.pyplot as plt
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.metrics import avg_k_scorer, top_k_scorer
from sklearn_curl.plotting import SearchDisplay

X, y, _ = make_latent_classes(2400, n_classes=40, spread=0.8, random_state=0)
pairs = SimilarPairs(X[0:4000:2], X[1:4000:2])
X_few, y_few = X[4000:], y[4000:]

# %%
# Fixing the other settings skips the embedder's own trials, and leaves only the two parameters to
# differ between candidates.

with tempfile.TemporaryDirectory() as cache:
    embedder = ContrastiveEmbedder(
        encoder="mlp",
        temperature=0.2,
        learning_rate=0.01,
        max_epochs=10,
        memory=cache,
        random_state=0,
    )
    search = GridSearchCV(
        Pipeline([("embed", embedder), ("clf", MeanClassifier())]),
        {"embed__n_negatives": [1, 8, 64], "embed__n_components": [4, 8, 32]},
        scoring={"AVG-2": avg_k_scorer(2), "TOP-1": top_k_scorer(1)},
        refit="TOP-1",
    ).fit(X_few, y_few, embed__pairs=pairs)
print(search.best_params_)

# %%
# Four dimensions are too few for 40 classes. More negatives help most on TOP-1, the choice among
# all classes; AVG-2, the choice between two, is high throughout.

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, metric in zip(axes, ["AVG-2", "TOP-1"], strict=True):
    SearchDisplay.from_estimator(search, x="n_negatives", hue="n_components", metric=metric, ax=ax)
plt.show()
