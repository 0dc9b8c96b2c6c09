"""Many audits by one batch, beside the same audits by one command each."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import fidjax
from benchmarks.common import Figures, main, timed
from benchmarks.faults import Table, table

JOBS, ROWS = 20, 20_000


def _command(folder: Path, cache: str, *words: str) -> float:
    line, environment = [sys.executable, "-c", "from fidjax.cli.main import main; main()", *words], os.environ
    settings = {"cwd": folder, "env": environment | {"FIDJAX_CACHE": str(folder / cache)}, "capture_output": True}
    return timed(lambda: subprocess.run(line, check=True, **settings))[1]


def _drawn(name: str, job: int) -> Table:
    if name != "faulty":
        return table(name).drawn(ROWS, np.random.default_rng(job))
    task = fidjax.datasets.faulty(ROWS, job)
    return Table(task.X, task.y, list(task.sensitive))


def default_audits(name: str) -> Figures:
    """Each way begins with an empty cache of compiled kernels, which its later audits then use."""
    sensitive = ",".join(_drawn(name, 0).sensitive)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for job in range(JOBS):
            X, y, _ = _drawn(name, job)
            X.assign(target=y).to_csv(folder / f"{job}.csv", index=False)
        jobs = "".join(f'[[jobs]]\nfile = "{job}.csv"\n' for job in range(JOBS))
        (folder / "jobs.toml").write_text(f'[defaults]\ntarget = "target"\nsensitive = "{sensitive}"\n{jobs}')
        batch, rerun = (_command(folder, "of-batch", "batch", "jobs.toml") for _ in range(2))
        flags = "--target", "target", "--sensitive", sensitive, "--out", "alone"
        commands = sum(_command(folder, "of-commands", "audit", f"{job}.csv", *flags) for job in range(JOBS))
    return {"batch seconds": batch, "commands' seconds": commands, "ratio": batch / commands, "rerun seconds": rerun}


if __name__ == "__main__":
    main("batch", {name: functools.partial(default_audits, name) for name in ("folktables", "faulty")})
