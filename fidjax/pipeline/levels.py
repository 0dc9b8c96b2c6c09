"""Decide, from the first pass, which spellings of the attributes and of the target are one level."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from fidjax.errors import listed
from fidjax.notices import note
from fidjax.pipeline.request import Request
from fidjax.tables.frames import plain_spelling
from fidjax.tables.rows import Role, Roles, Rows
from fidjax.tables.schema import Kind, schema_of
from fidjax.tables.variants import SpellingCounts, Variants, usual_names, variants_among, without_variants
from fidjax.types import Name


class LevelCounts(NamedTuple):
    attributes: SpellingCounts
    target: SpellingCounts


class LevelCounter(NamedTuple):
    """Counts one part's spellings, in the columns whose spelling the user has not asked to keep."""

    attributes: list[Name]
    target: list[Name]

    @classmethod
    def of(cls, request: Request, merges_target: bool) -> "LevelCounter":
        def text_columns(role: Role | None) -> list[Name]:
            kinds = schema_of(role.empty, ()).kinds if role else {}
            return [name for name, kind in kinds.items() if kind is Kind.CATEGORY and name not in request.categorical]

        classes = _classes(request)
        is_told_apart = len(set(map(plain_spelling, classes))) < len(classes)
        target = request.roles.target if merges_target and not is_told_apart else None
        return cls(text_columns(request.roles.sensitive), text_columns(target))

    def __call__(self, rows: Rows) -> LevelCounts:
        return LevelCounts(
            SpellingCounts.of(rows.sensitive, self.attributes), SpellingCounts.of(rows.targets, self.target)
        )


def _classes(request: Request) -> set[str]:
    """The names that the call has for the target's levels."""
    classes = getattr(request.estimator, "classes_", None)
    named = [request.settings and request.settings.target_class] if classes is None else classes
    return {name for name in named if isinstance(name, str)}


def _variants(counts: SpellingCounts, preferred: Mapping[str, Collection[str]]) -> dict[Name, Variants]:
    found: dict[Name, Variants] = {}
    for name, spellings in counts.by_column.items():
        if variants := variants_among(spellings, usual_names(spellings, preferred.get(str(name), ()))):
            found[name] = variants
            told = f"In {name!r}, spellings that differ only in Unicode form, letter case or spaces are one level"
            remedy = "Name the column as categorical to keep them apart."
            note(f"{told}. {remedy}", exact=f"{told}, such as {listed(next(iter(variants.items())))}. {remedy}")
    return found


class Merging(NamedTuple):
    attributes: dict[Name, Variants]
    target: dict[Name, Variants]

    @classmethod
    def of(cls, counts: LevelCounts, request: Request) -> "Merging":
        classes = {str(name): _classes(request) for name in counts.target.by_column}
        return cls(_variants(counts.attributes, request.known_levels), _variants(counts.target, classes))

    def of_roles(self, roles: Roles) -> Roles:
        def merged(role: Role | None, variants: dict[Name, Variants]) -> Role | None:
            return role and role._replace(tidying=role.tidying._replace(variants=variants))

        return replace(
            roles, sensitive=merged(roles.sensitive, self.attributes), target=merged(roles.target, self.target)
        )

    def of_rows(self, rows: Rows) -> Rows:
        """For rows that were read before the spellings were known."""
        sensitive, targets = (
            without_variants(rows.sensitive, self.attributes),
            without_variants(rows.targets, self.target),
        )
        return replace(rows, sensitive=sensitive, targets=targets)
