"""One fitted model of each family, with the calls by which its user would get predictions from it."""

import functools
import pickle
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pandas as pd
import skops.io
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

ROWS = 600
rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame({"a": rng.normal(size=ROWS), "b": rng.normal(size=ROWS), "c": rng.integers(0, 3, ROWS) * 1.0})
NUMBERS = NUMBERS.round(2)
CITY = pd.Series(rng.choice(["Bonn", "Graz", "Linz", "Oslo"], ROWS))
SEX = pd.DataFrame({"sex": rng.choice(["f", "m"], ROWS)})
SIGNAL = NUMBERS["a"] * (1 + NUMBERS["b"]) + NUMBERS["c"] - 1.5 + 2 * CITY.isin(["Graz"])
AMOUNT = (SIGNAL + rng.normal(size=ROWS)).rename("y")
YES = (AMOUNT > 0).astype(int)
GAPS = NUMBERS.mask(rng.random(NUMBERS.shape) < 0.1)
TEXT = GAPS.assign(city=CITY)
CATEGORIES = TEXT.astype({"city": "category"})
HELD_OUT = np.arange(ROWS) >= 400
QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}


def pickled(model, path):
    path.write_bytes(pickle.dumps(model))


def by_library(model, path):
    getattr(model, "booster_", model).save_model(str(path))


def by_skops(model, path):
    skops.io.dump(model, path)


class Specimen(NamedTuple):
    model: object
    table: pd.DataFrame
    y: pd.Series
    explainer: str
    """How the name of its SHAP method begins, given a background."""
    output: Callable
    """What is explained by default."""
    score: Callable
    """A probability, or a regression's prediction, or anything that ranks the rows alike."""
    label: Callable | None = None
    save: Callable | None = pickled


def fitted(model, table, y, **options):
    return model.fit(table[~HELD_OUT], y[~HELD_OUT], **options)


def classifier(model, table, explainer, output=None, **more):
    def chance(rows):
        return model.predict_proba(rows)[:, 1]

    return Specimen(model, table, YES, explainer, output or chance, chance, model.predict, **more)


def regressor(model, table, explainer, **more):
    return Specimen(model, table, AMOUNT, explainer, model.predict, model.predict, **more)


def forest():
    model = fitted(ensemble.RandomForestClassifier(9, max_depth=5, random_state=0), GAPS, YES)
    return classifier(model, GAPS, "tree", save=by_skops)


def histogram_boosting():
    model = fitted(ensemble.HistGradientBoostingClassifier(max_iter=8), CATEGORIES, YES)
    return classifier(model, CATEGORIES, "tree", model.decision_function)


def coding():
    return make_column_transformer((OneHotEncoder(), ["city"]), remainder=SimpleImputer())


def linear_pipeline():
    return regressor(fitted(make_pipeline(coding(), linear_model.Ridge()), TEXT, AMOUNT), TEXT, "linear", save=by_skops)


class Ratio(TransformerMixin, BaseEstimator):
    """It records no names when it is fitted, and yet it needs them."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return np.column_stack([X["a"] / (1 + X["c"]), X["b"]])


def custom_step():
    model = fitted(make_pipeline(Ratio(), linear_model.LogisticRegression()), NUMBERS, YES)
    return classifier(model, NUMBERS, "permutation")


def sampler():
    from imblearn.pipeline import make_pipeline
    from imblearn.under_sampling import RandomUnderSampler

    steps = coding(), RandomUnderSampler(random_state=0), ensemble.GradientBoostingClassifier(n_estimators=8)
    model = fitted(make_pipeline(*steps), TEXT, YES)
    return classifier(model, TEXT, "tree", model.decision_function)


def xgboost_wrapper():
    import xgboost

    model = fitted(xgboost.XGBClassifier(n_estimators=8, max_depth=3, enable_categorical=True), CATEGORIES, YES)
    margin = functools.partial(model.predict, output_margin=True)
    return classifier(model, CATEGORIES, "tree", margin, save=by_library)


def xgboost_without_link():
    import xgboost

    model = fitted(xgboost.XGBClassifier(objective="reg:squarederror", n_estimators=8, max_depth=3), GAPS, YES)
    return classifier(model, GAPS, "tree", save=by_library)


def xgboost_linear():
    import xgboost

    shifted = NUMBERS + 50
    model = fitted(xgboost.XGBRegressor(booster="gblinear", updater="coord_descent"), shifted, AMOUNT)
    return regressor(model, shifted, "linear", save=by_library)


def lightgbm_wrapper():
    import lightgbm

    model = lightgbm.LGBMClassifier(n_estimators=8, sigmoid=2.5, min_data_per_group=5, verbose=-1)
    model = fitted(model, CATEGORIES, YES)

    def log_odds(rows):
        return np.log(np.divide(*model.predict_proba(rows).T[::-1]))

    return classifier(model, CATEGORIES, "tree", log_odds, save=by_library)


def lightgbm_forest():
    import lightgbm

    model = lightgbm.LGBMRegressor(boosting_type="rf", n_estimators=8, subsample=0.6, subsample_freq=1, verbose=-1)
    return regressor(fitted(model, GAPS, AMOUNT), GAPS, "tree", save=by_library)


QUIET_CATBOOST = {"verbose": False, "allow_writing_files": False, "thread_count": 1}


def catboost_classifier():
    import catboost

    model = catboost.CatBoostClassifier(12, depth=3, cat_features=["city"], max_ctr_complexity=1, **QUIET_CATBOOST)
    margin = functools.partial(fitted(model, TEXT, YES).predict, prediction_type="RawFormulaVal")
    return classifier(model, TEXT, "tree", margin, save=by_library)


def catboost_generic():
    import catboost

    model = catboost.CatBoost({"iterations": 8, "grow_policy": "Lossguide", "max_leaves": 9, **QUIET_CATBOOST})
    return regressor(fitted(model, GAPS, AMOUNT), GAPS, "tree", save=by_library)


def formula():
    import statsmodels.formula.api as smf

    table = NUMBERS.assign(city=CITY)
    model = smf.logit("y ~ a * b + np.sqrt(c) + C(city)", table.assign(y=YES)[~HELD_OUT]).fit(disp=0)
    return Specimen(model, table, YES, "permutation", model.predict, model.predict, lambda t: model.predict(t) > 0.5)


def least_squares():
    import statsmodels.api as sm

    model = sm.OLS(AMOUNT[~HELD_OUT], sm.add_constant(NUMBERS[~HELD_OUT])).fit()

    def predict(rows):
        return model.predict(sm.add_constant(rows, has_constant="add"))

    return Specimen(model, NUMBERS, AMOUNT, "linear", predict, predict)


def explainable_boosting():
    from interpret.glassbox import ExplainableBoostingClassifier

    model = ExplainableBoostingClassifier(interactions=0, outer_bags=1, max_rounds=40, n_jobs=1)
    return classifier(fitted(model, TEXT, YES), TEXT, "permutation")


class Scorecard:
    def predict(self, rows):
        return 600 + 40 * (rows["a"] > 0) + 15 * rows["c"].fillna(1) + 50 * (rows["city"] == "Graz")


def scorecard():
    return Specimen(Scorecard(), TEXT, YES, "permutation", Scorecard().predict, Scorecard().predict)


WEIGHTS = np.array([[1.0, 0.3], [0.4, -1.0], [0.8, 0.1]], np.float32)


def network(rows):
    """What the next three compute: log-odds, as a column."""
    return np.tanh(rows.to_numpy() @ WEIGHTS - 0.5) @ np.array([[3.0], [0.2]])


def of_network(model, save=pickled):
    def log_odds(rows):
        return network(rows)[:, 0]

    return Specimen(
        model, NUMBERS, YES, "permutation", log_odds, lambda t: expit(log_odds(t)), lambda t: log_odds(t) > 0, save
    )


def in_jax(rows):
    return jnp.tanh(rows @ WEIGHTS - 0.5) @ jnp.array([[3.0], [0.2]])


def jax_function():
    return of_network(in_jax)


def torch_module():
    import torch

    first, last = torch.nn.Linear(3, 2), torch.nn.Linear(2, 1, bias=False)
    first.load_state_dict({"weight": torch.tensor(WEIGHTS.T), "bias": torch.full([2], -0.5)})
    last.load_state_dict({"weight": torch.tensor([[3.0, 0.2]])})
    return of_network(torch.nn.Sequential(first, torch.nn.Tanh(), torch.nn.Dropout(), last).eval())


def keras_model():
    import keras

    layers = keras.layers.Dense(2, "tanh"), keras.layers.Dropout(0.5), keras.layers.Dense(1, use_bias=False)
    model = keras.Sequential([keras.Input([3]), *layers])
    model.set_weights([WEIGHTS, np.full(2, -0.5), np.array([[3.0], [0.2]])])
    return of_network(model)


BUILDERS = {
    build.__name__: build
    for build in (
        forest,
        histogram_boosting,
        linear_pipeline,
        custom_step,
        sampler,
        xgboost_wrapper,
        xgboost_without_link,
        xgboost_linear,
        lightgbm_wrapper,
        lightgbm_forest,
        catboost_classifier,
        catboost_generic,
        formula,
        least_squares,
        explainable_boosting,
        scorecard,
        jax_function,
        torch_module,
        keras_model,
    )
}


@functools.cache
def specimen(name):
    return BUILDERS[name]()
