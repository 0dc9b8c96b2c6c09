"""From the training sample to a short list of claims, each of which held-out rows can then test."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.checks.leads import LEAD_CHECKS
from fidjax.checks.leads.probe import Diagnosis, Evidence, Group, Probe, Role
from fidjax.checks.leads.readings import Readings
from fidjax.encoding.subgroups import Levels, Rule
from fidjax.inference.sums import Sums
from fidjax.notices import note
from fidjax.searches.contrasts import LEAST_Z, CellScores, Winner, coarsened, search_contrasts
from fidjax.searches.noise import RowNoise
from fidjax.searches.problems import Space
from fidjax.searches.stability import Question, stabilities

PER_CHECK = 64
_PER_COLUMN = 12
CELL_BYTES = 128
"""For each column, while it is searched."""


@dataclass(frozen=True, eq=False)
class Claim:
    """That a probe's effect in a group is higher, or lower, than elsewhere. `Focus` explains the last fields."""

    check: str
    searched: Probe
    probe: Probe
    """As it is tested."""
    rule: Rule
    sign: int
    z: float
    """On training rows."""
    beside: tuple[Rule, ...]
    """The search's other winners in its column."""
    severity: float
    role: Role
    diagnosis: Diagnosis

    @property
    def rank(self) -> tuple[bool, float]:
        """The least comes first."""
        return self.role is Role.SYMPTOM, -round(self.severity * self.z, 6)

    def evidence(self, readings: Readings) -> Evidence:
        sides = {name: readings.contrast(one, self.rule) for name, one in self.probe.side_scores(readings).items()}
        main = readings.contrast(self.probe.scores(readings), self.rule)
        return Evidence(int(readings.members(self.rule).sum()), main, sides)


class _Asked(NamedTuple):
    check: str
    probe: Probe


def cells_of(sample: Readings) -> tuple[Space, Int[np.ndarray, "rows"]]:
    cells, index = coarsened(sample.profiles, sample.weights).distinct()
    return Space(cells, np.bincount(index, sample.weights)), index


def _cell_scores(probe: Probe, sample: Readings, space: Space, index: Int[np.ndarray, "rows"]) -> CellScores:
    scores, weights = probe.scores(sample), sample.weights
    # The mean is taken out row by row, so that a large offset costs no accuracy.
    residuals = weights * (scores.score - np.nan_to_num(Sums.of(scores, weights).ratio) * scores.information)
    deviation = sample.deviation_of_total(residuals)
    is_constant = deviation <= 1e-10 * np.linalg.norm(weights * scores.score)
    totals, information = np.bincount(index, residuals), np.bincount(index, weights * scores.information)
    trends = probe.trends(space.profiles)
    return CellScores(totals, information, 0 if is_constant else deviation, probe.aim, trends, probe.attribute)


def _claims(asked: _Asked, winners: list[Winner], sample: Readings) -> Iterator[Claim]:
    scores = asked.probe.scores(sample)
    for _, rule, sign, z, abruptness, beside in winners:
        contrast = sample.contrast(scores, rule)
        if not sign * contrast.difference.z > 0:
            continue
        if (focus := asked.probe.focus(Group(rule, sign, abruptness, contrast, sample))) is None:
            continue
        required = [sample.contrast(one, rule) for one in focus.probe.required_scores(sample)]
        if (own_z := np.min([sign * one.difference.z for one in required])) >= LEAST_Z:
            yield Claim(asked.check, asked.probe, focus.probe, rule, sign, min(z, own_z), beside, *focus[1:])


def _shortlist(check: str, claims: list[Claim]) -> list[Claim]:
    listed: list[Claim] = []
    for claim in sorted(claims, key=lambda claim: claim.rank):
        same_column = sum(other.probe.feature == claim.probe.feature for other in listed)
        if claim.probe.feature is None or same_column < _PER_COLUMN:
            listed.append(claim)
    if len(listed) > PER_CHECK:
        note(f"The {check} check had {len(listed):,} possible leads. The {PER_CHECK} strongest were tested.")
    return listed[:PER_CHECK]


@np.errstate(divide="ignore", invalid="ignore")
def find_claims(sample: Readings, least: float) -> list[Claim]:
    """By check, and the best first. `least` is the smallest share of the rows that a group may have."""
    checks = sample.study.checks
    asked = [_Asked(check, probe) for check in checks for probe in LEAD_CHECKS[check].probes(sample)]
    (space, index), claims = cells_of(sample), list[Claim]()
    for span in runtime.spans(len(asked), CELL_BYTES * len(space.mass)):
        batch = asked[span]
        winners = search_contrasts(space, [_cell_scores(one.probe, sample, space, index) for one in batch], least)
        for column, own in itertools.groupby(winners, lambda winner: winner.column):
            claims += _claims(batch[column], list(own), sample)
    return [one for check in checks for one in _shortlist(check, [claim for claim in claims if claim.check == check])]


@np.errstate(divide="ignore", invalid="ignore")
def best_single_condition(claim: Claim, sample: Readings, least: float) -> Rule | None:
    """What the claim's search finds if a rule may name only one attribute."""
    space, index = cells_of(sample)
    column = _cell_scores(claim.searched, sample, space, index)
    column = column._replace(aim=column.aim._replace(signs=(claim.sign,), groups=1))
    winners = search_contrasts(space, [column], least, depth=1)
    return winners[-1].rule if winners else None


@np.errstate(divide="ignore", invalid="ignore")
def claims_stability(claims: list[Claim], sample: Readings, least: float, seed: int) -> Float[np.ndarray, "claims"]:
    if not claims:
        return np.zeros(0)
    space, index = cells_of(sample)

    def question(claim: Claim) -> Question:
        score, information = (sample.weights * own for own in claim.searched.scores(sample))
        column = _cell_scores(claim.searched, sample, space, index)
        aim, (first, *others) = column.aim, claim.rule.conditions
        is_one_level = not others and isinstance(first, Levels) and len(first.levels) == 1 and not first.excluded
        return Question(
            column=column,
            score=score,
            information=information,
            subgroup=claim.rule,
            beside=claim.beside,
            sign=claim.sign,
            sizes=(least, aim.largest),
            complexity_penalty=aim.complexity_penalty,
            has_rivals=not is_one_level,
        )

    return stabilities(space, index, RowNoise.of(sample.rows, 1.0), map(question, claims), seed)


def error_shares(claims: list[Claim]) -> Float[np.ndarray, "claims"]:
    """How the error rate is shared out: equally among the checks, and within each as 1 / rank."""
    counts = [len(list(own)) for _, own in itertools.groupby(claims, lambda claim: claim.check)]
    by_rank = [1 / np.arange(1, count + 1) for count in counts]
    return np.concatenate([np.zeros(0), *(shares / shares.sum() for shares in by_rank)])
