# Each target makes the virtual environment that it needs.

PYTHON ?= python3
PYTEST_ARGS ?=
GPU_ARGS ?=
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

# pip compiles nothing here, so without this every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs gpu

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py

test: .venv/installed
	$(ONE_THREAD) .venv/bin/python -m pytest -n 2 --dist worksteal $(PYTEST_ARGS)

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

docs: .venv/installed
	$(ONE_THREAD) .venv/bin/sphinx-build --fail-on-warning --fresh-env docs docs/_build/html
	.venv/bin/python docs/check_links.py docs/_build/html

gpu: .venv/installed
	.venv/bin/python -m benchmarks.speed.gpu $(GPU_ARGS)

.venv/installed: TARGET = .[docs,lint,test]
.venv-demo/installed: TARGET = .
.venv/installed .venv-demo/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --editable "$(TARGET)"
	touch $@
