import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import fidjax
from fidjax import benchmark, engine
from tests.engine.problems import problem, regression

BANDS = [(0.1, 0.15), (0.2, 0.3)]
SHORT = engine.GameSettings(rounds=200)


@pytest.fixture(scope="module")
def games():
    S, C, *_ = problem()
    oracles = {"least squares": engine.least_squares, "_$tree$": DecisionTreeRegressor(max_depth=4)}
    return benchmark.games(C, S, oracles=oracles, rules={"short": SHORT, "slow": (SHORT, lambda t: 1e-3)}, bands=BANDS)


@pytest.fixture(scope="module")
def linear():
    profiles, index, X, y = regression()
    rules = {"adam": engine.LinearSettings(steps=60), "still": optax.set_to_zero()}
    return benchmark.linear(X[:, :2], y, profiles[index], rules=rules, bands=BANDS)


def test_the_games_table_holds_the_solvers_own_figures(games):
    _, C, _, cells, oracle = problem()
    scale = np.abs(C).mean(0)
    result = engine.solve_games(oracle, cells.mass, cells.sums, BANDS, scale=scale, settings=SHORT, trace=True)
    rows = games.query("oracle == 'least squares' and rule == 'short'")
    for row in rows.itertuples():
        at = row.feature, BANDS.index((row.band_low, row.band_high)), int(row.direction > 0)
        last = min(row.round, result.rounds[at]) - 1
        assert row.gap * scale[row.feature] * row.band_low == pytest.approx(result.trace.gap[at][last])
        assert row.stopped == (row.round >= result.rounds[at] and result.status[at] == engine.GameStatus.CONVERGED)
    np.testing.assert_allclose(rows["best_fid"].tail(8), result.fid.ravel())
    assert rows["seconds"].is_monotonic_increasing and rows["seconds"].nunique() == rows["round"].nunique()


def test_lin_fids_table_holds_the_solvers_own_figures(linear):
    profiles, index, X, y = regression()
    settings = engine.LinearSettings(steps=60, restarts=1)
    trace = engine.solve_linear(
        profiles, engine.cell_grams(index, X[:, :2], y), BANDS, settings=settings, trace=True
    ).trace
    rows = linear.query("rule == 'adam' and feature == 0 and band_low == 0.2 and direction > 0 and not stopped")
    np.testing.assert_allclose(rows["fid"], trace.fid[0, 1, 1, rows["round"] - 1], rtol=1e-6)
    assert rows["gap"].iloc[-1] < 0.05 < rows["gap"].iloc[0]


def test_the_summary_and_the_plot_tell_contenders_apart(games, linear):
    table = pd.concat([games, linear])
    summary = benchmark.summary(table).droplevel(["data", "solver"])
    assert (
        summary.at[("least squares", "short"), "converged"] > 0.5 > summary.at[("least squares", "slow"), "converged"]
    )
    assert summary.at[("sigmoid", "adam"), "share_of_best"] > summary.at[("sigmoid", "still"), "share_of_best"]
    figure = benchmark.plot(table)
    by_round, by_time, _, fid_by_time = figure.axes[:4]
    first = games.query("oracle == 'least squares' and rule == 'short'").groupby("round")
    np.testing.assert_allclose(by_round.lines[0].get_xydata(), first["gap"].median().clip(1e-4).reset_index())
    np.testing.assert_allclose(by_time.lines[0].get_xdata(), first["seconds"].first())
    np.testing.assert_allclose(fid_by_time.lines[0].get_ydata(), first["share_of_best"].mean())
    assert [len(ax.lines) for ax in figure.axes] == [5, 5, 4, 4] + [2] * 4  # with the tolerance
    assert len(fid_by_time.get_legend().texts) == 4
    figure.draw_without_rendering()


def test_mistakes_are_named():
    S, C, *_ = problem()
    with pytest.raises(fidjax.InputError, match="do not line up"):
        benchmark.games(C[1:], S)
    with pytest.raises(fidjax.InputError, match="nothing to compare"):
        benchmark.games(C, S, rules={})
    with pytest.raises(fidjax.InputError, match="not a score"):
        benchmark.games(C, S, oracles={"scores": lambda *_: jnp.subtract})


@pytest.mark.slow
def test_an_oracle_that_ignores_the_data_is_far_from_the_best_though_it_converges():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 3000)

    def blind(profiles, mass):
        order = np.random.default_rng(1).uniform(-0.01, 0.01, len(mass))
        return lambda outside, inside: order + mass / mass.sum() @ (inside - outside) < 0

    rules, values = {"default": engine.GameSettings(rounds=300)}, (age - 50) / 20 + rng.normal(size=3000)
    table = benchmark.games({"x": values}, {"age": age}, oracles={"blind": blind}, rules=rules, bands=[(0.1, 0.2)])
    (summary,) = benchmark.summary(table).to_dict("records")
    assert summary["converged"] > 0
    assert summary["share_of_bound"] <= summary["share_of_best"] < 0.4
    cells = engine.cell_sums(age - 18, values[:, None])
    games = engine.solve_games(
        blind(None, cells.mass),
        cells.mass,
        cells.sums,
        [(0.1, 0.2)],
        scale=[np.abs(values).mean()],
        settings=rules["default"],
    )
    assert table["played"][-2:].tolist() == games.rounds.ravel().tolist()
