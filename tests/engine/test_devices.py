import json
import re
import time

import jax
import numpy as np
import pytest

import fidjax
from fidjax import engine, runtime
from fidjax.benchmark.timing import time_workloads
from fidjax.benchmark.workloads import Workload, workloads
from fidjax.cli import check, device_report
from tests.engine.problems import regression
from tests.helpers import ROOT, compilations, noting, python


def lowered(function, *arguments):
    with jax.enable_x64(True):
        return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()


def sloppy(text):
    return [line for line in text.splitlines() if "stablehlo.dot_general" in line and "[HIGHEST, HIGHEST]" not in line]


@pytest.mark.slow
def test_every_kernel_lowers_for_cuda_at_full_precision(monkeypatch):
    modules, original = {}, runtime.blocks.compiled

    def recording(kernel, *where):
        compiled = original(kernel, *where)

        def run(*arguments):
            if kernel.__name__ not in modules:
                # The options for a CPU's compiler belong to the outermost function.
                modules[kernel.__name__] = lowered(compiled.__wrapped__, *jax.tree.map(np.asarray, arguments))
            return compiled(*arguments)

        return run

    monkeypatch.setattr(runtime.blocks, "compiled", recording)
    monkeypatch.setattr(runtime.Runtime, "on_cpu", False)  # the accelerators' layouts
    for case in check.cases(600, 4):
        case.run()
    source = "".join(path.read_text() for path in (ROOT / "fidjax").rglob("*.py"))
    called = re.findall(r"(?:map_blocks|run_jax)\(\s*(\w+),|runtime.Turns\((\w+), (\w+), (\w+),", source)
    assert set(modules) == {name for names in called for name in names} - {"", "kernel", "turns"}
    mass, sums, profiles = np.ones(9), np.eye(9), np.arange(18.0).reshape(9, 2) ** 2
    modules["game"] = lowered(lambda p: engine.solve_games(engine.least_squares(p, mass), mass, sums).fid, profiles)
    modules["linear"] = lowered(
        lambda w: (
            engine.solve_linear(profiles, engine.cell_grams(np.arange(9), profiles, sums[0], w, link="logit")).fid
        ),
        mass,
    )
    assert {name: sloppy(text) for name, text in modules.items() if sloppy(text)} == {}
    assert sloppy(lowered(lambda a: a @ a, sums))


@pytest.mark.slow
def test_the_accelerators_branches_give_the_cpus_results(monkeypatch):
    """A branch under `lax.platform_dependent` is lowered on a CPU but never run, so it is forced here."""
    profiles, index, X, y = regression(rows=500)
    forced = set()

    def results():
        jax.clear_caches()
        settings = engine.LinearSettings(steps=20, restarts=1)
        linear = engine.solve_linear(profiles, engine.cell_grams(index, X, y), settings=settings, trace=True)
        return engine.cell_sums(index, X, np.abs(y)).squares, linear.trace.fid

    def accelerator(*arguments, cpu, default):
        forced.add(default.__module__)
        return default(*arguments)

    expected = results()
    monkeypatch.setattr(jax.lax, "platform_dependent", accelerator)
    try:
        for ours, theirs in zip(results(), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-7)
    finally:
        jax.clear_caches()
    assert len(forced) == sum(path.read_text().count("platform_dependent(") for path in (ROOT / "fidjax").rglob("*.py"))


def test_the_check_fails_on_a_difference_and_goes_on_after_an_error(capsys, monkeypatch):
    results, steady = iter([1.0, 1.0, 1.1, 1.1]), check.Case("steady", lambda: np.ones(3), 1e-9)
    for first, status in [(steady.run, 0), (lambda: next(results), 1), (lambda: 1 / 0, 1)]:
        monkeypatch.setattr(device_report, "cases", lambda first=first: [check.Case("first", first, 1e-3), steady])
        assert device_report.run_check("cpu", None, None) == status
        printed = capsys.readouterr().out
        assert "steady" in printed
        assert printed.count("FAILED") == status
    assert "ZeroDivisionError" in printed


def test_the_benchmarks_keep_their_deadline_and_say_what_did_not_run(tmp_path, monkeypatch):
    def lacking(size):
        raise ImportError("No module named 'peer'")

    chosen = [
        Workload("growing", "rows", (1, 2, 10**12, 10**13), lambda size: lambda: time.sleep(size / 1000)),
        Workload("peer", "rows", (1, 2), lacking),
        Workload("broken", "rows", (1, 2), lambda size: lambda: 1 / 0),
    ]
    monkeypatch.setattr(device_report, "cases", lambda: [check.Case("steady", lambda: np.ones(3), 1e-9)])
    monkeypatch.setattr(device_report, "workloads", lambda data: chosen)
    assert device_report.run_check("cpu", tmp_path / "card.json", None) == 1
    saved = json.loads((tmp_path / "card.json").read_text())
    assert (saved["device"], saved["kernels"][0]["agrees"]) == ("1 × cpu", True)
    assert [one["status"] for one in saved["benchmarks"]] == ["ok", "ok", "no time", "not installed", "failed"]
    assert saved["benchmarks"][1]["seconds"] >= 0.002
    assert [one.status for one in time_workloads(chosen, time.monotonic())] == ["no time"] * 3


@noting("has memorised")
@pytest.mark.slow
def test_the_workloads_run():
    for workload in workloads(None):
        if not re.search("Woodelf|LIME|LIN-FID", workload.name):  # a peer, and two that differ only in the notion
            assert workload.prepare({"rows": 600, "games": 10, "features": 2}[workload.unit])() is not None


@pytest.mark.slow
def test_several_devices_give_the_result_of_one():
    code = """
import fidjax, numpy as np
from tests.engine.problems import regression
from tests.helpers import same_audit
task = fidjax.datasets.planted(2000)
def both(**options):
    options |= {"sensitive": task.sensitive, "sizes": "auto"}
    return [fidjax.audit(task.X, task.y, device=device, **options) for device in ("cpu", "cpu:1")]
from sklearn.ensemble import RandomForestRegressor
several, one = both(model=RandomForestRegressor(5, random_state=0))
same_audit(several, one)
print(several.info["device"], one.info["device"])
wide = np.random.default_rng(0).normal(size=(300, 20))
forest = RandomForestRegressor(3, random_state=0).fit(wide, wide.sum(1))
several, one = (fidjax.explain(forest, wide, background=wide[:9], device=device) for device in ("cpu", "cpu:1"))
np.testing.assert_allclose(several, one, atol=1e-5)
several, one = (audit.findings.iloc[0] for audit in both(notion="linear"))
assert several["feature"] == one["feature"] and np.isclose(several["fid"], one["fid"], rtol=0.05)
"""
    assert python(code, XLA_FLAGS="--xla_force_host_platform_device_count=3") == "3 × cpu 1 × cpu\n"


def test_a_missing_gpu_is_a_clear_error(planted, noisy):
    if jax.default_backend() == "gpu":
        pytest.skip("there is one")
    with pytest.raises(fidjax.InputError, match=r"no GPU.*cuda12"):
        fidjax.search(noisy, planted.sensitive, device="gpu")


@noting("against its commonest level", "gradient is that of the row")
@pytest.mark.slow
@pytest.mark.parametrize("notion", ["shap", "grad", "linear"])
def test_a_second_audit_of_a_similar_shape_compiles_nothing(notion):
    def run(rows, seed):
        task = fidjax.datasets.planted(rows, seed)
        with compilations() as seen:
            fidjax.audit(task.X, task.y, sensitive=task.sensitive, notion=notion, seed=seed)
        return seen

    jax.clear_caches()
    assert run(3500, 1)
    assert run(3600, 2) == []
