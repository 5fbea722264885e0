"""Learn from unlabeled pairs of handwritten digits, then classify with five labels a class."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_groups
from sklearn_curl.metrics import avg_k_scorer, top_k_scorer

X, y = load_digits(return_X_y=True)
X_unlabeled, X, hidden, y = train_test_split(X, y, train_size=1200, random_state=0)
X_few, X_test, y_few, y_test = train_test_split(X, y, train_size=50, stratify=y, random_state=0)

# The pairs are simulated: two random images of one digit. The embedder is not told which digit.
pairs = SimilarPairs.from_groups(X_unlabeled, make_groups(hidden, 2, random_state=0))

pipe = Pipeline([("embed", ContrastiveEmbedder(random_state=0)), ("clf", MeanClassifier())])
models = {
    "No embedding": MeanClassifier(metric="euclidean").fit(X_few, y_few),
    "Embedded": pipe.fit(X_few, y_few, embed__pairs=pairs),
}
scorers = {"AVG-2": avg_k_scorer(2), "TOP-1": top_k_scorer(1), "TOP-3": top_k_scorer(3)}

print(f"Digits: {len(X_unlabeled)} unlabeled in pairs, {len(X_few)} labelled, {len(X_test)} tested")
print(" " * 14 + "".join(f"{name:>8}" for name in scorers))
for name, model in models.items():
    scores = [scorer(model, X_test, y_test) for scorer in scorers.values()]
    print(f"{name:<14}" + "".join(f"{score:>8.1%}" for score in scores))
