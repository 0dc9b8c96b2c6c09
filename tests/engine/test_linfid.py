import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import statsmodels.api as sm

import fidjax
from fidjax import engine, runtime
from fidjax.engine import LinearSettings, LinearStatus, linfid
from fidjax.engine.linfid.coefficient import coefficient, pack_grams
from fidjax.engine.linfid.steps import take_steps
from tests.engine.problems import regression

BAND = [(0.2, 0.3)]
PROFILES, INDEX, X, Y = regression()
GRAMS = engine.cell_grams(INDEX, X, Y)


def test_coefficient_is_wls_and_its_gradient_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    table, g = rng.normal(size=(60, 5)), rng.random(60)
    first, second = np.triu_indices(5)
    grams = pack_grams(table[:, first] * table[:, second], 1e-12 * np.eye(4))

    def wls(weights):
        return sm.WLS(table[:, 4], table[:, :4], weights).fit().params[2]

    with jax.enable_x64(True):
        value, slope = jax.value_and_grad(coefficient)(jax.numpy.asarray(g), jax.numpy.array(2), grams)
    assert float(value) == pytest.approx(wls(g))
    differences = [(wls(g + 1e-6 * step) - wls(g - 1e-6 * step)) / 2e-6 for step in np.eye(60)]
    np.testing.assert_allclose(slope, differences, atol=1e-7)


def test_every_result_is_a_weighted_regression_on_its_members():
    weights, bands = np.random.default_rng(0).uniform(0.5, 2, len(Y)), [(0.05, 0.15), (0.2, 0.3)]
    with runtime.use(memory="1MB"):  # so the rows go in chunks
        grams = engine.cell_grams(INDEX, X, Y, weights)
    result = engine.solve_linear(PROFILES, grams, bands, trace=True)
    assert result.trace.fid.shape == (3, 2, 2, 120)
    assert (result.status <= LinearStatus.STEP_LIMIT).all()
    everyone = sm.WLS(Y, sm.add_constant(X), weights).fit().params[1:]
    for at in np.ndindex(result.fid.shape):
        (feature, band, _), inside = at, result.members[at][INDEX]
        own = sm.WLS(Y, sm.add_constant(X), weights * inside).fit().params[1 + feature]
        assert (result.population[at], result.fid[at]) == pytest.approx((everyone[feature], own - everyone[feature]))
        assert result.size[at] == pytest.approx(np.average(inside, weights=weights))
        assert bands[band][0] <= result.size[at] <= bands[band][1]
        assert np.isfinite(result.trace.loss[at]).sum() == result.steps[at]
        np.testing.assert_array_equal(
            linfid.sigmoid(result.parameters[at], PROFILES) > result.level[at], result.members[at]
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    "optimiser", [optax.sgd(0.5, 0.9), optax.adamw(0.1), optax.lbfgs()], ids=["sgd", "adamw", "lbfgs"]
)
def test_any_optimiser_finds_the_planted_slope_from_a_poor_start(optimiser):
    result = engine.solve_linear(PROFILES, GRAMS, [(0.1, 0.5)], size_free=True, optimiser=optimiser, start=[0.05, 1, 0])
    np.testing.assert_array_equal(result.members[0, 0, 1], PROFILES[:, 0] >= 35)


def test_an_optimiser_that_stands_still_stays_at_its_start():
    result = engine.solve_linear(PROFILES, GRAMS, BAND, optimiser=optax.set_to_zero(), start=[-1, 0, 0])
    assert PROFILES[result.members[0, 0, 1] > 0, 0].max() < 27


def bump(parameters, profiles):
    return jnp.exp(-(((profiles[:, 0] - parameters["centre"]) / 4) ** 2))


@pytest.mark.parametrize("start", [{"centre": 27.0}, lambda key: {"centre": 28 + jax.random.normal(key)}], ids=range(2))
def test_another_subgroup_function_finds_what_no_threshold_holds(start):
    middle = (PROFILES[:, 0] >= 28) & (PROFILES[:, 0] <= 32)
    grams = engine.cell_grams(INDEX, X[:, :1], X[:, 0] * (1 + 3 * middle[INDEX]))
    result = engine.solve_linear(PROFILES, grams, [(0.22, 0.28)], subgroup=bump, start=start)
    np.testing.assert_array_equal(result.members[0, 0, 1], middle)
    np.testing.assert_array_equal(
        bump({"centre": result.parameters["centre"][0, 0, 1]}, PROFILES) > result.level[0, 0, 1], middle
    )
    assert result.fid[0, 0, 1] > 2 * engine.solve_linear(PROFILES, grams, [(0.22, 0.28)]).fid[0, 0, 1]


def test_a_subgroup_function_must_give_memberships():
    with pytest.raises(fidjax.InputError, match="outside 0 to 1"):
        engine.solve_linear(PROFILES, GRAMS, BAND, subgroup=lambda *given: 3 * bump(*given), start={"centre": 27.0})


def test_the_papers_loss_gives_soft_members_and_ridge_coefficients():
    result = engine.solve_linear(PROFILES, GRAMS, BAND, settings=engine.PAPER_LINEAR)
    members = result.members[0, 0, 1]
    np.testing.assert_allclose(linfid.sigmoid(result.parameters[0, 0, 1], PROFILES), members, atol=1e-4)

    def ridge(g):
        return np.linalg.solve((X.T * g) @ X + 1e-4 * np.eye(3), X.T @ (g * Y))[0]

    assert 0.2 <= result.size[0, 0, 1] <= 0.3
    assert result.fid[0, 0, 1] == pytest.approx(ridge(members[INDEX]) - ridge(1), rel=1e-6)


def test_the_batch_is_its_problems_stepped_one_by_one():
    settings = LinearSettings(steps=45, restarts=1)
    batch = engine.solve_linear(PROFILES, GRAMS, BAND, settings=settings, trace=True)
    posed = linfid.problem(PROFILES, GRAMS, 2, BAND[0], -1, settings=settings)
    state, fids = linfid.init(posed), []
    for _ in range(45):
        state, shown = linfid.step(posed, state)
        fids.append(shown.fid)
    np.testing.assert_allclose(fids, batch.trace.fid[2, 0, 0], rtol=1e-6)
    assert (state.taken, state.loss) == pytest.approx((batch.steps[2, 0, 0], batch.loss[2, 0, 0]))
    _, scanned = jax.lax.scan(lambda state, _: linfid.step(posed, state), linfid.init(posed), length=5)
    np.testing.assert_allclose(scanned.fid, fids[:5], rtol=1e-2)


def test_what_has_no_coefficient_or_no_subgroup_is_marked():
    older = 1.0 * (PROFILES[INDEX, 0] >= 30)
    grams = engine.cell_grams(INDEX, np.column_stack([X[:, 0], X[:, 1], 2 * X[:, 1], older]), Y)
    result = engine.solve_linear(PROFILES[:, :1], grams, [(0.2, 0.3), (0.001, 0.002)])
    assert (result.status[0, 0] <= LinearStatus.STEP_LIMIT).all()
    assert (result.status[1:, 0] == LinearStatus.NOT_IDENTIFIED).all()
    assert (result.status[0, 1] == LinearStatus.NO_SUBGROUP).all()
    np.testing.assert_array_equal(np.isnan(result.fid), result.status > LinearStatus.STEP_LIMIT)
    assert np.isnan(result.population[:, 0, 0]).tolist() == [False, True, True, False]


def test_the_logit_link_is_one_newton_step_from_everyones_fit():
    rng = np.random.default_rng(0)
    y = 1.0 * (X[:, 0] * np.where(PROFILES[INDEX, 0] >= 35, 2, 0.5) + rng.logistic(size=len(X)) > 0)
    result, design = (
        engine.solve_linear(PROFILES, engine.cell_grams(INDEX, X, y, link="logit"), BAND),
        sm.add_constant(X),
    )
    everyone = sm.Logit(y, design).fit(disp=0).params
    inside = result.members[0, 0, 1][INDEX] > 0
    own = sm.Logit(y[inside], design[inside])
    step = np.linalg.solve(-own.hessian(everyone), own.score(everyone))
    assert (result.population[0, 0, 1], result.fid[0, 0, 1]) == pytest.approx((everyone[1], step[1]))
    assert PROFILES[INDEX, 0][inside].min() >= 34

    separating = np.column_stack([X[:, 0], y * (rng.random(len(y)) < 0.1)])
    marked = engine.solve_linear(PROFILES, engine.cell_grams(INDEX, separating, y, link="logit"), BAND)
    assert (marked.status[:, 0, 1] == LinearStatus.NOT_IDENTIFIED).tolist() == [False, True]


@pytest.mark.parametrize("patience", [0, 2])
def test_an_accelerator_looks_less_often_and_stops_at_the_same_step(patience, monkeypatch):
    def after_a_long_turn():
        problem = linfid.problem(PROFILES, GRAMS, 0, BAND[0], settings=LinearSettings(steps=21, patience=patience))
        return take_steps(problem, linfid.init(problem), 32, ())[0]

    with jax.enable_x64(True):
        step_by_step = after_a_long_turn()
        monkeypatch.setattr(runtime.Runtime, "on_cpu", False)
        in_laps = after_a_long_turn()
    assert in_laps.taken == step_by_step.taken <= 21
    np.testing.assert_allclose(in_laps.best.parameters, step_by_step.best.parameters, atol=1e-8)
