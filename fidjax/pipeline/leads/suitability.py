"""Does the table suit the model, and which attributes does the model use? It reads the fitting sample only."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fidjax.encoding.copies import attribute_columns
from fidjax.encoding.profiles import Profiles
from fidjax.errors import listed
from fidjax.inference.disclosure import FEWEST_PEOPLE, shared_people
from fidjax.models.fitting import needs_fitting
from fidjax.models.levels import known_levels
from fidjax.models.model import Model
from fidjax.notices import note
from fidjax.numerals import rough_percent
from fidjax.pipeline.prepare import Prepared
from fidjax.tables.frames import factorise, level_counts
from fidjax.tables.rows import Rows
from fidjax.types import Name

_COMPARED_ROWS = 20_000
_SHUFFLED_ROWS = 2000


@dataclass(frozen=True)
class Suitability:
    attributes: dict[str, list[Name]] = field(default_factory=dict)
    """For each attribute, the features that are that attribute."""
    known_levels: Mapping[Name, frozenset[str]] = field(default_factory=dict)
    mismatches: list[str] = field(default_factory=list)
    """Notes, which come before all others."""
    used: list[str] | None = None
    """The attributes that change the model's output. None without a model."""


def _unknown_levels(rows: Rows, known: Mapping[Name, frozenset[str]]) -> Iterator[str]:
    for name, levels in known.items():
        codes, found = factorise(rows.features[name])
        counts = level_counts(codes, found)
        if len(unknown := counts[~counts.index.isin(levels)]):
            share = unknown.sum() / len(rows)
            people = pd.Series(shared_people(codes + 1, len(found) + 1, rows.keys)[1:], found)
            common = unknown.index[people[unknown.index] >= FEWEST_PEOPLE]
            examples = f": {listed(common, 3)}" if len(common) else ""
            yield (
                f"The table does not suit the model: in {rough_percent(share) if share >= 0.001 else 'a few'} of the "
                f"training rows, {name!r} has a level that the model never saw{examples}. It knows "
                f"{listed(sorted(levels), 3)}. Spell the levels as in fitting, or fit the model again."
            )


def _lifeless_columns(table: pd.DataFrame) -> Iterator[str]:
    empty = [name for name, column in table.items() if column.isna().all()]
    constant = [name for name, column in table.items() if column.notna().all() and (column == column.iloc[0]).all()]
    for names, state in ((empty, "no value"), (constant, "one and the same value")):
        if names:
            yield (
                f"The table may not suit the model: {listed(names)} {'has' if len(names) == 1 else 'have'} {state} in "
                f"all {len(table):,} training rows looked at. If that was not so in fitting, mend the table."
            )


def _changes_output(model: Model, table: pd.DataFrame, outputs: np.ndarray, names: list[Name]) -> bool:
    """When these columns come from other rows."""
    if not (names := [name for name in names if name in model.columns]):
        return False
    shuffled, order = table.copy(), np.random.default_rng(0).permutation(len(table))
    for name in names:
        shuffled[name] = table[name].take(order).set_axis(table.index)
    return bool(np.abs(model(shuffled) - outputs).max() > 1e-7 * np.ptp(outputs))


def attributes_among_features(prepared: Prepared) -> dict[str, list[Name]]:
    if (features := prepared.features) is None:
        return {}
    compared = features.sample.thinned(_COMPARED_ROWS)
    profiles = Profiles.of(compared.sensitive, prepared.kinds)
    return attribute_columns(compared.features[features.audited], features.schema, profiles)


def check_suitability(prepared: Prepared) -> Suitability:
    features, model = prepared.features, prepared.model
    if features is None:
        return Suitability()
    attributes = attributes_among_features(prepared)
    if model is None or features.prediction is not None:
        return Suitability(attributes)
    table = features.sample.thinned(_SHUFFLED_ROWS).features[model.columns]
    outputs = model(table)
    used = (
        [
            attribute
            for attribute, names in attributes.items()
            if _changes_output(model, table, outputs, features.groups.columns(names))
        ]
        if prepared.kinds
        else None
    )
    if needs_fitting(prepared.request.estimator):
        return Suitability(attributes, used=used)
    known, whole = known_levels(model), features.sample.features[model.input_columns]
    mismatches = [*_unknown_levels(features.sample, known), *_lifeless_columns(whole)]
    for text in reversed(mismatches):
        note(text, first=True)
    return Suitability(attributes, known, mismatches, used)
