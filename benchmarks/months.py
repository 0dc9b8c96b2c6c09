"""Pairs of months for a gate: healthy ones that differ as real ones do, and broken ones of many kinds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.faults import Table

TARGET, MINORITY = "outcome", "minority"
Rng = np.random.Generator


class Months(NamedTuple):
    before: pd.DataFrame
    after: pd.DataFrame
    sensitive: list[str]

    def both(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Months":
        return self._replace(before=change(self.before), after=change(self.after))

    def later(self, **columns: object) -> "Months":
        return self._replace(after=self.after.assign(**columns))

    def some(self, share: float, rng: Rng) -> np.ndarray:
        return rng.random(len(self.after)) < share


def _as_exported(one: Table, number: int, rng: Rng) -> pd.DataFrame:
    """With what an export brings beside its measurements."""
    rows, start = len(one.X), pd.Timestamp(2024, number + 1, 1)
    return one.X.assign(
        tongue=rng.choice(["first", "second", MINORITY], rows, p=[0.7, 0.285, 0.015]),
        amount=rng.lognormal(10, 0.6, rows).round(),
        rate=rng.choice([0.1, 0.2, 0.35], rows),
        postcode=np.char.add("P", rng.integers(0, 900, rows).astype(str)),
        channel=rng.choice(["phone", "web"], rows),
        coupon=np.nan,
        signed=start + pd.to_timedelta(rng.integers(0, 28, rows), "D"),
        stamp=f"{start:%Y-%m}",
        clock=start.timestamp() + np.sort(rng.uniform(0, 28 * 86400, rows)),
        line=number * rows + np.arange(rows),
        ticket=[f"T{value:x}" for value in rng.integers(2**40, 2**41, rows)],
        **{TARGET: one.y},
    )


def months_of(before: Table, after: Table, rng: Rng) -> Months:
    return Months(_as_exported(before, 0, rng), _as_exported(after, 1, rng), [*before.sensitive, "tongue"])


def _with_classes(months: Months, shares: tuple[float, float], rng: Rng) -> Months:
    """A third class takes these shares of the rows that had 0, in the two months."""
    before, after = (
        own.assign(**{TARGET: np.select([own[TARGET] == 1, rng.random(len(own)) < share], ["yes", "odd"], "no")})
        for own, share in zip(months[:2], shares, strict=True)
    )
    return Months(before, after, months.sensitive)


def _wider_target(months: Months, rng: Rng) -> Months:
    months = months.both(lambda own: own.assign(**{TARGET: own[TARGET] + rng.normal(size=len(own))}))
    target = months.after[TARGET]
    return months.later(**{TARGET: target.mean() + 1.8 * (target - target.mean())})


def _repeated_people(months: Months, rng: Rng) -> Months:
    def repeated(own: pd.DataFrame) -> pd.DataFrame:
        visits = own.iloc[rng.integers(0, len(own) // 3, len(own))].reset_index(drop=True)
        return visits.assign(**own[["amount", "signed", "clock", "line"]])

    return months.both(repeated)


def _new_class(months: Months, rng: Rng) -> Months:
    months = _with_classes(months, (0, 0), rng)
    return months.later(**{TARGET: months.after[TARGET].mask(months.after.index < 3, "pending")})


Variant = Callable[[Months, Rng], Months]
HEALTHY: dict[str, Variant] = {
    "as it is": lambda m, rng: m,
    "a third of the rows": lambda m, rng: m._replace(after=m.after[m.some(1 / 3, rng)]),
    "another order": lambda m, rng: m._replace(after=m.after.sort_values(m.sensitive).iloc[:, ::-1]),
    "other dtypes": lambda m, rng: m.later(
        rate=m.after["rate"].astype("float32"), amount=m.after["amount"].astype("int64"), line=1.0 * m.after["line"]
    ),
    "two cells in an empty column": lambda m, rng: m.later(coupon=np.where(m.after.index < 2, "SPRING", None)),
    "one identifier twice": lambda m, rng: m.later(ticket=m.after["ticket"].mask(m.after.index < 2, "T1")),
    "people repeat": _repeated_people,
    "three rows of a new class": _new_class,
}
BROKEN: dict[str, Variant] = {
    "the mix of classes": lambda m, rng: _with_classes(m, (0.2, 0.6), rng),
    "a rare class triples": lambda m, rng: _with_classes(m, (0.02, 0.06), rng),
    "the target's spread": _wider_target,
    "a leak": lambda m, rng: m.later(channel=np.where(m.after[TARGET] == 1, "phone", "web")),
    "no target": lambda m, rng: m._replace(after=m.after.drop(columns=TARGET)),
    "blank dates": lambda m, rng: m.later(signed=m.after["signed"].mask(m.some(rng.uniform(0.2, 1), rng))),
    "dates of 1970": lambda m, rng: m.later(signed=pd.Timestamp(0)),
    "a minority vanishes": lambda m, rng: m._replace(after=m.after[m.after["tongue"] != MINORITY]),
    "a minority is renamed": lambda m, rng: m.later(tongue=m.after["tongue"].replace(MINORITY, "other")),
    "a few huge values": lambda m, rng: m.later(amount=m.after["amount"].mask(m.some(0.015, rng), 999_999_999)),
    "the same file": lambda m, rng: m._replace(after=m.before.sample(frac=1, random_state=rng)),
    "every row twice": lambda m, rng: m._replace(after=pd.concat([m.after] * 2)),
    "too few rows": lambda m, rng: m._replace(after=m.after[: rng.integers(80, 300)]),
}
