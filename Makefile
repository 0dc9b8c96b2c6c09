PYTHON ?= python3
BIN := .venv/bin

# The tests start many processes, each of which would compile every library's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-lowest test-newest lint bench-setup cards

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

# Compile every kernel for two real cards. It needs no GPU, but downloads 0.6 GB of NVIDIA's compiler.
cards:
	$(PYTHON) -m venv .venv-cards
	.venv-cards/bin/python -m pip install -q --no-compile -e . psutil jax-cuda12-plugin jax-cuda12-pjrt nvidia-cuda-nvcc-cu12
	JAX_SKIP_CUDA_CONSTRAINTS_CHECK=1 \
	XLA_FLAGS=--xla_gpu_cuda_data_dir=$$(echo $(CURDIR)/.venv-cards/lib/*/site-packages/nvidia/cuda_nvcc) \
	.venv-cards/bin/python -m benchmarks.cards $(CASES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[$*]"
	touch $@
