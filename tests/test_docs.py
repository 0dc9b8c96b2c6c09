import re
import shlex
import sys

import nbclient
import nbformat
import pytest

from fidjax.cli.main import main
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, planted, tmp_path, monkeypatch):
    text, names = page.read_text(), {}
    monkeypatch.chdir(tmp_path)
    planted.X.assign(y=planted.y).to_csv("people.csv", index=False)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, names)
    for jobs in re.findall(r"```toml\n(.*?)```", text, re.DOTALL):
        (tmp_path / "jobs.toml").write_text(jobs)
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        if line.startswith("fidjax "):
            monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
            with pytest.raises(SystemExit, match="1" if line.endswith("# exits with 1") else "0"):
                main()
    assert [link for link in re.findall(r"]\((?!http|#)([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quick_start", "research", "compas"])
def test_notebooks_run(name, request, tmp_path, monkeypatch):
    if name == "compas":
        monkeypatch.setenv("FIDJAX_DATA", str(request.getfixturevalue("data")))
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert any("image/png" in output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", []))
