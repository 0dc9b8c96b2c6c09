"""What two audits have in common, and the columns that came, went or changed their kind. It reads no rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from fidjax.checks.leads.words import spoken
from fidjax.errors import InputError, listed
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.notices import note
from fidjax.pipeline.explain import Explained, by_notion, by_predictions
from fidjax.pipeline.leads.suitability import attributes_among_features
from fidjax.pipeline.memorised import has_memorised
from fidjax.pipeline.prepare import Prepared, prepare
from fidjax.pipeline.provenance import target_name
from fidjax.pipeline.request import Request
from fidjax.pipeline.run import Run
from fidjax.tables.dates import day_numbers
from fidjax.tables.fingerprints import Fingerprints, Hashed, row_factors
from fidjax.tables.frames import factorise, is_number
from fidjax.tables.schema import Kind, Schema, schema_of
from fidjax.types import Name

_HELD = {"number": "numbers", "date": "dates", "category": "categories"}


@dataclass(frozen=True)
class Version:
    """The earlier or the later table, with its model if it has one."""

    prepared: Prepared
    fingerprints: Fingerprints
    explained: Explained | None = None
    has_memorised: bool = False
    """Whether the model was found to have seen rows that the call took as new."""
    target_class: object = None

    @classmethod
    def of_run(cls, run: Run) -> "Version":
        return cls(run.prepared, run.tallied.fingerprints, run.explained, run.honest.prepared is not run.prepared)

    @classmethod
    def of_request(cls, request: Request, needs_importances: bool, target_class: object) -> "Version":
        """With no more of an audit than a comparison needs."""
        prepared = prepare(request)
        hashed = Hashed.of(prepared.parts.roles)
        fingerprints = prepared.parts.total(lambda rows: hashed(rows, {}, row_factors(rows)), "Hashing the table")
        if prepared.model is None:
            return cls(prepared, fingerprints, target_class=target_class)
        explained = by_notion(prepared) if needs_importances and not request.is_linear else by_predictions(prepared)
        return cls(prepared, fingerprints, explained, has_memorised(prepared, explained), target_class)

    @property
    def sample(self) -> pd.DataFrame:
        return self.prepared.features.sample.features if self.prepared.features else pd.DataFrame()

    @property
    def feature_kinds(self) -> dict[Name, Kind]:
        """Identifiers and dates are new in every table, so they are told by their values even for a fitted model."""
        if (features := self.prepared.features) is None:
            return {}
        set_aside = {name: kind for name, kind in features.schema.kinds.items() if name not in self.sample}
        return {**schema_of(self.sample[features.audited], self.prepared.request.categorical, True).kinds, **set_aside}


class ColumnChange(NamedTuple):
    """A fact that needs no test."""

    feature: Name | None
    statement: str
    was_there: bool = True
    is_there: bool = True


@dataclass(frozen=True)
class Common:
    kinds: dict[str, str]
    """Of the attributes."""
    schema: Schema
    """Of the features that can be compared, the attributes among them too."""
    columns: list[Name]
    """Those that are no attribute."""
    target: str | None
    outcome: Outcome | None
    """None unless both have a target, and code it alike."""
    column_changes: list[ColumnChange]


def _came_and_went(before: Mapping[Name, object], after: Mapping[Name, object], noun: str) -> Iterator[ColumnChange]:
    yield from (ColumnChange(n, f"the {noun} {spoken(n)} is gone", is_there=False) for n in before if n not in after)
    yield from (ColumnChange(n, f"the {noun} {spoken(n)} is new", was_there=False) for n in after if n not in before)


def _shared_kind(name: Name, kinds: tuple[Kind, Kind], later: pd.DataFrame) -> Kind | None:
    """None where values cannot be compared. A table without gaps or stray text may be read with a narrower type."""
    before, after = kinds
    if before is after:
        return before
    if not (before.is_usable and after.is_usable):
        return None
    if later[name].isna().all():
        return before
    if set(kinds) == {Kind.NUMBER, Kind.FLAG}:
        return Kind.NUMBER
    return None if before is Kind.NUMBER and not is_number(later[name]) else Kind.CATEGORY


def _features(before: Version, after: Version) -> tuple[Schema, list[ColumnChange]]:
    if before.prepared.features is None or after.prepared.features is None:
        note("The features' values are not known for both, so their columns were not compared.")
        return Schema({}), []
    earlier, later = before.feature_kinds, after.feature_kinds
    changes, kinds = list(_came_and_went(earlier, later, "column")), dict[Name, Kind]()
    for name in (name for name in earlier if name in later):
        if kind := _shared_kind(name, (earlier[name], later[name]), after.sample):
            kinds[name] = kind
        else:
            statement = f"{spoken(name)} held {earlier[name].value}, and now holds {later[name].value}"
            changes.append(ColumnChange(name, statement))
    if set_aside := [name for name, kind in kinds.items() if not kind.is_usable]:
        note(f"Identifiers, dates and free text are not compared: {listed(set_aside, 12)}.")
    return Schema({name: kind for name, kind in kinds.items() if kind.is_usable}), changes


def _has_moved_on(name: str, before: Version, after: Version) -> bool:
    """As the day of a sale has by next month, and a day of birth has not."""
    if before.prepared.features is None or after.prepared.features is None:
        return False
    samples = before.prepared.features.sample, after.prepared.features.sample
    earlier, later = (pd.Series(day_numbers(own.sensitive.rename(columns=str)[name])).dropna() for own in samples)
    return bool(later.between(earlier.min(), earlier.max()).mean() < 0.5)


def _attributes(before: Version, after: Version) -> tuple[dict[str, str], list[ColumnChange]]:
    earlier, later = before.prepared.kinds, after.prepared.kinds
    changes, kinds = list(_came_and_went(dict(earlier.items()), dict(later.items()), "attribute")), {}
    for name in (name for name in earlier if name in later):
        was, now = earlier[name], later[name]
        if was != now and (was, now) != ("category", "number"):
            changes.append(ColumnChange(name, f"{name} held {_HELD[was]}, and now holds {_HELD[now]}"))
        elif was == "date" and _has_moved_on(name, before, after):
            note(f"The two tables cover different days in {name!r}, so it defines no group that both have.")
        else:
            kinds[name] = earlier[name]
    if not kinds:
        raise InputError(
            f"The two share no sensitive attribute of one kind: {listed(earlier)} against {listed(later)}. Give both "
            "the same ones."
        )
    return kinds, changes


def _outcome(before: Version, after: Version) -> tuple[Outcome | None, list[ColumnChange]]:
    samples = [own.prepared.features.sample for own in (before, after) if own.prepared.features]
    targets = [sample.target for sample in samples if sample.has_target]
    if len(targets) < 2:
        note(f"{'Only one' if targets else 'Neither'} has a target, so changes in it, and in errors, were not sought.")
        return None, []
    earlier, later = targets
    outcome = before.explained and before.explained.outcome
    outcome = outcome or outcome_of(earlier, None, before.target_class)
    if outcome.positive is None:
        is_alike = is_number(later) or later.isna().all()
        was, now = "numbers", "text"
    else:
        was_levels, levels = (factorise(target)[1] for target in targets)
        is_alike, was, now = set(levels) <= set(was_levels), listed(was_levels), listed(levels)
    if is_alike:
        return outcome, []
    note("The target is coded in two ways, so changes in it, and in errors, were not sought. Code it alike.")
    return None, [ColumnChange(None, f"{target_name(before.prepared)} held {was}, and now holds {now}")]


def align(before: Version, after: Version) -> Common:
    (kinds, of_attributes), (schema, of_features) = _attributes(before, after), _features(before, after)
    outcome, of_target = _outcome(before, after)
    attributes = attributes_among_features(before.prepared)
    owned = {name for attribute, names in attributes.items() if attribute in kinds for name in names}
    of_attributes = [one for one in of_attributes if all(str(other.feature) != one.feature for other in of_features)]
    return Common(
        kinds=kinds,
        schema=schema,
        columns=[name for name in schema.kinds if name not in owned],
        target=target_name(before.prepared),
        outcome=outcome,
        column_changes=[*of_features, *of_attributes, *of_target],
    )
