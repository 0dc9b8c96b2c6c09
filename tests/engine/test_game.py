from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn.linear_model import LinearRegression

import fidjax
from benchmarks.references import refitting_game
from fidjax import engine
from fidjax.engine import GameSettings, GameStatus, game
from tests.engine.problems import problem
from tests.helpers import compilations


def test_oracle_is_two_regressions_on_rows():
    S, C, index, cells, oracle = problem()
    outside, inside = (LinearRegression().fit(S, cost).predict(S) for cost in (C[:, 0] - 3.3, C[:, 1]))
    means = cells.sums / cells.mass[:, None]
    chosen = oracle(means[:, 0] - 3.3, means[:, 1])[index]
    assert 0 < chosen.mean() < 1
    np.testing.assert_array_equal(chosen, inside < outside)


@pytest.mark.parametrize(
    "settings",
    [GameSettings(restart=50), engine.PAPER_GAME, GameSettings(rate=2.0, decay=0.0, centred=False)],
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


def call(oracle, outside, inside):
    return oracle(outside, inside)


@pytest.mark.parametrize("settings", [GameSettings(rounds=300), replace(engine.PAPER_GAME, rounds=300)])
@pytest.mark.parametrize("seed", range(2))
def test_an_oracles_type_changes_nothing(settings, seed):
    *_, cells, oracle = problem(seed)
    fast, slow = (
        engine.solve_games(o, cells.mass, cells.sums, settings=settings)
        for o in (oracle, jax.tree_util.Partial(call, oracle))
    )
    for name, ours, theirs in zip(fast._fields[:-1], fast, slow, strict=False):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9, err_msg=name)


def test_a_subclass_answers_for_itself():
    class AnySet(engine.LeastSquares):
        def __call__(self, outside, inside):
            return inside < outside

    *_, cells, oracle = problem()
    plain, subclass, free = (
        engine.solve_games(o, cells.mass, cells.sums).fid for o in (oracle, AnySet(*oracle), jnp.greater)
    )
    np.testing.assert_array_equal(subclass, free)
    assert np.nanmean(np.abs(free)) > np.nanmean(np.abs(plain))


@pytest.mark.parametrize(
    "player", [None, lambda t: 3.0 / (1 + t / 20), optax.adam(0.3)], ids=["rate", "schedule", "adam"]
)
def test_the_batch_is_its_games_stepped_one_by_one(player):
    *_, cells, oracle = problem()
    options = {"settings": GameSettings(rounds=120), "player": player}
    batch = engine.solve_games(oracle, cells.mass, cells.sums, [(0.3, 0.4), (0.1, 0.15)], trace=True, **options)
    for side, sign in enumerate((-1, 1)):
        posed = game.problem(oracle, cells.mass, cells.sums[:, 1], (0.1, 0.15), sign, **options)
        state, gaps = game.init(posed), []
        for _ in range(120):
            state, shown = game.step(posed, state)
            gaps.append(shown.gap)
        np.testing.assert_allclose(gaps, batch.trace.gap[1, 1, side], rtol=1e-7)
        assert (state.played, state.best.fid) == pytest.approx((batch.rounds[1, 1, side], batch.fid[1, 1, side]))
        assert sign * state.best.fid > 0


def test_a_schedule_and_sgd_are_the_settings_own_rule():
    *_, cells, oracle = problem()

    def menu(**options):
        return engine.solve_games(oracle, cells.mass, cells.sums, **options).menu

    expected = menu(settings=GameSettings(rounds=100, rate=3.0, decay=1.0))
    for player in (lambda t: 3 / (t + 1.0), optax.sgd(lambda t: 3 / (t.astype(float) + 1))):
        np.testing.assert_allclose(menu(settings=GameSettings(rounds=100), player=player), expected, rtol=1e-9)
    assert not np.allclose(menu(settings=GameSettings(rounds=100)), expected, equal_nan=True)


def test_a_step_runs_under_scan():
    *_, cells, oracle = problem()
    posed = game.problem(oracle, cells.mass, cells.sums[:, 0], (0.1, 0.15))
    end, shown = jax.lax.scan(lambda state, _: game.step(posed, state), game.init(posed), length=1000)
    assert end.done
    assert np.isfinite(shown.gap).sum() == end.played
    assert end.best.fid == pytest.approx(engine.solve_games(oracle, cells.mass, cells.sums).fid[0, 2, 1], rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        lambda x: {"settings": GameSettings(rounds=60, rate=x)},
        lambda x: {"settings": GameSettings(rounds=60, bound=x)},
        lambda x: {"settings": GameSettings(rounds=60), "player": optax.adam(x / 10)},
    ],
    ids=["rate", "bound", "a player's rate"],
)
@pytest.mark.slow
def test_one_vmap_sweeps_a_setting(options):
    *_, cells, oracle = problem()

    def menu(x):
        return engine.solve_games(oracle, cells.mass, cells.sums, **options(x)).menu

    with jax.enable_x64(True):
        swept = jax.vmap(menu)(jnp.array([1.5, 4.0]))
    np.testing.assert_allclose(swept, [menu(1.5), menu(4.0)], rtol=1e-6, atol=1e-9)
    assert not np.allclose(*swept, equal_nan=True)


def test_a_new_setting_compiles_nothing():
    *_, cells, oracle = problem()
    engine.solve_games(oracle, cells.mass, cells.sums)
    with compilations() as seen:
        engine.solve_games(oracle, cells.mass, cells.sums, settings=GameSettings(rate=3.0, bound=2.0, restart=7))
    assert seen == []


def test_a_batch_stops_when_its_last_game_has():
    *_, cells, _ = problem()
    rounds = []

    def counting(t):
        jax.debug.callback(lambda at: rounds.append(int(at)), t)
        return 20 / jnp.sqrt(t + 1.0)

    games = engine.solve_games(jnp.greater, cells.mass, cells.sums, player=counting)
    assert (games.status == GameStatus.CONVERGED).all()
    assert games.rounds.max() <= max(rounds) + 1 < games.rounds.max() + 50 < 5000


def test_the_unit_changes_nothing():
    *_, cells, oracle = problem()
    plain, scaled = (engine.solve_games(oracle, cells.mass, unit * cells.sums) for unit in (1, 1e-6))
    assert (plain.status == GameStatus.CONVERGED).mean() >= 0.8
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
    assert (games.status == GameStatus.NO_SUBGROUP).all()
    assert np.isnan(games.fid).all()


def test_unconstrained_optimum_is_the_best_of_all_sets():
    sums = np.random.default_rng(0).normal(size=(8, 3))
    sets = (np.arange(256)[:, None] >> np.arange(8)) & 1
    best = np.abs(sets @ sums - sums.sum(0)).max(0) / 8
    np.testing.assert_allclose(np.abs(engine.unconstrained(jnp.greater, np.ones(8), sums).total), best)


@pytest.mark.slow
def test_defaults_close_the_gap_on_compas(data):
    task = fidjax.datasets.compas_r(data)
    found = fidjax.audit(
        task.X, task.y, sensitive=task.sensitive, notion="grad", method="game", measure="signed", sizes="paper"
    )
    assert len(found.candidates) == 950
    assert (found.candidates["solver"] == "converged").mean() >= 0.8
