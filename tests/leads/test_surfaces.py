"""Leads in an audit's tables, views, files and follow-ups, however its rows were read."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fidjax
from fidjax import followup, plots
from fidjax.checks.leads import CONTEXT_CHECKS
from tests.helpers import noting, same_audit, select
from tests.leads.tables import QUICK, SENSITIVE, audit, labels, margin, older_women, people, recording


def test_the_demos_three_faults_come_first_and_context_last(faulty, faulty_audit):
    leads = faulty_audit.leads
    assert faulty_audit.flaws["key"].tolist() == ["unit: income: region = north"]
    assert leads[["check", "feature", "subgroup"]][:2].values.tolist() == [
        ["recording", "late_payments", "age > 55 and sex = male"],
        ["reliability", "schooling", "age > 35 and sex = female"],
    ]
    assert leads["check"][2:].isin(CONTEXT_CHECKS).all()
    assert leads.index.intersection(faulty_audit.candidates.index).empty
    assert (leads["p_adjusted"] <= 0.05).all()
    assert ((leads["ci_low"] <= leads["effect"]) & (leads["effect"] <= leads["ci_high"])).all()
    for id, lead in leads.iterrows():
        np.testing.assert_array_equal(faulty_audit.members(id, faulty.X), select(lead["subgroup"], faulty.X))


def test_checks_change_no_candidate(faulty, faulty_audit):
    plain = fidjax.audit(faulty.X, faulty.y, sensitive=faulty.sensitive, checks=(), **QUICK)
    same_audit(plain, faulty_audit, 0)
    assert (plain.leads.empty, plain.info["checks"], "lead" in repr(plain)) == (True, [], False)
    pd.testing.assert_series_equal(plain.leads.dtypes, faulty_audit.leads.dtypes)


def test_every_view_opens_with_leads(faulty_audit, tmp_path):
    faulty_audit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    for text in (repr(faulty_audit), faulty_audit._repr_html_(), faulty_audit.to_json(), page):
        assert text.index("income is about") < text.index("findings, confirmed")
    assert page.count("The evidence for lead") == (~faulty_audit.leads["check"].isin(CONTEXT_CHECKS)).sum()
    assert [lead["id"] for lead in json.loads(faulty_audit.to_json())["leads"]] == faulty_audit.leads.index.tolist()
    faulty_audit.to_csv(tmp_path / "leads.csv", "leads")
    assert pd.read_csv(tmp_path / "leads.csv", index_col="id")["summary"].equals(
        faulty_audit.leads["summary"].astype(str)
    )


@noting("No candidate could be tested")
def test_a_leads_text_stays_text(tmp_path):
    X, name = people(), "=<b>$x$ [red]\x07"
    found = recording(X.assign(**{name: X["score"].mask(older_women(X))}))
    found.report(tmp_path / "report.html")
    found.to_csv(tmp_path / "leads.csv", "leads")
    assert pd.read_csv(tmp_path / "leads.csv")["feature"].tolist() == [f"'{name}"]
    assert all("&lt;b&gt;$x$" in page for page in (found._repr_html_(), (tmp_path / "report.html").read_text()))
    assert "[red]\\x07 is missing" in repr(found)


def test_saved_leads_are_whole(faulty, faulty_audit, tmp_path):
    faulty_audit.save(tmp_path / "audit.fidjax")
    loaded = fidjax.load(tmp_path / "audit.fidjax")
    pd.testing.assert_frame_equal(loaded.leads, faulty_audit.leads)
    pd.testing.assert_frame_equal(loaded.findings, faulty_audit.findings)
    for id in loaded.leads.index:
        assert (loaded.subgroup(id), loaded.describe(id)) == (faulty_audit.subgroup(id), faulty_audit.describe(id))
        for saved, live in zip(loaded.details(id), faulty_audit.details(id), strict=True):
            assert saved == live if isinstance(live, str) else saved.values.tolist() == approximately(live)


def approximately(table):
    return [pytest.approx(row, nan_ok=True) for row in table.values.tolist()]


def test_plots_draw_the_leads_own_tables(faulty_audit):
    for id in faulty_audit.leads.index:
        details, (shown, bars, curve, who) = faulty_audit.details(id), Figure().subplots(4)
        plots.evidence(faulty_audit, id, shown), plots.dependence(faulty_audit, id, curve)
        plots.distribution(faulty_audit, id, bars), plots.composition(faulty_audit, id, who)
        assert [bar.get_height() for bar in bars.patches] == [
            *details.distribution["inside"],
            *details.distribution["outside"],
        ]
        assert (details.dependence["rows"] >= 5).all()
        if "value" in details.dependence and len(details.dependence):
            assert shown.lines[0].get_ydata().tolist() == details.dependence.query("inside")["mean"].tolist()
        else:
            assert shown.patches
    with pytest.raises(fidjax.InputError, match="no lead"):
        plots.evidence(faulty_audit, faulty_audit.findings.index[0])


@noting("against its commonest level")
def test_follow_ups_take_a_leads_id(faulty, faulty_audit):
    leads = faulty_audit.leads
    shuffled = leads.index[leads["check"] == "reliability"][0]
    pd.testing.assert_frame_equal(
        followup.fairness(faulty_audit, shuffled), followup.fairness(faulty_audit, faulty.group)
    )
    single = followup.marginal(faulty_audit, shuffled).loc[shuffled]
    assert " and " not in single["marginal_subgroup"]
    assert single["difference"] < single["marginal_difference"] < 0
    linear = followup.other_notions(faulty_audit, shuffled, ["linear"]).iloc[0]
    assert (linear["feature"], abs(linear["in_subgroup"]) < linear["population"] / 3) == ("schooling", True)
    assert followup.drop_feature(faulty_audit, shuffled).at["importance", ("after", "subgroup")] == 0
    with pytest.raises(fidjax.InputError, match="has no path"):
        followup.convergence(faulty_audit, shuffled)


def test_streamed_rows_give_the_same_leads(faulty, faulty_audit, tmp_path):
    faulty.X.join(faulty.y).to_parquet(tmp_path / "table.parquet")
    streamed = fidjax.audit(tmp_path / "table.parquet", "repaid", sensitive=SENSITIVE, chunk_rows=1777, **QUICK)
    pd.testing.assert_frame_equal(streamed.leads, faulty_audit.leads)


@noting("No candidate could be tested", "sought on a sample")
def test_a_sample_is_said_and_all_held_out_rows_are_measured(monkeypatch):
    monkeypatch.setattr("fidjax.pipeline.sampling.LEAD_ROWS", 2000)
    X, held = people(), np.arange(6000) % 2 == 0
    found = recording(X.assign(score=X["score"].mask(older_women(X))), holdout=held)
    assert found.leads["rows"].tolist() == [(older_women(X) & held).sum()]
    assert any("Leads were sought on a sample" in note for note in found.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": ["recoding"]}, "Did you mean 'recording'"),
        ({"checks": True}, "list of names"),
        ({"checks": ["outcome"], "y": None, "model": lambda rows: rows["score"]}, "'outcome' needs a target"),
        ({"checks": ["proxy"], "notion": "grad"}, "'proxy' needs an importance"),
    ],
)
def test_a_check_that_cannot_run_is_refused(options, message):
    X = people(500)
    with pytest.raises(fidjax.InputError, match=message):
        audit(X, **({"y": labels(margin(X))} | options))


@noting(
    "No candidate could be tested",
    "No lead can be tested",
    "checks of the target were left out",
    "gradient is that of the row",
    "little better than chance",
)
def test_by_default_what_cannot_run_is_left_out():
    X = people(500)
    assert fidjax.search(X[["score"]], X[SENSITIVE], **QUICK).info["checks"] == []
    with pytest.raises(fidjax.InputError, match="needs the features' values"):
        fidjax.search(X[["score"]], X[SENSITIVE], checks="recording")
    assert audit(X, margin(X), notion="grad").info["checks"] == ["recording", "reliability", "outcome"]
    rare = audit(X, np.arange(500) < 6)
    assert rare.info["checks"] == ["recording", "proxy"]
    assert any("checks of the target were left out" in note for note in rare.notes)
    assert any("No lead can be tested" in note for note in audit(X, margin(X), holdout=0.02).notes)
