from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import fidjax
from benchmarks.references import refitting_game
from fidjax import engine, runtime


def problem(seed=0, rows=503):
    rng = np.random.default_rng(seed)
    S = np.column_stack([rng.integers(20, 60, rows), np.eye(3)[rng.integers(0, 3, rows)]])
    C = rng.normal(size=(rows, 2)) + S[:, :1] * [0.05, -0.02] + S[:, 1:3]
    profiles, index = np.unique(S, axis=0, return_inverse=True)
    cells = engine.cell_sums(index, C)
    return S, C, index, cells, engine.least_squares(profiles, cells.mass)


@pytest.mark.parametrize("cells", [7, 3000])
def test_cell_sums_match_numpy_in_any_blocks(cells):
    rng = np.random.default_rng(0)
    index, values, weights = rng.integers(0, cells, 9000), rng.normal(size=(9000, 20)), rng.random(9000)
    with runtime.use(memory="2MB"):
        sums = engine.cell_sums(index, values, weights, cells)
    np.testing.assert_allclose(sums.sums[:, 3], np.bincount(index, weights * values[:, 3], cells), atol=1e-10)
    np.testing.assert_allclose(sums.squares[:, 5], np.bincount(index, weights * values[:, 5] ** 2, cells), atol=1e-10)


def test_oracle_is_two_regressions_on_rows():
    S, C, index, cells, oracle = problem()
    outside, inside = (LinearRegression().fit(S, cost).predict(S) for cost in (C[:, 0] - 3.3, C[:, 1]))
    means = cells.sums / cells.mass[:, None]
    chosen = oracle(means[:, 0] - 3.3, means[:, 1])[index]
    assert 0 < chosen.mean() < 1
    np.testing.assert_array_equal(chosen, inside < outside)


@pytest.mark.parametrize(
    "settings", [engine.GameSettings(restart=50), engine.PAPER_GAME, engine.GameSettings(rate=2.0, decay=0.0)]
)
def test_binary_search_gives_the_iterates_of_a_loop_that_refits(settings):
    S, C, index, cells, oracle = problem()
    settings, band, design = replace(settings, rounds=150), (0.1, 0.15), np.column_stack([S, np.ones(len(S))])
    games = engine.solve_games(
        oracle, cells.mass, cells.sums, [band], scale=np.abs(C).mean(0), settings=settings, trace=True
    )
    for side, sign in enumerate((1, -1)):
        loop = refitting_game(lambda c: design @ np.linalg.lstsq(design, c)[0], sign * C[:, 0], band, settings)
        played, cost = games.rounds[0, 0, side], sign * cells.sums[:, 0] / cells.mass
        assert played == len(loop["groups"])
        iterates = oracle(0 * cost, cost + games.menu[0, 0, side, :played, None])
        np.testing.assert_array_equal(iterates[:, index], loop["groups"])
        np.testing.assert_allclose(games.trace.gap[0, 0, side, :played], loop["gaps"], rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(games.mixture[0, 0, side][index], loop["mixture"], atol=1e-12)


def test_any_jax_function_is_an_oracle():
    *_, cells, oracle = problem()
    settings = engine.GameSettings(rounds=200, fitted_bound=False, bound=5.0)
    fast, slow = (
        engine.solve_games(o, cells.mass, cells.sums, settings=settings) for o in (oracle, lambda a, b: oracle(a, b))
    )
    np.testing.assert_allclose(fast.mixture, slow.mixture, atol=1e-9)
    free = engine.solve_games(jnp.greater, cells.mass, cells.sums)
    assert np.nanmean(np.abs(free.fid)) > np.nanmean(np.abs(fast.fid))


def test_the_unit_changes_nothing():
    *_, cells, oracle = problem()
    plain, scaled = (engine.solve_games(oracle, cells.mass, unit * cells.sums) for unit in (1, 1e-6))
    assert (plain.status == engine.GameStatus.CONVERGED).mean() >= 0.8
    np.testing.assert_array_equal(plain.rounds, scaled.rounds)
    np.testing.assert_allclose(plain.fid, scaled.fid * 1e6)


@pytest.mark.parametrize("seed", range(5))
def test_sweep_is_the_best_cut_and_never_parts_ties(seed):
    _, C, index, cells, _ = problem(seed)
    scores = np.random.default_rng(seed).integers(0, 25, (2, len(cells.mass))).astype(float)
    bands = [(low, low + 0.03) for low in np.arange(0.01, 0.3, 0.03)]
    cuts = engine.sweep(scores, cells.mass, cells.sums, bands)
    for feature, band, side in np.ndindex(cuts.fid.shape):
        sign, own = 2 * side - 1, scores[feature, index]
        groups = [g for t in range(-26, 26) if bands[band][0] <= (g := sign * own > t + 0.5).mean() <= bands[band][1]]
        assert cuts.found[feature, band, side] == bool(groups)
        if groups:
            best = max(sign * (C[g, feature].mean() - C[:, feature].mean()) for g in groups)
            chosen = sign * own > cuts.threshold[feature, band, side]
            assert sign * cuts.fid[feature, band, side] == pytest.approx(best)
            assert C[chosen, feature].mean() - C[:, feature].mean() == pytest.approx(sign * best)


def test_an_empty_band_has_a_status_and_no_figures():
    mass, sums = np.array([50.0, 50]), np.array([[1.0], [-1]])
    games = engine.solve_games(engine.least_squares(np.array([[0.0], [1]]), mass), mass, sums)
    assert (games.status == engine.GameStatus.NO_SUBGROUP).all()
    assert np.isnan(games.fid).all()


def test_unconstrained_optimum_is_the_best_of_all_sets():
    sums = np.random.default_rng(0).normal(size=(8, 3))
    sets = (np.arange(256)[:, None] >> np.arange(8)) & 1
    best = np.abs(sets @ sums - sums.sum(0)).max(0) / 8
    np.testing.assert_allclose(np.abs(engine.unconstrained(jnp.greater, np.ones(8), sums).total), best)


def test_kernels_compose_with_jit_and_change_no_setting():
    *_, cells, oracle = problem()
    scores = oracle.fitted(cells.sums.T / cells.mass)
    inside = jax.jit(lambda sums: engine.sweep(scores, cells.mass, sums).fid)(cells.sums)
    np.testing.assert_allclose(inside, engine.sweep(scores, cells.mass, cells.sums).fid, atol=1e-4)
    assert not jax.config.jax_enable_x64


def test_defaults_close_the_gap_on_compas(data):
    task = fidjax.datasets.compas_r(data)
    found = fidjax.audit(
        task.X, task.y, sensitive=task.sensitive, notion="grad", method="game", measure="signed", sizes="paper"
    )
    assert len(found.candidates) == 950
    assert (found.candidates["solver"] == "converged").mean() >= 0.8
