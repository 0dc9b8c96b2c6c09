import jax
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fidjax
from fidjax import engine
from tests.engine.problems import problem
from tests.helpers import noting

AGE, MASS = np.arange(20.0)[:, None], np.arange(20) % 3 + 10.0
MIDDLE = (AGE[:, 0] >= 9) & (AGE[:, 0] <= 11)
SUMS = (MASS * (4 * MIDDLE + np.sin(AGE[:, 0]) / 10))[:, None]
SETTINGS = engine.GameSettings(rounds=50)


def test_linear_regression_is_the_least_squares_oracle():
    S, _, _, cells, oracle = problem()
    adapted = engine.estimator_oracle(
        make_pipeline(StandardScaler(), LinearRegression()), np.unique(S, axis=0), cells.mass
    )
    ours, theirs = (engine.solve_games(o, cells.mass, cells.sums) for o in (oracle, adapted))
    np.testing.assert_array_equal(theirs.best, ours.best)


@noting("takes no weights")
@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeRegressor(max_depth=2),
        DecisionTreeClassifier(max_depth=2),
        RandomForestRegressor(5),
        KNeighborsRegressor(3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_an_estimator_finds_the_group_that_no_threshold_holds(estimator):
    def best(oracle):
        return engine.solve_games(oracle, MASS, SUMS, [(0.14, 0.16)], settings=SETTINGS).best[0, 0, 1]

    np.testing.assert_array_equal(best(engine.estimator_oracle(estimator, AGE, MASS)), MIDDLE)
    assert not np.array_equal(best(engine.least_squares(AGE, MASS)), MIDDLE)
    assert not hasattr(estimator, "n_features_in_")


def test_a_classifier_is_fitted_to_the_cheaper_side_with_the_difference_for_a_weight():
    outside, inside = np.random.default_rng(0).normal(size=(2, 20)) + AGE[:, 0] * [[0.1], [0]] + [[0], [1]]
    weights = MASS * np.abs(inside - outside)
    expected = LogisticRegression().fit(AGE, inside < outside, weights * MASS.sum() / weights.sum()).predict(AGE)
    oracle = engine.estimator_oracle(LogisticRegression(), AGE, MASS)
    assert 0 < expected.sum() < 20
    np.testing.assert_array_equal(oracle(outside, inside), expected)
    np.testing.assert_array_equal(jax.jit(oracle)(outside, inside), expected)
    assert oracle(0, -MASS).all() and not oracle(0, MASS).any()


@pytest.mark.slow
def test_a_wrapped_regressor_plays_the_same_game_and_takes_bootstrap_weights():
    def fid(mass, wrapped=False):
        oracle = engine.estimator_oracle(DecisionTreeRegressor(max_depth=3), AGE, mass)
        chosen = (lambda a, b: oracle(a, b)) if wrapped else oracle
        return engine.solve_games(chosen, mass, SUMS, [(0.1, 0.4)], settings=SETTINGS).fid

    assert np.isfinite(fid(MASS)).any()
    np.testing.assert_allclose(fid(MASS, wrapped=True), fid(MASS))
    np.testing.assert_allclose(jax.vmap(fid)(np.array([MASS, MASS[::-1]])), [fid(MASS), fid(MASS[::-1])], rtol=1e-4)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (KNeighborsClassifier(), "takes no sample_weight"),
        (StandardScaler(), "regressor or classifier"),
        (DecisionTreeRegressor, "an instance"),
        (DecisionTreeRegressor(max_depth=-1), "max_depth"),
    ],
)
def test_what_is_no_oracle_is_refused(estimator, message):
    with pytest.raises(fidjax.InputError, match=message):
        engine.estimator_oracle(estimator, AGE, MASS)
