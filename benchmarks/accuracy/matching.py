"""The embedder's nearest neighbours with nothing set: products, people and medical answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.common import Results, data_folder, parser
from benchmarks.frozen import Remembered
from benchmarks.natural_tasks import read_rows
from benchmarks.tasks import MINILM, generated_text, subfolder
from sklearn_curl import ContrastiveEmbedder, SimilarPairs
from sklearn_curl.metrics import retrieval_score


@dataclass
class Records:
    """Records with the columns cluster and split. With a column side, left ones seek right ones."""

    frame: pd.DataFrame
    columns: list[str]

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


def _generated():
    texts, y = generated_text(300, 2)
    split = np.array(["train", "train", "valid", "test"])[y % 4]
    frame = pd.DataFrame(
        {"name": texts, "cluster": y, "split": split, "side": ["left", "right"] * 300}
    )
    return Records(frame, ["name"])


def abt_buy(folder):
    if folder is None:
        return _generated()
    frame = pd.read_csv(subfolder(folder, "abt-buy") / "records.csv")
    return Records(frame, ["name", "description", "price"])


def people(folder):
    """Two records each of 4,000 people."""
    if folder is None:
        return amazon_google(None)
    frame = pd.read_csv(subfolder(folder, "people") / "records.csv")
    frame = frame[frame.cluster < 4000].groupby("cluster").sample(frac=1, random_state=0)
    frame = frame.groupby("cluster").head(2)
    split = np.array(["train", "train", "valid", "test"])[frame.cluster % 4]
    return Records(frame.assign(split=split), list(frame.columns.drop("cluster")))


def amazon_google(folder):
    if folder is None:
        return Records(_generated().frame.drop(columns="side"), ["name"])
    parts = (
        pd.read_csv(subfolder(folder, "amazon-google") / f"{s}.csv").assign(split=s)
        for s in ("train", "valid", "test")
    )
    return Records(pd.concat(parts, ignore_index=True), ["title", "manufacturer", "price"])


def products(records, split, seed):
    rows, train = records.frame[records.columns], (records.frame.split == "train").to_numpy()
    embedder = ContrastiveEmbedder(random_state=seed)
    embedder.fit(rows[train], groups=records.frame.cluster[train])
    Z = embedder.transform(rows)
    text = rows.drop(columns="price", errors="ignore").fillna("").agg(" ".join, axis=1)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    return {
        "ours": records.recall(Z, split),
        "baseline": records.recall(runs.fit_transform(text), split),
        "keep_input": embedder.keep_input_,
    }


def answers(folder, split, seed, cache):
    """nDCG@10 of a question's answers among all answers."""
    rows = read_rows(folder, "medquad")
    frozen = Remembered(MINILM).learn([*rows.question, *rows.text], cache)
    train, asked = rows[rows.split == "train"], rows.question[rows.split == split].unique()
    numbers = {question: i for i, question in enumerate(rows.question.unique())}
    ids, answered = [numbers[question] for question in asked], rows.question.map(numbers)
    embedder = ContrastiveEmbedder(preprocessor=frozen, random_state=seed)
    embedder.fit(SimilarPairs(train.question, train.text))

    def ndcg(model):
        among = {"candidates": model.transform(rows.text), "candidate_groups": answered}
        return 100 * retrieval_score(model.transform(asked), ids, k=10, measure="ndcg", **among)

    return {"ours": ndcg(embedder), "baseline": ndcg(frozen), "keep_input": embedder.keep_input_}


def main(argv=None):
    tasks = {
        "abt-buy": lambda seed: products(abt_buy(folder), args.split, seed),
        "people": lambda seed: products(people(folder), args.split, seed),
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
