import ast
import graphlib

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import fidjax
from fidjax.models import families
from fidjax.models.adapter import Adapter, Inputs, Prediction
from fidjax.tables.sources import FrameSource
from fidjax.tables.store import Store
from tests.helpers import ROOT, noting, same_audit

LAYERS = """types upgrade errors numerals files notices runtime engine datasets tables encoding models explainers
searches inference checks pipeline results plots report api followup benchmark cli"""
QUICK = {"method": "marginal", "sizes": "auto", "checks": ()}


def imports():
    """Each module's imports, those inside functions too."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "fidjax").rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                found[name] |= {n if (n := f"{node.module}.{a.name}") in paths else node.module for a in node.names}
    return found


def test_imports_run_one_way_and_in_no_circle():
    found, rank = imports(), {f"fidjax.{name}": at for at, name in enumerate(LAYERS.split())}

    def layer(module):
        return rank.get(".".join(module.split(".")[:2]), -1)

    assert [(own, other) for own in found for other in found[own] if 0 <= layer(own) < layer(other)] == []
    graphlib.TopologicalSorter(found).prepare()
    assert not any("pandas" in found[module] for module in found if module.startswith("fidjax.engine"))


@pytest.fixture
def passes(monkeypatch):
    """A list with an entry for each reading of the table that goes past its first part, and for each pass over what
    was kept of its held-out rows."""
    seen, chunks, kept = [], FrameSource.chunks, Store.__iter__

    def counted_chunks(source, *given):
        for number, chunk in enumerate(chunks(source, *given)):
            seen.extend(["table"] * (number == 1 and "x1" in source.empty))
            yield chunk

    monkeypatch.setattr(FrameSource, "chunks", counted_chunks)
    monkeypatch.setattr(Store, "__iter__", lambda store: seen.append("kept") or kept(store))
    return seen


@noting("No candidate could be tested")
@pytest.mark.parametrize("notion", ["grad", "linear"])
def test_an_audit_reads_the_table_twice(notion, planted, passes):
    X = planted.X.assign(y=planted.y, weight=1 + planted.X["age"] / 100, unused=0)
    options = {"ignore": ["sex", "race", "unused"], "weights": "weight", "sizes": "auto", "chunk_rows": 1500}
    model = LinearRegression() if notion == "grad" else None
    audit = fidjax.audit(X, "y", sensitive=["age", "sex", "race"], notion=notion, model=model, **options)
    assert audit.info["score"] and len(audit.leads)
    assert passes.count("table") == 2


def test_the_findings_take_two_passes_over_the_held_out_rows(planted, passes, tmp_path):
    X, path = planted.X[["age", "x1", "x2"]].assign(y=planted.y), tmp_path / "values.parquet"
    fidjax.write_importances(path, X, "y")
    passes.clear()
    assert len(fidjax.audit(X, "y", sensitive="age", importances=path, chunk_rows=1500, **QUICK).findings)
    assert passes == ["table", "table", "kept", "kept"]


def test_a_search_of_importances_alone_reads_them_once(planted, noisy, passes):
    fidjax.search(noisy, planted.sensitive, chunk_rows=1500, **QUICK)
    assert passes.count("table") == 1


def test_a_family_of_models_is_one_adapter(planted, monkeypatch):
    class Scorecard:
        points = np.array([2.0, -1.0])

    class ScorecardAdapter(Adapter):
        name, inputs, classes, outputs, margin_unit = "Scorecard", Inputs(["x2", "x3"], 2), None, ("value",), "points"

        def predict(self, rows):
            return Prediction(lambda: rows @ Scorecard.points, None, None, None)

        def slopes(self):
            return Scorecard.points[:, None]

    def adapt(model):
        return ScorecardAdapter() if isinstance(model, Scorecard) else None

    monkeypatch.setattr(families, "FAMILIES", [adapt, *families.FAMILIES])
    X, options = planted.X[["x3", "x2"]], {"sensitive": planted.sensitive, **QUICK}
    ours = fidjax.audit(X, planted.y, model=Scorecard(), **options)
    assert ours.info["explainer"].startswith("linear SHAP")
    same_audit(ours, fidjax.audit(X, planted.y, model=LinearRegression().fit(X, 2 * X["x2"] - X["x3"]), **options))
