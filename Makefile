# Each target builds what it needs in .venv. Only Python 3.11 or later must be there.
PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses 2 --dist worksteal

.PHONY: demo test test-long lint bench

demo: .venv/with-hitstream
	$(BIN)/hitstream demo

test: .venv/with-test
	$(BIN)/pytest $(PARALLEL)

test-long: .venv/with-test .venv/with-examples
	$(BIN)/pytest $(PARALLEL) -m long

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="peers api"` runs some of them.
bench: .venv/with-test
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip is silent while it compiles every module of every package. Python compiles those that the demo needs.
.venv/with-hitstream: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --no-compile --editable .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --editable ".[$*]"
	touch $@
