"""What changed between two audits."""

from numbers import Real

from fidjax.api.audit_result import Audit
from fidjax.api.comparison_result import Comparison
from fidjax.api.parameters import public_call
from fidjax.errors import InputError, check_count
from fidjax.notices import note
from fidjax.pipeline.changes.align import Version
from fidjax.pipeline.changes.run import run_comparison
from fidjax.results.changes import info_of, tidy_changes
from fidjax.results.known import Entries, Known, comments_on_changes, entries_of, note_unmatched

NEGLIGIBLE = 0.05


def check_options(alpha: float, negligible: float, seed: int) -> None:
    check_count("seed", seed, 0)
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise InputError(f"alpha must lie between 0 and 1, not {alpha!r}.")
    if not (isinstance(negligible, Real) and negligible >= 0):
        raise InputError(f"negligible must be a magnitude of 0 or more, not {negligible!r}.")


def comparison_of(
    before: Version, after: Version, notes: list[str], alpha: float, negligible: float, seed: int, entries: Entries
) -> Comparison:
    """`notes` is the list that is being collected."""
    compared = run_comparison(before, after, alpha, negligible, seed)
    info = info_of(before, after, compared, {"alpha": alpha, "negligible": negligible, "seed": int(seed)})
    changes, rules, details = tidy_changes(compared, after.prepared.parts.count)
    changes["known"] = comments_on_changes(changes, entries)
    note_unmatched([key for key, entry in entries.items() if entry.extent is None], changes["key"].tolist())
    inputs = [path for version in (before, after) for path in version.prepared.request.roles.paths]
    return Comparison(changes, info, list(notes), rules, details, inputs)


@public_call(
    before="""Audit
        The earlier one, which still has its rows. Its table is the yardstick. Its own checks do not matter.""",
    after="""Audit
        The later one, which still has its rows too.""",
    alpha="""float, default 0.05
        The chance of any false change, over all columns and groups.""",
    negligible="""float, default 0.05
        The least `magnitude` of a change that is listed.""",
    seed="""int, default 0
        Seeds the split of the rows into those that are searched and those that test.""",
)
def compare(
    before: Audit,
    after: Audit,
    *,
    alpha: float = 0.05,
    negligible: float = NEGLIGIBLE,
    seed: int = 0,
    known: Known = None,
    progress: bool = False,
) -> Comparison:
    """Find the subgroups and the columns that changed between two audits' tables, or between their models.

    Half of each table's rows choose the groups, and the other half test them. Tables are compared if their rows
    differ. Models are compared on the same rows, if you fitted both or if both audits have one table.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Comparison
        Its `changes` are those that were confirmed, the largest first.

    Examples
    --------
    >>> import fidjax
    >>> january, february = (fidjax.datasets.baseline(seed=seed) for seed in (1, 2))
    >>> february.X.loc[february.X["sex"] == "male", "x2"] = None
    >>> quick = {"sensitive": ["age", "sex"], "checks": (), "method": "marginal"}
    >>> before, after = (fidjax.audit(task.X, task.y, **quick) for task in (january, february))
    >>> compare(before, after).changes["key"].tolist()
    ['recording: x2: sex = male']
    """
    check_options(alpha, negligible, seed)
    entries = entries_of(known)
    for name, given in (("before", before), ("after", after)):
        if not isinstance(given, Audit):
            raise InputError(f"{name} must be an Audit, not {type(given).__name__}. Make one with fidjax.audit.")
    earlier, later = (Version.of_run(audit._runs[0] if audit._runs else audit.run) for audit in (before, after))
    if not (before.info["sensitive"] and after.info["sensitive"]):
        raise InputError("A comparison says for whom a table changed. Give both audits sensitive attributes.")
    with after._runs[0].resumed(progress) as notes:
        if before.info["classes"]:
            note("Of several classes, all shares are compared, but only the first one's links and predictions.")
        return comparison_of(earlier, later, notes, alpha, negligible, seed, entries)
