PYTHON ?= python3
BIN := .venv/bin

# The tests start many processes, each of which would compile every library's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-lowest test-newest lint bench-setup

demo: .venv/.base
	$(BIN)/fidjax demo faulty

test: .venv/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m "not slow"

test-slow: .venv/.dev
	$(BIN)/pytest -q -n 2 -m slow

# The quick tests, with the oldest version of each package that users' installs allow.
test-lowest: .venv/.dev
	$(PYTHON) -m venv --clear .venv-lowest
	$(BIN)/python -m tests.lowest > .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install -q --no-compile -c .venv-lowest/constraints.txt -e ".[dev]"
	.venv-lowest/bin/pytest -q -n 2 --dist loadfile -m "not slow"

# The quick tests, with the newest Python on the path, and the newest packages that it can install.
NEWEST ?= $(shell for minor in $$(seq 20 -1 11); do python3.$$minor -V >/dev/null 2>&1 && echo python3.$$minor && break; done)
test-newest:
	$(NEWEST) -m venv --clear .venv-newest
	.venv-newest/bin/python -m pip install -q --no-compile -e ".[dev]"
	.venv-newest/bin/pytest -q -n 2 --dist loadfile -m "not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench-setup: .venv/.bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[$*]"
	touch $@
