"""What two audits have in common, and the columns that came, went or changed their kind, from their samples."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from fidjax.checks.leads.question import spoken
from fidjax.encoding.columns import CATEGORY, NUMBER
from fidjax.errors import InputError, listed
from fidjax.inference.magnitudes import LARGEST_MAGNITUDE
from fidjax.models.outcome import Outcome, outcome_of
from fidjax.notices import note
from fidjax.pipeline.changes.columns import DATE, HELD, MOVING, MOVING_DATE, CommonColumn, reading_of
from fidjax.pipeline.explain import Explained, by_notion, by_predictions
from fidjax.pipeline.flaws import Flaws, table_flaws
from fidjax.pipeline.leads.suitability import attributes_among_features
from fidjax.pipeline.memorised import has_memorised
from fidjax.pipeline.prepare import Prepared, prepare
from fidjax.pipeline.provenance import exact_levels, target_name
from fidjax.pipeline.request import Request
from fidjax.pipeline.run import Run
from fidjax.tables.fingerprints import Fingerprints, Hashed, row_factors
from fidjax.tables.frames import factorise, is_number, level_counts
from fidjax.tables.schema import Kind, Schema
from fidjax.tables.variants import Variants, usual_names, variants_among
from fidjax.types import Name


@dataclass(frozen=True)
class Version:
    """The earlier or the later table, with its model if it has one."""

    prepared: Prepared
    fingerprints: Fingerprints
    flaws: Flaws
    explained: Explained | None = None
    has_memorised: bool = False
    """Whether the model was found to have seen rows that the call took as new."""
    target_class: object = None

    @classmethod
    def of_run(cls, run: Run) -> "Version":
        has_stand_in = run.honest.prepared is not run.prepared
        return cls(run.prepared, run.tallied.fingerprints, run.flaws, run.explained, has_stand_in)

    @classmethod
    def of_request(cls, request: Request, needs_importances: bool, target_class: object, alpha: float) -> "Version":
        """With no more of an audit than a comparison needs."""
        prepared = prepare(request)
        hashed, flaws = Hashed.of(prepared.parts.roles), table_flaws(prepared, alpha)
        fingerprints = prepared.parts.total(lambda rows: hashed(rows, {}, row_factors(rows)), "Hashing the table")
        if prepared.model is None:
            return cls(prepared, fingerprints, flaws, target_class=target_class)
        explained = by_notion(prepared) if needs_importances and not request.is_linear else by_predictions(prepared)
        return cls(prepared, fingerprints, flaws, explained, has_memorised(prepared, explained), target_class)

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Of all features, also those that the default model set aside; and of each one-hot block's level."""
        features, drawn = self.prepared.features, self.prepared.scan.sample
        return features.groups.with_levels(drawn.rows).features if features and drawn else pd.DataFrame()

    @property
    def columns(self) -> list[Name]:
        features, request = self.prepared.features, self.prepared.request
        names = features.groups.names(self.sample.columns, one_hot_only=True) if features else []
        return [name for name in names if name != request.prediction]


class Fact(NamedTuple):
    """A change that needs no test."""

    feature: Name | None
    statement: str
    was_there: bool = True
    is_there: bool = True
    kind: str = "columns"
    magnitude: float = LARGEST_MAGNITUDE
    advice: str = "Check whether that is intended. Its values were not compared."


@dataclass(frozen=True)
class Common:
    kinds: dict[str, str]
    """Of the attributes."""
    spellings: dict[Name, Variants]
    """From the later table's spelling of an attribute's level to the earlier one's."""
    readings: dict[Name, CommonColumn]
    """Of the features that are no attribute."""
    target: str | None
    outcome: Outcome | None
    """None unless both have a target, and code it alike."""
    facts: list[Fact]

    @property
    def columns(self) -> list[Name]:
        return list(self.readings)

    @property
    def schema(self) -> Schema:
        """With the target, which is compared as a column too."""
        of = {NUMBER: Kind.NUMBER, DATE: Kind.DATE}
        kinds = {name: of.get(reading.kind, Kind.CATEGORY) for name, reading in self.readings.items()}
        if self.outcome:
            kinds[self.target] = Kind.NUMBER if self.outcome.positive is None else Kind.CATEGORY
        return Schema(kinds)


def _came_and_went(before: Collection[Name], after: Collection[Name], noun: str) -> Iterator[Fact]:
    yield from (Fact(n, f"the {noun} {spoken(n)} is gone", is_there=False) for n in before if n not in after)
    yield from (Fact(n, f"the {noun} {spoken(n)} is new", was_there=False) for n in after if n not in before)


def _reading(
    name: Name, before: Version, after: Version, columns: tuple[pd.Series, pd.Series]
) -> CommonColumn | tuple[str, str]:
    categorical = [*before.prepared.request.categorical, *after.prepared.request.categorical]
    table = before.prepared.request.roles.table
    return reading_of(name, columns, categorical, table.reading.dates if table else None)


def _features(before: Version, after: Version) -> tuple[dict[Name, CommonColumn], list[Fact]]:
    if before.prepared.features is None or after.prepared.features is None:
        note("The features' values are not known for both, so their columns were not compared.")
        return {}, []
    keys = before.prepared.request.key, after.prepared.request.key
    target = target_name(before.prepared)
    earlier, later = ([name for name in table.columns if name not in (*keys, target)] for table in (before, after))
    facts, readings = list(_came_and_went(earlier, later, "column")), {}
    for name in (name for name in earlier if name in later):
        if isinstance(
            reading := _reading(name, before, after, (before.sample[name], after.sample[name])), CommonColumn
        ):
            readings[name] = reading
        else:
            facts.append(Fact(name, "{} held {}, and now holds {}".format(spoken(name), *reading)))
    moving = [
        name for name, one in readings.items() if one.kind in (MOVING, MOVING_DATE) and before.sample[name].count()
    ]
    if moving:
        note(
            "Identifiers, free text, and stamps that move on are compared only for blanks and wild dates: "
            f"{listed(moving, 12)}."
        )
    return readings, facts


def _attribute(version: Version, name: str) -> pd.Series | None:
    drawn = version.prepared.scan.sample
    return drawn.rows.sensitive.rename(columns=str)[name] if drawn else None


def _attributes(before: Version, after: Version) -> tuple[dict[str, str], dict[Name, Variants], list[Fact]]:
    earlier, later = before.prepared.kinds, after.prepared.kinds
    facts, kinds, spellings = list(_came_and_went(earlier, later, "attribute")), {}, dict[Name, Variants]()
    for name in (name for name in earlier if name in later):
        (was, now), first, second = (earlier[name], later[name]), _attribute(before, name), _attribute(after, name)
        if was != now and (was, now) != (CATEGORY, NUMBER):
            facts.append(Fact(name, f"{name} held {HELD[was]}, and now holds {HELD[now]}"))
        elif first is None or second is None:
            kinds[name] = was
        elif was != CATEGORY and _reading(name, before, after, (first, second))[0] in (MOVING, MOVING_DATE):
            note(f"The two tables cover different spans of {name!r}, so it defines no group that both have.")
        else:
            kinds[name] = was
            if was == CATEGORY and name not in exact_levels(before.prepared):
                spellings[name] = variants_among(factorise(second)[1], usual_names({}, factorise(first)[1]))
    if not kinds:
        raise InputError(
            f"The two share no sensitive attribute of one kind: {listed(earlier)} against {listed(later)}. Give both "
            "the same ones."
        )
    return kinds, spellings, facts


def _is_target_gone(before: Version, after: Version) -> bool:
    """An audit that was just not given its target has lost no column."""
    roles, table = before.prepared.request.roles, after.prepared.request.roles.table
    was_a_column = roles.target is not None and roles.target.source is roles.table
    return was_a_column and table is not None and target_name(before.prepared) not in table.empty.columns


def _outcome(before: Version, after: Version) -> tuple[Outcome | None, list[Fact]]:
    samples, name = (
        [version.prepared.features.sample for version in (before, after) if version.prepared.features],
        target_name(before.prepared),
    )
    targets = [sample.target for sample in samples if sample.has_target]
    if len(targets) < 2:
        note(f"{'Only one' if targets else 'Neither'} has a target, so changes in it, and in errors, were not sought.")
        return None, [Fact(None, f"the target {name} is gone", is_there=False)] if _is_target_gone(
            before, after
        ) else []
    (earlier, later), counts = targets, level_counts(*factorise(targets[0]))
    wanted = (
        counts.index[0]
        if before.target_class is None and not is_number(earlier) and len(counts) > 2
        else before.target_class
    )
    outcome = (before.explained and before.explained.outcome) or outcome_of(earlier, None, wanted)
    if outcome.positive is None:
        is_alike, was, now = is_number(later) or later.isna().all(), "numbers", "text"
    else:
        levels = factorise(later)[1]
        is_alike, was, now = (
            not levels or bool(set(levels) & set(counts.index)),
            listed(sorted(counts.index)),
            listed(levels),
        )
    if is_alike:
        return outcome, []
    note("The target is coded in two ways, so changes in it, and in errors, were not sought. Code it alike.")
    return None, [Fact(None, f"{name} held {was}, and now holds {now}")]


def align(before: Version, after: Version) -> Common:
    (kinds, spellings, of_attributes), (readings, of_features) = _attributes(before, after), _features(before, after)
    outcome, of_target = _outcome(before, after)
    attributes = attributes_among_features(before.prepared)
    # A copy of an attribute is compared by itself unless it still is one.
    still = attributes_among_features(after.prepared)
    owned = {name for attribute in kinds for name in attributes.get(attribute, ()) if name in still.get(attribute, ())}
    of_attributes = [one for one in of_attributes if all(str(other.feature) != one.feature for other in of_features)]
    return Common(
        kinds=kinds,
        spellings=spellings,
        readings={name: reading for name, reading in readings.items() if name not in owned and name not in kinds},
        target=target_name(before.prepared),
        outcome=outcome,
        facts=[*of_features, *of_attributes, *of_target],
    )
