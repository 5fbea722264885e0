"""What RecordMatcher costs on many records: people, grown with noise, beside Splink."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.accuracy.records import pairwise_f1
from benchmarks.common import Results, data_folder, parser, peak_gigabytes, timed
from benchmarks.peers import splink_model
from benchmarks.record_tasks import components
from benchmarks.tasks import generated_text, subfolder
from sklearn_curl import ContrastiveEmbedder, RecordMatcher
from sklearn_curl._matching import blocking
from sklearn_curl.metrics import nearest_matches

LETTERS = "abcdefghijklmnopqrstuvwxyz"


def grown(folder, n_records):
    """Each further copy of the table is of other people: its letters and digits are exchanged."""
    if folder is None:
        texts, ids = generated_text(n_records // 2, 2)
        return pd.DataFrame({"text": texts}), ids
    records = pd.read_csv(subfolder(folder, "people") / "records.csv")
    ids, copies = records.pop("cluster").to_numpy(), [records]
    while len(copies) * len(records) < n_records:
        rng = np.random.default_rng(len(copies))
        others = "".join([*rng.permutation(list(LETTERS)), *rng.permutation(list("0123456789"))])
        cipher = str.maketrans(LETTERS + "0123456789", others)
        names = ["surname", "dob", "birth_place", "postcode_fake"]
        copies.append(records.assign(**{n: records[n].str.translate(cipher) for n in names}))
    ids = np.concatenate([ids + number * (ids.max() + 1) for number in range(len(copies))])
    return pd.concat(copies, ignore_index=True)[:n_records], ids[:n_records]


def clustering(folder, n_records, share_in_fit=1.0):
    records, ids = grown(folder, n_records)
    seen = records[: round(share_in_fit * n_records)]
    matcher, fit = timed(RecordMatcher(n_jobs=-1, random_state=0).fit, seen)
    clusters, seconds = timed(matcher.cluster, records)
    return {
        "fit": fit,
        "seconds": fit + seconds,
        "F1": pairwise_f1(ids, clusters),
        "GB": peak_gigabytes(),
    }


def splink(folder, n_records):
    records, ids = grown(folder, n_records)
    (pairs, scores), seconds = timed(splink_model.scored_pairs, records)
    options = (components(pairs[scores >= least], len(ids)) for least in (0.5, 0.9, 0.99, 0.999))
    return {"seconds": seconds, "F1": max(pairwise_f1(ids, clusters) for clusters in options)}


def approximation(folder, n_records):
    """The share of the true pairs that end in one cluster, by the rough and the exact search."""
    records, ids = grown(folder, n_records)
    figures, usual = {}, blocking.BUDGET
    for name, blocking.BUDGET in {"recall, index": usual, "recall, exact": 2**40}.items():
        matcher = RecordMatcher(n_jobs=-1, random_state=0).fit(records)
        sizes = pd.Series(ids).groupby([ids, matcher.cluster(records)]).size()
        figures[name] = (
            100 * sizes @ (sizes - 1) / np.sum(np.bincount(ids) * (np.bincount(ids) - 1))
        )
    blocking.BUDGET = usual
    return figures


def one_record(folder, n_records):
    """Seconds to link one record to an index, and to search the embedding of as many records."""
    records, ids = grown(folder, n_records)
    matcher = RecordMatcher(random_state=0).fit(records[:5000])
    index, queries = matcher.index(records), [records[row : row + 1] for row in range(0, 100, 5)]
    embedder = ContrastiveEmbedder(random_state=0)
    Z = embedder.fit(records[:5000], groups=ids[:5000]).transform(records)
    return {
        "seconds": np.median([timed(matcher.link, query, index)[1] for query in queries]),
        "nearest_matches": np.median(
            [timed(nearest_matches, embedder.transform(q), Z)[1] for q in queries]
        ),
    }


# The peak of memory is that of the process, so only the first two have their own.
COSTS = {
    "cluster 50,000": (clustering, 50_000),
    "cluster 500,000": (clustering, 500_000),
    "Splink 50,000": (splink, 50_000),
    "fitted on a tenth": (partial(clustering, share_in_fit=0.1), 50_000),
    "approximation": (approximation, 20_000),
    "one record": (one_record, 100_000),
}


def main(argv=None):
    arguments = parser(__doc__)
    arguments.add_argument("--costs", nargs="+", choices=COSTS, default=list(COSTS))
    args = arguments.parse_args(argv)
    folder, results = data_folder(args), Results(args, "many_records")
    for name in args.costs:
        results.measure(
            lambda cost: COSTS[cost][0](folder, 200 if args.quick else COSTS[cost][1]), cost=name
        )
    print(results.frame().set_index("cost").round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
