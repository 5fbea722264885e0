"""Learn from threads of real sentences, then tell their Python package from five labels a class."""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

from sklearn_curl import FewShotClassifier, MeanClassifier
from sklearn_curl.datasets import load_docstrings
from sklearn_curl.metrics import avg_k_scorer, top_k_scorer

docs = load_docstrings()
old = docs.groups % 5 > 0
text, thread, package = docs.data[old], docs.groups[old], docs.target[old]

rng = np.random.default_rng(0)
few = np.concatenate(
    [rng.permutation(np.flatnonzero(package == p))[:5] for p in np.unique(package)]
)
labels = np.full(len(text), None)
labels[few] = package[few]

tfidf = FrozenEstimator(TfidfVectorizer(sublinear_tf=True).fit(text))
models = {
    "TF-IDF": make_pipeline(tfidf, MeanClassifier("cosine")).fit(text[few], package[few]),
    "With threads": FewShotClassifier(random_state=0).fit(text, labels, groups=thread),
}
scorers = {"AVG-2": avg_k_scorer(2), "TOP-1": top_k_scorer(1), "TOP-3": top_k_scorer(3)}

print(f"{len(text)} sentences in natural groups, {len(few)} labelled, {np.sum(~old)} tested")
print(" " * 14 + "".join(f"{name:>8}" for name in scorers))
for name, model in models.items():
    scores = [scorer(model, docs.data[~old], docs.target[~old]) for scorer in scorers.values()]
    print(f"{name:<14}" + "".join(f"{score:>8.1%}" for score in scores))

report = models["With threads"].report_[-1]
true = models["With threads"].score(docs.data[~old], docs.target[~old])
print(f"Its own report said {report['low']:.0%} to {report['high']:.0%}, and it has {true:.0%}.")
