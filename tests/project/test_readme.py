"""The README's code runs, and what it points to exists."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_examples_run_and_the_search_trains_six_times(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in re.findall(r"```python\n(.*?)```", README, flags=re.DOTALL):
        exec(code, names)
    assert float(capsys.readouterr().out) > 0.7
    assert names["search"].best_score_ > 0.85
    assert len(list(Path("cache").rglob("*.zip"))) == 6


def test_links_lead_to_files_and_cover_the_guide():
    targets = set(re.findall(r"\]\((?!https?:)([^)#]+)", README))
    assert [target for target in targets if not (ROOT / target).exists()] == []
    guide = {f"docs/guide/{page.name}" for page in (ROOT / "docs/guide").glob("*.rst")}
    assert guide - targets == {"docs/guide/index.rst"}


def test_commands_are_targets_of_the_makefile():
    targets = set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), flags=re.MULTILINE))
    assert (
        {"demo", "test"} <= set(re.findall(r"(?:^|`)make (\w+)", README, re.MULTILINE)) <= targets
    )
