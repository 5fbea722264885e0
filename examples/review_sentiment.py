"""
Sentiment from unlabeled film reviews
=====================================

The two halves of a review are a similar pair that costs nothing. They share the film and the writer
as well as the opinion, so sentiment is only a part of what the embedder learns. This example
downloads the IMDb reviews of Maas et al. (2011).
"""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from sklearn_curl import ContrastiveEmbedder, SimilarPairs
from sklearn_curl.datasets import fetch_imdb

unlabeled, train, test = (fetch_imdb(subset=name) for name in ("unlabeled", "train", "test"))
few, _, y_few, _ = train_test_split(
    train.data, train.target, train_size=200, stratify=train.target, random_state=0
)

left, right = [], []
for review in unlabeled.data:
    words = review.split()
    left.append(" ".join(words[: len(words) // 2]))
    right.append(" ".join(words[len(words) // 2 :]))

transformers = {
    "TF-IDF": TfidfVectorizer(sublinear_tf=True).fit(unlabeled.data),
    "Embedded": ContrastiveEmbedder(random_state=0, verbose=1).fit(SimilarPairs(left, right)),
}

# %%
# A linear classifier on 200 labelled reviews picks the direction that matters.

scores = {}
for name, transformer in transformers.items():
    classifier = LogisticRegression(C=10).fit(transformer.transform(few), y_few)
    scores[name] = classifier.score(transformer.transform(test.data), test.target)
    print(f"{name}: accuracy {scores[name]:.3f}")
