"""Learn from threads of real sentences, then tell their Python package from five labels a class."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_curl import FewShotClassifier, MeanClassifier
from sklearn_curl.datasets import load_docstrings
from sklearn_curl.metrics import avg_k_scorer, top_k_scorer

train, test = load_docstrings("train"), load_docstrings("test")
text, labels, few = train.data, train.few_labels, train.few_labels.astype(bool)

tfidf = FrozenEstimator(TfidfVectorizer(sublinear_tf=True).fit(text))
models = {
    "TF-IDF": make_pipeline(tfidf, MeanClassifier("cosine")).fit(text[few], labels[few]),
    "With threads": FewShotClassifier(random_state=0).fit(text, labels, groups=train.groups),
}
scorers = {"AVG-2": avg_k_scorer(2), "TOP-1": top_k_scorer(1), "TOP-3": top_k_scorer(3)}

print(f"{len(text)} sentences in natural groups, {few.sum()} labelled, {len(test.data)} tested")
print(" " * 14 + "".join(f"{name:>8}" for name in scorers))
for name, model in models.items():
    scores = [scorer(model, test.data, test.target) for scorer in scorers.values()]
    print(f"{name:<14}" + "".join(f"{score:>8.1%}" for score in scores))

expected = models["With threads"].performance_
true = models["With threads"].score(test.data, test.target)
print(f"Its own report said {expected.low:.0%} to {expected.high:.0%}, and it has {true:.0%}.")
