import numpy as np
import pandas as pd
import pytest

from tests.helpers import noting
from tests.leads.tables import older_women, overlap, people, recording

pytestmark = noting("No candidate could be tested")

X = people()
INSIDE = older_women(X)
RNG = np.random.default_rng(1)
SOME = RNG.random(len(X)) < 0.4
FAULTS = {
    "blank": ("score", np.nan, "score is missing in 100% of rows, against 0% elsewhere"),
    "infinite": ("pay", np.inf, "pay is missing in 100% of rows"),
    "partly blank": ("pay", X["pay"].mask(SOME), "pay is missing in"),
    "placeholder": ("job", " N/A", "job is missing (written as ' N/A')"),
    "zero": ("visits", 0, "visits is 0 in 100% of rows"),
    "commonest level": ("job", "office", "job is 'office' in 100% of rows"),
    "sentinel": ("score", X["score"].mask(SOME, -999), "score is −999 in"),
    "partly filled": ("visits", X["visits"].mask(SOME, 0), "visits is 0 in"),
    "cap": ("score", X["score"].clip(upper=55), "score stops at 55: 0% of its values are above"),
    "floor": ("visits", X["visits"].clip(lower=3), "visits stops at 3: 0% of its values are below"),
    "larger unit": ("pay", X["pay"] / 1000, "pay is about 1/"),
    "smaller unit": ("score", X["score"] * 10, "score is about 10 times"),
    "sign": ("score", -X["score"], "score lies in a lower range"),
    "noise": ("score", (X["score"] + RNG.normal(0, 15, len(X))).round(), "score scatters more widely"),
    "digits": ("score", X["score"] + RNG.normal(0, 0.1, len(X)), "0% of its values are whole numbers"),
    "rounding": ("pay", X["pay"].round(-2), "pay is rounded: 100%"),
    "case": ("job", X["job"].str.upper(), "job has another spelling of a level, such as 'OFFICE'"),
    "other codes": ("job", X["job"].str[:2], "job has a value that others seldom have, such as 'of'"),
}


@noting("stray value")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_one_lead_that_names_its_column_its_group_and_its_kind(fault):
    column, values, words = FAULTS[fault]
    leads = recording(X.assign(**{column: X[column].mask(INSIDE, values)})).leads
    assert leads[["check", "feature"]].values.tolist() == [["recording", column]]
    assert overlap(leads.iloc[0], X, INSIDE) > 0.85
    assert words in leads["summary"].item()


@pytest.mark.parametrize("fault", ["blank", "sentinel", "cap", "larger unit"])
def test_what_a_flaw_has_told_is_not_told_again(fault):
    column, values, _ = FAULTS[fault]
    found = recording(X.assign(**{column: X[column].mask(X["sex"] == "f", values)}), flaws=True)
    assert [*(names[0] for names in found.flaws["columns"]), *found.leads["feature"]] == [column]


def test_ordinary_differences_are_no_leads_and_hide_none():
    rng, age = np.random.default_rng(2), X["age"]
    ordinary = X.assign(
        tenure=rng.binomial(age - 20, 0.4),
        children=rng.poisson((age - 20).clip(upper=20) / 10),
        height=rng.normal(165 + 12 * (X["sex"] == "m"), 7).round(),
        builder=1 * (rng.random(len(X)) < np.where(X["sex"] == "m", 0.12, 0.01)),
    )
    assert recording(ordinary).leads.empty
    few = ((X["region"] == "north") & (age <= 30)).to_numpy()
    leads = recording(ordinary.assign(height=ordinary["height"].mask(few, ordinary["height"] / 2.54))).leads
    assert (leads["feature"].tolist(), overlap(leads.iloc[0], X, few)) == (["height"], 1)


def test_two_groups_of_one_column_are_two_leads():
    other = ((X["region"] == "west") & (X["sex"] == "m")).to_numpy()
    leads = recording(X.assign(score=X["score"].mask(INSIDE | other))).leads
    assert sorted(leads["subgroup"]) == ["age > 45 and sex = f", "sex = m and region = west"]


def test_a_column_without_a_name_is_called_one():
    assert (
        "column 7 is missing"
        in recording(X.assign(score=X["score"].mask(INSIDE)).rename(columns={"score": 7})).leads["summary"].item()
    )


def test_a_skipped_form_is_one_lead():
    skipped = X.assign(**{name: X[name].mask(INSIDE) for name in ("score", "job", "visits")})
    found = recording(skipped)
    (id,) = found.leads.index
    assert all(f"{name} is missing" in found.describe(id) for name in ("score", "job", "visits"))


def test_a_column_that_left_its_twin_is_found_without_a_target():
    twin = X["score"] + np.random.default_rng(3).normal(0, 3, len(X)).round()
    third = X["score"] + np.random.default_rng(4).normal(0, 3, len(X)).round()
    twin[INSIDE] = np.random.default_rng(5).permutation(twin[INSIDE])
    (lead,) = (row for _, row in recording(X.assign(twin=twin, third=third)).leads.iterrows())
    assert (lead["feature"], overlap(lead, X, INSIDE)) == ("twin", 1)
    assert lead["ci_low"] < 0 < lead["ci_high"] < 0.3


def test_the_figures_are_weighted_shares_of_the_held_out_rows():
    weights, held = np.random.default_rng(6).gamma(2, size=len(X)), np.arange(len(X)) % 3 == 0
    blank = np.random.default_rng(7).random(len(X)) < np.where(INSIDE, 0.6, 0.05)
    found = recording(X.assign(pay=X["pay"].mask(blank)), weights=weights, holdout=held)
    lead, members = found.leads.iloc[0], found.members(found.leads.index[0], X) > 0
    inside, outside = (np.average(blank[held & side], weights=weights[held & side]) for side in (members, ~members))
    size, rows = np.average(members[held], weights=weights[held]), (members & held).sum()
    expected = pd.Series({"in_subgroup": inside, "elsewhere": outside, "effect": inside - outside, "size": size})
    assert lead[expected.index].tolist() == pytest.approx(expected.tolist())
    assert (lead["rows"], lead["ci_low"] < 0.55 < lead["ci_high"]) == (rows, True)
    bars = found.details(lead.name).distribution.set_index("level")
    assert bars.loc["(missing)"].tolist() == pytest.approx([inside, outside])
    assert bars.sum().tolist() == pytest.approx([1, 1])


def test_a_fault_in_the_training_rows_alone_is_not_confirmed():
    held = np.arange(len(X)) % 5 == 0
    blank = np.where(held, np.random.default_rng(8).random(len(X)) < 0.2, INSIDE)
    assert recording(X.assign(score=X["score"].mask(blank)), holdout=held).leads.empty


def test_a_filled_level_does_not_hide_beside_one_where_the_value_is_common():
    X = people()
    in_east = X["job"].mask(X["region"] == "east", np.where(X.index % 10 < 7, "care", "sales"))
    leads = recording(X.assign(job=in_east.mask(X["region"] == "north", "care"))).leads
    assert leads["key"].iloc[0] == "recording: job: region = north"
