"""Which features are a sensitive attribute: itself, a copy, a one-hot column or a finer scale of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.encoding.one_hot import one_hot_blocks
from fidjax.encoding.profiles import Profiles
from fidjax.tables.frames import factorise, numbers
from fidjax.tables.schema import Schema
from fidjax.types import Name

_FIRST_LOOK = 500
"""Rows that settle most pairs."""
_CHANCE_CLASHES = 10
_SEAM = 0.1
"""The widest gap between two bands of one scale, as a share of its range."""


class _Coded(NamedTuple):
    codes: Int[np.ndarray, "rows"]
    """From 0, in the order of the values."""
    values: Float[np.ndarray, "rows"] | None
    """Of a number."""

    @classmethod
    def of(cls, values: np.ndarray, is_number: bool) -> "_Coded":
        return cls(pd.factorize(values, sort=True, use_na_sentinel=False)[0], values if is_number else None)

    @property
    def distinct(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def is_flag(self) -> bool:
        return self.distinct == 2 and (self.values is None or (self.values == self.codes).all())


def _never_clash(cause: np.ndarray, effect: np.ndarray) -> bool:
    """Whether rows with the same `cause` always have the same `effect`."""
    seen = np.zeros(cause.max() + 1, effect.dtype)
    seen[cause] = effect
    return bool((seen[cause] == effect).all())


def _determines(cause: _Coded, effect: _Coded) -> bool:
    return all(_never_clash(cause.codes[:rows], effect.codes[:rows]) for rows in (_FIRST_LOOK, None))


def _is_recoding(attribute: _Coded, feature: _Coded) -> bool:
    if feature.distinct < 2 or not _determines(attribute, feature):
        return False
    # An attribute whose values never repeat determines every column, so the agreement must be no accident.
    shares = np.bincount(feature.codes) / len(feature.codes)
    chance_clashes = (len(feature.codes) - attribute.distinct) * (1 - shares @ shares)
    steps = np.diff(feature.codes[np.argsort(attribute.codes)])
    is_monotonic = attribute.values is not None and ((steps >= 0).all() or (steps <= 0).all())
    return bool(chance_clashes >= _CHANCE_CLASHES or is_monotonic)


def _is_cut_into_bands(attribute: _Coded, feature: _Coded) -> bool:
    """As age is into age groups. A column that is blank, filled or in another unit for a group parts the groups too,
    but not as one seamless scale."""
    if feature.values is None or attribute.distinct < 2 or not _determines(feature, attribute):
        return False
    if not np.isfinite(feature.values).all():
        return False
    bands = pd.Series(feature.values).groupby(attribute.codes).agg(["min", "max"]).sort_values("min")
    seams = bands["min"].to_numpy()[1:] - bands["max"].to_numpy()[:-1]
    is_seamless = ((seams > 0) & (seams <= _SEAM * np.ptp(feature.values))).all()
    widths = bands["max"] - bands["min"]
    return bool(is_seamless and widths.min() > 0 and seams.max() <= widths.min())


def _siblings(attributes: dict[str, _Coded], features: dict[Name, _Coded]) -> dict[Name, str]:
    """The features that are in one one-hot block with an attribute, and that attribute."""
    flags = {name: column for name, column in (*features.items(), *attributes.items()) if column.is_flag}
    if not flags.keys() & attributes.keys():
        return {}
    matrix, names, siblings = (
        np.array([flag.codes for flag in flags.values()], np.float32),
        list(flags),
        dict[Name, str](),
    )
    for block in one_hot_blocks(matrix @ matrix.T, matrix.shape[1]):
        if owners := [str(names[at]) for at in block if names[at] in attributes]:
            siblings |= {names[at]: owners[0] for at in block}
    return siblings


def attribute_columns(features: pd.DataFrame, schema: Schema, profiles: Profiles) -> dict[str, list[Name]]:
    """For each attribute, the features that are that attribute. A feature belongs to one at most."""
    attributes = {name: _Coded.of(values, name not in profiles.levels) for name, values in profiles.columns.items()}
    coded = {
        name: _Coded.of(
            numbers(column, str(name)) if schema.is_number(name) else factorise(column)[0], schema.is_number(name)
        )
        for name, column in features.items()
    }
    owned: dict[str, list[Name]] = {name: [] for name in attributes}
    siblings = _siblings(attributes, coded)
    for name, feature in coded.items():
        copied = (
            owner
            for owner, attribute in attributes.items()
            if _is_recoding(attribute, feature) or _is_cut_into_bands(attribute, feature)
        )
        if owner := name if isinstance(name, str) and name in attributes else next(copied, siblings.get(name)):
            owned[owner].append(name)
    return owned
