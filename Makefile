PYTHON ?= python3
BIN := .venv/bin
PLUGINS := $(wildcard plugins/*/pyproject.toml)
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test lint docs develop

demo: .venv/.library
	$(BIN)/nosmooth demo

test: develop
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --quiet

lint: develop
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: develop
	$(BIN)/mkdocs build --strict --quiet

develop: .venv/.develop

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.library: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.develop: pyproject.toml constraints.txt $(PLUGINS) | $(BIN)/python
	$(INSTALL) --editable ".[test,lint,docs,benchmarks]" $(addprefix --editable ,$(dir $(PLUGINS)))
	touch .venv/.library $@
