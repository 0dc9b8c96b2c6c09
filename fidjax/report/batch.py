"""The page over all jobs of a batch."""

from collections import defaultdict
from urllib.parse import quote

from fidjax.report.markup import page
from fidjax.results.batch import JobResult, headline

_ITEMS_SHOWN = 3


def _link(result: JobResult) -> str | None:
    return f"./{quote(result.name)}/{quote(result.files[0])}" if result.files else None


def _jobs_by_key(results: list[JobResult]) -> list[tuple[str, list[str]]]:
    """The leads that several jobs have, the commonest first."""
    jobs = defaultdict[str, list[str]](list)
    for result in (result for result in results if result.command != "compare"):
        for item in result.items:
            jobs[item["key"]].append(result.name + (f" ({item['verdict']})" if item["verdict"] else ""))
    return sorted(((key, names) for key, names in jobs.items() if len(names) > 1), key=lambda entry: -len(entry[1]))


def render(name: str, results: list[JobResult]) -> str:
    return page(
        "batch.html",
        name=name,
        headline=headline(results),
        jobs=[(result, _link(result)) for result in results],
        items_shown=_ITEMS_SHOWN,
        recurring=_jobs_by_key(results),
    )
