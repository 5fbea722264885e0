"""RecordMatcher with nothing set, beside character TF-IDF and, on people, Splink. Scores are F1."""

import importlib.util

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.metrics.cluster import pair_confusion_matrix
from sklearn.neighbors import NearestNeighbors

from benchmarks.common import Results, data_folder, parser
from benchmarks.peers import splink_model
from benchmarks.record_tasks import components
from benchmarks.tasks import generated_text, subfolder
from sklearn_curl import RecordMatcher

SIDES = ["left", "right"]
THRESHOLDS = [0.001, 0.005, 0.02, *np.arange(1, 20) / 20, 0.98, 0.99, 0.995, 0.999, 0.9999]


def tables(folder, name):
    if folder is not None:
        return [pd.read_csv(subfolder(folder, name) / f"{part}.csv") for part in (*SIDES, "pairs")]
    texts, rows = generated_text(90, 1)[0], np.arange(180)
    pairs = {"left": rows // 2, "right": (rows // 2 + rows % 2) % 90, "match": 1 - rows % 2}
    split = np.array(["train", "valid", "test"])[rows // 2 % 3]
    return (
        pd.DataFrame({"a": texts}),
        pd.DataFrame({"b": texts + " x"}),
        pd.DataFrame(pairs).assign(split=split),
    )


def characters(*frames):
    texts = [frame.astype(object).fillna("").astype(str).agg(" ".join, axis=1) for frame in frames]
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    return list(map(runs.fit(pd.concat(texts)).transform, texts))


def best_threshold(is_match, scores):
    precision, recall, thresholds = precision_recall_curve(is_match, scores)
    return thresholds[np.argmax((precision * recall / (precision + recall + 1e-9))[:-1])]


def labelled_pairs(folder, task, known, seed, split):
    """With all labels, and for TF-IDF, the threshold is chosen on the validation pairs."""
    left, right, pairs = tables(folder, task)
    train = pairs[pairs.split == "train"]
    given = {"matches": train.loc[train.match == 1, SIDES]}
    if known == "all":
        given["non_matches"] = train.loc[train.match == 0, SIDES]
    else:
        given["matches"] = given["matches"].sample(int(known), random_state=seed)
    matcher = RecordMatcher(random_state=seed).fit(left, candidates=right, **given)
    A, B = characters(left, right)
    scores = {
        "ours": matcher.score_pairs(left, right, pairs[SIDES]),
        "TF-IDF": np.ravel(A[pairs.left].multiply(B[pairs.right]).sum(axis=1)),
    }
    is_valid, is_scored, figures = pairs.split == "valid", pairs.split == split, {}
    for name, own in scores.items():
        is_chosen = known == "all" or name == "TF-IDF"
        least = best_threshold(pairs.match[is_valid], own[is_valid]) if is_chosen else 0.5
        figures[name] = 100 * f1_score(pairs.match[is_scored], own[is_scored] >= least)
    return figures


def linking(folder, task, known, seed, split):
    """The links of the left records whose partner is not marked as known."""
    left, right, true = tables(folder, "people")
    told, partner = true[true.known == 1], true.set_index("left").right

    def judged(pairs, scores):
        is_new = ~np.isin(pairs[:, 0], told.left)
        return partner.reindex(pairs[is_new, 0]).to_numpy() == pairs[is_new, 1], scores[is_new]

    def f1(is_right, scores, least):
        is_link = scores >= least
        return 200 * is_right[is_link].sum() / (is_link.sum() + len(true) - len(told))

    matches = told[SIDES].sample(len(told) if known == "all" else int(known), random_state=seed)
    matcher = RecordMatcher(random_state=seed).fit(left, candidates=right, matches=matches)
    links = matcher.link(left, right)
    is_right, scores = judged(np.column_stack([links.left, links.right]), links.probability)
    figures = {
        "ours": f1(is_right, scores, 0.5),
        "precision above 0.9": 100 * is_right[scores > 0.9].mean(),
    }
    if (known, seed) == ("all", 0):  # each record's best candidate, and the best threshold
        A, B = characters(left, right)
        cosines = (A @ B.T).toarray()
        found = {"TF-IDF": (np.c_[: len(left), cosines.argmax(axis=1)], cosines.max(axis=1))}
        if importlib.util.find_spec("splink"):
            pairs, scores = splink_model.scored_pairs(left, right)
            best = pd.Series(scores).groupby(pairs[:, 0]).idxmax()
            found["Splink"] = pairs[best], scores[best]
        figures |= {n: max(f1(*judged(*own), t) for t in THRESHOLDS) for n, own in found.items()}
    return figures


def pairwise_f1(ids, clusters):
    counts = pair_confusion_matrix(ids, clusters)
    return 200 * counts[1, 1] / (counts[1].sum() + counts[:, 1].sum())


def duplicates(folder, task, known, seed, split):
    """800 people. The baselines join all pairs above a threshold that the known clusters chose."""
    records = pd.read_csv(subfolder(folder, "people") / "records.csv")
    records = records[records.cluster // 800 == (split == "valid")]
    ids = records.pop("cluster").to_numpy()
    is_told = ids % 10 < 5
    groups = np.where(is_told, ids, np.nan) if known == "all" else None
    clusters = RecordMatcher(random_state=seed).fit(records, groups=groups).cluster(records)
    figures = {"ours": pairwise_f1(ids[~is_told], clusters[~is_told])}
    if (known, seed) == ("all", 0):
        search = NearestNeighbors(n_neighbors=20, metric="cosine").fit(characters(records)[0])
        distances, near = search.kneighbors()
        found = {
            "TF-IDF": (np.c_[np.arange(len(ids)).repeat(20), near.ravel()], 1 - distances.ravel())
        }
        if importlib.util.find_spec("splink"):
            found["Splink"] = splink_model.scored_pairs(records)
        for name, (pairs, scores) in found.items():
            options = [components(pairs[scores >= least], len(ids)) for least in THRESHOLDS]
            best = max(options, key=lambda own: pairwise_f1(ids[is_told], own[is_told]))
            figures[name] = pairwise_f1(ids[~is_told], best[~is_told])
    return figures


TASKS = dict.fromkeys(["amazon-google", "abt-buy", "dblp-acm"], labelled_pairs)
TASKS |= {"people, linking": linking, "people, duplicates": duplicates}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    arguments.add_argument("--known", nargs="+", default=["0", "30", "all"], help="matches")
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--split", choices=["valid", "test"], default="test")
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, f"records-{args.split}")

    def run(task, known, seed):
        return TASKS[task](folder, task, known, seed, args.split)

    for task in args.tasks:
        for known in args.known:
            for seed in range(args.seeds) if (task, known) != ("people, duplicates", "30") else ():
                results.measure(run, task=task, known=known, seed=seed)
    means = results.frame().drop(columns="seed").groupby(["task", "known"], sort=False).mean()
    print(means.round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
