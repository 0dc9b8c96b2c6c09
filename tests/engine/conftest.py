import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compiles(request):
    """These tests compile many kernels for tiny arrays, so optimising them costs far more than it saves."""
    jax.config.update("jax_disable_most_optimizations", request.path.name != "test_devices.py")
    yield
    jax.config.update("jax_disable_most_optimizations", False)
