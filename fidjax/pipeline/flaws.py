"""Find the table's flaws in a sample, count them in all rows, and say whom each hits."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple, TypedDict

import numpy as np

from fidjax.checks.flaws import find_flaws, ranked
from fidjax.checks.flaws.column import Column, ColumnRole, Mask
from fidjax.checks.flaws.flaw import Flaw, FlawCounts, Sighting, are_same_rows
from fidjax.checks.flaws.pictures import FlawDetails
from fidjax.checks.flaws.places import is_better_place
from fidjax.checks.flaws.repeats import key_flaw
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.columns import ROW, read_columns
from fidjax.encoding.profiles import Kinds, Profiles
from fidjax.encoding.subgroups import Rule, levels_by_attribute
from fidjax.errors import listed
from fidjax.notices import note, step
from fidjax.pipeline.affected import most_affected
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.raw import Layout, RawSample, frame_of, raw_role
from fidjax.pipeline.request import Seeks
from fidjax.tables.cutting import cut
from fidjax.tables.rows import Rows
from fidjax.types import Name


class FoundFlaw(NamedTuple):
    """All that an audit keeps of one."""

    kind: str
    columns: list[Name]
    subject: str
    """What its key names: its first column, unless it is about whole rows or many columns alike."""
    is_set_aside: bool
    """Whether none of its columns has a part in the audit."""
    sighting: Sighting
    kinds: dict[str, str]
    """Of the columns that its sighting reads."""
    counts: FlawCounts
    rows: int
    share: float
    most_affected: Rule | None
    summary: str
    advice: str
    details: FlawDetails
    known: str | None = None
    """What a person who looked into it has said."""


class Scope(TypedDict):
    """What flaws were sought in."""

    rows: int
    columns: int


class Flaws(NamedTuple):
    found: list[FoundFlaw]
    """The gravest first."""
    examined: Scope | None

    @property
    def leaking(self) -> list[Name]:
        return [name for flaw in self.found if flaw.kind == "leak" for name in flaw.columns]


@dataclass(frozen=True)
class FlawCounter:
    """Counts one part. It travels to workers, so it holds no rows."""

    sightings: list[Sighting]
    layout: Layout
    kinds: dict[str, str]

    def __call__(self, rows: Rows) -> list[FlawCounts]:
        rules = [part for one in self.sightings for part in (one.mark, one.where, *one.beside)]
        profiles = read_columns(frame_of(rows.with_weight(), self.layout), self.kinds, levels_by_attribute(*rules))
        return [sighting.counts(profiles) for sighting in self.sightings]


def count_in_table(prepared: Prepared, sightings: list[Sighting], kinds: dict[str, str]) -> list[FlawCounts]:
    """A table that is larger than its sample is read again, but only the columns that the flaws are in."""
    raw, request = prepared.scan.raw, prepared.request
    assert raw
    names = dict.fromkeys(name for sighting in sightings for name in sighting.columns if name != ROW)
    counter = FlawCounter(sightings, {name: raw.layout[name] for name in names}, {name: kinds[name] for name in names})
    if raw.share == 1 or not names:
        scale = raw.count / len(raw.rows)
        return [FlawCounts(*(round(count * scale) for count in counts)) for counts in counter(raw.rows)]
    roles = replace(request.roles, features=raw_role(request.roles), importances=None)
    parts = cut(roles, request.split, request.chunk_rows, request.client)
    return parts.total(counter, "Counting flaws", [origin.name for origin in counter.layout.values()])


def binned_table(prepared: Prepared, raw: RawSample) -> BinnedTable:
    used = prepared.parts.roles.feature_names

    def with_role(column: Column) -> Column:
        if column.role is not ColumnRole.FEATURE:
            return column
        name = raw.layout[column.name].name
        return replace(
            column,
            role=ColumnRole.SCORE
            if name == prepared.request.prediction
            else ColumnRole.FEATURE
            if name in used
            else ColumnRole.OTHER,
        )

    people = raw.rows.keys if raw.rows.is_grouped else None
    return BinnedTable(raw.profiles, list(map(with_role, raw.columns)), people)


def _key_flaw(prepared: Prepared, raw: RawSample, table: BinnedTable) -> Flaw | None:
    """None if the user has taken care of it."""
    key, obstacle = prepared.request.key, prepared.key_obstacle
    name = raw.key.name if raw.key and obstacle else None if key is None else str(key)
    column = next((column for column in table.columns if column.name == name), None)
    return key_flaw(column, raw.share, obstacle) if column else None


def flaws_in(prepared: Prepared, raw: RawSample, table: BinnedTable) -> list[Flaw]:
    return find_flaws(table, _key_flaw(prepared, raw, table), raw.ends.by_column, raw.count)


def _note_limits(raw: RawSample, table: BinnedTable) -> None:
    if raw.share < 1:
        note(
            f"Flaws were sought in a sample of {len(raw.rows):,} rows, and counted in all. Their pictures are of "
            "the sample."
        )
    if unread := [name for name in raw.layout if name not in raw.kinds]:
        note(f"No flaw was sought in {listed(unread)}: lists or records.")
    if (left := len(table.columns) - len(table.paired)) > 0:
        note(
            f"The table is too wide to compare every pair of columns. {left:,} of them were not compared with each "
            "other, so near-copies among those, and a unit or a cap that goes by one of them, can have been missed."
        )


def _shown(flaw: Flaw, table: BinnedTable) -> Mask | None:
    """The sample's rows that show it."""
    if not flaw.may_hit_a_group or flaw.mark is None:
        return flaw.shown
    return flaw.sighting.marked(table.profiles) & (flaw.where.members(table.profiles) > 0)


def _in_best_place(flaw: Flaw, group: Rule | None, flaws: list[Flaw], table: BinnedTable) -> Flaw:
    """A place is one condition. The subgroup that a flaw hits most may have more, and be where it really is."""
    is_alone = sum(other.mark == flaw.mark for other in flaws) == 1
    if group is None or flaw.moved is None or not is_alone:
        return flaw
    # The rule is of the attributes as the audit reads them, and a flaw's must hold for the raw columns.
    if not all(condition.attribute in table.profiles.columns for condition in group.conditions):
        return flaw
    inside, place = (rule.members(table.profiles) > 0 for rule in (group, flaw.where))
    return flaw.moved(group) if is_better_place(inside, place, flaw.sighting.marked(table.profiles)) else flaw


def _is_its_place(group: Rule, flaw: Flaw, raw: RawSample, kinds: Kinds) -> bool:
    """In whatever words."""
    inside = group.members(Profiles.of(raw.rows.sensitive, kinds)) > 0
    return are_same_rows(inside, flaw.where.members(raw.profiles) > 0)


def _names(raw: RawSample, columns: Collection[Column]) -> list[Name]:
    """As the user's table has them."""
    origins = ((column.name, raw.layout[column.name].name) for column in columns)
    return [name if str(name) == text else text for text, name in origins]


def table_flaws(prepared: Prepared, alpha: float) -> Flaws:
    raw = prepared.scan.raw
    if raw is None or prepared.request.seeks is not Seeks.FLAWS:
        return Flaws([], None)
    with step("Seeking flaws"), np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        table = binned_table(prepared, raw)
        flaws = flaws_in(prepared, raw, table)
        barred = [{str(raw.layout[one.name].name) for one in flaw.columns if flaw.mark} for flaw in flaws]
        groups = most_affected(raw.rows, prepared.kinds, [_shown(flaw, table) for flaw in flaws], barred, alpha)
        flaws = [_in_best_place(flaw, groups.get(at), flaws, table) for at, flaw in enumerate(flaws)]
        counts = count_in_table(prepared, [flaw.sighting for flaw in flaws], raw.kinds)
        _note_limits(raw, table)

        def found(at: int) -> FoundFlaw:
            flaw, flaw_counts, group = flaws[at], counts[at], groups.get(at)
            rows = flaw_counts.marked if flaw.share is None else round(flaw.share * raw.count)
            is_new = group is not None and not _is_its_place(group, flaw, raw, prepared.kinds)
            return FoundFlaw(
                kind=flaw.kind,
                columns=_names(raw, flaw.columns),
                subject=flaw.subject or flaw.columns[0].name,
                is_set_aside=all(column.role is ColumnRole.OTHER for column in flaw.columns),
                sighting=flaw.sighting,
                kinds={name: raw.kinds[name] for name in flaw.sighting.columns if name != ROW},
                counts=flaw_counts,
                rows=rows,
                share=rows / raw.count,
                most_affected=group,
                summary=flaw.tell(flaw_counts) + (f" It is commonest where {group}." if is_new else ""),
                advice=flaw.advice,
                details=flaw.picture(),
            )

        return Flaws(list(map(found, ranked(flaws, counts))), Scope(rows=len(raw.rows), columns=len(raw.kinds)))
