"""What the changes' pictures show, as sums over the test rows. No individual's row is kept."""

import pandas as pd

from fidjax.checks.changes.claims import Claim
from fidjax.checks.changes.gauge import Stack
from fidjax.checks.leads.probe import Picture
from fidjax.checks.leads.readings import Mask, Readings
from fidjax.encoding.subgroups import Interval
from fidjax.pipeline.changes.pairs import Pair
from fidjax.pipeline.leads.bars import Bars, BarSums, dependence_of, distribution_of
from fidjax.pipeline.leads.details import LeadDetails
from fidjax.tables.rows import Rows


def _picture(claim: Claim, readings: Readings) -> tuple[Picture, Mask]:
    """And the rows that it is of. A group's share shows in the distribution of its first attribute."""
    if claim.gauge.check != "population":
        return claim.gauge.picture(readings), readings.members(claim.rule)
    first = claim.rule.conditions[0]
    limits = tuple(end for end in (first.low, first.high) if end is not None) if isinstance(first, Interval) else ()
    return Picture.of_attribute(readings, first.attribute)._replace(limits=limits), readings.weights > 0


def describe_changes(claims: list[Claim], pair: Pair, stack: Stack) -> list[LeadDetails]:
    """In these tables, `inside` stands for the group's later rows, and `outside` for its earlier ones."""
    study, pictures = stack.readings.study, [_picture(claim, stack.readings) for claim in claims]
    bars = [
        Bars.of(picture._replace(across=picture.across[shown]), stack.is_after[shown], stack.readings.weights[shown])
        for picture, shown in pictures
    ]

    def of_part(rows: Rows) -> list[BarSums]:
        readings = Readings(study, rows.held_out())
        return [own.sums(*_picture(claim, readings), readings.rows) for claim, own in zip(claims, bars, strict=True)]

    before, after = (
        parts.total(of_part, "Describing changes") if claims else [] for parts in (pair.before, pair.after)
    )
    return [
        LeadDetails(
            distribution=distribution_of(later, earlier, own),
            dependence=dependence_of(later, earlier, own),
            composition=pd.DataFrame(),
            metrics=pd.DataFrame(),
            carriers=pd.DataFrame(),
            across=str(picture.across.name),
            drawn=picture.label,
        )
        for (picture, _), own, earlier, later in zip(pictures, bars, before, after, strict=True)
    ]
