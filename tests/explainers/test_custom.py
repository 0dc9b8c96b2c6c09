import itertools

import numpy as np
import pandas as pd
import pytest

import fidjax
from tests.helpers import noting, same_audit

pytestmark = noting("little better than chance")

QUICK = {"method": "marginal", "sizes": "auto", "checks": ()}


@pytest.fixture(scope="module")
def table(planted):
    return planted.X[["age", "x2", "x3"]].assign(y=planted.y)


def model(rows):
    return rows["x2"] + rows["x3"] - 100


def squared_error(model, X, y):
    return pd.DataFrame({"loss": (model(X) - y) ** 2, "x2": X["x2"] * (X["age"] > 55)})


def pairs(model, X):
    return pd.DataFrame({pair: X[pair[0]] * X[pair[1]] for pair in itertools.combinations(X, 2)})


def test_a_notion_takes_the_target_and_has_columns_of_its_own(table, held, tmp_path):
    options = {"sensitive": "age", "model": model, "notion": squared_error, "holdout": held, **QUICK}
    audit = fidjax.audit(table, "y", **options)
    loss = audit.findings.query("feature == 'loss'").iloc[0]
    inside = audit.members(loss.name, table) > 0
    assert loss["in_subgroup"] == pytest.approx(((model(table) - table["y"]) ** 2)[held & inside].mean())
    assert (table["age"][inside].min(), loss["kind"]) == (61, None)
    assert audit.candidates.groupby("feature")["fid_use"].count().to_dict() == {"loss": 0, "x2": 4}
    audit.report(tmp_path / "report.html")

    table.to_parquet(tmp_path / "table.parquet")
    same_audit(fidjax.audit(tmp_path / "table.parquet", "y", chunk_rows=900, **options), audit)
    fidjax.write_importances(tmp_path / "values.parquet", table, "y", model=model, notion=squared_error, holdout=held)
    same_audit(fidjax.audit(table, "y", importances=tmp_path / "values.parquet", **options), audit)
    with pytest.raises(fidjax.InputError, match="'loss' are none"):
        fidjax.audit(table, "y", part="use", **options)


def test_kept_parts_are_not_reused_for_another_target(table, tmp_path):
    options = {"sensitive": "age", "model": model, "notion": squared_error, "chunk_rows": 1000, **QUICK}
    first = fidjax.audit(table, "y", resume=tmp_path, **options)
    same_audit(fidjax.audit(table, "y", resume=tmp_path, **options), first, 0)
    relabelled = table.assign(y=table["y"].mask(table.index > 3000, 0))
    same_audit(fidjax.audit(relabelled, "y", resume=tmp_path, **options), fidjax.audit(relabelled, "y", **options))


def test_as_many_pairs_as_features_keep_their_own_names(table):
    values = fidjax.explain(model, table.drop(columns="y"), pairs)
    assert list(values) == ["age × x2", "age × x3", "x2 × x3"]
    np.testing.assert_array_equal(values["age × x3"], table["age"] * table["x3"])
    assert list(fidjax.explain(model, table, squared_error, y="y")) == ["loss", "x2"]


def test_an_optional_argument_is_not_taken_for_the_target(table):
    def scaled(model, X, target=3):
        return X.to_numpy() * target

    np.testing.assert_array_equal(fidjax.explain(model, table, scaled, y="y"), table.drop(columns="y") * 3)


@pytest.mark.parametrize(
    ("notion", "message"),
    [
        (squared_error, "takes the target as 'y'"),
        (lambda model, X: X.add_prefix(str(X.index[0])), "the same columns"),
        (lambda model, X: pd.DataFrame({"one": [1.0]}), "shape"),
        (lambda model, X: X.set_axis(list("aabc"), axis=1), "repeats a name"),
        (lambda model, X: pd.DataFrame({"gap": np.nan}, X.index), "'gap' in row 0 is nan"),
    ],
)
def test_mistakes_are_named(notion, message, table):
    with pytest.raises(fidjax.InputError, match=message):
        fidjax.explain(model, table, notion, chunk_rows=3000)
