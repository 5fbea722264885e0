"""Tables as people bring them: each cell gives its clean value, or a message."""

import io
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, MeanClassifier
from sklearn_curl._preprocessing.columns import Column
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.metrics import retrieval_score

GROUPS = np.arange(400) // 2


def quick(n_components=8, **parameters):
    fixed = {"max_epochs": 1, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(n_components, **fixed | parameters)


def read(kind, cells, **plan):
    return Column(pd.DataFrame({"x": cells}), 0, "x").values({"kind": kind, **plan})


def day(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,299.00", "1,234", " 5 ", "12,34,567"], [1299, 1234, 5, 1234567]),
        (["1.299,50", "1.234", "0,125", "1\u00a0000"], [1299.5, 1234, 0.125, 1000]),
        (
            ["$5.00", "5,5 \u20ac", "12.5 gbp", "US$ 3", "-\u00a32", "1'000.5"],
            [5, 5.5, 12.5, 3, -2, 1000.5],
        ),
        (
            ["\u22123.5", "(1,000.5)", "7-", "+2", "1E+03", "15%", ".5"],
            [-3.5, -1000.5, -7, 2, 1e3, 0.15, 0.5],
        ),
        (["1.234", "TRUE", "N/A", "-", "", None], [1.234, 1, *[np.nan] * 4]),
    ],
)
def test_numbers_as_people_type_them(cells, values):
    assert_allclose(read("number", cells), values)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-04", "2024-12-25T00:00:00Z"],
        ["2024/3/4", "2024-12-25 01:00:00+01:00"],
        ["04/03/2024", "25/12/2024"],
        ["3/4/24", "12/25/24 12:00 AM"],
        ["04.03.2024", "25.12.24"],
        ["4-Mar-24", "Wednesday, December 25th, 2024"],
        [20240304, 20241225],
        pd.to_datetime(["2024-03-04", "2024-12-25"]),
    ],
)
def test_dates_as_people_type_them(cells):
    assert_allclose(read("date", cells), [day(2024, 3, 4), day(2024, 12, 25)], rtol=0)
    assert Column(pd.DataFrame({"x": cells}), 0, "x").guess_kind() == "date"


@pytest.mark.parametrize(
    ("kind", "cell", "words"),
    [
        ("number", "1,234", "decimal point or with a decimal comma"),
        ("number", "12 apples", "count as missing"),
        ("number", "1,23,4", "count as missing"),
        ("date", "03/04/2024", "month first or with the day first"),
        ("date", "2024-13-45", "count as missing"),
    ],
)
def test_a_doubtful_cell_is_shown_with_its_column(kind, cell, words):
    with pytest.warns(UserWarning, match=f"Column 'x'.*{cell}.*{words}"):
        read(kind, [cell, None])


def test_the_convention_of_the_fit_settles_later_cells():
    assert read("number", ["1.234"], convention=1) == 1234
    assert read("date", ["03/04/2024"], convention=1) == day(2024, 4, 3)


def customers():
    rng = np.random.default_rng(0)
    columns = {
        "name": [f"firm {g} {rng.choice(['ltd', 'inc'])}" for g in GROUPS],
        "zip": [f"{value:05d}" for value in rng.integers(100_000, size=200)[GROUPS]],
        "ref": rng.integers(10**6, 10**7, 200)[GROUPS],
        "salary": rng.integers(20_000, 90_000, 400),
        "price": rng.normal(size=400).round(3),
        "since": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(999, size=400), "D")),
        "shop": rng.choice(["Caf\u00e9", "Bar", "NA"], 400),
        "active": rng.random(400) < 0.5,
        "empty": None,
    }
    return pd.DataFrame(columns).mask(np.eye(400, 9, dtype=bool)).assign(country="UK")


CSV = customers().to_csv(index=False)
KINDS = "text code code number number date category number ignore ignore".split()  # noqa: SIM905


@pytest.mark.parametrize("first", [0, 3], ids=["sparse", "dense"])
def test_every_reader_of_a_file_gives_the_same_result(first):
    found = []
    for frame in (
        pd.read_csv(io.StringIO(CSV)),
        pd.read_csv(io.StringIO(CSV), dtype=str),
        pd.read_csv(io.StringIO(CSV), parse_dates=["since"]).convert_dtypes(),
        pl.read_csv(CSV.encode()),
        pl.read_csv(CSV.encode(), infer_schema=False),
    ):
        frame = frame[list(frame.columns)[first:]]
        embedder = quick().fit(frame, groups=GROUPS)
        assert list(embedder.column_kinds_.values()) == KINDS[first:]
        found.append(embedder.transform(frame))
    assert_allclose(found[1:], found[:1] * 4, atol=1e-5)


@pytest.mark.parametrize("first", [0, 3], ids=["sparse", "dense"])
def test_spellings_and_columns_that_were_constant_change_nothing(first):
    frame = pd.read_csv(io.StringIO(CSV)).iloc[:, first:]
    embedder = quick().fit(frame, groups=GROUPS)
    clean = frame.iloc[[20] * 4].assign(shop="Caf\u00e9")
    typed = clean.assign(empty=250.0, country="FR")
    typed["shop"] = ["caf\u00e9.", " CAF\u00c9\u00a0", "Cafe\u0301", "Ca\u00adf\u00e9"]
    assert_allclose(embedder.transform(typed), embedder.transform(clean), atol=1e-6)


def test_column_kinds_overrides_and_is_checked():
    frame, given = pd.read_csv(io.StringIO(CSV)), {"ref": "number", "name": "ignore"}
    embedder = quick(column_kinds=given).fit(frame, groups=GROUPS)
    assert given.items() <= embedder.column_kinds_.items()
    assert_allclose(embedder.transform(frame.assign(name="x")), embedder.transform(frame))
    for rows, kinds, words in [
        (frame, {"nom": "text"}, "names 'nom', but the columns are"),
        (frame, {"ref": "id"}, r"column_kinds\['ref'\] must be 'number'"),
        (np.eye(400), {0: "code"}, "for a DataFrame"),
    ]:
        with pytest.raises(ValueError, match=words):
            quick(column_kinds=kinds).fit(rows, groups=GROUPS)


def test_a_frame_of_numbers_is_its_array():
    X = make_latent_classes(200, random_state=0)[0]
    embedder = quick().fit(pd.DataFrame(X), groups=GROUPS)
    for rows in (X, pd.DataFrame(X).astype(str)):
        assert_allclose(
            embedder.transform(rows), quick().fit_transform(X, groups=GROUPS), atol=1e-5
        )


def test_account_numbers_match_exactly():
    frame = customers().iloc[10:][["ref", "price"]].astype({"ref": int})
    embedder = quick(64).fit(frame[:290], groups=GROUPS[10:300])
    assert retrieval_score(embedder.transform(frame[290:]), GROUPS[300:]) > 0.95


def test_a_long_text_does_not_drown_a_short_one():
    rng = np.random.default_rng(0)
    notes = [" ".join(map(str, rng.integers(10**5, size=300))) for _ in GROUPS]
    frame = pd.DataFrame({"name": [f"firm{g} of town{g}" for g in GROUPS], "notes": notes})
    embedder = quick(keep_input=1, max_epochs=0, preprocessor="words").fit(frame, groups=GROUPS)
    assert retrieval_score(embedder.transform(frame), GROUPS) > 0.9


def irrelevant(rng, kind, n=1000):
    values = rng.integers(int(np.exp(rng.uniform(1, 7))), size=n)
    return {
        "category": lambda: pd.Categorical(values),
        "text": lambda: [" ".join(f"w{w}" for w in rng.choice(values, 8)) for _ in range(n)],
        "id": lambda: 1000 + values,
        "date": lambda: (pd.Timestamp("2020-01-01") + pd.to_timedelta(values, "D")).astype(str),
        "number": lambda: values * 10.0 ** rng.integers(-3, 6),
    }[kind]()


@pytest.mark.slow
def test_an_irrelevant_column_of_any_kind_costs_at_most_three_points():
    settings = {"encoder": "mlp", "temperature": 0.5, "learning_rate": 0.01, "max_epochs": 60}
    scores = {}
    for seed in range(4):
        X, y, groups = make_latent_classes(500, n_features=10, n_nuisance=3, random_state=seed)
        plain, rng = pd.DataFrame(X).add_prefix("c"), np.random.default_rng(seed)
        for kind in (None, "category", "text", "id", "date", "number"):
            frame = plain.assign(**{kind: irrelevant(rng, kind)}) if kind else plain
            Z = quick(32, **settings).fit(frame[:600], groups=groups[:600]).transform(frame)
            for draw in range(5):
                classifier = MeanClassifier(n_shots=5, random_state=draw).fit(
                    Z[600:800], y[600:800]
                )
                scores.setdefault(kind, []).append(classifier.score(Z[800:], y[800:]))
    means = {kind: np.mean(found) for kind, found in scores.items()}
    assert min(means.values()) > means[None] - 0.03 > 0.85, means


def test_labels_can_still_use_a_column_that_the_groups_do_not_share():
    rng = np.random.default_rng(0)
    kind = rng.integers(12, size=400)
    frame = pd.DataFrame({"size": rng.normal(size=200)[GROUPS], "kind": [f"k{k}" for k in kind]})
    few = np.where(np.arange(400) < 150, kind, np.nan)
    assert FewShotClassifier(quick()).fit(frame, few, groups=GROUPS).score(frame, kind) > 0.95


@pytest.mark.parametrize("cell", [[1, 2], np.ones(2), 1j])
def test_a_cell_must_hold_one_real_value(cell):
    with pytest.raises(TypeError, match="Column 'odd' holds"):
        quick().fit(pd.DataFrame({"odd": [cell] * 4}), groups=GROUPS[:4])
