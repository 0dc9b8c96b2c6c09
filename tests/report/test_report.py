import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import fidjax
from fidjax.report import batch
from fidjax.results.batch import ITEM_COLUMNS, JobResult
from tests.helpers import ODD_NAMES, noting

pytestmark = [pytest.mark.filterwarnings("ignore:Glyph"), noting("Only one has a target")]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.parametrize("name", ["odd", "empty"])
def test_the_page_fits_needs_no_network_and_runs_no_users_text(name, width, browser, request, tmp_path):
    request.getfixturevalue(name).report(path := tmp_path / "report.html")
    page, seen = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda sent: seen.append(sent.url))
    page.on("console", lambda message: seen.append(message.text))
    page.goto(path.as_uri())
    assert [url for url in seen if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0) && !window.ran")
    text = page.inner_text("body")
    assert "not proof of unfairness" in text
    assert (ODD_NAMES["x2"] if name == "odd" else "No disparity found") in text
    assert (page.locator("img").count() > 0) == (name == "odd")
    for falling in (False, True):
        page.get_by_role("button", name="FID").click()
        order = page.eval_on_selector_all(".sortable td:nth-child(8)", "cells => cells.map(c => +c.dataset.number)")
        assert len(order) > 1
        assert order == sorted(order, reverse=falling)


def test_no_point_stands_for_an_individual(odd):
    for id in odd.findings.index:
        assert odd.details(id).dependence["rows"].min() >= 5


def test_users_text_stays_text_elsewhere(odd, tmp_path):
    odd.to_csv(tmp_path / "findings.csv")
    assert pd.read_csv(tmp_path / "findings.csv")["feature"][0] == f"'{ODD_NAMES['x2']}"
    assert "<img" not in re.sub(r'<img src="data:image/[^"<]*"', "", odd._repr_html_(), count=1)
    assert "[red]" in repr(odd)
    assert "\x07" not in repr(odd)


def opened(browser, path, width=1280):
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0) && !window.ran")
    return page


def test_it_opens_with_a_summary_and_prints_whole(faulty_audit, browser, tmp_path):
    faulty_audit.report(path := tmp_path / "report.html")
    page, info = opened(browser, path), faulty_audit.info
    opening = page.inner_text("header")
    accuracy = f"{info['score']['accuracy']:.0%} of held-out rows"
    for words in ("Whether repaid is yes", accuracy, faulty_audit.leads["summary"].iloc[0], "income is about"):
        assert words in opening
    assert ("treats differently by group" in opening) == ("use" in info["checks_without_lead"])
    headings = [
        "The table's flaws",
        "The leads, with their evidence",
        "How the model's output differs by group",
        "Rates by group",
        "Where features matter differently",
    ]
    assert page.locator("main h2").all_inner_texts()[:5] == headings
    assert "points of probability" in page.inner_text("main")
    assert all(info[key] in page.inner_text("main") for key in ("data_hash", "model_hash"))
    assert "age ≤ 31 and sex = female" not in page.inner_text("main")
    # A4 is 688 pixels wide and 994 high within the page's margins.
    page.set_viewport_size({"width": 688, "height": 994})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 688
    assert page.locator("header").bounding_box()["height"] <= 994 / 2
    assert all(words in page.inner_text("main") for words in ("age ≤ 31 and sex = female", "Signature"))


def test_what_was_not_checked_is_told(empty, loans, tmp_path):
    empty.report(path := tmp_path / "report.html")
    assert "that needs the features&#39; values" in path.read_text()
    model = LogisticRegression().fit(X := loans[0][["age", "income"]], loans[1])
    info = fidjax.audit(X, sensitive=["age"], model=model, method="marginal", checks=["recording"]).info
    assert (info["checks_left_out"]["outcome"], info["checks_left_out"]["proxy"]) == (
        "that needs a target",
        "not asked for",
    )
    assert info["checks_without_lead"] == ["recording"]


def test_log_odds_are_told_in_points_too(loans):
    X, y = loans[0][["age", "income", "debt"]], loans[1]
    model = LogisticRegression().fit(X, y)
    audit = fidjax.audit(X, y, sensitive=["age"], model=model, output="margin", method="marginal", checks=())
    id, margins = audit.findings.index[0], model.decision_function(X)
    half = audit.findings.at[id, "fid"] / 2
    points = 100 * abs(np.mean(expit(margins + half) - expit(margins - half)))
    told = re.search(r"about (\S+) points of probability", audit.describe(id))
    assert float(told[1]) == pytest.approx(points, abs=1)


@pytest.mark.parametrize("width", [360, 1280])
def test_the_other_pages_fit_and_run_no_users_text(width, odd, planted, browser, tmp_path):
    X = odd.run.prepared.request.roles.features.source.frame
    spoilt = X.assign(**{ODD_NAMES["x2"]: X[ODD_NAMES["x2"]].mask(planted.X["race"] == "hispanic")})[::-1]
    later = fidjax.search(
        spoilt[[ODD_NAMES["x2"], "x3"]].fillna(0), list(odd.info["sensitive"]), features=spoilt, sizes="auto", checks=()
    )
    comparison = fidjax.compare(odd, later)
    comparison.report(path := tmp_path / "changes.html")
    assert ODD_NAMES["x2"] in opened(browser, path, width).inner_text("header")
    assert "<img" not in comparison._repr_html_()
    items = [dict.fromkeys(ITEM_COLUMNS) | own for own in odd.leads.to_dict("records")]
    jobs = [
        JobResult(name, "audit", "passed", ODD_NAMES["x2"], items, ["report.html"], odd.info["date"]) for name in "ab"
    ]
    (path := tmp_path / "batch.html").write_text(batch.render("jobs.toml", jobs), "utf-8")
    assert ODD_NAMES["x2"] in opened(browser, path, width).inner_text("section")
