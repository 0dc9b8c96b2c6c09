"""Follow docs/guide.md, block by block. This draws its pictures, and lists the quoted lines that are out of date."""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks.common import ROOT, Figures, data_folder, main
from fidjax.cli.main import main as command
from fidjax.datasets import sources

GUIDE = ROOT / "docs" / "guide.md"


class Quote(NamedTuple):
    """A line of a text block, and what the code above it printed. Runs of spaces are one space in both."""

    line: str
    printed: str


def _run_command(line: str) -> None:
    try:
        with mock.patch.object(sys, "argv", shlex.split(line, comments=True)):
            command()
    except SystemExit as ending:
        if ending.code != int(line.endswith("# exits with 1")):
            raise RuntimeError(f"{line} exited with {ending.code}") from None


def follow(data: str | Path | None) -> Iterator[Quote]:
    """In the working folder."""
    sources.read("bank", data, sep=";").to_csv(sources.SOURCES["bank"].file, sep=";", index=False)
    names, printed = {}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)\n```", GUIDE.read_text(), re.DOTALL):
        if language == "text":
            yield from (Quote(" ".join(line.split()), printed) for line in block.splitlines() if line)
            continue
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(block, names) if language == "python" else _run_command(block)
        printed = " ".join(output.getvalue().split())


def pictures() -> Figures:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        stale = [f"\n    {line}\n    in: {printed}" for line, printed in follow(data_folder()) if line not in printed]
        for picture in Path().glob("guide-*.png"):
            shutil.copy(picture, GUIDE.parent)
    return {"out of date": "".join(stale) or "none"}


if __name__ == "__main__":
    main("guide", {"pictures": pictures})
