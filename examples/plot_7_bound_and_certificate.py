"""
The bound and the certificate
=============================

The unsupervised loss bounds the loss of the mean classifier, and held-out groups certify its
accuracy without a label. The data here follow the model that both results assume; see
:doc:`/guide/theory` for what they promise on other data.
"""

import matplotlib.pyplot as plt

from sklearn_curl import ContrastiveEmbedder, MeanClassifier, SimilarPairs
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.metrics import avg_k_scorer
from sklearn_curl.plotting import BoundCurveDisplay, BoundRecorder
from sklearn_curl.theory import certify

X, y, groups = make_latent_classes(5500, group_size=4, n_classes=30, spread=0.8, random_state=0)
train, labelled = groups < 1000, (groups >= 1000) & (groups < 1500)

embedder = ContrastiveEmbedder(
    16,
    encoder="mlp",
    temperature=0.2,
    learning_rate=0.002,
    max_epochs=10,
    callbacks=[BoundRecorder(X[labelled], y[labelled])],
    random_state=0,
).fit(X[train], groups=groups[train])

# %%
# The certificate needs groups that the embedder has never seen.

sizes, certificates = [100, 300, 1000, 4000], []
for size in sizes:
    held = (groups >= 1500) & (groups < 1500 + size)
    pairs = SimilarPairs.from_groups(X[held], groups[held])
    certificates.append(certify(embedder, pairs, random_state=0))
print(certificates[-1])

# %%
# On the left, training lowers the bound, and the supervised loss stays below it. On the right, the
# certificate rises with the number of held-out groups, and stays below the accuracy that labels
# measure.

Z = embedder.transform(X)
classifier = MeanClassifier("dot").fit(Z[held], y[held])
measured = avg_k_scorer(2)(classifier, Z[labelled], y[labelled])

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
BoundCurveDisplay.from_estimator(embedder, ax=left)
right.axhline(measured, color="C2", label="Measured with labels (AVG-2)")
bounds = [certificate.accuracy_lower_bound for certificate in certificates]
right.plot(sizes, bounds, "o--", color="C3", label="Certified without labels")
right.set(xlabel="Held-out groups", ylabel="Accuracy between two classes", xscale="log")
right.set_xticks(sizes, map(str, sizes))
right.minorticks_off()
right.legend()
plt.show()
