"""A device that is small, full, broken or unlike its neighbour."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fidjax
from fidjax import runtime
from fidjax.tables.wide import columns_at_once
from tests.helpers import python

ROWS = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)


def card(kind, gigabytes):
    return types.SimpleNamespace(
        platform="gpu", device_kind=kind, memory_stats=lambda: {"bytes_limit": gigabytes * 2**30}
    )


def test_a_large_card_does_not_raise_the_hosts_budget(monkeypatch):
    on_a_cpu = runtime.current().host_budget, columns_at_once(10**6), runtime.spans(10**6, 10**4)
    monkeypatch.setattr(jax, "local_devices", lambda backend: [card("large", 60)])
    assert runtime.current().budget == 15 * 2**30
    assert (runtime.current().host_budget, columns_at_once(10**6), runtime.spans(10**6, 10**4)) == on_a_cpu
    assert runtime.current().divided(3).budget == 5 * 2**30


def test_only_cards_of_one_kind_share_a_program(monkeypatch):
    cards = [card("small", 8), card("large", 60), card("small", 8), card("large", 60)]
    monkeypatch.setattr(jax, "local_devices", lambda backend: cards)
    assert runtime.Runtime().describe() == runtime.Runtime("gpu").describe() == "2 × large"
    assert runtime.Runtime("gpu:2").describe() == "1 × small"


def test_a_wide_models_blocks_are_sized_by_its_compiled_memory():
    weights, blocks = np.random.default_rng(1).normal(size=(2, 4, 20_000)).astype(np.float32) / 100, []

    def network(x):
        return (jnp.tanh(x @ weights[0]) @ weights[1].T).sum(1)

    def kernel(rows, model):
        blocks.append(len(rows))
        return model(rows)

    def run(memory):
        with runtime.use(memory=memory):
            shared = (jax.tree_util.Partial(network),)
            return runtime.map_blocks(kernel, len(ROWS), lambda ids: (ROWS[ids],), shared, block=512, x64=False)

    whole = run("1GB")
    assert blocks == [512]
    np.testing.assert_allclose(run("8MB"), whole, atol=1e-4)
    hidden_layer = blocks[-1] * 20_000 * 4 * runtime.current().blocks_in_flight
    assert 2**20 < hidden_layer <= 8 * 2**20


@pytest.mark.parametrize("most", [100, 0])
def test_blocks_are_halved_while_the_device_runs_out(most):
    def kernel(rows):
        if len(rows) > most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 60000000000 bytes.")
        return 2 * rows

    def run():
        with runtime.running(None, None, False):
            return runtime.map_blocks(kernel, len(ROWS), lambda ids: (ROWS[ids],), block=512)

    if most:
        np.testing.assert_array_equal(run(), 2 * ROWS)
    else:
        with pytest.raises(MemoryError, match="--memory"):
            run()


def test_a_full_device_is_not_blamed_on_the_users_columns():
    def greedy(x):
        return np.asarray(x)[:, 0] + np.asarray(jnp.zeros(2**50, jnp.int8))[0]

    with pytest.raises(MemoryError, match="Out of memory"):
        fidjax.explain(greedy, ROWS[:20])


@pytest.mark.parametrize(("device", "told"), [("cpu", "[1.0, 1.0]"), ("gpu", "a busy card"), ("auto", "a busy card")])
@pytest.mark.slow
def test_a_backend_that_cannot_start_spares_the_cpu_and_gives_its_reason(device, told):
    code = f"""
import jax.extend.backend, numpy as np, fidjax
def start():
    raise RuntimeError("a busy card")
jax.extend.backend.register_backend_factory("plugin", start, priority=500, fail_quietly=False)
try:
    print(fidjax.explain(lambda x: x.sum(1), np.eye(2), "grad", device={device!r}).iloc[0].tolist())
except fidjax.InputError as error:
    print(error)"""
    assert told in python(code, JAX_PLATFORMS="")


def test_the_command_leaves_the_cards_memory_to_the_users_model():
    code = """
import atexit, os, sys
os.environ.pop("XLA_PYTHON_CLIENT_PREALLOCATE", None)
from fidjax.cli.main import main
atexit.register(lambda: print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], "jax" in sys.modules))
sys.argv = ["fidjax", "--version"]
main()"""
    assert python(code).endswith("false False\n")
