"""Work that is cut into pieces to fit a budget gives what it gives whole."""

import tempfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import fidjax
from fidjax import runtime
from fidjax.models import fitting
from fidjax.models.model import Model
from fidjax.pipeline import stored
from fidjax.tables import wide
from fidjax.tables.parquet import ParquetSource
from tests.helpers import noting

pytestmark = noting("gradient is that of the row", "holds numbers as text", "little better than chance")


@pytest.fixture
def wide_file(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 150))).add_prefix("x")
    table.insert(70, "town", rng.choice(["Oslo", "Bergen", None], 2500))
    table = table.assign(single=table["x0"].astype("float32").mask(table["x1"] > 1), count=np.arange(2500))
    table.to_parquet(tmp_path / "wide.parquet", row_group_size=1000)
    return tmp_path / "wide.parquet"


def test_a_wide_file_is_decoded_a_few_columns_at_a_time(wide_file, monkeypatch):
    source, widths, set_aside = ParquetSource(wide_file, "X"), [], wide._set_aside

    def watched(batches, file):
        reader = set_aside(batches, file)
        widths.append(len(reader.schema))
        return reader

    monkeypatch.setattr(wide, "_set_aside", watched)
    expected, columns = pd.read_parquet(wide_file).fillna({"town": ""}), source.empty.columns
    with runtime.use(memory="1MB"):
        table = pd.concat(source.chunks(600, columns, as_levels=["town", "count"]), ignore_index=True)
    assert widths == [64, 64, 25] * 3
    assert table.pop("town").astype(object).fillna("").tolist() == expected.pop("town").tolist()
    pd.testing.assert_frame_equal(table, expected)
    monkeypatch.setattr(tempfile, "tempdir", str(wide_file.with_name("gone")))
    with runtime.use(memory="1MB"), pytest.raises(fidjax.InputError, match="TMPDIR"):
        next(source.chunks(600, columns))


@pytest.fixture(scope="module")
def levels():
    rng = np.random.default_rng(0)
    return pd.DataFrame({name: rng.integers(0, 100, 1000).astype(str) for name in "ab"}), rng.normal(size=1000)


@pytest.mark.parametrize("notion", ["shap", "grad", "integrated"])
def test_an_encoders_columns_count_against_the_budget(levels, notion, monkeypatch):
    (X, y), lengths, inputs = levels, [], Model.inputs
    model = make_pipeline(FunctionTransformer(), OneHotEncoder(sparse_output=False), LinearRegression()).fit(X, y)
    whole = fidjax.explain(model, X, notion)
    monkeypatch.setattr(Model, "inputs", lambda self, frame: lengths.append(len(frame)) or inputs(self, frame))
    pd.testing.assert_frame_equal(fidjax.explain(model, X, notion, memory="1MB"), whole)
    assert lengths.count(2**20 // (32 * 200)) >= 6


@pytest.mark.parametrize("is_early_file", [False, True])
def test_the_default_smooth_model_is_as_sparse_as_that_of_its_file(levels, is_early_file, tmp_path, monkeypatch):
    (X, y), path = levels, tmp_path / "values.parquet"
    with monkeypatch.context() as early:
        if is_early_file:
            early.setattr(fitting, "_MOST_DENSE_LEVELS", np.inf)
            early.setattr(stored, "Record", lambda sparse_levels, **others: others)
        fidjax.write_importances(path, X, y > 0, notion="grad")
    options = {"notion": "grad", "importances": path, "checks": (), "method": "marginal", "sizes": "auto"}
    model = fidjax.audit(X, y > 0, sensitive={"age": np.arange(1000) % 50}, **options).run.prepared.model.raw
    assert sparse.issparse(model[:-1].transform(X)) != is_early_file
