"""What a batch keeps of each job, and the one table over all of them."""

from collections import Counter
from typing import NamedTuple

import pandas as pd

from fidjax.numerals import counted
from fidjax.types import Json

PASSED, ALARM, FAILED = "passed", "alarm", "failed"
ITEM_COLUMNS = [
    "id", "key", "check", "feature", "subgroup", "size", "measure", "effect", "ci_low", "ci_high", "p_adjusted",
    "magnitude", "verdict", "summary", "known",
]  # fmt: skip


class JobResult(NamedTuple):
    name: str
    command: str
    status: str
    message: str
    """The job's headline and any alarm, or why it failed."""
    items: list[dict[str, Json]]
    """The job's leads, changes or verdicts, with `ITEM_COLUMNS`."""
    files: list[str]
    """In its own folder. A page comes first."""
    date: str
    fingerprint: str | None = None
    is_skipped: bool = False
    """Whether it was finished and unchanged, so that this is an earlier run's result."""


def batch_table(results: list[JobResult]) -> pd.DataFrame:
    """A row for each lead or change. A job that has none still has a row."""
    heads = ["job", "command", "status", "skipped", "date", "message"]
    rows = [
        dict(
            zip(
                heads,
                (result.name, result.command, result.status, result.is_skipped, result.date, result.message),
                strict=True,
            )
        )
        | item
        for result in results
        for item in result.items or [{}]
    ]
    return pd.DataFrame(rows, columns=[*heads, *ITEM_COLUMNS], dtype=object)


def headline(results: list[JobResult]) -> str:
    counts, skipped = Counter(result.status for result in results), sum(result.is_skipped for result in results)
    statuses = f"{counts[PASSED]} passed, {counts[ALARM]} raised an alarm, {counts[FAILED]} failed"
    told = f"{counted(len(results), 'job')}: {statuses}."
    if not skipped:
        return told
    return f"{told} {skipped} {'was' if skipped == 1 else 'were'} unchanged, and not run again."


def exit_status(results: list[JobResult]) -> int:
    statuses = {result.status for result in results}
    return 1 * (ALARM in statuses) + 2 * (FAILED in statuses)
