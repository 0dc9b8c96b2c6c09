import gc
import pickle
import threading
import time
import types
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import threadpoolctl

import fidjax
from benchmarks.traffic import counted
from fidjax import engine, runtime
from fidjax.searches import linear
from tests.helpers import python, same_audit


def shifted(rows, offset):
    return rows + offset


@pytest.mark.parametrize("stats", [None, {}, {"bytes_limit": 0, "bytes_in_use": 0}])
def test_a_card_that_tells_no_limit_still_gets_wide_blocks(stats, monkeypatch):
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    monkeypatch.setattr(runtime.Runtime, "devices", (card,))
    assert runtime.block_size(1000, 10**6, 2048) == 32 * 2048
    assert runtime.spans(10, 100) == [slice(0, 10)]


def test_resident_arrays_are_uploaded_once_and_travel_without_their_copies(monkeypatch):
    offset, rows, uploads, put = runtime.Resident(np.arange(3.0)), np.ones((20, 3)), [], jax.device_put
    monkeypatch.setattr(jax, "device_put", lambda tree, *to: uploads.append(tree is offset.arrays) or put(tree, *to))
    for _ in range(3):
        result = runtime.map_blocks(shifted, 20, lambda ids: (rows[ids],), (offset,), block=8)
        np.testing.assert_array_equal(result, rows + np.arange(3))
    assert sum(uploads) == 1
    assert pickle.dumps(offset) == pickle.dumps(runtime.Resident(offset.arrays))


def test_an_accelerator_gets_its_next_block_while_it_has_this_one(monkeypatch):
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
    both = threading.Barrier(2, timeout=30)

    def take(ids):
        both.wait()
        return (1.0 * ids,)

    assert runtime.map_blocks(shifted, 16, take, (1.0,), block=8).tolist() == list(range(1, 17))


@pytest.mark.parametrize("count", [1, 8, 37, 300])
def test_several_blocks_in_a_call_give_the_results_of_one(count):
    rows = np.arange(3.0 * count).reshape(count, 3)
    result = runtime.map_blocks(shifted, count, lambda ids: (rows[ids],), (1.0,), block=4, blocks_in_a_call=8)
    np.testing.assert_array_equal(result, rows + 1)


def test_work_that_goes_on_meanwhile_shares_the_budget_and_passes_on_its_error():
    both, budget = threading.Barrier(2, timeout=30), runtime.current().budget
    with runtime.meanwhile(lambda: (both.wait(), runtime.current().budget)[1]) as other:
        both.wait()
        assert other() == runtime.current().budget == budget // 2
    with pytest.raises(ZeroDivisionError), runtime.meanwhile(lambda: 1 / 0) as other:
        other()


def test_reading_ahead_keeps_the_order_and_the_error():
    def items():
        yield from (0, None, 2)
        raise ValueError("torn")

    assert list(runtime.ahead(iter([0, None, 2]))) == [0, None, 2]
    with pytest.raises(ValueError, match="torn"):
        list(runtime.ahead(items()))


@pytest.mark.parametrize(("cores", "memory", "threads"), [(16, 2**30, 2), (3, 2**34, 3), (16, 2**29, 1), (1, 2**34, 1)])
def test_parts_at_once_divide_the_cores_and_the_budget(cores, memory, threads):
    together = threading.Barrier(threads, timeout=30)

    def share(part):
        together.wait()
        return part, runtime.current()

    with runtime.using(runtime.Runtime(memory=memory, cores=cores)), runtime.several_parts_at_once():
        parts, shares = zip(*runtime.map_parts(share, iter(range(6)), 6), strict=True)
    assert parts == tuple(range(6))
    assert {(one.budget, one.cores, one.parts_at_once) for one in shares} == {(memory // threads, cores // threads, 1)}


@pytest.mark.slow
def test_parts_at_once_give_the_audit_of_one_at_a_time(planted, noisy, tmp_path):
    pd.DataFrame(noisy).add_prefix("x").join(planted.sensitive).to_parquet(path := tmp_path / "values.parquet")

    def searched(cores):
        with runtime.using(runtime.Runtime(memory=2**32, cores=cores)):
            return fidjax.search(path, list(planted.sensitive), method="marginal", chunk_rows=500)

    alone, together = searched(1), searched(4)
    same_audit(together, alone)
    pd.testing.assert_frame_equal(together.group_metrics, alone.group_metrics)


def test_blas_gets_its_threads_back_when_the_last_of_overlapping_calls_ends():
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")

    def threads():
        return {library["num_threads"] for library in blas.info()}

    first, second = runtime.one_blas_thread(), runtime.one_blas_thread()
    with blas.limit(limits=2):
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None)
        assert 1 in threads()
        second.__exit__(None, None, None)
        assert threads() == {2}


def test_ctrl_c_ends_every_block_after_its_turn(monkeypatch):
    turns, original = [], runtime.blocks.compiled

    def watched(kernel, *where):
        turns.append(kernel)
        if len(turns) == 10:
            raise KeyboardInterrupt
        return original(kernel, *where)

    def advance(state, rows, offset):
        return state + offset

    def end(state, rows, offset):
        return state

    def run(times, count):
        kernel = runtime.Turns(shifted, advance, end, times)
        return runtime.map_blocks(kernel, count, lambda ids: (0.0 * ids,), (1.0,), block=8)

    assert run(4, 16).tolist() == [5.0] * 16
    monkeypatch.setattr(runtime.blocks, "compiled", watched)
    with pytest.raises(KeyboardInterrupt):
        run(10**9, 8)
    assert len(turns) == 10

    def interrupted(function, items, threads):
        thread = threading.Thread(target=function, args=(0,), daemon=True)
        started.append(thread)
        thread.start()
        time.sleep(0.05)
        raise KeyboardInterrupt

    started = []
    monkeypatch.setattr(runtime.blocks, "in_threads", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run(10**9, 16)
    started[0].join(30)
    assert not started[0].is_alive()


@pytest.mark.slow
def test_lin_fid_ends_in_the_same_place_however_short_its_turns(planted, monkeypatch):
    def run():
        settings = engine.LinearSettings(steps=30, restarts=1, patience=3)
        options = {"notion": "linear", "sizes": "auto", "linear": settings, "checks": ()}
        return fidjax.audit(planted.X[["x2", "x3"]], planted.y, sensitive=planted.sensitive, **options)

    whole = run()
    monkeypatch.setattr(linear, "_steps_in_a_turn", lambda *_: 4)
    same_audit(run(), whole)


def test_audits_of_jax_functions_do_not_pile_up(monkeypatch):
    X, functions = pd.DataFrame({"a": [1.0, 2.0]}), []
    for _ in range(8):

        def model(rows):
            return jnp.tanh(rows[:, 0])

        fidjax.explain(model, X, "grad")
        functions.append(weakref.ref(model))
    gc.collect()
    assert functions[0]() is None


@pytest.mark.slow
def test_models_that_choose_their_own_devices():
    code = """
import jax, jax.numpy as jnp, numpy as np, pytest, fidjax
from jax.sharding import AxisType, NamedSharding, PartitionSpec as P, SingleDeviceSharding
X, slopes = np.random.default_rng(0).normal(size=(50, 3)), np.arange(6.0).reshape(3, 2)
def check(model, expected=slopes.sum(1), **options):
    np.testing.assert_allclose(fidjax.explain(model, X, "grad", **options), np.tile(expected, (50, 1)), 1e-5)
    values = fidjax.explain(model, X, background=X[:2], samples=2, **options)
    np.testing.assert_allclose(values, (X - X[:2].mean(0)) * expected, atol=1e-4)
on_first = jax.device_put(slopes, jax.devices()[0])
check(lambda x: (x @ on_first).sum(1), device="cpu:1")
check(jax.jit(lambda x: (x @ on_first).sum(1), out_shardings=SingleDeviceSharding(jax.devices()[0])))
for kind in (AxisType.Explicit, AxisType.Auto):
    mesh = jax.make_mesh((2,), ("model",), (kind,))
    sharded = jax.device_put(slopes, NamedSharding(mesh, P(None, "model")))
    check(lambda x: (x @ sharded).sum(1))
    check(lambda x: x @ sharded, slopes[:, 0], target_class=0)
    with pytest.raises(fidjax.InputError, match="no gradient"):
        fidjax.explain(lambda x: ((x - x.mean(0)) @ sharded).sum(1), X, "grad")
    with jax.set_mesh(mesh):
        check(lambda x: (x @ sharded).sum(1))
        check(lambda x: x @ slopes.sum(1))
        assert fidjax.engine.sweep([[1, 2]], [1, 1], [[0], [8]], [(0.2, 0.5)]).fid.tolist() == [[[-4, 4]]]
        assert fidjax.engine.cell_sums([0, 0], [[1.0], [2.0]]).sums.tolist() == [[3]]
"""
    python(code, XLA_FLAGS="--xla_force_host_platform_device_count=2")


@pytest.mark.slow
def test_an_accelerators_waits_grow_with_the_parts_and_not_with_the_features(planted):
    def waits(features, parts):
        values = np.random.default_rng(0).normal(size=(len(planted.X), features))
        options = {"method": "marginal", "sizes": "auto", "checks": (), "chunk_rows": len(values) // parts}
        with counted() as counts:
            fidjax.search(values, planted.sensitive[["sex", "race"]], features=values, **options)
        return counts["tally"]["waits"], counts["search"]["waits"]

    tally, search = waits(2, 1)
    assert waits(150, 1) == (tally, search)
    assert waits(2, 2) == (2 * tally, search)
