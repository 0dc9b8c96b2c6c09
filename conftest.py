"""What the tests and the docstrings' examples share."""

import gc
import os
from pathlib import Path

import jax
import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")
os.environ["KERAS_BACKEND"] = "jax"
# Tracing makes millions of small objects, and each full collection goes through all that the libraries hold.
gc.set_threshold(50_000)

# The workers fill the cores, and OpenMP's and BLAS's threads would only spin while they wait for one.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
# For the same reason, nothing is gained by cutting a kernel into pieces to compile. The older emitters compile in half
# the time, which is most of a small test's. An unknown flag would end the run.
if jax.__version__.startswith("0.10."):
    FLAGS = "--xla_cpu_parallel_codegen_split_count=1 --xla_cpu_use_fusion_emitters=false"
    os.environ["XLA_FLAGS"] = f"{FLAGS} {os.environ.get('XLA_FLAGS', '')}".strip()

# Workers, notebooks and child processes share their compiled kernels, and so does the next run.
COMPILED = {
    "jax_compilation_cache_dir": str(Path(__file__).resolve().parent / ".jax_cache"),
    "jax_persistent_cache_min_compile_time_secs": 0,
}
for name, value in COMPILED.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)


@pytest.fixture(autouse=True)
def examples_leave_nothing_behind(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
    yield
    pyplot.close("all")
