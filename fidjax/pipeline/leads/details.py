"""What the leads' pictures show, as sums from one pass over the held-out rows. No individual's row is kept."""

from typing import NamedTuple

import pandas as pd

from fidjax.checks.leads.proxy import Proxy
from fidjax.checks.leads.readings import Readings
from fidjax.encoding.memberships import Subgroups
from fidjax.encoding.table import Part
from fidjax.inference.measure import Measured
from fidjax.inference.metrics import Scoring
from fidjax.pipeline.composition import compositions
from fidjax.pipeline.leads.bars import Bars, BarSums, dependence_of, distribution_of
from fidjax.pipeline.leads.confirm import Lead
from fidjax.pipeline.tally import SummedTable


class LeadDetails(NamedTuple):
    """The tables behind a lead's pictures, from held-out rows. A point or a named bar stands for at least 5 people.

    Attributes
    ----------
    distribution : DataFrame
        For each `level` or span of `across`, the share of the rows `inside` the subgroup and `outside` it.
    dependence : DataFrame
        The `mean` of `drawn` at each `value` or `level` of `across`, `inside` the subgroup or not, with the number
        of `rows`. A value also has the number of its `span`. Empty where the distribution is the evidence.
    composition : DataFrame
        For each `attribute` and `level`, its share of the `subgroup` and of `everyone`, on training rows.
    metrics : DataFrame
        The fairness metrics, as `followup.fairness` gives them. Empty without a target and a model.
    carriers : DataFrame
        For a proxy lead, the `gap` in the output that each `column` carries, with `ci_low`, `ci_high` and its
        `share` of the whole. The gaps add up to the whole. Empty for other leads.
    across : str
        What stands on the horizontal axis.
    drawn : str
        What is drawn against it. Empty where the distribution is the evidence.
    """

    distribution: pd.DataFrame
    dependence: pd.DataFrame
    composition: pd.DataFrame
    metrics: pd.DataFrame
    carriers: pd.DataFrame
    across: str
    drawn: str


class _Sums(NamedTuple):
    inside: BarSums
    outside: BarSums


def describe_leads(
    leads: list[Lead], sample: Readings | None, tallied: SummedTable, scoring: Scoring | None
) -> list[LeadDetails]:
    if sample is None or not leads:
        return []
    study, cells, claims = sample.study, tallied.training.cells, [lead.claim for lead in leads]
    pictures = [claim.probe.picture(sample) for claim in claims]
    bars = [
        Bars.of(one, sample.members(claim.rule), sample.weights) for one, claim in zip(pictures, claims, strict=True)
    ]
    subgroups = Subgroups([claim.rule for claim in claims])

    def of_part(part: Part) -> tuple[list[_Sums], Measured | None]:
        readings, sums = Readings(study, part.rows), []
        for claim, claim_bars in zip(claims, bars, strict=True):
            members, picture = readings.members(claim.rule), claim.probe.picture(readings)
            sums.append(_Sums(*(claim_bars.sums(picture, side, readings.rows) for side in (members, ~members))))
        return sums, scoring.measure(part, subgroups) if scoring else None

    totals, measured = tallied.held_out.total(of_part, "Describing leads")
    metrics = scoring.metric_tables(measured) if scoring and measured else [pd.DataFrame() for _ in leads]
    who = compositions(tallied.training, subgroups.members(cells.profiles))
    return [
        LeadDetails(
            distribution=distribution_of(sums.inside, sums.outside, own_bars),
            dependence=dependence_of(sums.inside, sums.outside, own_bars),
            composition=who[at],
            metrics=metrics[at],
            carriers=claim.probe.table(lead.evidence) if isinstance(claim.probe, Proxy) else pd.DataFrame(),
            across=str(picture.across.name),
            drawn=picture.label,
        )
        for at, (lead, claim, picture, own_bars, sums) in enumerate(
            zip(leads, claims, pictures, bars, totals, strict=True)
        )
    ]
