# Each target builds what it needs in .venv. Only Python must be there: 3.14, since orjson and implicit have no wheel for 3.15.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PARALLEL := --numprocesses 2 --dist worksteal

.PHONY: demo test test-long test-lowest test-newest test-arm lint bench

demo: .venv/with-hitstream
	$(BIN)/hitstream demo

test: .venv/with-test
	$(BIN)/pytest $(PARALLEL)

test-long: .venv/with-test .venv/with-long
	$(BIN)/pytest $(PARALLEL) -m long

test-lowest:
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/machines/lowest.py > .venv-lowest/lowest.txt
	.venv-lowest/bin/pip install --quiet --constraint .venv-lowest/lowest.txt --editable ".[test]"
	.venv-lowest/bin/pytest $(PARALLEL)

# pip builds orjson here, which needs Rust.
test-newest:
	python3.15 -m venv --clear .venv-newest
	.venv-newest/bin/pip install --quiet --no-compile .
	cd .venv-newest && bin/hitstream demo --events 5000 --rate 5000 --model blend --model ipitf --listen 127.0.0.1:0

# Needs micromamba and qemu-user.
test-arm: .venv/with-hitstream
	PATH="$(CURDIR)/$(BIN):$$PATH" tests/machines/arm.sh

lint: .venv/with-test .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="peers api"` runs some of them.
bench: .venv/with-test .venv/with-bench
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
