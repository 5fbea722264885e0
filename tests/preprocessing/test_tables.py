"""Tables as people bring them: each cell gives its clean value, or a message."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_curl import ContrastiveEmbedder, FewShotClassifier, MeanClassifier
from sklearn_curl.datasets import make_latent_classes
from sklearn_curl.metrics import retrieval_score

GROUPS = np.arange(400) // 2


def quick(n_components=8, **parameters):
    fixed = {"max_epochs": 1, "validation_fraction": 0, "random_state": 0}
    return ContrastiveEmbedder(n_components, **fixed | parameters)


def beside_noise(cells):
    return pd.DataFrame({"x": cells, "noise": np.sin(np.arange(len(cells)))})


def fitted_on(kind, cells):
    """An embedder whose input is these cells, which are not all equal, read as this kind."""
    embedder = quick(column_kinds={"x": kind}, max_epochs=0, similarity="noise")
    return embedder.fit(beside_noise(cells))


def assert_read_alike(embedder, cells, plain):
    assert_array_equal(*(embedder.transform(beside_noise(own)) for own in (cells, plain)))


PLAIN = {"number": ["1", "20"], "date": ["2020-01-01", "2026-01-01"]}


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        ("number", "12 apples"),
        ("number", "1,23,4"),
        ("date", "3 Mar 2024 10:00 IST"),
        ("date", "2024-13-45"),
    ],
)
def test_an_unreadable_cell_is_missing_and_is_shown(kind, cell):
    embedder = fitted_on(kind, PLAIN[kind])
    with pytest.warns(UserWarning, match=f"Column 'x'.*count as missing.*{cell}"):
        assert_read_alike(embedder, [cell, None], [None, None])


@pytest.mark.parametrize(
    ("kind", "cell", "words"),
    [
        ("number", "1,234", "decimal point or with a decimal comma"),
        ("date", "03/04/2024", "month first or with the day first"),
        ("number", "3.829 €", "decimal point or with a decimal comma"),
        ("date", "13/04/45", "century is unclear"),
    ],
)
def test_a_cell_with_two_readings_is_refused(kind, cell, words):
    with pytest.raises(ValueError, match=f"Column 'x'.*{cell}.*{words}.*Convert"):
        fitted_on(kind, [cell, None])


def test_the_convention_of_the_fit_settles_later_cells():
    assert_read_alike(fitted_on("number", ["0,5", "2.000,5"]), ["1.234"], ["1234"])
    day_first = fitted_on("date", ["25/01/2024", "25/12/2024"])
    assert_read_alike(day_first, ["03/04/2024"], ["2024-04-03"])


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
KINDS = ["text", "number and code", "number and code", "number", "number", "date", "category"]
KINDS += ["number", "ignore", "ignore"]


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
    embedder = ContrastiveEmbedder(random_state=0).fit(frame[:290], groups=GROUPS[10:300])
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


def test_a_column_with_two_conventions_is_refused_where_it_matters():
    mixed = ["12,5", "1.5", "2.25"]
    plain = fitted_on("number", [12.5, 1.5, 2.25]).transform(beside_noise([12.5, 1.5, 2.25]))
    assert_array_equal(fitted_on("number", mixed).transform(beside_noise(mixed)), plain)
    with pytest.raises(ValueError, match="'12,5' is written with a decimal comma"):
        fitted_on("number", [*mixed, "22.067"])
    with pytest.raises(ValueError, match="no cells of the fit settle that"):
        fitted_on("number", ["12,5", *(f"{n}.067" for n in range(1, 99))])
    month_first = fitted_on("date", ["01/25/2024", "12/25/2024"])
    with pytest.raises(ValueError, match="'25/12/2024' is written with the day first"):
        month_first.transform(beside_noise(["25/12/2024", "03/04/2024"]))


def test_integers_of_128_bits_are_numbers():
    plain = pl.DataFrame({"a": GROUPS % 17, "b": GROUPS % 5 > 2, "c": GROUPS % 3})
    frames = plain, plain.cast({"a": pl.Int128}), plain.cast(pl.Int128)
    expected, *others = (quick().fit_transform(frame, groups=GROUPS) for frame in frames)
    assert_allclose(others, [expected] * 2, atol=1e-6)


@pytest.mark.parametrize("name", ["balance", "account_balance", "zip"])
def test_an_amount_that_groups_share_keeps_its_size_under_any_name(name):
    amounts = np.random.default_rng(0).integers(1000, 100_000, 200)[GROUPS]
    frame, y = beside_noise(amounts).rename(columns={"x": name}), amounts > 50_000
    clf = FewShotClassifier(quick()).fit(frame[:200], y[:200], groups=GROUPS[:200])
    assert clf.column_kinds_[name] == "number and code"
    assert clf.score(frame[200:], y[200:]) > 0.85


def test_labels_can_use_a_code_that_the_groups_do_not_share():
    store = np.random.default_rng(0).integers(20, size=400)
    frame, y = beside_noise(5000 + store), store % 2
    clf = FewShotClassifier(quick()).fit(frame[:300], y[:300], groups=GROUPS[:300])
    assert clf.score(frame[300:], y[300:]) > 0.95


@pytest.mark.parametrize("start", [0.5, pd.Timestamp("2024-01-01")])
def test_a_value_far_beyond_the_fit_counts_as_one_just_beyond(start):
    steps = np.arange(400) * (1 if start == 0.5 else pd.Timedelta(days=1))
    embedder = quick().fit(beside_noise(start + steps), groups=GROUPS)
    assert_allclose(*(embedder.transform(beside_noise(start + n * steps[-2:])) for n in (2, 50)))


def test_a_large_category_stays_sparse():
    batches = []
    embedder = quick(column_kinds={"x": "category"}, augment=lambda b: batches.append(b) or b)
    embedder.fit(beside_noise(GROUPS), groups=GROUPS)
    assert {sparse.issparse(batch) for batch in batches} == {True}


def test_a_new_level_stands_for_those_with_its_words():
    frame = beside_noise(np.array(["red shoe", "blue hat"])[GROUPS % 2])
    embedder = quick().fit(frame, groups=GROUPS)
    assert_allclose(*(embedder.transform(beside_noise([x])) for x in ("red shoe", "red shoe sale")))


def messy_column(rng, n_rows=1200):
    values = rng.integers(-3, 10 ** rng.integers(1, 6), n_rows)
    forms = [str, "{:,}".format, "{:.2f}".format, "item {}".format, "2024-03-0{}".format]
    main, other = rng.choice(forms, 2)
    cells = np.where(
        rng.random(n_rows) < rng.uniform(0, 0.2), *([*map(f, values)] for f in (other, main))
    )
    return np.where(rng.random(n_rows) < 0.05, rng.choice(["", "unknown"]), cells)


@pytest.mark.filterwarnings("ignore:Column 'x'")
@pytest.mark.parametrize("seed", range(12))
def test_a_row_of_a_file_gives_the_same_result_alone_and_in_a_batch(seed):
    def from_file(frame):
        return pd.read_csv(io.StringIO(frame.to_csv(index=False)))

    frame = beside_noise(messy_column(np.random.default_rng(seed), 400))
    kinds = [None, {"x": "category"}, {"x": "code"}][seed % 3]
    embedder = quick(column_kinds=kinds).fit(from_file(frame), groups=GROUPS)
    alone = [embedder.transform(from_file(frame[row : row + 1]))[0] for row in range(20)]
    assert_allclose(alone, embedder.transform(from_file(frame))[:20], atol=1e-5)


@pytest.mark.filterwarnings("ignore:Column 'x'")
@pytest.mark.parametrize("run", ["0", "1 ", "1,", "1.", "a-", "<p ", "<", "&a", "(1", "1:"])
def test_a_cell_of_a_million_characters_is_read(run):
    """In a time that grew with the square of its length, this would never end."""
    frame = beside_noise(["<p>" * (run[0] == "<") + run * (10**6 // len(run)) + "ff"])
    for kind in ("number", "date", "code", "text"):
        embedder = quick(column_kinds={"x": kind})
        embedder.fit(beside_noise(20240101 + GROUPS % 9), groups=GROUPS)
        assert np.isfinite(embedder.transform(frame)).all()
