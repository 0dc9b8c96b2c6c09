"""Which kind of fault best explains a group's histogram, given everyone else's?

Each kind moves some share of the rows: to one value, to a cap, by a factor. Its rival is an ordinary difference, which
tilts the whole distribution up or down. A kind counts if it explains most of the divergence that the best tilt leaves.

The tilt multiplies everyone else's histogram by exp(a·s), where s is a value's normal score and |a| ≤ 1.5. The kind
with the least KL divergence names the fault, if the best tilt leaves at least 0.04 and the kind explains 80% of that.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtri, xlogy

from fidjax.checks.leads.bins import OTHER, ColumnBins

DEFAULT, CAP, FLOOR, UNIT, SHIFTED, SCATTERED, OWN_CODES = (
    "default",
    "cap",
    "floor",
    "unit",
    "shifted",
    "scattered",
    "unusual",
)

_TILTS = np.linspace(-1.5, 1.5, 25)
"""In standard deviations. An ordinary difference is seldom larger."""
_SHARES = np.array([1, 0.97, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.12, 0.06, 0.03])
_NOISE = ndtri((np.arange(9) + 0.5) / 9)
_SPANS = 12
_LEAST_DIVERGENCE = 0.04
"""In nats a row. So much is left when a tilt meets a pile of a fifth of the rows."""

Shares = Float[np.ndarray, "bins"]


class Diagnosis(NamedTuple):
    kind: str
    place: int
    """The bin of the pile, for the kinds that have one."""
    share: float
    """Of the group's rows, those that were moved."""
    explained: float
    """Of the divergence that an ordinary difference leaves."""
    unexplained: float = 0.0
    """The rest of that divergence, in nats a row."""


def _divergence(observed: Shares, models: Float[np.ndarray, "*models spans"], rows: float) -> np.ndarray:
    """Kullback and Leibler's, less what chance gives. No model rules a span out altogether."""
    smooth = (models + 0.003 / len(observed)) / 1.003
    chance = (np.count_nonzero(observed) - 1) / (2 * rows)
    return np.maximum((xlogy(observed, observed) - observed * np.log(smooth)).sum(-1) - chance, 0)


def _quantiles(values: Shares, shares: Shares, *at: float) -> np.ndarray:
    return values[np.searchsorted(shares.cumsum(), at).clip(max=len(values) - 1)]


def _moves(bins: ColumnBins, inside: Shares, outside: Shares, pile: int | None) -> list[tuple[str, np.ndarray, bool]]:
    """Each kind; where it takes the bins' values, in one or several equal parts; and whether a tilt may go with it."""
    x, moves = bins.values, list[tuple[str, np.ndarray, bool]]()
    if pile is not None:
        moves += [(DEFAULT, np.full_like(x, x[pile]), True), (CAP, np.minimum(x, x[pile]), True)]
        moves += [(FLOOR, np.maximum(x, x[pile]), True)]
    if bins.is_date:
        return moves
    in_group, usual = (_quantiles(x, side, 0.16, 0.3, 0.5, 0.7, 0.84) for side in (inside, outside))
    factors = np.unique([ratio for ratio in in_group[1:][usual[1:] != 0] / usual[1:][usual[1:] != 0] if ratio])
    moves += [(UNIT if factor > 0 else SHIFTED, factor * x, False) for factor in factors if not 2 / 3 < factor < 1.5]
    moves += [(SHIFTED, x + in_group[2] - usual[2], False)]
    low, high = x[np.flatnonzero(inside)[[0, -1]]]
    spread = np.sqrt(max(np.ptp(in_group) ** 2 - np.ptp(usual) ** 2, 0)) / 2
    sizes = spread * np.array([0.8, 1.1, 1.6]) if spread > 0.3 * np.ptp(usual) else []
    return moves + [(SCATTERED, (x + size * _NOISE[:, None]).clip(low, high), False) for size in sizes]


def _of_numbers(bins: ColumnBins, inside: Shares, outside: Shares, pile: int | None, rows: float) -> Diagnosis | None:
    span: Int[np.ndarray, "bins"] = bins.spans(inside + outside, _SPANS, pile)
    count, occupied = span[-1] + 1, np.flatnonzero(inside + outside)
    middles = (bins.values[occupied][1:] + bins.values[occupied][:-1]) / 2
    tilted = outside * np.exp(_TILTS[:, None] * ndtri((outside.cumsum() - outside / 2).clip(0.003, 0.997)))
    tilted /= tilted.sum(1, keepdims=True)

    def by_span(values: np.ndarray) -> Float[np.ndarray, "bins spans"]:
        """A moved value lands in the nearest bin that has rows."""
        return np.eye(count)[span[occupied[np.searchsorted(middles, np.atleast_2d(values))]]].mean(0)

    observed, ordinary = np.bincount(span, inside), tilted @ np.eye(count)[span]
    if (left := _divergence(observed, ordinary, rows).min()) < max(_LEAST_DIVERGENCE, 10 / rows):
        return None
    found = []
    for kind, values, may_tilt in _moves(bins, inside, outside, pile):
        tilts = slice(None) if may_tilt else [len(_TILTS) // 2]
        shares = _SHARES[:, None, None] if kind == DEFAULT else _SHARES[:5, None, None]
        fits = _divergence(observed, shares * (tilted[tilts] @ by_span(values)) + (1 - shares) * ordinary[tilts], rows)
        found.append(Diagnosis(kind, pile or 0, _SHARES[fits.min(1).argmin()], 1 - fits.min() / left, fits.min()))
    return max(found, key=lambda one: round(one.explained, 2), default=None)


def _of_levels(inside: Shares, outside: Shares, pile: int | None) -> Diagnosis | None:
    """Groups differ in their levels in any way at all. So only a group that has one level, or all its own, is odd."""
    if pile is not None and (moved := (inside[pile] - outside[pile]) / (1 - outside[pile])) >= 0.7:
        return Diagnosis(DEFAULT, pile, moved, 1.0) if outside[pile] <= 0.85 else None
    rare_elsewhere = inside[outside <= 0.02 * inside].sum()
    # Another coding keeps the shape of the histogram.
    misfit = np.abs(np.sort(inside) - np.sort(outside)).sum() / 2
    return Diagnosis(OWN_CODES, 0, rare_elsewhere, 1 - misfit) if rare_elsewhere >= 0.7 else None


def diagnose(bins: ColumnBins, mass: Float[np.ndarray, "2 places"], rows: float) -> Diagnosis | None:
    """`mass` is the group's, and then the other side's. `rows` are the effective ones of the smaller side."""
    known = mass[:, : len(bins) if bins.is_number else OTHER + 1]
    if not known.sum(1).all():
        return None
    inside, outside = known / known.sum(1, keepdims=True)
    gains = (inside - outside)[: len(bins)] * bins.is_single
    pile = int(gains.argmax()) if gains.max(initial=0) > 0 else None
    if bins.is_number and bins.distinct > 2:
        return _of_numbers(bins, inside, outside, pile, rows)
    return _of_levels(inside, outside, pile)
