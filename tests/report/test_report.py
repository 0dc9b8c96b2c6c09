import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import ODD_NAMES

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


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
    assert "<img" not in odd._repr_html_()
    assert "[red]" in repr(odd)
    assert "\x07" not in repr(odd)
