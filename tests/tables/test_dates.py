"""A date as a sensitive attribute."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import fidjax
from tests.helpers import noting, same_audit
from tests.leads.tables import without_flaws

pytestmark = noting("The model does not get", "only the tables were compared")

QUICK = {"method": "marginal", "sizes": "auto", "measure": "signed"}
ROWS, LAST_GOOD_DAY = 8000, "2021-09-01"


def accounts(seed, is_broken=True):
    """From the day after LAST_GOOD_DAY, income is recorded as 0."""
    rng = np.random.default_rng(seed)
    opened = pd.Timestamp("2020-06-01") + pd.to_timedelta(rng.integers(0, 600, ROWS), "D")
    income, debt = rng.normal(50, 10, ROWS).round(1), rng.normal(size=ROWS).round(2)
    y = (income / 10 - debt + rng.normal(size=ROWS)).round(2)
    income = np.where(is_broken & (opened > LAST_GOOD_DAY), 0, income)
    return pd.DataFrame({"opened": opened, "sex": rng.choice(["f", "m"], ROWS), "income": income, "debt": debt, "y": y})


@pytest.fixture(scope="module")
def audit():
    with without_flaws():
        return fidjax.audit(accounts(0), "y", sensitive=["opened", "sex"], model=Ridge(), **QUICK)


def test_a_lead_names_the_day_on_which_a_fault_began(audit):
    assert audit.leads.iloc[0][["feature", "subgroup"]].tolist() == ["income", f"opened after {LAST_GOOD_DAY}"]
    assert "The model does not get 'opened': dates. Subgroups are still sought by them." in audit.notes


def test_a_saved_audit_finds_its_members_in_any_spelling(audit, tmp_path):
    audit.save(tmp_path / "audit.fidjax")
    loaded, table = fidjax.load(tmp_path / "audit.fidjax"), accounts(1)
    same_audit(loaded, audit)
    table.to_csv(tmp_path / "t.csv", index=False, date_format="%d.%m.%Y")
    for data in (table, tmp_path / "t.csv"):
        np.testing.assert_array_equal(loaded.members(audit.leads.index[0], data), table["opened"] > LAST_GOOD_DAY)


def test_the_report_shows_days_and_not_their_numbers(audit, tmp_path):
    audit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert f"opened after {LAST_GOOD_DAY}" in page
    assert all("202" in text for text in audit.group_metrics["subgroup"] if text.startswith("opened"))


def test_a_recheck_and_a_comparison_by_date(audit):
    lead = audit.leads.index[0]
    verdicts = [audit.recheck(accounts(1, is_broken)).loc[lead, "verdict"] for is_broken in (True, False)]
    assert verdicts == ["persists", "gone"]
    as_years = accounts(1).assign(opened=lambda table: table["opened"].dt.year)
    assert audit.recheck(as_years).loc[lead, "verdict"] == "cannot tell"
    sound = fidjax.audit(accounts(1, False), "y", sensitive=["opened", "sex"], model=Ridge(), checks=(), **QUICK)
    first = fidjax.compare(sound, audit).changes.iloc[0]
    assert first["feature"] == "income"
    assert abs(pd.Timestamp(first["subgroup"].removeprefix("opened after ")) - pd.Timestamp(LAST_GOOD_DAY)).days <= 7


@pytest.mark.parametrize("method", ["rule", "threshold", "game"])
def test_each_search_words_its_subgroups_in_days(method):
    table = accounts(2)[:2000]
    is_late = table["opened"] > LAST_GOOD_DAY
    importances = pd.DataFrame({"f": table["debt"] + 4 * is_late})
    audit = fidjax.search(importances, table[["opened"]], **QUICK | {"method": method}, checks=())
    best = audit.findings.index[0]
    assert audit.findings.loc[best, "subgroup"].startswith(("opened after 2021-0", "opened up to 2021-0"))
    assert max(np.mean(np.asarray(audit.members(best, table), bool) == side) for side in (is_late, ~is_late)) > 0.98


DAYS = pd.Series(pd.to_datetime(["2021-09-01", "2021-12-25", None, "1999-02-03"]), name="day")


@noting("two-digit years")
@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y-%m-%dT23:30:00+02:00"],
)
def test_dates_as_people_spell_them(spelling, tmp_path):
    DAYS.to_frame().assign(x=1).to_csv(tmp_path / "t.csv", index=False, date_format=spelling)
    table = fidjax.read_table(tmp_path / "t.csv", dates="month-first" if spelling.startswith("%m") else "day-first")
    pd.testing.assert_series_equal(table["day"], DAYS.dt.as_unit("s"))


def test_day_and_month_are_asked_about_where_both_fit(tmp_path, command):
    table = accounts(3).query("opened.dt.day <= 12")[:400]
    table.to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    words = "search t.csv --sensitive opened,sex --method marginal --out out"
    status, _, message = command(words)
    assert status == 2
    assert "day-first" in message
    assert command(f"{words} --dates day-first")[0] == 0
    expected = fidjax.search(table[["income", "debt", "y"]], table[["opened", "sex"]], method="marginal")
    expected.save(tmp_path / "expected.fidjax")
    same_audit(fidjax.load(tmp_path / "out" / "audit.fidjax"), fidjax.load(tmp_path / "expected.fidjax"))


def test_a_cell_that_is_no_date_is_named():
    days = accounts(4)[:200].assign(
        opened=lambda table: table["opened"].astype(str).mask(table.index == 7, "2021-02-30")
    )
    with pytest.raises(fidjax.InputError, match="'2021-02-30' cannot be read"):
        fidjax.search(days[["debt"]], days[["opened"]], **QUICK)
