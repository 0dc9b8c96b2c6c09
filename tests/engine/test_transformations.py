"""Every public kernel under jit, vmap and grad, against the same call on known arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fidjax import engine
from tests.engine.problems import regression

BAND = [(0.2, 0.3)]
PROFILES, INDEX, X, Y = regression(rows=600)
VALUES = np.column_stack([Y * X[:, 0], X[:, 2]])


def with_oracle(solve):
    def kernel(weights):
        cells = engine.cell_sums(INDEX, VALUES, weights)
        return solve(engine.least_squares(PROFILES, cells.mass), cells)

    return kernel


def linear(weights, target=Y, **options):
    grams = engine.cell_grams(INDEX, X, target, weights, **options)
    return engine.solve_linear(PROFILES, grams, BAND, settings=engine.LinearSettings(steps=30, restarts=1)).fid[0, 0, 1]


KERNELS = {
    "cell_sums": lambda weights: engine.cell_sums(INDEX, VALUES, weights).squares,
    "cell_grams": lambda weights: engine.cell_grams(INDEX, X, Y, weights).products,
    "least_squares": with_oracle(lambda oracle, cells: oracle.slopes(cells.sums.T)),
    "sweep": with_oracle(lambda oracle, cells: engine.sweep(oracle.fitted(cells.sums.T), cells.mass, cells.sums).fid),
    "unconstrained": with_oracle(lambda oracle, cells: engine.unconstrained(oracle, cells.mass, cells.sums).total),
    "solve_games": with_oracle(lambda oracle, cells: engine.solve_games(oracle, cells.mass, cells.sums, BAND).fid),
    "solve_linear": linear,
    "logit": lambda weights: linear(weights, np.median(Y) < Y, link="logit"),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
def test_a_bootstrap_and_its_gradients_are_one_jitted_vmap(name):
    rng, kernel = np.random.default_rng(0), KERNELS[name]
    counts = rng.poisson(size=(2, len(Y))).astype(float)
    direction = rng.normal(size=len(Y)) * (counts[1] > 0)

    def total(weights):
        result = kernel(weights)
        return jnp.nansum(result), result

    with jax.enable_x64(True):
        slopes, batched = jax.jit(jax.vmap(jax.grad(total, has_aux=True)))(counts)
    expected = [kernel(weights) for weights in counts]
    assert np.isfinite(expected).mean() > 0.8
    np.testing.assert_allclose(batched, expected, rtol=1e-6, atol=1e-9)
    up, down = (np.nansum(kernel(counts[1] + step * direction)) for step in (1e-6, -1e-6))
    assert np.asarray(slopes)[1] @ direction == pytest.approx((up - down) / 2e-6, rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in KERNELS if name != "solve_linear"])  # the logit link has it too
def test_float32_gives_the_same_and_no_setting_changes(name):
    weights = np.random.default_rng(2).uniform(0.5, 2, len(Y))
    single, expected = jax.jit(KERNELS[name])(weights), KERNELS[name](weights)
    assert (single.dtype, expected.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose(single, expected, atol=1e-3 * np.nanmax(np.abs(expected)))
    assert not jax.config.jax_enable_x64


def test_known_arrays_keep_float64_inside_a_jitted_function():
    def total(factor):
        cells = engine.cell_sums(INDEX, VALUES + 1e9)
        return factor * engine.sweep(PROFILES.T, cells.mass, cells.sums).fid

    np.testing.assert_allclose(jax.jit(total)(1.0), total(1.0), rtol=1e-6)


@pytest.mark.slow
def test_one_vmap_sweeps_seeds_and_rates():
    grams = engine.cell_grams(INDEX, X, Y)

    def losses(seed, rate):
        settings = engine.LinearSettings(steps=20, rate=rate, restarts=1, crisp=False)
        return engine.solve_linear(PROFILES, grams, BAND, settings=settings, seed=seed, trace=True).trace.size

    with jax.enable_x64(True):
        swept = jax.vmap(losses)(jnp.array([0, 1, 1]), jnp.array([0.1, 0.1, 0.3]))
    np.testing.assert_allclose(swept, [losses(0, 0.1), losses(1, 0.1), losses(1, 0.3)], rtol=1e-6)
    assert not np.allclose(swept[0], swept[1]) and not np.allclose(swept[1], swept[2])
