"""Sums per sensitive profile, which merge across parts, devices and machines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from fidjax import runtime
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.errors import InputError
from fidjax.notices import note
from fidjax.tables.parts import Parts, Rows

MIN_TRAINING_ROWS = 20

Sums = dict[str, np.ndarray]
Summer = Callable[[Rows, Int[np.ndarray, "rows"], int], tuple[Sums, Sums]]
"""(rows, their cells, the number of cells) → sums by cell over the training rows, and the held-out ones."""


@dataclass(frozen=True)
class Tally:
    profiles: Profiles
    sums: Sums
    """Arrays with a first axis of cells. 'counts' holds the rows, Σw and Σw²."""

    @property
    def rows(self) -> int:
        return round(self.sums["counts"][:, 0].sum())

    @property
    def mass(self) -> np.ndarray:
        return self.sums["counts"][:, 1]

    def __add__(self, other: "Tally") -> "Tally":
        profiles, index = (self.profiles + other.profiles).distinct()
        sums = {}
        for name, own in self.sums.items():
            sums[name] = np.zeros((len(profiles), *own.shape[1:]))
            sums[name][index[: len(own)]] = own
            sums[name][index[len(own) :]] += other.sums[name]
        return Tally(profiles, sums)


def tally(rows: Rows, kinds: Kinds, summer: Summer) -> tuple[Tally, Tally]:
    """The training and the held-out tally of one part. A row of weight 0 counts in neither."""
    profiles, index = Profiles.of(rows.sensitive, kinds).distinct()
    sides = []
    for held, sums in zip((False, True), summer(rows, index, len(profiles)), strict=True):
        weights = rows.weights * (rows.held == held)
        counts = np.stack([np.bincount(index, w, len(profiles)) for w in (weights > 0, weights, weights**2)], 1)
        present = np.flatnonzero(counts[:, 0])
        sides.append(Tally(profiles.take(present), {k: v[present] for k, v in {**sums, "counts": counts}.items()}))
    return sides[0], sides[1]


@dataclass(frozen=True)
class Tallied:
    train: Tally
    held: Tally | None
    """None where the profiles do not fit in memory. `train` is then of a sample."""
    sides: dict[int, tuple[int, int]]
    """By each part's first row: its training and its held-out rows that have weight."""

    def rows(self, held: bool) -> int:
        return int(sum(counts[held] for counts in self.sides.values()))


def tally_parts(parts: Parts, kinds: Kinds, summer: Summer, cell_bytes: int) -> Tallied:
    most = max(runtime.current().budget // cell_bytes, 1000)
    Partial = tuple[tuple[Tally, Tally] | None, dict[int, tuple[int, int]]]

    def fitting(both: tuple[Tally, Tally]) -> tuple[Tally, Tally] | None:
        return both if len(both[0].profiles) <= most else None

    def one(rows: Rows) -> Partial:
        train, held = (~rows.held & (rows.weights > 0)), (rows.held & (rows.weights > 0))
        # One part's sums can be too large already, so they are not even begun.
        crowded = len(rows) > most and len(Profiles.of(rows.sensitive[train], kinds).distinct()[0]) > most
        return None if crowded else tally(rows, kinds, summer), {
            int(first): (train.sum(), held.sum()) for first in rows.positions[:1]
        }

    def merge(a: Partial, b: Partial) -> Partial:
        return fitting((a[0][0] + b[0][0], a[0][1] + b[0][1])) if a[0] and b[0] else None, a[1] | b[1]

    both, sides = parts.reduce(one, merge, "Summing rows")
    if both is None:
        drawn = parts.split.drawn(most / parts.count)
        train = parts.reduce(lambda rows: tally(drawn(rows), kinds, summer)[0], Tally.__add__, "Summing a sample")
        note(
            f"More distinct sensitive profiles than fit in memory: subgroups were chosen on a sample of "
            f"{train.rows:,} training rows, and measured on all held-out rows. A larger memory budget uses more."
        )
    tallied = Tallied(both[0], both[1], sides) if both else Tallied(train, None, sides)
    if tallied.rows(False) < MIN_TRAINING_ROWS:
        raise InputError(
            f"Too few rows: {tallied.rows(False)} for training, where a search needs {MIN_TRAINING_ROWS}. "
            "Give more rows, or hold out fewer."
        )
    return tallied
