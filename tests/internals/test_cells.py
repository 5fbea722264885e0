"""The exact value that a cell is read as, which scaling to float32 would blur, and its kind."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sklearn_curl._preprocessing.columns import Column
from tests.preprocessing.test_tables import messy_column


def read(kind, cells):
    return Column(pd.DataFrame({"x": cells}), 0, "x").values({"kind": kind})


def day(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,299.00", "1,234", " 5 ", "12,34,567"], [1299, 1234, 5, 1234567]),
        (["1.299,50", "1.234", "0,125", "1\u00a0000"], [1299.5, 1234, 0.125, 1000]),
        (
            ["$5.00", "5.5 \u20ac", "12.5 gbp", "US$ 3", "-\u00a32", "1'000.5"],
            [5, 5.5, 12.5, 3, -2, 1000.5],
        ),
        (
            ["\u22123.5", "(1,000.5)", "7-", "+2", "1E+03", "15%", ".5"],
            [-3.5, -1000.5, -7, 2, 1e3, 0.15, 0.5],
        ),
        (["1.25", "TRUE", "N/A", "-", "", None], [1.25, 1, *[np.nan] * 4]),
        (["0 days 01:00:30", "1 day, 0:00:01", "2:03:04", "PT1H5S"], [3630, 86401, 7384, 3605]),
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
        ["Sun Mar 03 2024 16:00:00 GMT-0800 (Pacific Standard Time)", "24 Dec 2024 19:00 EST"],
        [20240304, 20241225],
        pd.to_datetime(["2024-03-04", "2024-12-25"]),
    ],
)
def test_dates_as_people_type_them(cells):
    assert_allclose(read("date", cells), [day(2024, 3, 4), day(2024, 12, 25)], rtol=0)
    assert Column(pd.DataFrame({"x": cells}), 0, "x").guess_kind() == "date"


@pytest.mark.parametrize("time", ["10:00 p.m.", "10:00P.M.", "10:00 p. m.", "5:00 p.m. EST"])
def test_times_with_dots(time):
    assert read("date", [f"2024-03-05 {time}"]) == day(2024, 3, 5, 22)


def test_the_century_is_fixed():
    assert_allclose(read("date", ["02/15/68", "02/15/29"]), [day(1968, 2, 15), day(2029, 2, 15)])


@pytest.mark.parametrize("seed", range(20))
def test_no_order_of_the_rows_changes_a_columns_kind(seed):
    rng = np.random.default_rng(seed)
    cells = messy_column(rng)
    orders = cells, np.sort(cells), rng.permutation(cells)
    assert len({Column(pd.DataFrame({"x": order}), 0, "x").guess_kind() for order in orders}) == 1
