"""
Routing text, with a new class and "none of these"
==================================================

Python ships the text of its language reference, by topic. Sentences of one topic are a natural
group. The embedder learns from those groups; then a few labelled sentences define each route.
The routes here are some of those topics, which is the most favourable case.
"""

import re
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, MeanClassifier, SimilarPairs
from sklearn_curl.plotting import FewShotReportDisplay

# Long topics repeat short ones, so each sentence goes to the shortest topic that has it.
topic_of = {}
for name in sorted(topics, key=lambda name: len(topics[name])):
    for sentence in re.split(r"(?<=[.:]) (?=[A-Z])", " ".join(topics[name].split())):
        if 8 <= len(sentence.split()) <= 60:
            topic_of.setdefault(sentence, name)

texts, new_texts, topic, new_topic = train_test_split(
    np.array(list(topic_of)), np.array(list(topic_of.values())), test_size=0.4, random_state=0
)

embedder = ContrastiveEmbedder(random_state=0).fit(texts, groups=topic)
Z = embedder.transform(new_texts)

# %%
# Three sentences that the embedder has not seen define each route. The baseline is the same
# classifier on TF-IDF.

routes = ["debugger", "formatstrings", "string-methods", "import"]
labelled = np.concatenate([np.flatnonzero(new_topic == route)[:3] for route in routes])
is_test = ~np.isin(np.arange(len(Z)), labelled)
known = is_test & np.isin(new_topic, routes)

tfidf = TfidfVectorizer(sublinear_tf=True).fit(texts).transform(new_texts)
for name, rows in [("TF-IDF", tfidf), ("Embedded", Z)]:
    router = MeanClassifier(metric="cosine").fit(rows[labelled], new_topic[labelled])
    print(f"{name}: accuracy {router.score(rows[known], new_topic[known]):.2f}")

# %%
# A new route needs three more labels, and no training.

added = np.flatnonzero(new_topic == "types")[:3]
router.partial_fit(Z[added], new_topic[added])
routes.append("types")
is_test[added] = False

# %%
# ``score_samples`` is the cosine to the nearest route. Sentences of other topics score lower, but
# the two ranges overlap, so a threshold trades one mistake for the other. This one is set on half
# of the remaining sentences, to keep 80% of those that have a route, and judged on the other half.

truth = np.where(np.isin(new_topic, routes), new_topic, "none of these")
closeness = router.score_samples(Z)
tune, test = train_test_split(np.flatnonzero(is_test), test_size=0.5, random_state=0)
has_route = truth != "none of these"
threshold = np.quantile(closeness[tune][has_route[tune]], 0.2)
routed = np.where(closeness >= threshold, router.predict(Z), "none of these")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for label, rows in [("Has a route", has_route), ("Other topics", ~has_route)]:
    left.hist(closeness[test][rows[test]], bins=20, range=(-0.1, 0.9), alpha=0.6, label=label)
left.axvline(threshold, color="black", linestyle="--", label="Threshold")
left.set(xlabel="Cosine to the nearest route", ylabel="Sentences")
left.legend()
ConfusionMatrixDisplay.from_predictions(
    truth[test],
    routed[test],
    labels=[*routes, "none of these"],
    normalize="true",
    values_format=".0%",
    xticks_rotation="vertical",
    cmap="Blues",
    colorbar=False,
    ax=right,
)
plt.show()

# %%
# Did the topics help? ``FewShotClassifier`` lets the labels weigh the embedding against the words
# themselves, and its report shows the result. Here each route has five labels.

labelled = np.concatenate([np.flatnonzero(new_topic == route)[:5] for route in routes])
blend = FewShotClassifier(FrozenEstimator(embedder), random_state=0)
blend.fit(new_texts[labelled], new_topic[labelled], pairs=SimilarPairs.from_groups(texts, topic))
FewShotReportDisplay.from_estimator(blend)
plt.show()
