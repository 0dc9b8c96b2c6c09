"""Held-out rows must be ones that the model never saw."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.ensemble import ExtraTreesClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fidjax
from tests.helpers import noting, same_audit

pytestmark = noting("as if it had been fitted on them", "gradients in different units")

QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}
HELD = np.arange(2000) % 4 == 0


def noise(seed=0, rows=2000):
    """The features are noise. Only the base rate differs, by race, which is no feature."""
    rng = np.random.default_rng(seed)
    people = pd.DataFrame({"age": rng.integers(18, 80, rows), "race": rng.choice(list("abcd"), rows)})
    y = 1 * (rng.random(rows) < np.where(people["race"] == "a", 0.8, 0.3))
    return pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("xyz")), y, people


X, Y, PEOPLE = noise()


def forest(kind=RandomForestClassifier):
    return kind(10, random_state=0)


def audited(model, **options):
    """The notion is cheap, and any will do for telling what the model saw."""
    return fidjax.audit(X, Y, sensitive=PEOPLE, model=model, holdout=HELD, notion=lambda _, t: t, **QUICK, **options)


@noting("little better than chance")
def test_what_only_a_memorising_model_shows_is_no_finding_and_its_score_is_not_called_held_out():
    model = forest().fit(X, Y)
    audit = fidjax.audit(X, Y, sensitive=PEOPLE, model=model, holdout=HELD, **(QUICK | {"checks": None}))
    assert "memorised" in set(audit.candidates["verdict"])
    assert audit.findings.empty
    assert set(audit.leads["check"]) == {"outcome"}
    assert sum("holdout" in text for text in audit.notes) == 1
    honest = forest().fit(X[~HELD], Y[~HELD])
    for key, own in (("score", model), ("out_of_fold_score", honest)):
        assert audit.info[key]["AUC"] == pytest.approx(roc_auc_score(Y[HELD], own.predict_proba(X[HELD])[:, 1]))
    assert "held-out score" not in repr(audit)
    assert "did not hold for a model that has not seen" in json.loads(audit.to_json())["summary"]


def test_a_true_finding_of_a_memorising_model_stays():
    wide = X.assign(x=X["x"] * np.where(PEOPLE["race"] == "b", 4, 1))
    y = 1 * (wide["x"] + np.random.default_rng(1).logistic(size=2000) > 0)
    audit = fidjax.audit(wide, y, sensitive=PEOPLE, model=forest().fit(wide, y), **(QUICK | {"measure": "magnitude"}))
    assert audit.info["out_of_fold_score"]
    assert audit.findings[["feature", "subgroup"]].iloc[0].tolist() == ["x", "race = b"]


def as_function(model):
    return lambda table: model.predict_proba(pd.DataFrame(table, columns=X.columns))[:, 1]


@noting("little better than chance")
@pytest.mark.parametrize(
    ("make", "has_seen"),
    [
        (lambda: forest(ExtraTreesClassifier).fit(X[:1600], Y[:1600]), True),
        (lambda: FrozenEstimator(forest().fit(X, Y)), True),
        (lambda: as_function(RandomForestClassifier(30, random_state=0).fit(X, Y)), True),
        (lambda: forest().fit(X[~HELD], Y[~HELD]), False),
        (lambda: forest().fit(*noise(1, 10_000)[:2]), False),
        (lambda: as_function(forest().fit(*noise(1)[:2])), False),
        (lambda: LogisticRegression().fit(X, Y), False),
    ],
    ids=["its own split", "frozen", "a function", "the same split", "more rows", "an honest function", "too simple"],
)
def test_only_a_model_that_knows_the_held_out_rows_is_said_to(make, has_seen):
    audit = audited(make())
    assert any("holdout" in text for text in audit.notes) == has_seen == bool(audit.info["out_of_fold_score"])


@pytest.fixture
def written(tmp_path):
    def write(**options):
        fidjax.write_importances(
            tmp_path / "values.parquet", X, Y, model=LogisticRegression(), notion="grad", **options
        )
        return lambda **given: fidjax.search(tmp_path / "values.parquet", PEOPLE, **QUICK, **given)

    return write


@noting("The split is that of")
def test_a_search_confirms_only_on_rows_that_the_files_model_never_saw(written):
    search = written(seed=3, holdout=0.3)
    expected = search(seed=3, holdout=0.3)
    for options in ({}, {"seed": 3, "holdout": 0.5}, {"holdout": HELD}):
        same_audit(audit := search(**options), expected, 0.05)
        assert "holdout=0.3, seed=3" in audit.notes[0]
    fewer = search(seed=3, holdout=0.1)
    assert not any("split" in text for text in (*fewer.notes, *expected.notes))
    assert fewer.info["held_out_rows"] < expected.info["held_out_rows"] / 2


@noting("was written with")
def test_a_file_keeps_its_mask(written):
    search = written(holdout=HELD)
    same_audit(search(), search(holdout=HELD))
    assert search(holdout=~HELD).info["held_out_rows"] == 500
    assert search(holdout=HELD & (X.index < 1000)).info["held_out_rows"] == 250


def test_a_files_groups_must_be_given_again_and_it_must_hold_some_rows_out(written):
    who = np.arange(2000) // 4
    search = written(groups=who)
    assert search(groups=who).info["groups"]
    with pytest.raises(fidjax.InputError, match="Give the same groups"):
        search()
    for other in (search, written()):
        with pytest.raises(fidjax.InputError, match="not written with these groups"):
            other(groups=who % 400)
    with pytest.raises(fidjax.InputError, match="fitted on all rows"):
        written(holdout=0)()


@noting("was written with")
def test_a_file_without_a_record_of_its_split_says_so(written, tmp_path):
    search, table = written(), pq.read_table(tmp_path / "values.parquet")
    record = json.loads(table.schema.metadata[b"fidjax"])
    del record["split"]
    metadata = table.schema.metadata | {b"fidjax": json.dumps(record | {"default_model": True})}
    del metadata[b"fidjax_checksum"]  # those files have none
    pq.write_table(table.replace_schema_metadata(metadata), tmp_path / "values.parquet")
    assert "does not record its split" in search().notes[0]


@noting("suit the model")
def test_the_note_stands_where_no_model_can_stand_in():
    """The default model takes no infinity."""
    model, table = as_function(RandomForestClassifier(30, random_state=0).fit(X, Y)), X.assign(far=np.inf)
    options = {"sensitive": PEOPLE, "holdout": HELD, "notion": lambda _, t: t[["x"]], **QUICK}
    audit = fidjax.audit(table, Y, model=lambda t: model(t[X.columns]), **options)
    assert any("no model could stand in" in text and "holdout" in text for text in audit.notes)


@noting("little better than chance")
def test_the_copy_is_seeded_and_prints_nothing(capsys):
    model = GradientBoostingClassifier(n_estimators=10, max_depth=8, subsample=0.7, verbose=1).fit(X, Y)
    capsys.readouterr()
    first, second = (audited(model).info["out_of_fold_score"] for _ in range(2))
    assert first and first == second
    assert capsys.readouterr().out == ""
