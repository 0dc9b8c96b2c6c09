"""A user's own statistics: where does Σ statistic / Σ information differ from everyone else's, or from a level?"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fidjax.checks.leads.bins import NOWHERE, ColumnBins, Distinct
from fidjax.checks.leads.context import LeadContext, Mask, RowCache
from fidjax.checks.leads.question import (
    CannotTell,
    Evidence,
    Figures,
    Formula,
    Group,
    HistogramLayout,
    Picture,
    Question,
    Stage,
    Value,
    Verdict,
    Wording,
    slope,
)
from fidjax.inference.contrasts import Contrast, Estimate
from fidjax.inference.magnitudes import LARGEST_MAGNITUDE
from fidjax.notices import note
from fidjax.numerals import figure, figure_pair, percent_pair
from fidjax.searches.contrasts import Aim
from fidjax.types import Name

OWN_CHECK = "statistics"


def _by_row(name: Name, rows: RowCache) -> Distinct:
    score, information, _ = rows.statistics[name]
    return rows.kept(
        ("statistic", name), lambda: Distinct.of_numbers(score / np.where(information > 0, information, np.nan))
    )


@dataclass(frozen=True, eq=False)
class StatisticQuestion(Question):
    bins: ColumnBins | None = None
    centre: float = 0.0
    """Subtracted from the scores, which are summed from float32."""

    check, kind, fault, stage = OWN_CHECK, "statistic", "statistic", Stage.OUTPUT
    aim = Aim(groups=3)

    @classmethod
    def propose(cls, sample: RowCache) -> Iterator[Self]:
        for name, (score, information, nominal) in sample.statistics.items():
            if not information.any():
                note(f"The statistic {name!r} counts in no training row, so it was not searched.")
            elif (nominal is not None) == cls.aim.is_from_zero:
                centre = score.sum() / information.sum() if nominal is None else nominal
                yield cls(name, nominal, ColumnBins.of_numbers(_by_row(name, sample)), centre)

    @classmethod
    def again(cls, feature: Name | None, value: Value, sample: RowCache, inside: Mask) -> Self:
        raise CannotTell("a statistic of your own is not saved. Measure it in the group that `members` gives")

    @property
    def measure(self) -> str:
        return f"mean {self.name}"

    def formula(self, rows: RowCache) -> Formula:
        score, information, _ = rows.statistics[self.feature]
        return slope(np.broadcast_to(1.0, len(rows)), score - self.centre * information, information)

    def layout(self, rows: RowCache) -> HistogramLayout:
        assert self.bins
        column = _by_row(self.feature, rows)
        return HistogramLayout(np.where(column.index < 0, np.uint8(NOWHERE), self.bins.codes(column)))

    def accept(self, group: Group) -> Verdict:
        return Verdict(self)

    def figures(self, evidence: Evidence) -> Figures:
        inside, outside = evidence.main
        return Figures(inside.ratio + self.centre, outside.ratio + self.centre, self.estimate(evidence.main))

    def _pair(self, first: float, second: float) -> tuple[str, str]:
        assert self.bins
        is_share = set(self.bins.values[self.bins.counts[: len(self.bins)] > 0].tolist()) <= {0, 1}
        return percent_pair(first, second) if is_share else figure_pair(first, second)

    def shown(self, figure_: float) -> str:
        return figure(figure_)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        statement = "{} is {}, against {} elsewhere".format(self.name, *self._pair(*self.figures(evidence)[:2]))
        return Wording(statement, "Find out why it differs for them, and what that costs them.")

    def picture(self, evidence: Evidence, context: LeadContext) -> Picture:
        assert self.bins
        return Picture(str(self.feature), self.bins.bars(evidence.histogram.balanced))


class AgainstNominal(StatisticQuestion):
    """A statistic held against a nominal level, which is the question's value. Everyone is a group too."""

    kind, aim = "nominal", Aim(groups=3, is_from_zero=True)

    @staticmethod
    def _dispersion(contrast: Contrast) -> float:
        return float(contrast.everyone.products_about(0.0, 0.0) / contrast.everyone.wwi)

    def estimate(self, contrast: Contrast) -> Estimate:
        """A group that happens to lack the rare values has too small an error of its own."""
        own, inside = contrast.within, contrast.inside
        return own._replace(error=np.maximum(own.error, np.sqrt(self._dispersion(contrast) * inside.wwi) / inside.wi))

    def magnitude(self, contrast: Contrast, context: LeadContext) -> float:
        inside, dispersion = contrast.inside, self._dispersion(contrast)
        if not (inside.wi > 0 and dispersion > 0):
            return 0.0
        return float(min(abs(inside.ratio) * np.sqrt(inside.wi / inside.w / dispersion), LARGEST_MAGNITUDE))

    def p_value(self, evidence: Evidence, sign: int) -> float:
        return self.estimate(evidence.main).p_value(sign)

    def describe(self, evidence: Evidence, context: LeadContext) -> Wording:
        inside, outside, _ = self.figures(evidence)
        statement = "{} is {}, against the nominal {}".format(self.name, *self._pair(inside, self.centre))
        if np.isfinite(outside):
            statement += f", and {self._pair(outside, inside)[0]} elsewhere"
        return Wording(statement, "Find out why it misses its level, and what that costs them.")
