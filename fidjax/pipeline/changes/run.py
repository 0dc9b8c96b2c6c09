"""A comparison from end to end. Each side is read three times: for a sample, the tests and the pictures."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fidjax.checks.changes.claims import Claim, Search
from fidjax.checks.changes.gauge import EVERYONE, ChangeWording, Measured, Stack, is_everyone
from fidjax.checks.changes.stories import Shortlist, Story, fold_stories, shortlist, worth_telling
from fidjax.checks.leads.readings import Readings, Study
from fidjax.errors import InputError
from fidjax.inference.contrasts import Estimate
from fidjax.inference.multiplicity import holm
from fidjax.inference.shifts import Shift
from fidjax.inference.sums import Scores, Sums
from fidjax.notices import note, step
from fidjax.numerals import rough_percent
from fidjax.pipeline.changes.align import ColumnChange, Common, Version, align
from fidjax.pipeline.changes.details import describe_changes
from fidjax.pipeline.changes.pairs import TESTED_SHARE, Pair, two_models, two_tables
from fidjax.pipeline.leads.confirm import EXPECTED_ROWS, SMALLEST_GROUP
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.pipeline.leads.study import fit_target
from fidjax.pipeline.sampling import lead_share
from fidjax.tables.parts import Parts
from fidjax.tables.rows import Gathered, Rows, uniforms

_ALSO = 3


class Change(NamedTuple):
    claim: Claim
    told: ChangeWording
    size: float
    """The group's share of the later rows' weight."""
    rows: int
    magnitude: float
    p_adjusted: float
    also: str | None = None
    stability: float = np.nan
    details: LeadDetails | None = None

    @property
    def summary(self) -> str:
        rule, statement = self.claim.rule, self.told.statement
        if is_everyone(rule):
            return f"For everyone, {statement}."
        size = "" if self.claim.gauge.check == "population" else f" ({rough_percent(self.size)} of rows)"
        return f"Where {rule}{size}, {statement}."


@dataclass(frozen=True)
class Compared:
    common: Common
    compared: list[str]
    """Of "tables" and "models"."""
    checks: list[str]
    changes: list[Change]
    tested: int
    untested: int
    small: int
    """Confirmed, but negligible."""
    least_size: float | None

    @property
    def column_changes(self) -> list[ColumnChange]:
        return self.common.column_changes


class _Asked(NamedTuple):
    pair: Pair
    search: Search
    listed: Shortlist
    checks: list[str]


def _sample(parts: Parts, width: int, seed: int) -> Rows:
    share = lead_share(width, parts.count)

    def drawn(rows: Rows) -> Rows:
        return rows.where(~rows.held & (uniforms(rows.positions, seed, 1) < share))

    if share < 1:
        note("Changes were sought on a sample of the training rows, and measured on all test rows.")
    return parts.gather(drawn, "Drawing a sample")


def _least_size(sides: list[Rows], pair: Pair) -> float:
    """The test rows are as many as the training rows. Groups that a sample missed only make it safer."""
    counts = [
        len(np.unique(rows.keys))
        if parts.roles.groups
        else max(len(rows), TESTED_SHARE * min(parts.count, 4 * len(rows)))
        for rows, parts in zip(sides, (pair.before, pair.after), strict=True)
    ]
    if min(counts) < 2 * EXPECTED_ROWS:
        raise InputError(
            f"Too few rows to compare: each side needs about {2 * EXPECTED_ROWS / TESTED_SHARE:.0f} independent ones."
        )
    return max(SMALLEST_GROUP, EXPECTED_ROWS / min(counts))


def _ask(pair: Pair, common: Common, negligible: float, seed: int) -> _Asked:
    width = len(common.schema.kinds) + len(pair.additive) + 1
    earlier, later = sides = [_sample(parts, width, seed) for parts in (pair.before, pair.after)]
    least_size = _least_size(sides, pair)
    study = Study(
        ("recording", "reliability"),
        common.kinds,
        common.schema,
        common.columns,
        explained=pair.additive,
        unit=pair.unit,
    )
    if common.outcome and not pair.is_paired:
        study = replace(study, target=fit_target(earlier, common.outcome, study, seed))
    is_after = np.arange(len(earlier) + len(later)) >= len(earlier)
    stack = Stack(Readings(study, Gathered((earlier, later)).joined()), is_after, pair.is_paired)
    with step("Seeking changes"):
        gauges, search = list(pair.gauges(stack)), Search(stack, least_size, negligible / 2)
        return _Asked(pair, search, shortlist(gauges, search), list(dict.fromkeys(one.check for one in gauges)))


class _Sums(NamedTuple):
    """Of one side's test rows, for one claim."""

    rows: int
    members: Sums
    inside: Sums
    outside: Sums
    sides: dict[str, Sums]


def _test_sums(parts: Parts, study: Study, claims: list[Claim]) -> list[_Sums]:
    def of_claim(claim: Claim, readings: Readings) -> _Sums:
        members, gauge = readings.members(claim.rule), claim.gauge
        (inside,), (outside,) = gauge.sums(readings, claim.rule, True), gauge.sums(readings, EVERYONE, ~members)
        sides = {name: readings.contrast(own, claim.rule).inside for name, own in gauge.side_scores(readings).items()}
        return _Sums(int(members.sum()), readings.overall(Scores.of_mean(members)), inside, outside, sides)

    def of_part(rows: Rows) -> list[_Sums]:
        readings = Readings(study, rows.held_out())
        return [of_claim(claim, readings) for claim in claims]

    return parts.total(of_part, "Confirming changes") if claims else []


def _p_value(inside: Estimate, outside: Estimate, sign: int) -> float:
    """A group must have changed, and more than everyone else. Or any change for all would confirm any group."""
    if np.isnan(inside.error):
        return np.nan
    beyond = inside._replace(value=inside.value - outside.value, error=np.hypot(inside.error, outside.error))
    return max(own.p_value(sign) for own in (inside, beyond) if not np.isnan(own.error))


@np.errstate(divide="ignore", invalid="ignore")
def _tested(asked: _Asked) -> list[Change]:
    """With p-values that are not adjusted yet. NaN where there are too few rows."""
    pair, claims, study = asked.pair, asked.listed.claims, asked.search.stack.readings.study
    changes = []
    for claim, before, after in zip(
        claims, *(_test_sums(own, study, claims) for own in (pair.before, pair.after)), strict=True
    ):
        inside, outside = (
            Shift(before.inside, after.inside, pair.is_paired),
            Shift(before.outside, after.outside, pair.is_paired),
        )
        sides = {name: Shift(own, after.sides[name]) for name, own in before.sides.items()}
        p = _p_value(inside.change, outside.change, claim.sign)
        told, magnitude = (
            claim.gauge.tell(Measured(inside, outside, sides), study),
            inside.magnitude(claim.gauge.deviation),
        )
        changes.append(Change(claim, told, after.members.ratio, after.rows, magnitude, p))
    return changes


def _told_whole(story: Story, confirmed: dict[Claim, Change]) -> Change:
    """With what else shows. Its magnitude is that of the gauge that sees it best."""
    head = story.head
    repeats = [claim for claim in story.folded if (claim.subject, claim.rule) == (head.subject, head.rule)]
    # Those of the head's own group come first, or "Also" would seem to be about the group of the sentence before it.
    also = [
        f"Also, {confirmed[claim].told.statement}." if claim.rule == head.rule else confirmed[claim].summary
        for claim in sorted(worth_telling(story)[:_ALSO], key=lambda claim: claim.rule != head.rule)
    ]
    magnitude = max(confirmed[claim].magnitude for claim in (head, *repeats))
    return confirmed[head]._replace(magnitude=magnitude, also=" ".join(also) or None)


def _stories(asked: _Asked, significant: list[Change]) -> list[Change]:
    confirmed = {change.claim: change for change in significant}
    return [_told_whole(story, confirmed) for story in fold_stories(list(confirmed), asked.search.stack)]


def _described(asked: _Asked, changes: list[Change], seed: int) -> list[Change]:
    claims = [change.claim for change in changes]
    extras = zip(
        asked.search.stability(claims, seed), describe_changes(claims, asked.pair, asked.search.stack), strict=True
    )
    return [one._replace(stability=share, details=own) for one, (share, own) in zip(changes, extras, strict=True)]


def run_comparison(before: Version, after: Version, alpha: float, negligible: float, seed: int) -> Compared:
    common = align(before, after)
    has_same_rows = before.prepared.parts.count == after.prepared.parts.count and before.fingerprints.agree_with(
        after.fingerprints
    )
    pairs = {
        "tables": None if has_same_rows else two_tables(before, after, common, seed),
        "models": two_models(before, after, common, has_same_rows, seed),
    }
    asked = [_ask(pair, common, negligible, seed) for pair in pairs.values() if pair]
    tested = [_tested(own) for own in asked]
    p = np.array([change.p_adjusted for own in tested for change in own])
    adjusted = iter(
        holm(np.nan_to_num(p, nan=1), np.array([share for own in asked for share in own.listed.error_shares]))
    )
    changes, small = list[Change](), 0
    for own, results in zip(asked, tested, strict=True):
        results = [change._replace(p_adjusted=next(adjusted)) for change in results]
        stories = _stories(own, [change for change in results if change.p_adjusted <= alpha])
        large = [change for change in stories if change.magnitude >= negligible]
        changes, small = changes + _described(own, large, seed), small + len(stories) - len(large)
    return Compared(
        common=common,
        compared=[name for name, pair in pairs.items() if pair],
        checks=list(dict.fromkeys(check for own in asked for check in own.checks)),
        changes=sorted(changes, key=lambda change: -round(change.magnitude, 9)),
        tested=int(np.isfinite(p).sum()),
        untested=int(np.isnan(p).sum()),
        small=small,
        least_size=max((own.search.least_size for own in asked), default=None),
    )
