"""The same table gives the same audit, however it comes."""

import decimal
import pickle
import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import shap
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import fidjax
from tests.helpers import noting, same_audit

pytestmark = noting(
    "Dask holds",
    "No candidate could be tested",
    "The model does not get",
    "against its commonest level",
    "went to the model as",
)

ROWS = 400
QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
CODES = {
    "padded": ["01", "1", "001", "10"],
    "dotted": ["1.1", "1.10", "2.5", "2.50"],
    "long": [str(10**18 + at) for at in range(4)],
}
FIRST_DAY = np.datetime64("2021-01-01")


def awkward(seed):
    """As Arrow, whose types say what is meant. Gaps are everywhere, in one late row alone, or nowhere."""
    rng = np.random.default_rng(seed)
    level, amount = rng.integers(0, 4, ROWS), rng.normal(size=ROWS).round(3)

    def column(values, kind=None):
        gaps = [rng.random(ROWS) < 0.1, np.arange(ROWS) == ROWS - 3, np.zeros(ROWS, bool)][rng.integers(3)]
        return pa.array(values, kind, mask=gaps)

    columns = {
        "amount": pa.array(amount),
        "price": column([decimal.Decimal(f"{value:.2f}") for value in rng.normal(50, 9, ROWS)], pa.decimal128(9, 2)),
        "count": column(rng.integers(0, 60, ROWS)),
        "flag": column(rng.random(ROWS) < 0.4),
        "town": column(rng.choice(["Köln", "None", "St. Paul, MN", "東京"], ROWS)),
        "grade": column(rng.choice(["low", "mid", "high"], ROWS)).dictionary_encode(),
        "opened": column(FIRST_DAY + rng.integers(0, 700, ROWS)),
        **{name: column(np.array(codes)[rng.permutation(4)[level]]) for name, codes in CODES.items()},
    }
    order = rng.permutation(list(columns))
    y = amount * (1 + 3 * (level == 0)) + rng.normal(size=ROWS)
    return pa.table({**{name: columns[name] for name in order}, "y": y.round(3)})


def as_objects(table):
    return pd.DataFrame(table.to_pydict(), dtype=object)


def written(path, write):
    write(path)
    return path


def in_three_files(table, folder):
    folder.mkdir()
    for number, start in zip((2, 10, 11), (0, 150, 300), strict=True):
        pq.write_table(table[start : start + 150], folder / f"part-{number}.parquet", row_group_size=64)
    return folder


def with_floats(table):
    """Dask turns decimals and other objects into text, which no reader can tell from codes."""
    return table.to_pandas(date_as_object=False).astype({"price": float})


ROUTES = {
    "pandas": lambda table, _: table.to_pandas(),
    "objects": lambda table, _: as_objects(table),
    "nullable dtypes": lambda table, _: with_floats(table).convert_dtypes(),
    "pandas on Arrow": lambda table, _: table.to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda table, _: pl.from_arrow(table),
    "Parquet": lambda table, at: written(at / "t.parquet", lambda path: pq.write_table(table, path, 100)),
    "Parquet from Polars": lambda table, at: written(at / "p.parquet", pl.from_arrow(table).write_parquet),
    "a folder": lambda table, at: in_three_files(table, at / "folder"),
    "CSV": lambda table, at: written(at / "t.csv", lambda path: as_objects(table).to_csv(path, index=False)),
    "xlsx": lambda table, at: written(at / "t.xlsx", lambda path: with_floats(table).to_excel(path, index=False)),
    "Dask": lambda table, _: dd.from_pandas(table.to_pandas(), npartitions=3),
    "Dask from Parquet": lambda table, at: dd.read_parquet(in_three_files(table, at / "for Dask")),
}


def audited(data):
    sensitive = ["count", "flag", "town", "grade", "opened", *CODES]
    options = {"model": DecisionTreeRegressor(min_samples_leaf=5, random_state=0), "chunk_rows": 200, **QUICK}
    return fidjax.audit(data, "y", sensitive=sensitive, categorical=list(CODES), **options)


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_every_route_gives_the_same_audit(seed, tmp_path):
    table = awkward(seed)
    expected = audited(table)
    assert expected.info["sensitive"] == {"count": "number", "opened": "date"} | dict.fromkeys(
        ["flag", "town", "grade", *CODES], "category"
    )
    for name, codes in CODES.items():
        levels = expected.group_metrics.query("attributes == @name")["subgroup"]
        assert set(codes) <= {
            re.split(r" = | in \{", text)[-1].removesuffix(", (other)}").strip('"') for text in levels
        }, name
    for route, make in ROUTES.items():
        try:
            found = audited(make(table, tmp_path))
            same_audit(found, expected)
            pd.testing.assert_frame_equal(found.group_metrics, expected.group_metrics)
            assert found.info["score"] == pytest.approx(expected.info["score"])
        except Exception as error:
            error.add_note(f"by the route {route}")
            raise


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, ROWS), "sex": rng.choice(["f", "m"], ROWS)})
    X["a"], X["b"] = rng.normal(size=(2, ROWS))
    return X.assign(y=X["a"] * np.where(X["sex"] == "f", 4, 1) + X["b"] + 0.3 * rng.normal(size=ROWS))


def test_numbers_in_objects_are_numbers_to_a_model_and_to_lime(table):
    X = table[["a", "b"]]
    model = Ridge().fit(X, table["y"])
    found, expected = (fidjax.explain(model, own, "lime", samples=256) for own in (X.astype(object), X))
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("imputes", [False, True])
def test_a_missing_text_reaches_the_model_alike(table, imputes, tmp_path):
    table[["a"]].assign(sex=table["sex"].mask(table["b"] > 0.5)).to_csv(path := tmp_path / "t.csv", index=False)
    X = pd.read_csv(path)
    encode = make_pipeline(*[SimpleImputer(strategy="constant")] * imputes, OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(ColumnTransformer([("sex", encode, ["sex"])], remainder="passthrough"), Ridge())
    expected = fidjax.explain(model.fit(X, table["y"] + 5 * X["sex"].isna()), X)
    X.to_parquet(tmp_path / "t.parquet")
    for data in (path, tmp_path / "t.parquet", dd.read_csv(path), pl.read_csv(path)):
        np.testing.assert_allclose(fidjax.explain(model, data), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [["1.1", "1.10", "2.1"], ["01", "02", "10"]])
def test_classes_that_look_like_numbers(table, classes, tmp_path):
    X, y = table[["age", "a"]], np.array(classes)[np.digitize(table["a"] + 0.3 * table["b"], [-0.5, 0.5])]
    options = {"model": DecisionTreeClassifier(max_depth=2).fit(X, y), "target_class": classes[1], **QUICK}
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    from_file = fidjax.audit(tmp_path / "t.csv", "y", sensitive=["age"], **options)
    assert from_file.info["score"] == pytest.approx(fidjax.audit(X, y, sensitive=["age"], **options).info["score"])


def test_a_list_of_series_and_dask_arrays(table):
    X, options = table[["a", "b"]].to_numpy(), {"model": Ridge(), **QUICK}
    expected = fidjax.audit(X, table["y"], sensitive=table[["age", "sex"]], **options)
    lazy = da.from_array(X, (150, 1)), da.from_array(table["y"].to_numpy(), 100)
    same_audit(fidjax.audit(*lazy, sensitive=[table["age"], table["sex"]], **options), expected)
    with pytest.raises(fidjax.InputError, match="different lengths or indexes"):
        fidjax.audit(X, table["y"], sensitive=[table["age"], table["sex"][::-1]], **options)


def test_explanations_of_sparse_data_and_of_one_column(table):
    X = scipy.sparse.csr_matrix(table[["a", "b"]])
    explanation = shap.LinearExplainer(Ridge().fit(X, table["y"]), X)(X)
    explanation.feature_names = ["a", "b"]
    whole = fidjax.search(explanation, table[["age"]], **QUICK).candidates
    dense = shap.Explanation(explanation.values, explanation.base_values, X.toarray(), feature_names=["a", "b"])
    single = fidjax.search(dense[:, "a"], table[["age"]], **QUICK).candidates
    assert single["train_fid"].tolist() == pytest.approx(whole.query("feature == 'a'")["train_fid"].tolist())


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_table_that_is_sorted_after_its_audit(table):
    own = table.copy()
    audit, women = fidjax.audit(own, "y", sensitive=["age", "sex"], model=Ridge(), **QUICK), own["sex"] == "f"
    expected = audit.evaluate(women)
    own.sort_values("age", inplace=True, ignore_index=True)
    own.loc[:, "a"] = own["a"].to_numpy()
    for mask in (women, own["sex"] == "f"):
        pd.testing.assert_frame_equal(audit.evaluate(mask), expected)
    with pytest.warns(fidjax.FidjaxWarning, match="rearranged"):
        audit.evaluate(women.to_numpy())
    own["b"] = 0.0
    pd.testing.assert_frame_equal(audit.evaluate(women), expected)
    with pytest.raises(fidjax.InputError, match="have changed since the audit"):
        audit.evaluate(own["sex"] == "f")


@pytest.mark.parametrize("options", [{"model": Ridge(), **QUICK}, {"notion": "linear", "sizes": "auto", "checks": ()}])
def test_a_pickled_audit_of_a_file_can_be_followed_up(table, options, tmp_path):
    table.to_parquet(tmp_path / "t.parquet")
    audit = fidjax.audit(tmp_path / "t.parquet", "y", sensitive=["age", "sex"], **options)
    expected, pickled = audit.evaluate(table["sex"] == "f"), pickle.dumps(audit)
    del audit
    pd.testing.assert_frame_equal(pickle.loads(pickled).evaluate(table["sex"] == "f"), expected)


def test_values_that_cannot_be_computed_with_are_named(table):
    def run(X=table, sensitive=("age",), **options):
        return fidjax.audit(X, "y", sensitive=list(sensitive), model=Ridge(), **QUICK, **options)

    held = np.arange(ROWS) % 5 == 0
    with pytest.raises(fidjax.InputError, match="target holds infinity"):
        run(table.assign(y=table["y"].mask(table.index == 5, np.inf)), holdout=held)
    with pytest.raises(fidjax.InputError, match="holdout has a gap in row 1"):
        run(holdout=pd.Series(held, dtype="boolean").mask(table.index == 1))
    with pytest.raises(fidjax.InputError, match="too large to compute with"):
        run(table.assign(z=table["b"] * 1e300), ["z"], ignore=["z"])
