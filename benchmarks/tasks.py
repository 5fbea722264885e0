"""The benchmark tasks: their data, their splits and how an embedding is scored on them.

An embedder sees ``X`` and ``groups`` alone. With no data folder, a task is a small generated
stand-in of the same kind, which checks the code and measures nothing.
"""

import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split

from sklearn_curl import MeanClassifier
from sklearn_curl.datasets import (
    fetch_cifar100,
    fetch_imdb,
    load_text_groups,
    make_groups,
    make_latent_classes,
)
from sklearn_curl.metrics import avg_k_scorer, retrieval_score, top_k_scorer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SOURCES = {
    "wiki-articles": "a file for each of 3029 Wikipedia articles, with 200 shuffled sentences, one "
    "a line, cut from the pages in github.com/cabosanlucas/document_similarity_using_tfidf. The "
    "paper's Wiki-3029 (sklearn_curl.datasets.fetch_wiki3029) has the same layout",
    "banking77": "train.csv and test.csv from github.com/PolyAI-LDN/task-specific-datasets",
    "abt-buy": "the files that docs/benchmarks.rst describes",
    "dblp-acm": "the files that docs/benchmarks.rst describes",
    "people": "the files that docs/benchmarks.rst describes",
    **dict.fromkeys(
        ["chicago", "patents", "restaurants", "titanic", "titles"],
        "the file that docs/benchmarks_records.rst describes",
    ),
    "amazon-google": "train.csv, valid.csv and test.csv: the files example-data/rl-*.csv of "
    "github.com/vintasoftware/entity-embed",
}


@dataclass
class Task:
    """Unlabeled rows with their groups, and labelled rows to train and test a classifier on."""

    X: Any
    groups: np.ndarray
    X_train: Any
    y_train: np.ndarray
    X_test: Any
    y_test: np.ndarray


def subfolder(folder, name):
    if not (folder / name).is_dir():
        sys.exit(f"{folder / name} is missing. It should hold {SOURCES[name]}.")
    return folder / name


def generated_text(n_classes, n_each, seed=0):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(n_classes), n_each)
    topical = 10 * y[:, None] + rng.integers(10, size=(len(y), 3))
    words = np.hstack([topical, -rng.integers(1, 100, size=(len(y), 5))])
    return np.array([" ".join(f"w{w}".replace("-", "x") for w in row) for row in words], object), y


def _with_blocks(X, y, X_test, y_test, block, seed):
    return Task(X, make_groups(y, block, random_state=seed), X, y, X_test, y_test)


def wiki_articles(folder, seed=0, *, block=10, split="test"):
    """Lines 1-140 of each article train, in blocks; 141-160 validate; 161-200 test."""
    if folder is None:
        X, y = generated_text(12, 200)
    else:
        corpus = load_text_groups(subfolder(folder, "wiki-articles"))
        X, y = np.fromiter(corpus.data, object), corpus.groups
    line = np.arange(len(y)) % 200
    train, test = line < 140, line >= 160 if split == "test" else (line >= 140) & (line < 160)
    blocks = np.arange(train.sum()) // block
    ids = np.random.default_rng(seed).permutation(blocks[-1] + 1)
    X_train = X[train]
    return Task(X_train, ids[blocks], X_train, y[train], X[test], y[test])


def banking77(folder, seed=0):
    """Each intent's training queries, in random pairs."""
    if folder is None:
        return _with_blocks(*generated_text(8, 40), *generated_text(8, 10, 1), 2, seed)
    train, test = (
        pd.read_csv(subfolder(folder, "banking77") / f"{s}.csv") for s in ("train", "test")
    )
    parts = (
        frame[name].to_numpy(object) for frame in (train, test) for name in ("text", "category")
    )
    return _with_blocks(*parts, 2, seed)


def banking77_minilm(folder, seed=0):
    """The same, as the vectors of a frozen pretrained model."""
    if folder is None:
        X, y, _ = make_latent_classes(300, random_state=0)
        return _with_blocks(X[:400], y[:400], X[400:], y[400:], 2, seed)
    task, saved = banking77(folder, seed), folder / "banking77-minilm.npz"
    if not saved.exists():
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(MINILM)
        np.savez(saved, train=model.encode(list(task.X)), test=model.encode(list(task.X_test)))
    with np.load(saved) as vectors:
        return _with_blocks(vectors["train"], task.y_train, vectors["test"], task.y_test, 2, seed)


def digits(folder=None, seed=0):
    """A stratified 70% of scikit-learn's digits, in random pairs within a class."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(X, y, train_size=0.7, stratify=y, random_state=seed)
    return _with_blocks(X, y, X_test, y_test, 2, seed)


def amazon_google(folder, seed=0, *, split="test"):
    """Product records with their match clusters. The test products are all unseen."""
    if folder is None:
        texts, y = generated_text(200, 2)
        records = pd.DataFrame({"title": texts, "price": 1.0 * y})
        return Task(records[:300], y[:300], None, None, records[300:], y[300:])
    train, test = (
        pd.read_csv(subfolder(folder, "amazon-google") / f"{s}.csv") for s in ("train", split)
    )
    columns = ["title", "manufacturer", "price"]
    return Task(
        train[columns], train.cluster.to_numpy(), None, None, test[columns], test.cluster.to_numpy()
    )


def imdb(folder, seed=0):
    """The sentences of the unlabeled reviews, a review a group. Whole reviews are classified."""
    if folder is None:
        texts, y = generated_text(2, 400)
        return Task(texts, np.arange(800) // 10, texts, y, *generated_text(2, 50, 1))
    unlabeled, train, test = (
        fetch_imdb(subset=s, data_home=folder) for s in ("unlabeled", "train", "test")
    )
    sentences = [re.split(r"(?<=[.!?])\s+", text.strip()) for text in unlabeled.data]
    X = np.fromiter((sentence for review in sentences for sentence in review), object)
    groups = np.repeat(np.arange(len(sentences)), [len(review) for review in sentences])
    return Task(X, groups, _texts(train), train.target, _texts(test), test.target)


def _texts(reviews):
    return np.fromiter(reviews.data, object)


def cifar100(folder, seed=0, *, block=10):
    """Each class's training images, in random blocks."""
    if folder is None:
        rng = np.random.default_rng(0)
        y = np.arange(480) % 12
        X = (
            rng.integers(128, size=(12, 1, 1, 3))[y] + rng.integers(64, size=(480, 8, 8, 3))
        ).astype("u1")
        return _with_blocks(X[:360], y[:360], X[360:], y[360:], block, seed)
    train, test = (fetch_cifar100(subset=s, data_home=folder) for s in ("train", "test"))
    return _with_blocks(train.data, train.target, test.data, test.target, block, seed)


def percent_scores(classifier, Z, y, metrics):
    """Score a fitted classifier by names such as "AVG-2" and "TOP-1"."""
    scorers = {"AVG": avg_k_scorer, "TOP": top_k_scorer}
    return {name: 100 * scorers[name[:3]](int(name[4:]))(classifier, Z, y) for name in metrics}


def mean_scores(Z_train, y_train, Z_test, y_test, metrics, *, n_shots=None, n_draws=5):
    """The paper's mean classifier, from all labels or averaged over draws of a few a class."""
    draws = [
        percent_scores(
            MeanClassifier("dot", n_shots=n_shots, random_state=draw).fit(Z_train, y_train),
            Z_test,
            y_test,
            metrics,
        )
        for draw in range(n_draws if n_shots else 1)
    ]
    prefix = f"mu-{n_shots}" if n_shots else "mu"
    return {f"{prefix} {name}": float(np.mean([draw[name] for draw in draws])) for name in metrics}


def _embedded(task, transform):
    return transform(task.X_train), task.y_train, transform(task.X_test), task.y_test


def score_wiki(task, transform):
    parts = _embedded(task, transform)
    return mean_scores(*parts, ["AVG-2", "TOP-10", "TOP-1"]) | mean_scores(
        *parts, ["TOP-1"], n_shots=5, n_draws=2
    )


def score_images(task, transform):
    return mean_scores(*_embedded(task, transform), ["AVG-2", "TOP-5", "TOP-1"])


def score_few_labels(task, transform):
    parts = _embedded(task, transform)
    return mean_scores(*parts, ["TOP-1"], n_shots=5) | mean_scores(*parts, ["TOP-1"])


def score_retrieval(task, transform):
    return {"recall@1": 100 * retrieval_score(transform(task.X_test), task.y_test)}


def score_sentiment(task, transform):
    """A logistic regression, its C cross-validated on its own labels: all, and 5 draws of 100."""
    Z, y, Z_test, y_test = _embedded(task, transform)

    def accuracy(rows):
        search = GridSearchCV(LogisticRegression(max_iter=1000), {"C": [1, 10]}, cv=3)
        return 100 * search.fit(Z[rows], y[rows]).score(Z_test, y_test)

    everything = np.arange(len(y))
    few = [
        train_test_split(everything, train_size=100, stratify=y, random_state=s)[0]
        for s in range(5)
    ]
    return {"TR": accuracy(everything), "TR-100": float(np.mean([accuracy(rows) for rows in few]))}


TASKS = {
    "digits": (digits, score_few_labels),
    "banking77": (banking77, score_few_labels),
    "banking77-minilm": (banking77_minilm, score_few_labels),
    "amazon-google": (amazon_google, score_retrieval),
    "wiki-articles": (wiki_articles, score_wiki),
    "imdb": (imdb, score_sentiment),
    "cifar100": (cifar100, score_images),
}
