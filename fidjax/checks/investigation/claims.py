"""From training rows to a short list of claims, each of which held-out rows can then test.

The strongest group is often an ordinary one that hides the rest, so its effect is subtracted and the search is
repeated. Every level of every attribute is also tried alone. To stay in a rule, a condition must raise z² by the usual
penalty plus 3%, or plus more where a rough group will do. A first, rough search says which question suits each group,
and a second one draws the group with that question.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from fidjax import runtime
from fidjax.checks.investigation.sample import CellSums, Sample, View
from fidjax.checks.investigation.scoring import INSIDE, histograms
from fidjax.checks.leads.question import Group, Question, Stage, Verdict
from fidjax.encoding.subgroups import Rule
from fidjax.inference.contrasts import Contrast
from fidjax.inference.magnitudes import LEAST_MAGNITUDE
from fidjax.searches.contrasts import LEAST_Z, Aim, ContrastColumns, Inside, Winner, search_contrasts, strongest_rules
from fidjax.searches.edges import abruptness

ABRUPT = 0.5
_ROUGHLY = 0.7
"""A first sighting needs only so much of that, and of the least magnitude."""
_Z_IF_PEOPLE_REPEAT = 4.5
"""The held-out rows are then of the same people, so the search itself must be sure."""
_PLAIN_Z = 2.5
"""Enough where there was no search to allow for."""
_WEIGHTS = {Stage.MODEL: 0.4, Stage.CONTEXT: 0.4}
_IF_OPEN = 0.5
_OF_CHANGES = Aim(is_from_zero=True)


class Problem(NamedTuple):
    question: Question
    view: View = View()
    rivals: tuple[Rule, ...] = ()
    """Groups that are judged whatever the search finds."""

    @property
    def aim(self) -> Aim:
        return _OF_CHANGES if self.view.earlier else self.question.aim

    @property
    def judged(self) -> tuple[Rule, ...]:
        """Where an effect is held against 0, everyone is always among those groups."""
        return tuple(dict.fromkeys((*self.rivals, Rule(())))) if self.aim.is_from_zero else self.rivals


@dataclass(frozen=True, eq=False)
class Claim:
    """A hypothesis: a question's effect in a group is higher, or lower, than in the rows that it is held against."""

    problem: Problem
    question: Question
    """As it is tested."""
    rule: Rule
    sign: int
    z: float
    """Like the next fields, of training rows."""
    magnitude: float
    size: float
    is_open: bool
    overdispersion: float
    design_effect: float
    """The effect's variance over that of independent rows. Unlike `overdispersion`, it counts `groups` too."""
    inside: Inside
    sums: CellSums

    @property
    def harm(self) -> float:
        """How much is wrong for how many. What may be a fact of life, or is only the model's doing, counts for less."""
        weight = 1 if self.sums.earlier else _IF_OPEN if self.is_open else _WEIGHTS.get(self.question.stage, 1)
        return self.magnitude * self.size**0.5 * weight

    @property
    def rank(self) -> tuple[bool, float]:
        """The least comes first."""
        return self.question.stage is Stage.CONTEXT, -round(self.harm, 9)


Judge = Callable[[Question, Group], Verdict | None]


class _Summed(NamedTuple):
    sums: CellSums
    cells: Float[np.ndarray, "2 cells"]
    variance: float
    """Of the total score, with whatever makes rows depend on each other."""
    overdispersion: float
    design_effect: float


def _summed(sample: Sample, problems: Sequence[Problem]) -> list[_Summed]:
    questions = list(dict.fromkeys(problem.question for problem in problems))
    formulas = [question.formula(sample.rows) for question in questions]
    by_cell = dict(zip(questions, sample.by_piece(formulas), strict=True))
    by_bucket = dict(zip(questions, sample.by_bucket(formulas), strict=False))

    def of(problem: Problem) -> _Summed:
        cells, variance = (sums := sample.in_view(by_cell[problem.question], problem.view)).searched(problem.aim)
        if by_bucket and variance:
            # The same rows on both sides of a change make its noise smaller. Otherwise, groups can only add to it.
            totals = sample.in_view(by_bucket[problem.question], problem.view).searched(problem.aim)[0][0]
            totals = totals - totals.mean() if problem.aim.is_from_zero else totals
            clustered = max(totals @ totals, variance * (1e-6 if problem.view.earlier else 1))
            return _Summed(sums, cells, clustered, 1.0, max(clustered / variance, 1))
        overdispersion = sample.overdispersion(sums, cells, variance)
        return _Summed(sums, cells, variance * overdispersion, overdispersion, overdispersion)

    return list(map(of, problems))


def _columns(sample: Sample, problems: Sequence[Problem], summed: list[_Summed]) -> ContrastColumns:
    context, questions = sample.rows.context, [problem.question for problem in problems]
    allowed = {one: np.isin(list(context.kinds), one.attributes(context)) for one in dict.fromkeys(questions)}
    trends = {one: one.trends(sample.space.profiles, sample.rows) for one in allowed}
    return ContrastColumns(
        totals=np.array([one.cells[0] / (np.sqrt(one.variance) or np.inf) for one in summed]),
        information=np.array([one.cells[1] for one in summed]),
        aims=[problem.aim for problem in problems],
        allowed=np.array([allowed[question] for question in questions]),
        trends=[trends[question] for question in questions],
    )


def _rivals(
    sample: Sample, problems: Sequence[Problem], summed: list[_Summed], found: list[Winner]
) -> Iterator[Winner]:
    known = {(winner.column, winner.rule) for winner in found}
    for at, (problem, problem_sums) in enumerate(zip(problems, summed, strict=True)):
        for rule in (rule for rule in problem.judged if (at, rule) not in known and problem_sums.variance):
            score, information = problem_sums.cells @ (inside := sample.space.inside(rule))
            share = information / problem_sums.cells[1].sum()
            z = score / np.sqrt(problem_sums.variance * share * (1 if problem.aim.is_from_zero else 1 - share))
            least = LEAST_Z if rule.conditions else _PLAIN_Z
            if abs(z) >= least and np.sign(z) in problem.aim.signs:
                yield Winner(at, rule, inside, z)


class _Sighting(NamedTuple):
    winner: Winner
    contrast: Contrast
    magnitude: float
    abruptness: Callable[[], float]


def _sighting(
    sample: Sample, problem: Problem, problem_sums: _Summed, winner: Winner, floor: float, is_rough: bool
) -> _Sighting | None:
    """None if the winner is too slight or too gradual to be worth a histogram."""
    contrast, question, ease = problem_sums.sums.contrast(winner.inside), problem.question, _ROUGHLY if is_rough else 1
    size = question.magnitude(contrast, sample.rows.context)
    is_sure = problem_sums.overdispersion == 1 or abs(winner.z) >= _Z_IF_PEOPLE_REPEAT
    # The search's z is far too large for a few rows that have a rare value. The contrast's is not.
    if not (size >= ease * floor and is_sure and np.sign(winner.z) * question.estimate(contrast).z >= _PLAIN_Z):
        return None
    sharpness = cache(partial(abruptness, winner.rule, sample.space, *problem_sums.cells))
    is_gradual = question.needs_edge and not problem.view.earlier and sharpness() < ease * ABRUPT
    return None if is_gradual else _Sighting(winner, contrast, size, sharpness)


def _claims(sample: Sample, problems: Sequence[Problem], judge: Judge, floor: float, is_rough: bool) -> Iterator[Claim]:
    summed = _summed(sample, problems)
    winners = search_contrasts(sample.space, _columns(sample, problems, summed), sample.least, is_rough)
    winners += _rivals(sample, problems, summed, winners)
    screened = (_sighting(sample, problems[one.column], summed[one.column], one, floor, is_rough) for one in winners)
    sightings = list(filter(None, screened))
    asked = [problems[one.winner.column] for one in sightings]
    layouts = {question: question.layout(sample.rows) for question in dict.fromkeys(one.question for one in asked)}
    sides = [sample.sides(one.winner.inside, problem.view) for one, problem in zip(sightings, asked, strict=True)]
    counted = histograms([layouts[problem.question] for problem in asked], sides, sample.rows.weights)
    for (winner, contrast, size, sharpness), problem, side, histogram in zip(
        sightings, asked, sides, counted, strict=True
    ):
        (at, rule, inside, z), problem_sums = winner, summed[winner.column]
        rows = lambda side=side: side() == INSIDE  # noqa: E731
        cells = sample.space.profiles, inside, problem_sums.cells
        group = Group(rule, int(np.sign(z)), contrast, histogram, is_rough, sample.rows, *cells, sharpness, rows)
        if (verdict := judge(problem.question, group)) is None:
            continue
        if (size := size if verdict.magnitude is None else verdict.magnitude) >= floor * (_ROUGHLY if is_rough else 1):
            figures = (
                abs(z),
                size,
                sample.space.share @ inside,
                verdict.is_open,
                problem_sums.overdispersion,
                problem_sums.design_effect,
            )
            kept = CellSums(*(side and side._replace(sums=side.sums.copy()) for side in problem_sums.sums))  # type: ignore[arg-type]
            yield Claim(problems[at], verdict.question, rule, group.sign, *figures, inside, kept)


def accepted(question: Question, group: Group) -> Verdict | None:
    return question.accept(group)


@np.errstate(divide="ignore", invalid="ignore")
def claims_of(
    sample: Sample,
    problems: Sequence[Problem],
    judge: Judge = accepted,
    floor: float = LEAST_MAGNITUDE,
    is_rough: bool = False,
) -> list[Claim]:
    """One search of all the problems, with a verdict on each winner whose magnitude passes the `floor`."""
    spans = runtime.spans(len(problems), 160 * len(sample.space.mass))
    return [claim for span in spans for claim in _claims(sample, problems[span], judge, floor, is_rough)]


def find_claims(
    sample: Sample, problems: Sequence[Problem], judge: Judge = accepted, floor: float = LEAST_MAGNITUDE
) -> list[Claim]:
    """A rough search finds the groups that differ, and the question that suits each. That one then draws the group."""
    sighted, claims, asked = claims_of(sample, problems, judge, floor, is_rough=True), list[Claim](), set[object]()
    for _ in range(2):
        again: dict[object, Problem] = {}
        for claim in sighted:
            # A change must not be lost if its diagnosis fails, so the question that saw it is asked again too.
            for question in (claim.question, claim.problem.question)[: 2 if claim.sums.earlier else 1]:
                known = again.get(question.key, Problem(question, claim.problem.view))
                again[question.key] = known._replace(rivals=tuple(dict.fromkeys((*known.rivals, claim.rule))))
        sighted = claims_of(sample, [problem for key, problem in again.items() if key not in asked], judge, floor)
        asked |= again.keys()
        claims += [claim for claim in sighted if claim.question.key == claim.problem.question.key]
    return sorted(claims, key=lambda claim: claim.rank)


@np.errstate(divide="ignore", invalid="ignore")
def best_single_condition(sample: Sample, claim: Claim) -> Rule | None:
    """What the claim's search finds if a rule may name only one attribute."""
    columns = _columns(sample, [claim.problem], _summed(sample, [claim.problem]))
    return strongest_rules(
        sample.space, columns._replace(aims=[claim.question.aim._replace(signs=(claim.sign,))]), sample.least, 1
    )[0]


@np.errstate(divide="ignore", invalid="ignore")
def people_repeat(sample: Sample, problems: Sequence[Problem]) -> bool:
    """Whether the cells are overdispersed in the target's level, or else in half of the first few columns."""
    levels, ranks = ([one for one in problems if one.question.kind == kind] for kind in ("level", "shifted"))
    factors = [problem_sums.overdispersion for problem_sums in _summed(sample, levels or ranks[:8])]
    return bool(factors) and bool(np.median(factors) > 2)
