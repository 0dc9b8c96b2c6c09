"""Which features are a sensitive attribute: by name, or as a copy, a one-hot column or a finer scale of it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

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


def _never_clash(cause: np.ndarray, effect: np.ndarray) -> bool:
    """Whether rows with the same `cause` always have the same `effect`."""
    seen = np.zeros(cause.max() + 1, effect.dtype)
    seen[cause] = effect
    return bool((seen[cause] == effect).all())


def _determines(cause: _Coded, effect: _Coded) -> bool:
    return all(_never_clash(cause.codes[:rows], effect.codes[:rows]) for rows in (_FIRST_LOOK, None))


def _is_recoding(attribute: _Coded, feature: _Coded, is_named_after: bool) -> bool:
    if feature.distinct < 2 or not _determines(attribute, feature):
        return False
    # An attribute whose values never repeat determines every column, so the agreement must be no accident.
    shares = np.bincount(feature.codes) / len(feature.codes)
    chance_clashes = (len(feature.codes) - attribute.distinct) * (1 - shares @ shares)
    steps = np.diff(feature.codes[np.argsort(attribute.codes)])
    is_monotonic = attribute.values is not None and ((steps >= 0).all() or (steps <= 0).all())
    return bool(is_named_after or chance_clashes >= _CHANCE_CLASHES or is_monotonic)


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


def _is_sibling(attribute: _Coded, feature: _Coded, names: tuple[str, str]) -> bool:
    """Whether both are one-hot columns of one category, as `marital_married` and `marital_single` are."""
    (stem, _, level), (other_stem, _, other_level) = (name.partition("_") for name in names)
    if not (level and other_level and stem == other_stem and attribute.distinct == feature.distinct == 2):
        return False
    # They are never both 1, where chance alone would often make them so.
    chance_overlap = attribute.codes.mean() * feature.codes.sum()
    return bool(chance_overlap >= _CHANCE_CLASHES and not (attribute.codes & feature.codes).any())


def attribute_columns(features: pd.DataFrame, schema: Schema, profiles: Profiles) -> dict[str, list[Name]]:
    """For each attribute, the features that are that attribute. A feature belongs to one at most."""
    attributes = {name: _Coded.of(values, name not in profiles.levels) for name, values in profiles.columns.items()}
    owned: dict[str, list[Name]] = {name: [] for name in attributes}
    for name, column in features.items():
        if str(name) in attributes and isinstance(name, str):
            owned[name].append(name)
            continue
        is_number = schema.is_number(name)
        feature = _Coded.of(numbers(column, str(name)) if is_number else factorise(column)[0], is_number)
        for owner, attribute in attributes.items():
            is_named_after = str(name).startswith(f"{owner}_")
            is_copy = _is_recoding(attribute, feature, is_named_after) or _is_cut_into_bands(attribute, feature)
            if is_copy or _is_sibling(attribute, feature, (owner, str(name))):
                owned[owner].append(name)
                break
    return owned
