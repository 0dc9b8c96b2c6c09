"""Repeat a whole audit on other splits, and see what it finds again."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.api.audit_result import Audit
from fidjax.checks.investigation.claims import Claim
from fidjax.encoding.subgroups import Subgroup
from fidjax.errors import InputError, check_count
from fidjax.inference.verdicts import CONFIRMED, DUPLICATE
from fidjax.models.fitting import needs_fitting, unfitted_copy
from fidjax.notices import step
from fidjax.pipeline.request import Request
from fidjax.pipeline.run import Run, run_audits
from fidjax.pipeline.stored import record_of
from fidjax.searches.problems import Space
from fidjax.searches.stability import SAME_SUBGROUP
from fidjax.types import Name


class _Topic(NamedTuple):
    check: str
    """A finding's measure stands here."""
    feature: Name | None
    sign: int


class _Result(NamedTuple):
    topic: _Topic
    subgroup: Subgroup


def _of_claim(claim: Claim) -> _Result:
    """Questions of one check can see one fault with opposite signs, and a proxy lead is about its group."""
    check = claim.question.check
    feature = None if check == "proxy" else claim.question.feature
    return _Result(_Topic(check, feature, claim.sign * (check != "recording")), claim.rule)


def _of_candidate(run: Run, id: int) -> _Result:
    candidate, subgroup = run.confirmed.candidates.loc[id], run.searched.subgroups[id]
    assert subgroup  # it was confirmed
    return _Result(_Topic(candidate["measure"], candidate["feature"], candidate["direction"]), subgroup)


def _confirmed(run: Run) -> Iterator[_Result]:
    """Confirmed results, with those merged into others, since another split may merge them the other way."""
    candidates = run.confirmed.candidates
    yield from map(_of_claim, run.leads.confirmed)
    yield from (_of_candidate(run, id) for id in candidates.index[candidates["verdict"].isin([CONFIRMED, DUPLICATE])])


def _best_overlap(result: _Result, others: list[_Result], space: Space) -> float:
    inside, best = result.subgroup.members(space.profiles) > 0.5, 0.0
    for other in (other for other in others if other.topic[:2] == result.topic[:2]):
        theirs = other.subgroup.members(space.profiles) > 0.5
        # A high group and everyone else, who are then low, are one result.
        theirs = theirs if other.topic.sign == result.topic.sign else ~theirs
        best = max(best, space.share @ (inside & theirs) / (space.share @ (inside | theirs)))
    return best


def _free_to_split(run: Run) -> Request:
    request, counts = run.prepared.request, run.tallied.counts
    roles, estimator = request.roles, request.estimator
    if roles.importances and (record := record_of(roles.importances.source)) and record["split"]:
        raise InputError("These importances come from a model that was fitted on one split. Audit without them.")
    if roles.holdout is None:
        return replace(request, resume=None)
    if not needs_fitting(estimator):
        if roles.importances or not (roles.target and hasattr(estimator, "get_params")):
            raise InputError(
                "The model may have been fitted on all but the held-out rows, and cannot be fitted again for another "
                "split. Audit an estimator with its target, and without importances."
            )
        estimator = unfitted_copy(estimator)
    split = replace(request.split, holdout=counts.held_out / (counts.held_out + counts.training))
    return replace(request, roles=replace(roles, holdout=None), split=split, estimator=estimator, resume=None)


def _run_with(request: Request, run: Run, seed: int) -> Run:
    settings = request.settings and replace(request.settings, seed=seed)
    request = replace(request, split=replace(request.split, seed=seed), settings=settings)
    return run_audits(request, replace(run.options, seed=seed))[0]


def recurrence(audit: Audit, splits: int = 5) -> pd.DataFrame:
    """Repeat the audit with other seeds, and count how often each of its leads and findings is confirmed again.

    Each repeat has another split, another search and, if the audit fitted the model, another fit. A fitted model stays
    as it is, unless `holdout` named its rows: then a copy is fitted for each split. It takes `splits` times as long as
    the audit. The repeats share their rows, so this says how much depends on the split, not what new data would show.

    Parameters
    ----------
    audit : Audit
        One that still has its rows.
    splits : int, default 5
        The number of repeats.

    Returns
    -------
    DataFrame
        By id, the leads and then the findings, with their `check` (None for a finding), `feature` and `subgroup`.
        `recurs` is the share of the repeats that confirm the same of a subgroup with a Jaccard overlap of 0.5 or more,
        and `overlap` is the median of their best overlaps, where 0 is none.

    Examples
    --------
    >>> import fidjax
    >>> audit = fidjax.search({"debt": [0.0, 0.1, 0.2, 3.0] * 100}, {"age": [20, 30, 40, 70] * 100}, sizes="auto")
    >>> recurrence(audit, splits=2)[["subgroup", "recurs"]].to_numpy().tolist()
    [['age > 40', 1.0]]
    """
    check_count("splits", splits)
    run, findings = audit.run, audit.findings
    request, space = _free_to_split(run), run.tallied.training.space
    results = [*(_of_claim(lead.claim) for lead in run.leads.leads), *(_of_candidate(run, id) for id in findings.index)]
    overlaps = np.zeros((len(results), splits))
    with run.resumed(), step("Repeating the audit", splits) as advance:
        for repeat in range(splits if results else 0):
            again = list(_confirmed(_run_with(request, run, run.options.seed + 1 + repeat)))
            overlaps[:, repeat] = [_best_overlap(result, again, space) for result in results]
            advance(1)
    names = ["check", "feature", "subgroup"]
    table = pd.concat([audit.leads[names], findings.assign(check=None)[names]])
    return table.assign(recurs=(overlaps >= SAME_SUBGROUP).mean(1), overlap=np.median(overlaps, 1))
