"""What the package imports, in which direction, and what it makes public."""

import ast
import graphlib
import importlib
import importlib.util
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PUBLIC = ["sklearn_curl"] + [
    f"sklearn_curl.{name}"
    for name in ("datasets", "encoders", "losses", "metrics", "plotting", "theory")
]
OPTIONAL = {"matplotlib", "pandas", "polars", "dask", "distributed", "skops", "transformers"}

# Each part may import itself and the parts of earlier layers. Parts not named are at the bottom.
LAYERS = [
    {"_data"},
    {"_classification", "_cache"},
    {"_preprocessing", "metrics", "datasets", "encoders", "losses"},
    {"_model", "theory"},
    {"_torch", "_mean_classifier"},
    {"_pretrained"},
    {"_recipes"},
    {"_training", "_inference"},
    {"_embedder", "plotting"},
    {"_few_shot", "_matching"},
    {"__init__"},
]


def imports_by_module():
    """Map each module, such as ``_training.fit`` or ``theory.__init__``, to all that it imports."""
    found = {}
    for path in (ROOT / "sklearn_curl").rglob("*.py"):
        parts = path.relative_to(ROOT).with_suffix("").parts
        names = found[".".join(parts[1:])] = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(relative, ".".join(parts[:-1]))
                names.update(f"{base}.{alias.name}" for alias in node.names)
    return found


IMPORTS = imports_by_module()


def own_imports(module):
    for name in IMPORTS[module]:
        if name.startswith("sklearn_curl."):
            path = name.removeprefix("sklearn_curl.")
            parent = path.rpartition(".")[0]
            candidates = [path, f"{path}.__init__", parent, f"{parent}.__init__", "__init__"]
            yield next(candidate for candidate in candidates if candidate in IMPORTS)


def layer(module):
    return next((i for i, parts in enumerate(LAYERS) if module.split(".")[0] in parts), -1)


def names_of(requirements):
    return {re.match(r"[\w.-]+", line)[0].lower().replace("_", "-") for line in requirements}


_HIDE = """
import sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        return None if name.split(".")[0] in {absent} else finder.find_spec(name, path, target)

    def __getattr__(self, name):
        return getattr(finder, name)

from importlib.machinery import PathFinder as finder
sys.meta_path[sys.meta_path.index(finder)] = Absent()
"""


def run_python(code, absent=()):
    """Run code in a process that cannot import the ``absent`` packages."""
    code = _HIDE.format(absent=set(absent)) + code
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_imports_run_one_way():
    graph = {module: set(own_imports(module)) for module in IMPORTS}
    assert "_training.entry" in graph["_embedder"]
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle
    upwards = [
        (module, other)
        for module, others in graph.items()
        for other in others
        if layer(other) > layer(module)
    ]
    assert upwards == []


def test_only_declared_dependencies_are_imported():
    extras = PROJECT["optional-dependencies"]
    declared = names_of(PROJECT["dependencies"] + extras["plot"] + extras["pretrained"])
    declared = {name.replace("-", "_") for name in declared}
    allowed = declared | {"sklearn", "sklearn_curl", "PIL", "dateutil"}
    imported = {name.split(".")[0] for names in IMPORTS.values() for name in names}
    assert imported - set(sys.stdlib_module_names) - allowed == set()


def test_nothing_private_is_imported_from_dependencies():
    foreign = {n for names in IMPORTS.values() for n in names if not n.startswith("sklearn_curl")}
    assert [name for name in foreign if re.search(r"\._[a-z]", name)] == []


@pytest.mark.slow
def test_importing_loads_no_extra():
    # scikit-learn loads pandas on its own if it is installed, so only what we add counts.
    added = run_python(
        "import sys, sklearn.model_selection, sklearn.linear_model, skorch, torch\n"
        "before = set(sys.modules)\n"
        f"import {', '.join(PUBLIC)}\n"
        "assert 'matplotlib' not in sys.modules\n"
        "print(*set(sys.modules) - before)"
    )
    packages = {name.split(".")[0] for name in added.split()}
    assert "sklearn_curl" in packages
    assert packages & OPTIONAL == set()


@pytest.mark.slow
def test_a_fit_needs_no_extra_and_a_plot_names_its_own():
    message = run_python(
        """
from sklearn_curl import ContrastiveEmbedder, plotting
embedder = ContrastiveEmbedder(max_epochs=1).fit(["a b", "a c", "d e", "d f"], groups=[0, 0, 1, 1])
try:
    plotting.TrainingCurveDisplay.from_estimator(embedder)
except ImportError as error:
    print(error)
""",
        absent=OPTIONAL,
    )
    assert 'pip install ".[plot]"' in message


@pytest.mark.slow
def test_saved_models_predict_where_there_is_no_torch():
    printed = run_python("from tests.models.serve import main; main()", {"torch", "skorch"})
    assert int(printed.split()[0]) >= 17


@pytest.mark.slow
def test_a_few_predictions_do_not_load_torch_where_it_is():
    code = """
import pickle, sys
embedder = pickle.load(open("tests/models/format-1/text.pickle", "rb"))
embedder.set_params(device="auto").transform(["card lost"])
print("torch" in sys.modules)
"""
    assert run_python(code) == "False\n"


@pytest.mark.parametrize("module", PUBLIC)
def test_the_api_reference_lists_exactly_the_public_names(module):
    sections = (ROOT / "docs/api.rst").read_text().split(".. automodule:: ")
    (section,) = (section for section in sections if section.startswith(f"{module}\n"))
    listed = re.findall(r"^   (\w+)$", section, flags=re.MULTILINE)
    assert sorted(listed) == sorted(importlib.import_module(module).__all__)


def test_no_other_module_has_a_public_path():
    paths = {module.removesuffix(".__init__") for module in IMPORTS}
    public = {f"sklearn_curl.{path}" for path in paths if not re.search(r"(^|\.)_", path)}
    assert public == set(PUBLIC[1:])


def test_the_development_environment_pins_every_requirement():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pinned = names_of(line for line in lines if re.fullmatch(r"[\w.-]+==[\w.]+", line))
    for requirements in [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]:
        assert names_of(requirements) - pinned == set()
        assert not any("==" in requirement for requirement in requirements)
