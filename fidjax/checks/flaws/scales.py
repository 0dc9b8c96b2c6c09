"""A number that is on another scale in some batch: in another unit, or cut off sooner."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Float

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole, Mask
from fidjax.checks.flaws.flaw import Flaw, FlawCounts
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.places import Place, best_place
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.columns import ROW
from fidjax.encoding.subgroups import Interval
from fidjax.numerals import figure, rough_percent

_CONVERSIONS = np.array([1.609, 2.205, 2.54, 3.281, 3.785, 4.184, 4.345, 7])
"""Miles, pounds, inches, feet, gallons, calories, months in weeks, and weeks. From `_LARGE` on, any may be one."""
_LARGE, _LEAST_FACTOR = 8, 1.5
_SCREEN, _DIFFERS, _FOLLOWS = 0.15, 0.15, 0.5
"""Shares of a column's variation that a place explains."""
_FEWEST_VALUES, _EDGE_ROWS = 10, 25


def _batches(table: BinnedTable, told: list[Column]) -> list[Column]:
    """The row's number comes last, so that a column which says the same is named in its place."""
    batches = [one for one in table.paired if one.is_batch and one.role is not ColumnRole.TARGET and one not in told]
    return sorted(batches, key=lambda column: column.is_unique)


def _others_that_differ(table: BinnedTable, column: Column, place: Place) -> int:
    """A batch in another unit is otherwise like the rest. Another species, or another kind of product, is not."""
    (totals,), size = table.totals([rows := place.rows]), rows.sum()
    explained = table.share_explained(totals - table.sizes * size / len(table), size * (1 - size / len(table)))
    is_other = table.where(lambda one: one not in (column, place.column) and not one.is_time)
    return int(np.count_nonzero((explained >= _DIFFERS) & (explained < 0.95) & is_other))


def _is_sudden(logarithms: Float[np.ndarray, "rows"], place: Place, shift: float) -> bool:
    """Whether most of the shift sets in within a few rows, at each end of a stretch of time."""
    order = np.argsort(place.column.index, kind="stable")
    order = order[~np.isnan(logarithms[order]) & ~place.column.is_blank[order]]
    inside, values = place.rows[order], logarithms[order]
    for edge in np.flatnonzero(np.diff(inside)) + 1:
        before, after = values[max(edge - _EDGE_ROWS, 0) : edge], values[edge : edge + _EDGE_ROWS]
        if (np.median(after) - np.median(before)) * (1 if inside[edge] else -1) / shift < 0.7:
            return False
    return inside.sum() >= 2 * _EDGE_ROWS


def _shift(logarithms: Float[np.ndarray, "rows"], place: Place) -> float | None:
    """The logarithm of the factor, if the two sides look like one distribution in two units."""
    known = ~np.isnan(logarithms)
    inside, outside = (
        np.quantile(logarithms[known & side], [0, 0.16, 0.5, 0.84, 1]) for side in (place.rows, ~place.rows)
    )
    spreads, shift = np.array([side[3] - side[1] for side in (inside, outside)]) / 2, inside[2] - outside[2]
    seam = max(inside[0] - outside[4], outside[0] - inside[4])
    if 0 <= seam < spreads.min() / 4 or spreads.max() > (2 if place.column.is_time else 1.4) * spreads.min():
        return None  # bands that were cut from the number itself, or two other shapes
    factor = np.exp(abs(shift))
    is_apart = abs(shift) >= (2 if factor >= _LARGE else LIMITS.unit_apart) * spreads.max()
    is_known = factor >= _LARGE or np.abs(factor / _CONVERSIONS - 1).min() < 0.03
    if place.column.is_time:
        is_known = factor >= _LEAST_FACTOR and _is_sudden(logarithms, place, shift)
    return float(shift) if is_apart and is_known else None


def _unit_flaw(table: BinnedTable, column: Column, place: Place, logarithms: np.ndarray, shift: float) -> Flaw:
    where, ratio = place.rule, figure(np.exp(abs(shift)), digits=2)
    typical = np.exp(np.nanmedian(logarithms[~place.rows]) + np.array([shift, 0]))
    middle = float(figure(np.sqrt(typical.prod()), digits=2).replace(",", ""))
    inside, outside = (figure(float(f"{value:.2g}")) for value in typical)
    mark = Interval(column.name, middle, None) if shift > 0 else Interval(column.name, 0, middle)

    def tell(counts: FlawCounts) -> str:
        return (
            f"In the {counts.rows:,} rows with {where}, {column.name} is about "
            f"{f'{ratio} times' if shift > 0 else f'1/{ratio} of'} what it is elsewhere: typically "
            f"{inside}, against {outside}. It may be in another unit."
        )

    picture = partial(
        pictures.means, table, place.column, column.by_row(column.values), f"mean {column.name}", place.chosen
    )
    advice = "If so, convert it. A model takes the other unit for a real difference."
    return Flaw("unit", [column], 0.8, tell, advice, picture, mark, where)


def _unit_flaw_of(table: BinnedTable, column: Column, counts: np.ndarray, batches: list[Column]) -> Flaw | None:
    is_counted = (counts > 0) & (column.values > 0)
    logs = np.log(np.where(is_counted, column.values, 1))
    is_positive = column.bin_means(1.0 * is_counted)
    logs -= np.average(logs, weights=counts * is_counted)
    means, squares, suspects = column.bin_means(logs * is_counted), counts @ (logs * is_counted) ** 2, []
    for batch in batches:
        crossed = table.crossed(batch, column)[:-1]
        totals, rows = crossed @ means, np.maximum(crossed @ is_positive, 1)
        if (explained := (totals**2 / rows).sum() / squares) >= _SCREEN + len(rows) / counts.sum():
            suspects.append(
                (-explained * (0.8 if batch.is_unique else 1), table.place[batch], np.sign((totals**3 / rows**2).sum()))
            )
    for _, at, sign in sorted(suspects)[:3]:
        logarithms = column.by_row(np.where(is_counted, np.log(np.where(is_counted, column.values, 1)), np.nan))
        known, ordered = ~np.isnan(logarithms), np.sort(sign * logarithms[~np.isnan(logarithms)])
        marks: list[Mask] = [sign * logarithms > ordered[int(share * len(ordered))] for share in (0.5, 0.75, 0.95)]
        places = (best_place(table, table.columns[at], mark, known) for mark in marks)
        place = max(filter(None, places), key=lambda place: place.explained, default=None)
        if place and (shift := _shift(logarithms, place)) and _others_that_differ(table, column, place) <= 1:
            return _unit_flaw(table, column, place, logarithms, shift)
    return None


def unit_flaws(table: BinnedTable, plain: dict[Column, np.ndarray], told: list[Column]) -> Iterator[Flaw]:
    """`plain` has each column's counts without its piles, and `told` are the columns of a leak."""
    batches = _batches(table, told)
    for column, counts in plain.items():
        positive = counts[column.values > 0]
        is_scale = (
            np.count_nonzero(positive) >= _FEWEST_VALUES and counts[column.values < 0].sum() <= 0.02 * positive.sum()
        )
        if column.is_amount and is_scale and (flaw := _unit_flaw_of(table, column, counts, batches)):
            yield flaw


def _cut_off_flaw(table: BinnedTable, column: Column, at: int, place: Place) -> Flaw:
    where, value, beyond = place.rule, column.text(at), column.index > at
    share = (beyond & ~column.is_blank & ~place.rows).sum() / (~column.is_blank & ~place.rows).sum()

    def tell(counts: FlawCounts) -> str:
        return (
            f"{column.name} stops at {value} in the {counts.rows:,} rows with {where}: "
            f"{rough_percent(counts.share)} are at that value and none above it, where {rough_percent(share)} are "
            "above it elsewhere."
        )

    advice = "Look for a limit or a coarser scale in the form that these rows come from."
    drawn = column.by_row(1.0 * (np.arange(len(column.values)) > at))
    picture = partial(pictures.means, table, place.column, drawn, f"share with {column.name} > {value}", place.chosen)
    return Flaw("capped", [column], 0.5, tell, advice, picture, column.among([at]), where)


def _stops(crossed: Float[np.ndarray, "places bins"]) -> tuple[Float[np.ndarray, "places"], np.ndarray]:
    """For each place, the evidence that its highest bin is a cap; and that bin. A cap keeps the rows that reach it."""
    top = crossed.shape[1] - 1 - (crossed[:, ::-1] > 0).argmax(1)
    stopped, rows, totals = crossed[np.arange(len(top)), top], np.maximum(crossed.sum(1), 1), crossed.sum(0)
    reaching = totals[::-1].cumsum()[::-1][top] - stopped
    share, share_elsewhere = stopped / rows, reaching / np.maximum(totals.sum() - rows, 1)
    stopping = (totals[top] - stopped + 1) / (reaching + 1)
    is_cap = (share <= 0.7) & (share >= share_elsewhere / 2) & (stopping <= 0.5) & (rows <= 0.9 * totals.sum())
    return -stopped * np.log(stopping) * is_cap, top


def _is_cap(column: Column, at: int, place: Place) -> bool:
    """Whether the place's values are much like the others', once those are capped too."""
    inside, outside = (
        np.append(by_bin[:at], by_bin[at:].sum()) / by_bin.sum()
        for by_bin in map(column.totals, (place.rows, ~place.rows))
    )
    apart = np.abs(np.cumsum(inside - outside)).max()
    is_spread = (
        np.bincount(column.bin_of[: at + 1], outside)[np.bincount(column.bin_of[: at + 1], inside) == 0].sum() <= 0.1
    )
    return bool(
        place.is_abrupt and is_spread and apart <= 0.35 and max(outside[-1] / 2, 0.02) <= inside[-1] <= 2 * outside[-1]
    )


def cut_off_flaws(table: BinnedTable, plain: dict[Column, np.ndarray], told: list[Column]) -> Iterator[Flaw]:
    batches = [
        batch
        for batch in _batches(table, told)
        if len(batch.values) > (1 if batch.is_time or batch.role is ColumnRole.ATTRIBUTE else 2)
    ]
    for column in (one for one in plain if one.is_amount and one not in told):
        suspects = []
        for batch in (one for one in batches if table.explained[one][table.place[column]] < _FOLLOWS):
            evidence, top = _stops(table.crossed(batch, column)[:-1, :-1])
            suspects.append(
                (evidence.max() * (0.8 if batch.name == ROW else 1), table.place[batch], top[evidence.argmax()])
            )
        strongest, at, top_bin = max(suspects, default=(0, 0, 0))
        if strongest < LIMITS.evidence:
            continue
        batch, places = table.columns[at], np.flatnonzero(column.bin_of[:-1] == top_bin)
        value = int(places[column.counts[places].argmax()])
        if not plain[column][value]:
            continue
        place = best_place(
            table, batch, column.index == value, (column.index >= value) & ~column.is_blank, is_pure=True
        )
        if place and place.rate == 1 and place.evidence >= 2 * LIMITS.evidence and _is_cap(column, value, place):
            yield _cut_off_flaw(table, column, value, place)
