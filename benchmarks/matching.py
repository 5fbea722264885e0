"""Finding matches with nothing set: two sets of products, and answers to medical questions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import precision_recall_curve

from benchmarks.common import Results, data_folder, parser
from benchmarks.frozen import Remembered
from benchmarks.natural_tasks import read_rows
from benchmarks.tasks import MINILM, generated_text, subfolder
from sklearn_curl import ContrastiveEmbedder, SimilarPairs
from sklearn_curl.metrics import nearest_matches, retrieval_score

PRECISION = 0.95


@dataclass
class Records:
    """Records with the columns cluster and split. With a column side, left ones seek right ones."""

    frame: pd.DataFrame
    columns: list[str]
    non_matches: Any = None

    def search(self, split):
        """Mark the queries, and the candidates; None where the queries search each other."""
        in_split = (self.frame.split == split).to_numpy()
        if "side" not in self.frame:
            return in_split, None
        is_left = (self.frame.side == "left").to_numpy()
        return in_split & is_left, ~is_left

    def recall(self, Z, split):
        (queries, pool), ids = self.search(split), self.frame.cluster.to_numpy()
        among = {} if pool is None else {"candidates": Z[pool], "candidate_groups": ids[pool]}
        return 100 * retrieval_score(Z[queries], ids[queries], **among)

    def proposals(self, Z, split):
        """Each query's margin, whether its nearest is a match, and how many queries have one."""
        (queries, pool), ids = self.search(split), self.frame.cluster.to_numpy()
        if pool is None:
            found, among = nearest_matches(Z[queries]), ids[queries]
            has_match = pd.Series(among).duplicated(keep=False)
        else:  # all left records compete for the right ones
            found, among = nearest_matches(Z[~pool], Z[pool]), ids[pool]
            found = {key: part[queries[~pool]] for key, part in found.items()}
            has_match = np.isin(ids[queries], among)
        return (
            found["margins"][:, 0],
            among[found["indices"][:, 0]] == ids[queries],
            has_match.sum(),
        )

    def decisions(self, Z, split):
        """Choose the margin on the validation records, and apply it."""
        margins, is_right, _ = self.proposals(Z, "valid")
        precision, _, thresholds = precision_recall_curve(is_right, margins)
        least = thresholds[precision[:-1] >= PRECISION].min(initial=np.inf)
        margins, is_right, n_matches = self.proposals(Z, split)
        accepted = is_right[margins >= least]
        return {
            "recall at the margin": 100 * accepted.sum() / n_matches,
            "precision at the margin": 100 * accepted.sum() / max(1, len(accepted)),
        }


def _generated():
    texts, y = generated_text(300, 2)
    split = np.array(["train", "train", "valid", "test"])[y % 4]
    frame = pd.DataFrame(
        {"name": texts, "cluster": y, "split": split, "side": ["left", "right"] * 300}
    )
    return Records(frame, ["name"], np.array([[0, 3], [8, 11]]))


def abt_buy(folder):
    if folder is None:
        return _generated()
    frame, marked = (
        pd.read_csv(subfolder(folder, "abt-buy") / f"{n}.csv") for n in ("records", "non-matches")
    )
    return Records(frame, ["name", "description", "price"], marked.to_numpy())


def amazon_google(folder):
    if folder is None:
        return Records(_generated().frame.drop(columns="side"), ["name"])
    parts = (
        pd.read_csv(subfolder(folder, "amazon-google") / f"{s}.csv").assign(split=s)
        for s in ("train", "valid", "test")
    )
    return Records(pd.concat(parts, ignore_index=True), ["title", "manufacturer", "price"])


def products(records, split, seed, with_non_matches=False):
    rows, train = records.frame[records.columns], (records.frame.split == "train").to_numpy()
    dissimilar = (np.cumsum(train) - 1)[records.non_matches] if with_non_matches else None
    pairs = SimilarPairs.from_groups(
        rows[train], records.frame.cluster[train], dissimilar=dissimilar
    )
    embedder = ContrastiveEmbedder(random_state=seed).fit(pairs)
    Z = embedder.transform(rows)
    text = rows.drop(columns="price", errors="ignore").fillna("").agg(" ".join, axis=1)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    return {
        "ours": records.recall(Z, split),
        "baseline": records.recall(runs.fit_transform(text), split),
        "keep_input": embedder.keep_input_,
        **records.decisions(Z, split),
    }


def answers(folder, split, seed, cache):
    """nDCG@10 of a question's answers among all answers."""
    rows = read_rows(folder, "medquad")
    frozen = Remembered(MINILM).learn([*rows.question, *rows.text], cache)
    train, asked = rows[rows.split == "train"], rows.question[rows.split == split].unique()
    embedder = ContrastiveEmbedder(preprocessor=frozen, random_state=seed)
    embedder.fit(SimilarPairs(train.question, train.text))

    def ndcg(model):
        among = {"candidates": model.transform(rows.text), "candidate_groups": rows.question}
        return 100 * retrieval_score(model.transform(asked), asked, k=10, measure="ndcg", **among)

    return {"ours": ndcg(embedder), "baseline": ndcg(frozen), "keep_input": embedder.keep_input_}


def main(argv=None):
    tasks = {
        "abt-buy": lambda seed: products(abt_buy(folder), args.split, seed),
        "abt-buy, non-matches": lambda seed: products(abt_buy(folder), args.split, seed, True),
        "amazon-google": lambda seed: products(amazon_google(folder), args.split, seed),
        "medquad": lambda seed: answers(folder, args.split, seed, args.results / "cache"),
    }
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=tasks, default=list(tasks))
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--split", choices=["valid", "test"], default="test")
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, f"matching-{args.split}")
    for name in args.tasks:
        for number in range(args.seeds):
            results.measure(lambda task, seed: tasks[task](seed), task=name, seed=number)
    means = results.frame().drop(columns="seed").groupby("task", sort=False).mean()
    print(means.round(2).to_string(na_rep=""))


if __name__ == "__main__":
    main()
