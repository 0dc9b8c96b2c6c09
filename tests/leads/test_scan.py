"""Statistics of a user's own, and the ceiling on what could still be hidden."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fidjax
from fidjax import followup, plots
from tests.helpers import noting, select
from tests.leads.tables import SENSITIVE, audit, labels, margin, older_women, overlap, people

X, RNG = people(), np.random.default_rng(1)
PEOPLE, INSIDE, HELD = X[SENSITIVE], older_women(X), np.arange(len(X)) % 3 == 0
NORTH, GROUP = (X["region"] == "north").to_numpy(), "age > 45 and sex = f"


def test_each_statistic_has_its_own_rows_and_its_own_scale(tmp_path):
    y, chance = RNG.random(len(X)) < np.where(NORTH, 0.1, 0.6), RNG.random(len(X))
    residual = RNG.normal(size=len(X)) * np.where(INSIDE, 2, 1)
    statistics = {
        "false alarm": np.where(y, np.nan, chance < 0.3),  # the same for all, though the base rates differ
        "covered": np.abs(residual) < 2,
        "squared residual": 1e9 + 1e4 * residual**2,
    }
    found = fidjax.scan(statistics, PEOPLE, holdout=HELD)
    leads = found.leads.set_index("feature")
    assert sorted(leads.index) == ["covered", "squared residual"]
    assert all(overlap(lead, X, INSIDE) > 0.9 for _, lead in leads.iterrows())
    inside = select(leads.at["squared residual", "subgroup"], X)
    expected = [statistics["squared residual"][HELD & side].mean() - 1e9 for side in (inside, ~inside)]
    assert (leads.loc["squared residual", ["in_subgroup", "elsewhere"]] - 1e9).tolist() == pytest.approx(expected)
    found.save(tmp_path / "scan.fidjax")
    (loaded := fidjax.load(tmp_path / "scan.fidjax")).report(tmp_path / "scan.html", followup.ceiling(found, 0.2, 1))
    page = (tmp_path / "scan.html").read_text()
    assert "What could still be hidden" in page
    assert not any(
        "importance" in text.lower() for text in (repr(loaded), loaded._repr_html_(), loaded.to_json(), page)
    )
    assert len(plots.evidence(loaded, found.leads.index[found.leads["feature"] == "covered"][0]).patches) == 4


def test_a_denominator_and_weights_give_a_ratio_of_sums():
    years, weights = RNG.gamma(2, size=len(X)) * np.where(INSIDE, 4, 1), RNG.gamma(3, size=len(X))
    claims = RNG.poisson(years * np.where(NORTH, 0.8, 0.4))
    found = fidjax.scan({"claims": claims}, PEOPLE, information={"claims": years}, weights=weights, holdout=HELD)
    (lead,), rows = (row for _, row in found.leads.iterrows()), HELD & NORTH
    assert lead["subgroup"] == "region = north"
    assert lead["in_subgroup"] == pytest.approx(weights[rows] @ claims[rows] / (weights[rows] @ years[rows]))


@pytest.mark.parametrize(
    ("inside", "outside", "groups"),
    [(0.9, 0.9, []), (0.7, 0.9, [GROUP]), (0.8, 0.8, ["everyone"]), (0.4, 0.8, [GROUP, "everyone"])],
)
def test_groups_and_everyone_are_held_against_a_nominal_level(inside, outside, groups, tmp_path):
    covered = np.random.default_rng(2).random(len(X)) < np.where(INSIDE, inside, outside)
    found = fidjax.scan({"covered": covered}, PEOPLE, nominal=0.9, holdout=HELD)
    assert sorted(found.leads["subgroup"]) == groups
    found.report(tmp_path / "scan.html")
    for id, lead in found.leads.iterrows():
        assert lead["effect"] == pytest.approx(covered[HELD & (found.members(id, X) > 0)].mean() - 0.9)
        assert "against the nominal 90%" in lead["summary"]


def test_repeated_people_count_once():
    table = people(400).assign(error=RNG.normal(size=400), person=np.arange(400))[[*SENSITIVE, "error", "person"]]
    assert fidjax.scan(table.loc[table.index.repeat(15)], SENSITIVE, groups="person").leads.empty


@noting("The model does not use")
def test_a_function_in_checks_adds_its_statistics():
    y = labels(margin(X) - 2 * NORTH)
    model = LogisticRegression(max_iter=500).fit(X[["score", "visits"]], y)

    def rates(y, decision):
        return {"false alarm": np.where(y == 0, decision, np.nan)}

    found = audit(X, y, model=model, checks=[rates], holdout=HELD)
    lead = found.leads.iloc[0]
    assert lead[["check", "feature"]].tolist() == ["statistics", "false alarm"]
    rows = HELD & (found.members(lead.name, X) > 0) & (y == 0)
    assert lead["in_subgroup"] == pytest.approx(model.predict(X[["score", "visits"]])[rows].mean())
    assert set(found.recheck(X, y)["verdict"]) == {"cannot tell"}
    for check, words in [(lambda rows: rows, "Name its parameters"), (lambda X: [1.0], "gave 1 rows")]:
        with pytest.raises(fidjax.InputError, match=words):
            audit(X, y, model=model, checks=[check])


def test_mistakes_are_named():
    for options, words in [
        ({"nominal": {"eror": 0.1}}, "Did you mean 'error'"),
        ({"information": {"error": -np.ones(len(X))}}, "negative information"),
        ({"information": np.ones(5)}, "rows"),
    ]:
        with pytest.raises(fidjax.InputError, match=words):
            fidjax.scan({"error": X["score"]}, PEOPLE, **options)


def test_the_ceiling_is_above_the_best_rule_by_about_its_noise():
    rng = np.random.default_rng(0)
    level, values = rng.integers(0, 2, 8000), rng.normal(size=8000)
    found = fidjax.scan(
        {"error": values + level, "rare": np.where(np.arange(8000) < 20, values, np.nan)}, {"level": level}
    )
    (error, rare), true = followup.ceiling(found, 0.3).to_dict("records"), (values + level) - (values + level).mean()
    assert error["largest"] == pytest.approx(max(abs(true[level == own].mean()) for own in (0, 1)))
    # With two halves, the noise is that of one difference, which is |z|·σ/√n.
    assert error["ceiling"] - error["largest"] == pytest.approx(1.96 * true.std() / 8000**0.5, rel=0.2)
    assert np.isnan(rare["ceiling"])


def test_an_audits_ceiling_covers_its_findings(faulty_audit):
    ceilings = followup.ceiling(faulty_audit, 0.1, depth=1).set_index("feature")["ceiling"]
    large = faulty_audit.candidates.query("size >= 0.11")
    assert len(large) > 5
    assert (large["fid"].abs() < large["feature"].map(ceilings)).all()
