"""What awkward input costs, as ratios: a string column, one huge word, and ten times the rows."""

import tracemalloc

import numpy as np
import pandas as pd

from benchmarks.common import Results, parser, timed
from benchmarks.tasks import generated_text
from sklearn_curl import ContrastiveEmbedder


def untrained(rows):
    embedder = ContrastiveEmbedder(32, max_epochs=0, validation_fraction=0, random_state=0)
    return embedder.fit(rows, groups=np.arange(len(rows)) // 2)


def seconds(embedder, rows):
    return min(timed(embedder.transform, rows)[1] for _ in range(3))


def string_column(n):
    numbers = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 500))).add_prefix("c")
    plain, mixed = (
        seconds(untrained(rows), rows)
        for rows in (numbers, numbers.assign(kind=["a", "b"] * (n // 2)))
    )
    return mixed / plain


def huge_word(n):
    word = bytes(np.random.default_rng(0).integers(97, 123, 500 * n, dtype="u1")).decode()
    embedder = untrained(["a b", "a c", "d e", "d f"])
    tracemalloc.start()
    embedder.transform([word])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / len(word)


def more_rows(n):
    rng, texts = np.random.default_rng(0), generated_text(5 * n, 2)[0]
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=10 * n), "D")
    prices = [f"${price:,.2f}" for price in rng.lognormal(6, 1, 10 * n)]
    rows = pd.DataFrame({"title": texts, "day": days.strftime("%d/%m/%Y"), "price": prices})
    embedder = untrained(rows[:n])
    return seconds(embedder, rows) / seconds(embedder, rows[:n])


COSTS = {
    "time with one string column / without": string_column,
    "memory for a huge word / its size": huge_word,
    "time for 10 times the rows / a tenth": more_rows,
}


def main(argv=None):
    args = parser(__doc__, data=False).parse_args(argv)
    results, n = Results(args, "inputs"), 200 if args.quick else 10_000
    for name in COSTS:
        results.measure(lambda cost: {"ratio": COSTS[cost](n)}, cost=name)
    print(results.frame().round(2).to_string(index=False))


if __name__ == "__main__":
    main()
