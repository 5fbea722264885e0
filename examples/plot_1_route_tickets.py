"""
Route tickets, from no labels to a file
=======================================

Sentences from the docstrings of Python's standard library stand in for tickets. The sentences
about one class or function are a thread, which is a natural group, and their package is the queue.
"""

import pickle
import tempfile

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_curl import FewShotClassifier
from sklearn_curl.datasets import load_docstrings
from sklearn_curl.plotting import AbstentionDisplay, FewShotReportDisplay

docs = load_docstrings()
tickets = pd.DataFrame({"text": docs.data, "thread": docs.groups, "truth": docs.target})
old = tickets[tickets.thread % 3 > 0].reset_index(drop=True).assign(queue=None)
new = tickets[tickets.thread % 3 == 0]

# %%
# Start with the names of the queues. Each message is read with the earlier ones of its thread.

cache = tempfile.TemporaryDirectory()
names = {queue: queue for queue in sorted(set(tickets.truth))}
clf = FewShotClassifier(descriptions=names, context="before", memory=cache.name)


def fit_and_score():
    clf.fit(old.text, old.queue, groups=old.thread)
    accuracy = clf.score(new.text, new.truth, groups=new.thread)
    print(f"{old.queue.count()} labels: {accuracy:.0%} of the new messages are right")


fit_and_score()

# %%
# Label two rounds of the rows that it asks for. With ``memory``, a refit trains no embedder.

for _ in range(2):
    rows = clf.suggest_rows(old.text, 30, groups=old.thread)
    old.loc[rows, "queue"] = old.truth[rows]
    fit_and_score()

# %%
# Those rows are the hard ones. To know the accuracy on real traffic, label some at random too.
# A few get a wrong label here. ``held_out_`` shows which labels to look at again.

rows = old.sample(150, random_state=0).index
old.loc[rows, "queue"] = old.truth[rows]
old.loc[rows[:8], "queue"] = old.truth[rows[-8:]].to_numpy()
fit_and_score()

held = clf.held_out_
own = held.probabilities[np.arange(len(held.rows)), np.searchsorted(clf.classes_, held.labels)]
print(old.iloc[held.rows[np.argsort(own)[:10]]][["queue", "truth"]])
old.loc[rows, "queue"] = old.truth[rows]
fit_and_score()

# %%
# The report shows what each part does on held-out labels, with 90% intervals.

FewShotReportDisplay.from_estimator(clf)
plt.show()

# %%
# Answer only where the answers can be trusted, and send the rest to a person.

AbstentionDisplay.from_estimator(clf)
plt.show()

answers = pd.Series(clf.predict_or_abstain(new.text, 0.9, groups=new.thread), new.index).dropna()
precision = np.mean(answers == new.truth[answers.index])
print(f"Asked for 90%: {len(answers) / len(new):.0%} are answered, {precision:.0%} rightly")
print(new.text.iloc[0], clf.explain(new.text[:1], 3, groups=new.thread[:1]), sep="\n")

# %%
# The file predicts without torch. With a model as ``pretrained``, ``distill=True`` keeps it so.

clf.set_params(distill=True).fit(old.text, old.queue, groups=old.thread)
print(f"{len(pickle.dumps(clf)) / 1e6:.1f} MB")
cache.cleanup()
