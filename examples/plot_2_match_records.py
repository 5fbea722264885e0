"""
Match records
=============

Two made-up catalogues list the same products in different words. Records that were matched in the
past teach the embedder which words mean the same and which mean nothing. It then matches products
that it has never seen, and says which matches are sure enough to accept. Real catalogues have fewer
synonyms than these, so expect a smaller gain.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve

from sklearn_curl import ContrastiveEmbedder, SimilarPairs
from sklearn_curl.metrics import nearest_matches, retrieval_score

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
    return [
        {
            "title": " ".join([*title, *rng.choice(FILLER, 2, replace=False)]),
            "brand": brand if rng.random() < 0.9 else None,
            "price": round(price * rng.uniform(0.9, 1.1), 2) if rng.random() < 0.8 else np.nan,
        }
        for title in (words, np.where(rng.random(4) < 0.5, words, other_words))
    ]


left, right = map(pd.DataFrame, zip(*[make_records() for _ in range(2000)], strict=True))
print(left.head(3), right.head(3), sep="\n\n")

# %%
# The frames go in as they are, with text, a category, a number and missing cells. With
# ``max_epochs=0`` the encoder stays a random projection of the same features, which is the
# baseline.

matched = SimilarPairs(left[:1500], right[:1500])
embedders = {
    "Trained on matches": ContrastiveEmbedder(random_state=0).fit(matched),
    "Untrained": ContrastiveEmbedder(512, max_epochs=0, random_state=0).fit(matched),
}

# %%
# Each of 500 new records looks for its match among the 500 of the other catalogue.

product, ranks = np.arange(500), [1, 2, 3, 5, 10]
figure, ax = plt.subplots(layout="constrained")
for name, embedder in embedders.items():
    queries, candidates = embedder.transform(left[1500:]), embedder.transform(right[1500:])
    found = [
        retrieval_score(queries, product, k=k, candidates=candidates, candidate_groups=product)
        for k in ranks
    ]
    ax.plot(ranks, found, marker="o", label=name)
ax.set(xlabel="Candidates shown", ylabel="Share of matches found", xticks=ranks, ylim=(0, 1.02))
ax.legend()
plt.show()

# %%
# In use, some records have no match, and each needs a decision. A margin says how far the nearest
# candidate is ahead of its rivals. Here a fifth of the other catalogue is missing.

embedder = embedders["Trained on matches"]


def propose(rows):
    """Give each record's margin, and whether its nearest candidate is its match."""
    found = nearest_matches(*(embedder.transform(side) for side in (left[rows], right[rows][:200])))
    return found.margins[:, 0], found.indices[:, 0] == np.arange(250)


# %%
# Choose the least margin that gives 95% precision on matched records that training did not see.
# Then apply it to new ones.

margins, is_right = propose(slice(1500, 1750))
precision, _, thresholds = precision_recall_curve(is_right, margins)
least_margin = thresholds[precision[:-1] >= 0.95].min()

margins, is_right = propose(slice(1750, 2000))
accepted = margins >= least_margin
print(
    f"A margin of {least_margin:.2f} accepts {accepted.sum()} of 250 records, of which 200 match."
)
print(f"Precision {is_right[accepted].mean():.0%}, recall {is_right[accepted].sum() / 200:.0%}")
