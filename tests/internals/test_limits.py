"""The table of limits: the guide states it, and a limit too dear to reach is still checked."""

from pathlib import Path

import pandas as pd
import pytest

from sklearn_curl import ContrastiveEmbedder
from sklearn_curl._utils.rules import LIMITS


def test_many_categories(monkeypatch):
    monkeypatch.setitem(LIMITS, "categories", (3, ""))
    embedder = ContrastiveEmbedder(column_kinds={"x": "category"})
    with pytest.raises(ValueError, match="Column 'x' has 4 categories"):
        embedder.fit(pd.DataFrame({"x": list("abcd")}), groups=[0, 0, 1, 1])


def test_the_guide_states_each_limit():
    page = (Path(__file__).parents[2] / "docs/guide/limits.rst").read_text()
    assert [what for what, (most, _) in LIMITS.items() if f'{what}, "{most:,}"' not in page] == []
