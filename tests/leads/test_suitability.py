import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, TargetEncoder

import fidjax
from fidjax.models.levels import known_levels
from fidjax.models.opening import open_model
from tests.helpers import noting
from tests.leads.tables import QUICK, SENSITIVE, labels, margin, older_women, people

pytestmark = noting("The model does not use", "suit the model")

PEOPLE = people(3000)
X, Y = PEOPLE[["score", "job", "visits"]], labels(margin(PEOPLE))


def pipeline(*encoders):
    columns = make_column_transformer((make_pipeline(*encoders), ["job"]), remainder=SimpleImputer())
    return make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, Y)


def audited(table, model, **options):
    return fidjax.audit(table, Y, sensitive=PEOPLE[SENSITIVE], model=model, **QUICK, **options)


@pytest.fixture(scope="module")
def model():
    return pipeline(OneHotEncoder(handle_unknown="ignore"))


def test_unknown_levels_are_said_first_whatever_the_checks(model, tmp_path):
    assert audited(X, model, checks=()).notes == []
    found = audited(X.assign(job=X["job"].str.upper(), extra=1), model, checks=())
    assert "in 100% of the training rows, 'job' has a level that the model never saw: 'OFFICE'" in found.notes[0]
    assert (len(found.notes), found.info["mismatches"]) == (2, found.notes[:1])
    assert repr(found).startswith("The table does not suit the model")
    found.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index("does not suit") < page.index("What to look into")


def test_unknown_levels_in_one_group_are_a_lead(model):
    leads = audited(X.assign(job=X["job"].mask(older_women(PEOPLE), X["job"].str[:4] + ".")), model).leads
    assert leads.iloc[0][["subgroup", "measure"]].tolist() == ["age > 45 and sex = f", "share of unseen levels"]


def test_a_constant_and_an_empty_feature_are_said(model):
    empty, constant = audited(X.assign(score=np.nan, visits=0.0), model).notes[:2]
    assert "'score' has no value" in empty
    assert "'visits' has one and the same value" in constant


@pytest.mark.parametrize(
    "make",
    [
        lambda: pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()),
        lambda: pipeline(TargetEncoder()),
        lambda: HistGradientBoostingClassifier(max_iter=2).fit(X.astype({"job": "category"}), Y),
        lambda: lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(X.astype({"job": "category"}), Y),
        lambda: xgboost.XGBClassifier(n_estimators=2, enable_categorical=True).fit(X.astype({"job": "category"}), Y),
    ],
    ids=["imputed", "target", "histogram", "lightgbm", "xgboost"],
)
def test_each_kind_of_encoder_tells_its_levels(make):
    assert known_levels(open_model(make(), X)) == {"job": set(X["job"])}


def test_levels_behind_a_users_own_function_are_not_guessed():
    shouting = FunctionTransformer(lambda table: table.map(str.upper))
    assert known_levels(open_model(pipeline(shouting, OneHotEncoder()), X)) == {}
