"""The sensitive subgroup that each flaw hits most. It is chosen on training rows, and tested on held-out rows."""

import numpy as np

from fidjax.checks.flaws.column import Mask
from fidjax.checks.investigation.sample import space_of
from fidjax.checks.leads.marks import excess
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.multiplicity import holm
from fidjax.inference.sums import Scores
from fidjax.pipeline.leads.sizes import EXPECTED_ROWS, least_size
from fidjax.searches.contrasts import Aim, ContrastColumns, strongest_rules
from fidjax.tables.rows import Rows

_AIM = Aim(signs=(1,), groups=1, is_wide=True, complexity_penalty=0.1)
_OFTEN = 1.5
"""The group's rate over everyone else's."""


def _rules(
    rows: Rows, profiles: Profiles, marks: list[Mask], attributes: list[list[str]], least: float
) -> list[Rule | None]:
    space, cell = space_of(profiles, rows.weights)
    residuals = [rows.weights * (mark - np.average(mark, weights=rows.weights)) for mark in marks]
    columns = ContrastColumns(
        totals=np.array([np.bincount(cell, residual) / np.linalg.norm(residual) for residual in residuals]),
        information=np.tile(space.mass, (len(marks), 1)),
        aims=[_AIM] * len(marks),
        allowed=np.array([np.isin(list(profiles.columns), names) for names in attributes]),
        trends=[None] * len(marks),
    )
    return strongest_rules(space, columns, least, 3)


@np.errstate(divide="ignore", invalid="ignore")
def most_affected(
    rows: Rows, kinds: Kinds, marks: list[Mask | None], barred: list[set[str]], alpha: float
) -> dict[int, Rule]:
    """By the mark's place. `barred` are the attributes that a flaw is about: a cap on age hits the old, and no more."""
    held_out, training = rows.where(rows.held), rows.where(~rows.held)
    independent = len(np.unique(held_out.keys))
    asked = {
        at: mark
        for at, mark in enumerate(marks)
        if mark is not None
        and MIN_ROWS <= mark[~rows.held].sum() <= len(training) - MIN_ROWS
        and kinds.keys() - barred[at]
    }
    if not asked or independent < 2 * EXPECTED_ROWS:
        return {}
    profiles = Profiles.of(rows.sensitive, kinds)
    seen, unseen = (profiles.take(np.flatnonzero(rows.held == held)) for held in (False, True))
    attributes = [[name for name in kinds if name not in barred[at]] for at in asked]
    least = least_size(independent)
    found = _rules(training, seen, [mark[~rows.held] for mark in asked.values()], attributes, least)
    rules = {at: rule for at, rule in zip(asked, found, strict=True) if rule}
    contrasts = [
        Contrast.of(Scores.of_mean(asked[at][rows.held]), held_out.weights, rule.members(unseen) > 0, held_out.buckets)
        for at, rule in rules.items()
    ]
    p = holm(np.array([contrast.difference.p_value(+1) for contrast in contrasts]))
    return {
        at: rule
        for (at, rule), contrast, p_value in zip(rules.items(), contrasts, p, strict=True)
        if p_value <= alpha and (contrast.inside.ratio >= _OFTEN * contrast.outside.ratio or excess(contrast) >= 0.5)
    }
