"""
Match records
=============

Two made-up catalogues list the same products in different words, and a third of each has no
partner. The matcher starts with no known match. From matches of the past, its embedder also learns
which words mean the same. Real catalogues have fewer synonyms than these, so expect a smaller gain.
Without such matches, a short review helps.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sklearn_curl import RecordMatcher
from sklearn_curl.plotting import MatchDisplay

SYNONYMS = [
    {"black": "blk", "white": "wht", "grey": "slate", "red": "crimson", "blue": "navy"},
    {"steel": "inox", "wooden": "oak", "plastic": "pvc", "glass": "crystal", "fabric": "textile"},
    {"small": "mini", "medium": "regular", "large": "xl", "folding": "collapsible"},
    {"lamp": "light", "sofa": "couch", "rug": "carpet", "bin": "basket", "shelf": "rack"},
]
BRANDS = ["Alder", "Borea", "Corvo", "Dunmar", "Elgin", "Fenwick"]
FILLER = ["new", "sale", "bestseller", "genuine", "premium", "gift", "offer", "stock", "boxed"]
rng = np.random.default_rng(0)


def make_records():
    """Describe one product as each catalogue would."""
    words = [rng.choice(list(choices)) for choices in SYNONYMS]
    other_words = [choices[word] for choices, word in zip(SYNONYMS, words, strict=True)]
    brand, price = rng.choice(BRANDS), rng.lognormal(4, 1)
    series = f"{rng.choice(list('KMRTX'))}{rng.integers(10, 100)}"
    return [
        {
            "title": " ".join([*title, series * (rng.random() < 0.9), rng.choice(FILLER)]),
            "brand": brand if rng.random() < 0.9 else None,
            "price": round(price * rng.uniform(0.9, 1.1), 2) if rng.random() < 0.8 else np.nan,
        }
        for title in (words, np.where(rng.random(4) < 0.7, words, other_words))
    ]


left, right = map(pd.DataFrame, zip(*[make_records() for _ in range(1600)], strict=True))
ours, theirs = left[:1200], right[400:].rename(columns={"title": "name", "brand": "maker"})
true = np.column_stack([np.arange(400, 1200), np.arange(800)])
print(ours.tail(3), theirs[797:800], sep="\n\n")

# %%
# The frames go in as they are, with other names for their columns and with missing cells.

matchers = {
    f"{n_known} known matches": RecordMatcher(random_state=0).fit(
        ours, candidates=theirs, matches=true[:n_known]
    )
    for n_known in (0, 500)
}
print(pd.DataFrame(matchers["500 known matches"].report_).set_index("name").T.round(2))

# %%
# Each link has a probability, so a threshold trades precision for recall. Only the records whose
# match was not known are scored. The dots mark the default, 0.5.

figure, ax = plt.subplots(layout="constrained")
for name, matcher in matchers.items():
    links = pd.DataFrame(matcher.link(ours, theirs, threshold=0.02))
    links = links[~links.left.isin(true[:500, 0])].sort_values("probability", ascending=False)
    n_right = np.cumsum(links.left - 400 == links.right).to_numpy()
    recall, precision = n_right / 300, n_right / np.arange(1, len(links) + 1)
    ax.plot(recall, precision, "o-", markevery=[np.sum(links.probability >= 0.5)], label=name)
ax.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
ax.legend()
plt.show()

# %%
# With no matches of the past, answer the pairs that the matcher suggests. Here are three rounds of
# twenty answers, which are simulated. ``performance_`` says how good the links are after each.
# A review cannot show the matches that synonyms hide from the search, so ``candidate_recall`` is
# NaN, and the true recall is lower than the estimate.

matcher, asked, reports = matchers["0 known matches"], np.zeros((0, 2), int), {}
for _ in range(3):
    doubtful = matcher.suggest_pairs(ours, theirs)
    asked = np.vstack([asked, np.column_stack([doubtful.left, doubtful.right])])
    is_match = asked[:, 0] - 400 == asked[:, 1]
    matcher.fit(ours, candidates=theirs, matches=asked[is_match], non_matches=asked[~is_match])
    reports[f"{len(asked)} answers"] = matcher.performance_
print(pd.DataFrame(reports).round(2))

# %%
# The display shows where the answers fell, and the reasons for and against the next doubtful pair.

doubtful = matcher.suggest_pairs(ours, theirs)
pair = doubtful.left[0], doubtful.right[0]
print(ours.iloc[[pair[0]]], theirs.iloc[[pair[1]]], sep="\n\n")
MatchDisplay.from_estimator(matcher, ours, theirs, pair=pair)
plt.show()
