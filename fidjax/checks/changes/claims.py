"""From the training rows of both sides to claims of change, each of which the test rows can then confirm."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.checks.changes.gauge import EVERYONE, Gauge, Stack, is_everyone
from fidjax.checks.leads.claims import CELL_BYTES, cells_of
from fidjax.encoding.subgroups import Rule
from fidjax.inference.sums import Sums
from fidjax.searches.contrasts import LEAST_Z, Aim, CellScores, search_contrasts
from fidjax.searches.noise import RowNoise
from fidjax.searches.problems import Space
from fidjax.searches.stability import Question, stabilities

_AIM = Aim(least_z=4.0)
"""Half of the rows test, so a group that is less clear than this would seldom be confirmed."""


@dataclass(frozen=True, eq=False)
class Claim:
    """That a gauge rose, or fell, in a group or for everyone. Its figures are of the training rows."""

    gauge: Gauge
    rule: Rule
    sign: int
    z: float
    magnitude: float
    beside: tuple[Rule, ...] = ()
    """The search's other winners for its gauge."""

    @property
    def subject(self) -> tuple[bool, object]:
        """A column; or else the check, which for a model's use is apart from the column's values."""
        feature = self.gauge.feature
        return self.gauge.check == "use", self.gauge.check if feature is None else feature


@dataclass(frozen=True)
class Search:
    stack: Stack
    least_size: float
    least_magnitude: float

    @cached_property
    def _cells(self) -> tuple[Space, Int[np.ndarray, "rows"]]:
        return cells_of(self.stack.readings)

    @cached_property
    def _noise(self) -> RowNoise:
        """Unless they are paired, two rows with one key but from two tables have noise of their own."""
        rows, stack = self.stack.readings.rows, self.stack
        keys = 2 * rows.keys.astype(np.uint64) + (stack.is_after & (not stack.is_paired))
        return RowNoise.of(replace(rows, groups=keys[:, None]), 1.0)

    def _column(self, gauge: Gauge) -> CellScores:
        scores, weights, index = gauge.searched(self.stack), self.stack.readings.weights, self._cells[1]
        residuals = weights * (scores.score - np.nan_to_num(Sums.of(scores, weights).ratio) * scores.information)
        deviation = self._noise.in_sample(residuals)
        is_constant = deviation <= 1e-7 * np.linalg.norm(weights * scores.score)
        totals, information = np.bincount(index, residuals), np.bincount(index, weights * scores.information)
        return CellScores(totals, information, 0 if is_constant else deviation)

    def claim(self, gauge: Gauge, rule: Rule, beside: tuple[Rule, ...] = ()) -> Claim | None:
        """None unless the change is clear, and could be large enough."""
        shift = self.stack.shift(gauge, rule)
        z, magnitude = shift.change.z, shift.magnitude(gauge.deviation)
        if not (abs(z) >= LEAST_Z and magnitude >= self.least_magnitude):
            return None
        return Claim(gauge, rule, int(np.sign(z)), abs(z), magnitude, beside)

    def _in_groups(self, gauges: list[Gauge]) -> Iterator[Claim]:
        # A group that rose and its complement score alike, so each sign is sought by itself.
        columns = dict(zip(gauges, map(self._column, gauges), strict=True))
        asked = [(gauge, sign) for gauge in gauges for sign in gauge.signs]
        signed = [
            columns[gauge]._replace(aim=_AIM._replace(signs=(sign,), is_wide=gauge.is_wide)) for gauge, sign in asked
        ]
        for winner in search_contrasts(self._cells[0], signed, self.least_size):
            claim = self.claim(asked[winner.column][0], winner.rule, winner.beside)
            if claim and claim.sign == winner.sign:
                yield claim

    @np.errstate(divide="ignore", invalid="ignore")
    def claims(self, gauges: list[Gauge]) -> list[Claim]:
        found = [claim for gauge in gauges if (claim := self.claim(gauge, EVERYONE))]
        for span in runtime.spans(len(gauges), 2 * CELL_BYTES * len(self._cells[0].mass)):
            found += self._in_groups(gauges[span])
        return found

    def _question(self, claim: Claim) -> Question:
        score, information = (self.stack.readings.weights * own for own in claim.gauge.searched(self.stack))
        column, sizes = self._column(claim.gauge), (self.least_size, _AIM._replace(is_wide=claim.gauge.is_wide).largest)
        return Question(
            column, score, information, claim.rule, claim.beside, claim.sign, sizes, _AIM.complexity_penalty
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def stability(self, claims: list[Claim], seed: int) -> Float[np.ndarray, "claims"]:
        """NaN for a change that is everyone's."""
        shares, in_groups = (
            np.full(len(claims), np.nan),
            [at for at, one in enumerate(claims) if not is_everyone(one.rule)],
        )
        if in_groups:
            questions = (self._question(claims[at]) for at in in_groups)
            shares[in_groups] = stabilities(*self._cells, self._noise, questions, seed)
        return shares
