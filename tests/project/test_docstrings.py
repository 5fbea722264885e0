"""The docstrings of the public API agree with its signatures."""

import importlib
import inspect

import pytest
from numpydoc.validate import validate

MODULES = ["", ".datasets", ".encoders", ".losses", ".metrics", ".plotting", ".theory"]
# numpydoc's codes: no docstring or summary, unknown or misordered sections, parameters that are
# missing, unknown, misordered, untyped or undescribed, and an undocumented result.
FAULTS = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02", "PR03", "PR04", "PR07", "PR10", "RT01"}


def public_names():
    for module in (importlib.import_module(f"sklearn_curl{suffix}") for suffix in MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{module.__name__}.{name}"
            for member in vars(value) if inspect.isclass(value) else ():
                inherited = member.startswith(("_", "set_")) or member == "forward"
                if not inherited and inspect.isroutine(getattr(value, member)):
                    yield f"{module.__name__}.{name}.{member}"


@pytest.mark.parametrize("name", list(public_names()))
def test_docstring_matches_signature(name):
    assert [error for error in validate(name)["errors"] if error[0] in FAULTS] == []
