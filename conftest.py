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

# Workers, notebooks and child processes share their compiled kernels, and so does the next run.
COMPILED = {
    "jax_compilation_cache_dir": str(Path(__file__).resolve().parent / ".jax_cache"),
    "jax_persistent_cache_min_compile_time_secs": 0,
}
for name, value in COMPILED.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)


def pytest_collection_modifyitems(items):
    """The docstrings' examples cannot carry a mark for their notes."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.add_marker(pytest.mark.filterwarnings("ignore::fidjax.FidjaxWarning"))


@pytest.fixture(autouse=True)
def examples_leave_nothing_behind(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
    yield
    pyplot.close("all")
