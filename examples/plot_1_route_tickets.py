"""
Route tickets with few labels
=============================

Sentences from the docstrings of Python's standard library stand in for tickets. The sentences
about one class or function are a thread, which is a natural group, and their package is the queue.
"""

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.metrics import ConfusionMatrixDisplay

from sklearn_curl import FewShotClassifier
from sklearn_curl.datasets import load_docstrings
from sklearn_curl.plotting import FewShotReportDisplay

docs = load_docstrings()
tickets = pd.DataFrame({"text": docs.data, "thread": docs.groups, "queue": docs.target})
old, new = tickets[tickets.thread % 3 > 0], tickets[tickets.thread % 3 == 0]

# %%
# Seven of the eight queues get five labels each. Nobody has labelled a ticket about XML.

shuffled = old[old.queue != "xml"].sample(frac=1, random_state=0)
few = shuffled.drop_duplicates("thread").groupby("queue").head(5)
clf = FewShotClassifier(random_state=0).fit(
    old.text, few.queue.reindex(old.index), groups=old.thread
)

known = new[new.queue != "xml"]
pooled = clf.predict(known.text, groups=known.thread)
print(f"Accuracy on single tickets: {clf.score(known.text, known.queue):.2f}")
print(f"With one answer a thread: {(pooled == known.queue).mean():.2f}")

# %%
# The report shows the weight of each view. Its accuracies run high.

FewShotReportDisplay.from_estimator(clf)
plt.show()

# %%
# ``score_samples`` is lower for tickets that fit no queue. The two ranges overlap, so a threshold
# trades one mistake for the other. This one is set on half of the new threads, to keep 80% of the
# tickets that have a queue, and is judged on the other half.

new = new.assign(
    closeness=clf.score_samples(new.text, groups=new.thread),
    routed=clf.predict(new.text, groups=new.thread),
)
tune, test = new[new.thread % 2 == 0], new[new.thread % 2 == 1]
threshold = tune.closeness[tune.queue != "xml"].quantile(0.2)

figure, ax = plt.subplots(figsize=(7, 6), layout="constrained")
ConfusionMatrixDisplay.from_predictions(
    test.queue.replace("xml", "none of these"),
    test.routed.where(test.closeness >= threshold, "none of these"),
    labels=[*clf.classes_, "none of these"],
    normalize="true",
    values_format=".0%",
    xticks_rotation="vertical",
    cmap="Blues",
    colorbar=False,
    ax=ax,
)
plt.show()
