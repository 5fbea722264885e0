"""
The paper's method on handwritten digits
========================================

Handwritten digits come in small groups that are known to show the same digit, but not which one.
The embedder learns from those groups alone. A mean classifier then needs very few labels.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE
from sklearn.model_selection import train_test_split

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl.datasets import make_groups
from sklearn_curl.plotting import EmbeddingDisplay, LabelCurveDisplay

X, y = load_digits(return_X_y=True)
X_unlabeled, X_test, hidden, y_test = train_test_split(X, y, test_size=0.3, random_state=0)

# %%
# The groups are simulated here: each class is cut into random groups of four. The embedder sees
# the group ids and no label.

groups = make_groups(hidden, 4, random_state=0)
embedder = ContrastiveEmbedder(random_state=0).fit(X_unlabeled, groups=groups)

# %%
# The labels and the test rows are both drawn from images that the embedder has not seen. The
# baseline is the nearest class mean of the pixels. One label a class on the embedding does better
# than ten on the pixels.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
LabelCurveDisplay.from_estimator(embedder, X_test, y_test, name="Embedded", random_state=0, ax=left)
LabelCurveDisplay.from_estimator(
    None,
    X_test,
    y_test,
    name="Pixels",
    random_state=0,
    ax=left,
)
left.set_title("Classifying digits from a few labels")

EmbeddingDisplay.from_estimator(embedder, X_test, y_test, reducer=TSNE(random_state=0), ax=right)
right.set_title("Unseen digits, embedded without labels")
plt.show()
