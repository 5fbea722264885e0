"""What training and ``transform`` cost, as ratios to the bare work, within one run."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from torch.nn import functional

from benchmarks.common import Results, data_folder, parser, peak_gigabytes, timed, warm_up
from benchmarks.tasks import wiki_articles
from sklearn_curl import ContrastiveEmbedder

BLOCK, TEMPERATURE, RATE = 10, 0.06, 3.0


def embedder(n_components, batch_size, max_epochs):
    return ContrastiveEmbedder(
        n_components,
        encoder="linear",
        temperature=TEMPERATURE,
        learning_rate=RATE,
        batch_size=batch_size,
        max_epochs=max_epochs,
        validation_fraction=0,
        random_state=0,
    )


def bare_loop(X, n_components, batch_size, n_epochs):
    """The same steps in plain torch, for rows that lie in consecutive blocks of ten."""
    weight = torch.randn(X.shape[1], n_components) / n_components**0.5
    squares = torch.zeros(X.shape[1])
    rng, n_blocks = np.random.default_rng(0), X.shape[0] // BLOCK

    def product(matrix, dense):
        indices, indptr, values = map(
            torch.from_numpy, (matrix.indices, matrix.indptr, matrix.data)
        )
        return functional.embedding_bag(
            indices, dense, indptr, mode="sum", per_sample_weights=values, include_last_offset=True
        )

    for _ in range(n_epochs):
        for blocks in np.array_split(rng.permutation(n_blocks), -(-X.shape[0] // batch_size)):
            batch = X[(blocks[:, None] * BLOCK + np.arange(BLOCK)).ravel()]
            raw = product(batch, weight).requires_grad_()
            Z = functional.normalize(raw).view(len(blocks), BLOCK, -1)
            sums = Z.sum(dim=1, keepdim=True)
            positive = (Z * (sums - Z)).sum(dim=2).view(-1, 1) / (BLOCK - 1)
            own = torch.arange(len(blocks)).repeat_interleave(BLOCK)
            logits = (Z.flatten(0, 1) @ sums[:, 0].T / BLOCK).scatter(1, own[:, None], positive)
            functional.cross_entropy(logits / TEMPERATURE, own).backward()

            transposed = batch.T.tocsr()
            touched = np.flatnonzero(np.diff(transposed.indptr))
            gradient, rows = product(transposed[touched], raw.grad), torch.from_numpy(touched)
            squares[rows] += gradient.square().sum(dim=1)
            weight.index_add_(0, rows, gradient * (-RATE / (squares[rows].sqrt() + 1e-12))[:, None])


def fit_against_loop(task):
    X = TfidfVectorizer(min_df=2, sublinear_tf=True, dtype=np.float32).fit_transform(task.X)
    ours = timed(embedder(256, 4000, 2).set_params(augment=None).fit, X, groups=task.groups)[1]
    return {"seconds": ours, "bare seconds": timed(bare_loop, X, 256, 4000, 2)[1]}


def epoch_against_products(task, n_components, batch_size):
    """From raw text, with the default features and dropout."""
    epoch = embedder(n_components, batch_size, 1).fit(task.X, groups=task.groups).history_[0]
    n_steps = epoch["train_batch_count"]
    n_rows = len(task.X) // n_steps
    Z, means = torch.randn(n_rows, n_components), torch.randn(n_rows // BLOCK, n_components)

    def products():
        for _ in range(n_steps):
            logits = Z @ means.T
            logits @ means, logits.T @ Z

    return {"seconds": epoch["dur"], "bare seconds": timed(products)[1]}


def transform_against_product(n_rows, n_features, n_components):
    X = np.random.default_rng(0).standard_normal((n_rows, n_features), dtype=np.float32)
    X[1::2] += 2 * X[::2]
    fitted = embedder(n_components, 256, 0).fit(X[:2000], groups=np.arange(2000) // 2)
    W = fitted.encoder_.weight.detach().numpy()
    ours = min(timed(fitted.transform, X)[1] for _ in range(5))
    return {"seconds": ours, "bare seconds": min(timed(np.matmul, X, W)[1] for _ in range(5))}


def _epoch_and_memory(folder, share):
    warm_up()
    task = wiki_articles(folder)
    n_rows = int(len(task.X) * share) // BLOCK * BLOCK
    fitted = embedder(256, 4000, 1).fit(task.X[:n_rows], groups=task.groups[:n_rows])
    return fitted.history_[0]["dur"], peak_gigabytes()


def ten_times_the_rows(folder):
    """Each size runs in a new process, whose peak memory includes torch and all the text."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        small, large = pool.map(_epoch_and_memory, [folder] * 2, [0.1, 1])
    return {"seconds": large[0], "bare seconds": small[0], "memory ratio": large[1] / small[1]}


def main(argv=None):
    args = parser(__doc__).parse_args(argv)
    folder, results = data_folder(args), Results(args, "costs")
    n_rows = 4000 if args.quick else 200_000
    if not args.quick:  # first: a new process inherits the peak memory of this one
        results.measure(lambda cost: ten_times_the_rows(folder), cost="10 times the rows / a tenth")
    warm_up()
    task = wiki_articles(folder)
    costs = {
        "fit / bare torch loop": lambda: fit_against_loop(task),
        "epoch / products, d=512, batch 8000": lambda: epoch_against_products(task, 512, 8000),
        "epoch / products, d=256, batch 4000": lambda: epoch_against_products(task, 256, 4000),
        "transform / X @ W, 768 to 256": lambda: transform_against_product(n_rows, 768, 256),
        "transform / X @ W, 384 to 128": lambda: transform_against_product(n_rows, 384, 128),
    }
    for name in costs:
        results.measure(lambda cost: costs[cost](), cost=name)
    table = results.frame().set_index("cost")
    print(
        table.assign(ratio=table["seconds"] / table["bare seconds"]).round(2).to_string(na_rep="")
    )


if __name__ == "__main__":
    main()
