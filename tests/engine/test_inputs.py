"""Awkward arrays get the right result or a clear error; when traced, a status."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import fidjax
from fidjax import engine, runtime
from fidjax.engine import GameStatus, LinearStatus
from tests.engine.problems import problem, regression

BAND = [(0.1, 0.3)]


@pytest.mark.parametrize("cells", [7, 3000])
def test_cell_sums_match_numpy_in_any_blocks(cells):
    rng = np.random.default_rng(0)
    index, values, weights = rng.integers(0, cells, 9000), rng.normal(size=(9000, 20)), rng.random(9000)
    with runtime.use(memory="2MB"):
        sums = engine.cell_sums(index, values, weights, cells)
    np.testing.assert_allclose(sums.sums[:, 3], np.bincount(index, weights * values[:, 3], cells), atol=1e-10)
    np.testing.assert_allclose(sums.squares[:, 5], np.bincount(index, weights * values[:, 5] ** 2, cells), atol=1e-10)


def spoilt(array, value, at=0):
    array = np.array(array, float)
    array.flat[at] = value
    return array


P, MASS, SUMS = np.arange(10.0)[:, None], np.ones(10), np.arange(10.0)[:, None] ** 2
INDEX, ONES = np.arange(10), np.ones((10, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: engine.cell_sums(INDEX, spoilt(SUMS, np.nan, 7)), "NaN.*row 7"),
        (lambda: engine.cell_sums(INDEX, np.ma.masked_equal(SUMS, 9)), "masked value in row 3"),
        (lambda: engine.cell_sums(np.ma.masked_equal(INDEX, 9), SUMS), "whole cell number"),
        (lambda: engine.cell_sums(INDEX + 0.5, SUMS), "whole cell number"),
        (lambda: engine.cell_sums(INDEX - 1, SUMS), "from 0 to 8"),
        (lambda: engine.cell_sums(INDEX, SUMS, -MASS), "weight of 0 or more"),
        (lambda: engine.cell_sums([0], [[1], [2]]), "number of rows"),
        (lambda: engine.cell_sums([0], [["a"]]), "array of numbers"),
        (lambda: jax.jit(engine.cell_sums)(INDEX, SUMS), "Give cells"),
        (lambda: engine.cell_grams(INDEX, SUMS, spoilt(MASS, np.inf)), "y holds NaN"),
        (lambda: engine.cell_grams(INDEX, SUMS, INDEX, link="logit"), "from 0 to 1"),
        (lambda: engine.least_squares(spoilt(P, np.nan), MASS), "profiles holds NaN"),
        (lambda: engine.least_squares(P, spoilt(MASS, -1)), "mass must be"),
        (lambda: engine.least_squares(P, 0 * MASS), "mass must be"),
        (lambda: engine.least_squares(P, MASS)(0, spoilt(MASS, np.nan)), "costs hold NaN"),
        (lambda: engine.sweep(spoilt(P.T, np.nan), MASS, SUMS), "scores holds NaN"),
        (lambda: engine.sweep(P.tolist(), MASS, SUMS), "transposed"),
        (lambda: engine.solve_games(jnp.greater, MASS, spoilt(SUMS, np.nan)), "sums holds NaN"),
        (lambda: engine.solve_games(jnp.greater, MASS, SUMS, [(0.3, 0.1)]), "low ≤ high"),
        (lambda: engine.solve_games(jnp.subtract, MASS, SUMS), "not a score"),
        (lambda: engine.solve_games(lambda a, b: b[:3] < 0, MASS, SUMS), "each of 10 cells"),
        (lambda: engine.unconstrained(jnp.subtract, MASS, SUMS), "not a score"),
        (lambda: engine.GameSettings(rate=np.nan), "above 0"),
        (lambda: engine.solve_linear(P, engine.cell_grams(INDEX, P, MASS), subgroup=jnp.dot), "Give start"),
    ],
)
def test_what_is_wrong_is_refused(call, message):
    with pytest.raises(fidjax.InputError, match=message):
        call()


@pytest.mark.slow
def test_a_traced_call_reports_what_is_wrong_and_spares_the_rest():
    def statuses(weights, profiles):
        cells, grams = engine.cell_sums(INDEX, SUMS, weights), engine.cell_grams(INDEX, P, SUMS[:, 0], weights)
        oracle = engine.least_squares(profiles, cells.mass)
        return (
            cells.valid & grams.valid,
            engine.sweep(profiles.T, cells.mass, cells.sums, BAND).found.all(),
            engine.solve_games(oracle, cells.mass, cells.sums, BAND).status.max(),
            engine.solve_linear(profiles, grams, BAND).status.max(),
        )

    weights = np.array([MASS, spoilt(MASS, -1), spoilt(MASS, np.nan), MASS])
    valid, found, games, linear = jax.jit(jax.vmap(statuses))(weights, np.array([P, P, P, spoilt(P, np.nan)]))
    assert valid.tolist() == [True, False, False, True]
    assert found.tolist() == [True, False, False, False]
    assert (games == GameStatus.INVALID_INPUT).tolist() == [False, True, True, True]
    assert (linear == LinearStatus.INVALID_INPUT).tolist() == [False, True, True, True]
    scores = jax.jit(lambda sums: engine.solve_games(jnp.subtract, MASS, sums, BAND))(SUMS)
    assert (scores.status == GameStatus.INVALID_ORACLE).all()
    assert np.isnan(scores.fid).all() and np.isnan(scores.mixture).all()
    assert not jax.jit(lambda index: engine.cell_sums(index, SUMS, cells=10).valid)(INDEX + 1)


def test_empty_cells_and_weightless_rows_change_nothing():
    S, C, index, *_ = problem()
    profiles, kept = np.unique(S, axis=0), index != 3
    holed, whole = (
        engine.cell_sums(index, np.where(kept[:, None], C, np.nan), 1.0 * kept),
        np.arange(len(profiles)) != 3,
    )
    profiles[3] = np.nan

    def figures(profiles, mass, sums):
        oracle = engine.least_squares(profiles, mass)
        with np.errstate(invalid="ignore"):
            means = sums.T / mass
        cuts = (engine.sweep(scores, mass, sums).fid for scores in (means, oracle.fitted(means)))
        return *cuts, engine.solve_games(oracle, mass, sums).fid

    expected = figures(profiles[whole], holed.mass[whole], holed.sums[whole])
    np.testing.assert_allclose(figures(profiles, holed.mass, holed.sums), expected)
    assert np.isfinite(expected).mean() > 0.9


def test_lists_whole_floats_and_no_rows_are_taken():
    assert engine.cell_sums([0.0, 1.0, 1.0], [[1], [2], [3]]).sums.tolist() == [[1], [5]]
    assert engine.cell_sums(np.zeros(0, int), np.zeros((0, 2)), cells=3).sums.tolist() == [[0, 0]] * 3


@pytest.mark.parametrize("offset", [1e4, -1e8])
def test_a_large_offset_costs_nothing(offset):
    S, _, _, cells, oracle = problem()
    far = engine.least_squares((np.unique(S, axis=0) + 1e6).astype(np.float32), cells.mass.astype(np.float32))
    plain = engine.solve_games(oracle, cells.mass, cells.sums)
    shifted = engine.solve_games(far, cells.mass, cells.sums + offset * cells.mass[:, None])
    np.testing.assert_array_equal(shifted.rounds, plain.rounds)
    np.testing.assert_allclose(shifted.fid, plain.fid, atol=1e-6)
    traced = jax.jit(engine.least_squares)(np.unique(S, axis=0) + 1e6, cells.mass)
    np.testing.assert_allclose(traced.design, oracle.design, atol=1e-4)

    profiles, index, X, y = regression()
    near, moved = (
        engine.solve_linear(profiles + shift, engine.cell_grams(index, X + shift, y + shift), BAND).fid[0, 0, 1]
        for shift in (0, offset)
    )
    assert moved == pytest.approx(near, rel=1e-6)
    weighted = jax.jit(lambda weights: engine.cell_grams(index, X + offset, y + offset, weights).products)
    np.testing.assert_allclose(weighted(np.ones(len(y))), engine.cell_grams(index, X, y).products, atol=1e-2)
