"""No file of an audit gives away fewer than five people, not even by sums and differences of its rows."""

import itertools
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, sparse
from sklearn.linear_model import LinearRegression, LogisticRegression

import fidjax
from fidjax.inference.disclosure import may_be_shown, shown_points, spread_thin
from tests.helpers import noting, select

QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed", "checks": ()}


def exposed(members, person=None):
    """By brute force, a set of up to four people such that some combination of the rows is 0 for all the others."""
    person = np.arange(members.shape[1]) if person is None else person
    # People who are in the same groups can stand in for each other, so only the patterns that few have can be exposed.
    patterns, pattern = np.unique(members.T, axis=0, return_inverse=True)
    owners = [set(person[pattern == at]) for at in range(len(patterns))]
    rare = [at for at, people in enumerate(owners) if len(people) < 5]
    basis = linalg.orth(1.0 * patterns)
    for count in range(1, 5):
        for some in itertools.combinations(rare, count):
            people = set().union(*(owners[at] for at in some))
            if len(people) < 5:
                theirs = [at for at in rare if owners[at] <= people]
                if np.linalg.norm(basis[theirs], 2) > 1 - 1e-9:
                    return people
    return None


@pytest.mark.parametrize("seed", range(100))
def test_no_combination_of_the_groups_shown_isolates_a_few(seed):
    rng = np.random.default_rng(seed)
    people = rng.choice([0, 1, 2, 4, 9, 40], 12)
    members = np.vstack([np.ones(12, bool), rng.random((10, 12)) < 0.5])
    shown = members[may_be_shown(sparse.csr_array(1.0 * members), 1.0 * people)]
    assert shown[0].all()
    assert exposed(shown.repeat(people, 1)) is None


def test_brute_force_sees_a_leak_and_large_cells_lose_nothing():
    members = np.array([[1, 1, 1], [1, 0, 0], [0, 1, 0]])
    assert exposed(members.repeat([20, 30, 1], 1)) == {50}
    assert may_be_shown(sparse.csr_array(1.0 * members), np.array([20.0, 30, 1])).tolist() == [True, True, False]
    assert may_be_shown(sparse.csr_array(1.0 * members), np.array([20.0, 30, 5])).all()


def random_people(rng, count):
    levels = {"sex": [0.5, 0.497, 0.003], "race": [0.7, 0.2, 0.07, 0.03], "town": [0.6, 0.37, 0.03]}
    return pd.DataFrame({name: rng.choice(list("abcd")[: len(p)], count, p=p) for name, p in levels.items()})


def rows_in(text, people):
    """A pooled level's guests are the levels that are too rare to be listed."""
    for name, column in people.items():
        rare = ", ".join(level for level, count in column.value_counts().items() if count < 5)
        text = " and ".join(
            part.replace("(other)", rare) if part.startswith(name) else part for part in text.split(" and ")
        )
    return np.ones(len(people), bool) if text == "everyone" else np.asarray(select(text, people), bool)


@noting("No candidate could be tested")
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3))])
def test_nobody_can_be_solved_for_in_the_table_of_groups(seed, tmp_path):
    rng = np.random.default_rng(seed)
    people, X = random_people(rng, 500), pd.DataFrame({"x": rng.normal(size=500)})
    y = X["x"] + rng.logistic(size=500) > 1
    weights = rng.uniform(0.5, 2, 500) if seed % 2 else None
    model = LogisticRegression().fit(X, y)
    fidjax.audit(X, y, sensitive=people, model=model, weights=weights, chunk_rows=200, **QUICK).save(tmp_path / "saved")
    table = fidjax.load(tmp_path / "saved").group_metrics
    counted = {"base_rate": y | True, "mean_prediction": y | True, "accuracy": y | True, "tpr": y, "fpr": ~y}
    for figure, rows in (counted | ({"size": y | True} if seed % 2 else {})).items():
        shown = table.dropna(subset=figure)
        members = np.array([rows_in(text, people) for text in shown["subgroup"]])
        assert members.sum(1).tolist() == shown["rows"].tolist()
        assert exposed(members[:, rows]) is None
    shown = table.dropna(subset="base_rate")
    expected = [
        np.average(y, weights=rows_in(text, people) * (weights if seed % 2 else 1)) for text in shown["subgroup"]
    ]
    np.testing.assert_allclose(shown["base_rate"], expected)
    assert (shown["attributes"] == "sex").sum() == 2
    assert shown["attributes"].str.contains("×").sum() >= 8
    assert table["remark"].str.contains("withheld").any()


@noting("little better than chance")
def test_a_persons_many_rows_are_one_person():
    rng = np.random.default_rng(0)
    person = np.append(np.arange(600), np.full(60, 600))
    people = pd.DataFrame(
        {"sex": np.where(person == 600, "x", rng.choice(["f", "m"], 660)), "year": np.arange(660) % 6}
    )
    X = pd.DataFrame({"x": rng.normal(size=660)})
    model = LinearRegression().fit(X, 2 * X["x"] + rng.normal(size=660))
    audit = fidjax.audit(X, X["x"] + rng.normal(size=660), sensitive=people, model=model, groups=person, **QUICK)
    sexes = audit.group_metrics.query("attributes == 'sex'")
    assert sexes["rows"].sum() == 660
    assert sexes["mean_target"].notna().tolist() == [True, True]
    assert sexes["subgroup"].str.contains(r"\(other\)").sum() == 1


def test_one_persons_rows_make_no_point_and_no_bar():
    rng = np.random.default_rng(0)
    person = np.concatenate([np.arange(2000), np.full(40, 2000), np.full(40, 2001)])
    people = pd.DataFrame({"sex": np.where(person % 2, "f", "m"), "town": np.where(person == 2001, "Ulm", person % 3)})
    X = pd.DataFrame({"job": np.where(person >= 2000, "spy", rng.choice(["cook", "smith", "clerk"], len(person)))})
    values = pd.DataFrame({"job": rng.normal(size=len(person)) + 2 * (person % 2)})
    options = {"features": X, "groups": person, "holdout": (person % 5 == 0)}
    audit = fidjax.search(values, people, **options, **QUICK)
    details = audit.details(audit.findings.index[0])
    assert set(details.dependence["level"]) == {"cook", "smith", "clerk"}
    assert "Ulm" not in set(details.composition["level"])


def test_a_few_hidden_people_take_another_point_with_them():
    assert shown_points(np.array([9, 2, 30, 0]), np.ones(4, bool)).tolist() == [False, False, True, False]
    assert shown_points(np.array([9, 2, 30, 3]), np.ones(4, bool)).tolist() == [True, False, True, False]


@pytest.mark.parametrize("seed", range(10))
def test_a_histogram_places_nobody_alone(seed):
    people = np.random.default_rng(seed).choice([0, 1, 3, 12], 16)
    spread = spread_thin(1.0 * people, people)
    runs = np.cumsum(np.append(0, ~np.isclose(np.diff(spread), 0)))
    totals = np.bincount(runs, spread)
    np.testing.assert_allclose(totals, np.bincount(runs, people))
    assert ((totals == 0) | (totals > 5 - 1e-9)).all()


def test_subgroups_that_differ_by_one_person_do_not_both_have_metrics(tmp_path):
    rng = np.random.default_rng(0)
    held = np.arange(2000) % 4 == 0
    age = np.where(np.arange(2000) % 10 == 1, 45, rng.choice([30, 30, 60], 2000))
    age[0] = 45  # the only one who is held out
    X = pd.DataFrame({"a": rng.normal(size=2000) + 9 * (age > 40), "b": rng.normal(size=2000) + 9 * (age > 50)})
    y = X.sum(axis=1) + rng.normal(size=2000)
    audit = fidjax.audit(X, y, sensitive={"age": age}, model=LinearRegression(), holdout=held, **QUICK)
    audit.save(tmp_path / "saved")
    saved = fidjax.load(tmp_path / "saved")
    with_bias = [id for id in saved.findings.index if pd.notna(saved.details(id).metrics.at["bias", "subgroup"])]
    assert saved.findings["rows"].diff().abs().max() == 1
    assert len(with_bias) == 1
    assert all(fidjax.followup.fairness(audit, id).notna().all(axis=None) for id in audit.findings.index)


@noting("No candidate could be tested", "little better than chance", "stray value", "very uneven")
def test_only_the_live_audit_quotes_a_row(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.integers(10, 90, 1500) * 1000, "sex": rng.choice(["f", "m"], 1500), "w": 1})
    table.loc[1023, "income"], table.loc[1111, "w"] = 48213977, 7654321
    options = {"sensitive": ["sex"], "weights": "w", "model": LinearRegression(), **QUICK}
    audit = fidjax.audit(table, rng.normal(size=1500), **options)
    audit.save(tmp_path / "saved")
    audit.report(tmp_path / "report.html")
    files = (
        audit.to_json(),
        (tmp_path / "report.html").read_text(),
        zipfile.Path(tmp_path / "saved", "audit.json").read_text(),
    )
    for secret in ("48213977", "row 1,023", "row 1,111"):
        assert secret in " ".join(audit.notes)
        assert not any(secret in text for text in files)
    assert all("has a stray value" in text and "very uneven" in text for text in files)


@noting("No candidate could be tested")
def test_no_training_figure_is_of_a_few_people():
    task = fidjax.datasets.planted(150)
    audit = fidjax.search({"y": task.y}, task.sensitive, method="rule")
    rows = (audit.candidates["train_size"] * audit.info["training_rows"]).round()
    assert (rows < 5).any()
    assert audit.candidates["train_fid"].notna().equals(rows >= 5)


@pytest.mark.parametrize("seed", range(3))
def test_nobody_can_be_solved_for_among_the_saved_candidates(seed, tmp_path):
    rng, held = np.random.default_rng(seed), np.arange(600) % 4 == 0
    people = pd.DataFrame({"age": rng.integers(18, 80, 600)})
    values = rng.normal(size=600) + people["age"] / 20
    audit = fidjax.search({"x": values}, people, holdout=held, method="marginal", measure="signed")
    audit.save(tmp_path / "saved")
    saved = fidjax.load(tmp_path / "saved")
    for figure, rows in (("fid", held), ("train_fid", ~held)):
        ids = saved.candidates.dropna(subset=figure).index
        members = np.array([saved.members(id, people) > 0 for id in ids])[:, rows]
        exact = members @ values[rows] / members.sum(1) - values[rows].mean()
        is_exact, everyone = np.isclose(saved.candidates.loc[ids, figure], exact, 1e-9, 0), np.ones(rows.sum(), bool)
        np.testing.assert_allclose(audit.candidates.loc[ids, figure], exact)
        assert exposed(np.vstack([everyone, members[is_exact]])) is None
        assert is_exact.sum() >= 6
        np.testing.assert_array_less(
            abs(saved.candidates.loc[ids, figure] - exact), 2 * values.std() / members.sum(1) ** 0.5
        )
    pd.testing.assert_series_equal(saved.candidates["verdict"], audit.candidates["verdict"])


def test_a_lead_that_is_one_person_off_a_row_of_the_table_of_groups_is_rounded_in_every_file(tmp_path):
    rng, held = np.random.default_rng(0), np.arange(4000) % 4 == 0
    age = rng.integers(20, 60, 4000)
    age[held & (age == 50)] = 30
    age[0] = 50  # the only one who is held out. The lead begins here, and the table's oldest band a year later.
    X = pd.DataFrame({"x": rng.normal(size=4000)})
    y = X["x"] + 5 * (age > 49) + rng.normal(size=4000)
    options = QUICK | {"checks": ["outcome"], "model": LinearRegression(), "holdout": held}
    audit = fidjax.audit(X, y, sensitive={"age": age}, **options)
    audit.save(tmp_path / "saved")
    audit.report(tmp_path / "report.html")
    audit.to_csv(tmp_path / "leads.csv", "leads")
    saved, exact = fidjax.load(tmp_path / "saved"), audit.leads.iloc[0]
    assert (exact["subgroup"], audit.group_metrics["subgroup"].iloc[-1]) == ("age > 49", "age > 50")
    assert 0 < abs(saved.leads["effect"].iloc[0] - exact["effect"]) < exact["ci_high"] - exact["effect"]
    assert saved.details(exact.name).dependence.empty and len(audit.details(exact.name).dependence)
    for text in (audit.to_json(), (tmp_path / "report.html").read_text(), (tmp_path / "leads.csv").read_text()):
        assert "These figures are rounded" in text
        assert exact["summary"].split(", ", 1)[1] not in text and str(exact["in_subgroup"])[:8] not in text
