"""Our decisions and probabilities are those of the user's own object, however it was fitted, saved or fed."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fidjax
from fidjax.models.deployment import Deployment
from fidjax.models.families.boosters import BoosterAdapter
from fidjax.models.files import load_model
from fidjax.models.opening import open_model
from fidjax.models.outcome import outcome_of
from tests.helpers import noting
from tests.models.zoo import GAPS, HELD_OUT, NUMBERS, QUICK, SEX, YES

FEW = {"n_estimators": 10, "max_depth": 2}


def assert_predicts_as(users, model, table, users_table=None):
    chance, label = open_model(model, table).predictions(table)
    users_table = table if users_table is None else users_table
    np.testing.assert_allclose(chance, users.predict_proba(users_table)[:, 1], atol=1e-6)
    np.testing.assert_array_equal(label, users.predict(users_table))


def saved(model, folder, **options):
    model.save_model(folder / "model.json")
    return load_model(folder / "model.json", **options)


@noting("has no link")
@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logitraw", "binary:hinge", "reg:logistic"])
def test_xgboost_is_cut_where_its_wrapper_cuts(objective, tmp_path):
    model = xgboost.XGBClassifier(objective=objective, **FEW).fit(NUMBERS, YES)
    assert open_model(model, NUMBERS).sums_trees
    assert_predicts_as(model, model, NUMBERS)
    assert_predicts_as(model, saved(model, tmp_path), NUMBERS)


@noting("has no link")
def test_lightgbm_with_squared_error_is_cut_at_one_half():
    model = lightgbm.LGBMClassifier(objective="l2", verbose=-1, **FEW).fit(NUMBERS, YES)
    assert open_model(model, NUMBERS).sums_trees
    assert_predicts_as(model, model, NUMBERS)


@pytest.mark.parametrize("output", ["probability", "label"])
def test_a_family_that_misreads_a_model_gives_way_to_the_users_own_calls(output, monkeypatch):
    def misread(self, rows, predict=BoosterAdapter.predict):
        right = predict(self, rows)
        return right._replace(**{output: lambda: getattr(right, output)()[:, ::-1]})

    monkeypatch.setattr(BoosterAdapter, "predict", misread)
    model = xgboost.XGBClassifier(**FEW).fit(NUMBERS, YES)
    with pytest.warns(fidjax.FidjaxWarning, match="predicts otherwise"):
        assert_predicts_as(model, model, NUMBERS)


def test_a_file_stops_early_only_if_its_object_did(tmp_path):
    training, later = ((NUMBERS[rows], YES[rows]) for rows in (~HELD_OUT, HELD_OUT))
    wrapper = xgboost.XGBClassifier(early_stopping_rounds=20).fit(*training, eval_set=[later], verbose=False)
    assert_predicts_as(wrapper, saved(wrapper, tmp_path), NUMBERS)
    watching = {"evals": [(xgboost.DMatrix(*later), "later")], "early_stopping_rounds": 20, "verbose_eval": False}
    booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(*training), 100, **watching)
    for model in (booster, saved(booster, tmp_path)):
        with pytest.warns(fidjax.FidjaxWarning, match="at its best after"):
            chance = open_model(model, NUMBERS).predictions(NUMBERS).score
        np.testing.assert_allclose(chance, booster.predict(xgboost.DMatrix(NUMBERS)), atol=1e-6)


@pytest.mark.parametrize("marker", [-999, 9999])
def test_a_file_that_lost_its_marker_asks_for_it(marker, tmp_path):
    table = GAPS.fillna(marker)
    model = xgboost.XGBClassifier(missing=marker, n_estimators=30, max_depth=3).fit(table, YES)
    assert_predicts_as(model, model, table)
    with pytest.raises(fidjax.InputError, match=f"--model-missing {marker}"):
        open_model(saved(model, tmp_path), table)
    assert_predicts_as(model, saved(model, tmp_path, missing=marker), table)
    assert_predicts_as(model, saved(model, tmp_path), GAPS, table)


def test_a_marker_can_be_a_number(tmp_path, command):
    table = GAPS.fillna(-999)
    model = xgboost.XGBClassifier(**FEW).fit(table, YES)
    model.save_model("model.json")
    table.to_csv("rows.csv", index=False)
    assert "--model-missing nan" in command("explain rows.csv --model model.json")[2]
    assert command("explain rows.csv --model model.json --model-missing nan")[0] == 0
    totals = pd.read_parquet("importances.parquet")[list(table)].sum(axis=1)
    assert np.ptp(totals - model.predict(table, output_margin=True)) < 1e-4


def test_a_file_that_never_met_a_gap_takes_zero_as_a_number(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=30).fit(NUMBERS, YES)
    assert_predicts_as(model, saved(model, tmp_path), NUMBERS)


def one_hot():
    coding = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["c"]), remainder="passthrough")
    return make_pipeline(coding, LogisticRegression())


@pytest.mark.parametrize(
    "make", [one_hot, lambda: HistGradientBoostingClassifier(categorical_features=["c"], max_iter=9)]
)
@pytest.mark.parametrize(("fitted", "given"), [(int, str), (float, str), (str, int)])
def test_codes_reach_a_model_in_the_type_of_its_fitting(make, fitted, given):
    table = NUMBERS.astype({"c": int})
    model = make().fit(table.astype({"c": fitted}), YES)
    with pytest.warns(fidjax.FidjaxWarning, match="went to the model as"):
        assert_predicts_as(model, model, table.astype({"c": given}), table.astype({"c": fitted}))


@noting("decides at random")
@pytest.mark.parametrize(
    ("sexes", "races"),
    [([0.0, 1.0], [1.0, 2.0]), ([False, True], [1, 2]), (["f", "m"], ["Black, non-Hispanic", "a\\b"])],
)
def test_fairlearns_joined_groups_are_found_again(sexes, races):
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"sex": rng.choice(sexes, len(YES)), "race": rng.choice(races, len(YES))})
    model = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="predict_proba")
    model.fit(NUMBERS, YES, sensitive_features=people)
    table = NUMBERS.join(people)
    chance = open_model(model, table, deployment=Deployment(attributes=("race", "sex"))).predictions(table).score
    np.testing.assert_allclose(chance, model._pmf_predict(NUMBERS, sensitive_features=people)[:, 1])


@pytest.mark.parametrize("fitted", [int, bool, float])
@pytest.mark.parametrize("target", [YES, YES == 1, 0 * YES, YES > 1, YES < 2, 1.0 * YES])
def test_two_classes_may_be_numbers_or_flags_and_one_may_be_absent(fitted, target):
    model = LogisticRegression().fit(NUMBERS, YES.astype(fitted))
    for given in (model, lambda rows: model.predict_proba(rows)[:, 1]):
        outcome = outcome_of(target, open_model(given, NUMBERS), None)
        assert outcome.positive is not None
        np.testing.assert_array_equal(outcome(target), target)


def test_a_batch_of_one_class_has_a_false_positive_rate():
    model = LogisticRegression().fit(NUMBERS, YES)
    everyone = fidjax.audit(NUMBERS, YES > 1, sensitive=SEX, model=model, **QUICK).group_metrics.iloc[0]
    assert everyone["fpr"] == pytest.approx(model.predict(NUMBERS).mean())
    assert np.isnan(everyone["tpr"])
