import re
import shlex
import sys

import nbclient
import nbformat
import pytest

from benchmarks import guide
from fidjax.cli.main import main
from tests.helpers import ROOT, noting

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@noting("against its commonest level", "only the tables were compared")
@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, planted, tmp_path, monkeypatch):
    text, names = page.read_text(), {}
    monkeypatch.chdir(tmp_path)
    planted.X.assign(y=planted.y).to_csv("people.csv", index=False)
    assert [link for link in re.findall(r"]\((?!http)([^)]+)", text) if not leads_somewhere(page, link)] == []
    if page == guide.GUIDE:  # it has a test of its own
        return
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for jobs in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "jobs.toml").write_text(jobs)
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        if line.startswith("fidjax "):
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit, match="1" if line.endswith("# exits with 1") else "0"):
                main()


def is_printed(line, printed):
    """Another machine's model can differ a little in its figures."""
    words, number = re.split(r"(\d+(?:\.\d+)?)", line.replace(",", "")), r"(\d+(?:\.\d+)?)"
    quoted = pytest.approx(list(map(float, words[1::2])), rel=0.1, abs=0.01)
    matches = re.finditer(number.join(map(re.escape, words[::2])), printed.replace(",", ""))
    return any(list(map(float, match.groups())) == quoted for match in matches)


def test_a_quote_may_differ_a_little_in_its_figures_but_not_much():
    assert is_printed("in 1,200 rows (3.1%)", "It is 0 in 1,210 rows (3.2%).")
    assert not is_printed("in 1,200 rows (3.1%)", "It is 0 in 1,210 rows (31%).")


@noting("only the tables were compared")
@pytest.mark.slow
def test_the_guide_runs_and_prints_what_it_quotes(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quotes = list(guide.follow(data))
    assert len(quotes) > 10
    assert [line for line, printed in quotes if not is_printed(line, printed)] == []
    assert {path.name for path in tmp_path.glob("*.png")} == set(re.findall(r"]\((\S+\.png)", guide.GUIDE.read_text()))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quick_start", "research", "compas"])
def test_notebooks_run(name, request, tmp_path, monkeypatch):
    if name == "compas":
        monkeypatch.setenv("FIDJAX_DATA", str(request.getfixturevalue("data")))
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
