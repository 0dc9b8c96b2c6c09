"""What the leads' pictures show. They come from the histograms of the held-out rows, and keep no individual's row."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.checks.leads.importances import Proxy
from fidjax.checks.leads.question import Histogram, Picture
from fidjax.encoding.memberships import Subgroups
from fidjax.inference.disclosure import FEWEST_PEOPLE, shown_points
from fidjax.inference.metrics import Scoring
from fidjax.pipeline.composition import compositions
from fidjax.pipeline.leads.find import Lead
from fidjax.pipeline.tally import SummedTable

_OTHER = "(other)"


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


def _by_bar(
    histogram: Histogram, picture: Picture
) -> tuple[Float[np.ndarray, "2 amounts bars"], Float[np.ndarray, "2 bars"]]:
    """The sums, and the people."""
    assert histogram.people is not None
    is_in_bar = picture.bars.of_place[:, None] == np.arange(len(picture.bars.labels))
    people = np.moveaxis(histogram.people, 1, -1) @ is_in_bar
    return histogram.sums @ is_in_bar, people if people.ndim == 2 else people.sum(1)


def distribution_of(histogram: Histogram, picture: Picture) -> pd.DataFrame:
    """A bar with too few people joins the others."""
    (sums, people), labels = _by_bar(histogram, picture), np.array([*picture.bars.labels, _OTHER], object)
    shares = sums[:, 0] / np.maximum(sums[:, 0].sum(1, keepdims=True), 1e-300)
    is_named = (people >= FEWEST_PEOPLE) & (labels[:-1] != _OTHER)
    shares = np.column_stack([shares * is_named, (shares * ~is_named).sum(1)])
    table = pd.DataFrame({"level": pd.Series(labels, dtype=object), "inside": shares[0], "outside": shares[1]})
    return table[shares.any(0)].reset_index(drop=True)


def dependence_of(histogram: Histogram, picture: Picture) -> pd.DataFrame:
    (sums, people), (_, labels, values) = _by_bar(histogram, picture), picture.bars
    is_drawn = (np.arange(len(labels)) < len(labels if values is None else values)) & bool(picture.drawn)
    side, bar = np.nonzero(np.array([shown_points(count, is_drawn) for count in people]) & (sums[:, 0] > 0))
    means = sums[side, min(1, sums.shape[1] - 1), bar] / sums[side, 0, bar] + picture.offset
    figures = {"mean": means, "rows": 1.0 * people[side, bar]}
    if values is None:
        return pd.DataFrame(
            {"inside": side == 0, "level": pd.Series([labels[at] for at in bar], dtype=object), **figures}
        )
    return pd.DataFrame({"inside": side == 0, "value": values[bar], **figures, "span": 1.0 * bar})


def describe_leads(leads: list[Lead], tallied: SummedTable, scoring: Scoring | None) -> list[LeadDetails]:
    if not leads:
        return []
    subgroups, metrics = Subgroups([lead.claim.rule for lead in leads]), [pd.DataFrame() for _ in leads]
    if scoring:
        metrics = scoring.metric_tables(tallied.held_out.total(lambda part: scoring.measure(part, subgroups)))
    who = compositions(tallied.training, subgroups.members(tallied.training.cells.profiles))

    def details(lead: Lead, composition: pd.DataFrame, own_metrics: pd.DataFrame) -> LeadDetails:
        question, histogram = lead.claim.question, lead.evidence.histogram
        picture = question.picture(lead.evidence, lead.study.sample.rows.context)
        return LeadDetails(
            distribution=distribution_of(histogram, picture),
            dependence=dependence_of(histogram, picture),
            composition=composition,
            metrics=own_metrics,
            carriers=question.table(lead.evidence) if isinstance(question, Proxy) else pd.DataFrame(),
            across=picture.across,
            drawn=picture.drawn,
        )

    return list(map(details, leads, who, metrics))
