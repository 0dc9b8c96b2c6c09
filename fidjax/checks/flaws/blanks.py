"""Columns that are empty, constant, or often blank."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from jaxtyping import Float

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.flaw import Flaw, FlawCounts, are_same_rows, verb
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.places import Place, Query, find_places, log_likelihood, rules_of
from fidjax.checks.flaws.table import BinnedTable
from fidjax.encoding.subgroups import Levels, Rule

_FEWEST_BLANKS = 10
_VAGUE_PLACE, _VAGUE_ODDS = 0.03, 2.5
"""What an attribute or a batch must explain, and its odds ratio. Whom the blanks hit matters even then."""
_MOST_STORIES = 40


def _lifeless(columns: list[Column], state: str, drawn: str, gravity: float) -> Flaw:
    advice = "Check whether the values were lost in an export or a join. A model learns nothing from them."
    picture = partial(pictures.by_column, columns, [1] * len(columns), drawn)
    return Flaw("missing", columns, gravity, lambda _: f"{verb(columns)} {state}.", advice, picture)


def lifeless_flaws(table: BinnedTable) -> Iterator[Flaw]:
    if empty := [column for column in table.columns if not column.known]:
        yield _lifeless(empty, "empty", "share blank", 0.2)
    if constant := [column for column in table.columns if len(column.values) == 1 and column.known == len(table)]:
        yield _lifeless(constant, "the same in every row", "share at one value", 0.08)


def _blank_share(column: Column) -> float:
    return 1 - column.known / len(column.index)


def _together(columns: list[Column], both: Float[np.ndarray, "columns columns"]) -> list[list[Column]]:
    """Sets of columns that are blank in much the same rows. `both` has the share of the rows in which two are."""
    stories: dict[int, list[Column]] = {}
    shares = np.diag(both)
    deviations = np.sqrt(shares * (1 - shares))
    overlaps = (both - np.outer(shares, shares)) / np.outer(deviations, deviations)
    for at, column in enumerate(columns):
        stories.setdefault(next((head for head in stories if overlaps[head, at] >= LIMITS.same_rows), at), []).append(
            column
        )
    return list(stories.values())


def _goes_with(table: BinnedTable, totals: Float[np.ndarray, "bins"], other: Column | None) -> bool:
    """Whether the blanks are more than noise away from being spread evenly over another column."""
    if other is None:
        return False
    blank, rows = totals[table.bins(other)], table.sizes[table.bins(other)]
    gain = log_likelihood(blank, rows).sum() - log_likelihood(blank.sum(), rows.sum())
    return bool(gain / table.rows_of_a_person > LIMITS.evidence + np.count_nonzero(rows))


def _complement(table: BinnedTable, column: Column, totals: Float[np.ndarray, "bins"]) -> Column | None:
    """A column that is filled in just where this one is not."""
    blanks, last_bins = len(table) - column.known, table.starts[1:] - 1
    filled = len(table) - table.sizes[last_bins]
    overlaps = (blanks - totals[last_bins]) / (filled + totals[last_bins])
    overlaps *= filled < len(table) - column.known / 2
    return table.columns[overlaps.argmax()] if overlaps.max() >= 0.95 else None


def _is_telling(_: int, place: Place, earlier: list[Place]) -> bool:
    if place.rate - place.other_rate < 2 * LIMITS.often_blank or place.other_rate > 0.5:
        return False
    is_origin = place.column.role is ColumnRole.ATTRIBUTE or place.column.is_batch
    if earlier and not (is_origin and place.rows.mean() < 0.5):
        return False  # it only refines the first place
    if earlier or place.column.is_unique or not is_origin:
        return place.explained >= LIMITS.telling_place
    return place.explained >= _VAGUE_PLACE and place.odds_ratio >= _VAGUE_ODDS


def _flaw(
    table: BinnedTable,
    columns: list[Column],
    place: Place | None,
    follows: Column | None,
    is_informative: bool,
    group: Rule | None = None,
) -> Flaw:
    """`group` is a sensitive subgroup that stands in for the place."""
    (first, *others), (where, beside) = columns, rules_of(place) if group is None else (group, ())
    after = f" {verb(others)} missing in much the same rows." if others else ""
    gravity, advice = 0.35, "Find out why, and what the model does with the gaps."
    if follows:
        reason = follows.name if place else f"{follows.name}, which is filled in just there"
        after, gravity = f"{after} That merely follows {reason}.", 0.04
        advice = "Most likely it does not apply to those rows. If it does, find out why it was not recorded."
    elif place or group:
        gravity += 0.25 * (
            place.explained * (place.column.is_batch or place.column.role is ColumnRole.ATTRIBUTE) if place else 1
        )
        advice = "Unless it does not apply there, find out why it was not recorded. A model can learn from the gap."
    if is_informative and not follows and table.target not in (None, place and place.column):
        after, gravity = f"{after} The target differs in the blank rows.", gravity + 0.05

    def tell(counts: FlawCounts) -> str:
        return f"{first.name} is missing in {counts.told(where, beside)}.{after}"

    picture = partial(pictures.by_column, columns, list(map(_blank_share, columns)), "share blank")
    if place:
        picture = partial(pictures.shares, table, place.column, first.is_blank, f"without {first.name}", place.chosen)
    if group:
        picture = partial(pictures.in_group, table, group, first.is_blank, f"without {first.name}")
    sighting, moved = (
        (Levels(first.name, (None,)), where, beside),
        partial(_flaw, table, columns, None, None, is_informative),
    )
    return Flaw("missing", columns, gravity, tell, advice, picture, *sighting, may_hit_a_group=not follows, moved=moved)


def _by_place(stories: list[tuple[list[Column], Place]]) -> list[tuple[list[Column], Place]]:
    """Columns that are mostly blank in one place are one story, even if their other blanks differ."""
    merged: list[tuple[list[Column], Place]] = []
    for columns, place in stories:
        for kept, other in merged:
            is_alike = place.is_switch == other.is_switch and 0.5 <= place.rate / other.rate <= 2
            if is_alike and are_same_rows(place.rows, other.rows) and are_same_rows(~place.rows, ~other.rows):
                kept += [column for column in columns if column not in kept]
                break
        else:
            merged.append((list(columns), place))
    return merged


def blank_flaws(table: BinnedTable, told: list[Column]) -> Iterator[Flaw]:
    """`told` are the columns of a leak, whose blanks are part of that story."""
    least = min(_FEWEST_BLANKS, LIMITS.often_blank * len(table))
    gappy = [one for one in table.columns if one.known and one not in told and len(table) - one.known >= least]
    gappy.sort(key=lambda column: (column.role not in (ColumnRole.TARGET, ColumnRole.ATTRIBUTE), column.known))
    totals = dict(zip(gappy, table.totals([column.is_blank for column in gappy]), strict=True))
    blank_bins = [table.bins(column).stop - 1 for column in gappy]
    stories = _together(
        gappy, np.reshape([by_bin[blank_bins] for by_bin in totals.values()], (len(gappy),) * 2) / len(table)
    )
    # In a wide table, only the most blank are placed.
    queries = [Query(story[0].is_blank, table.besides(*story)) for story in stories[:_MOST_STORIES]]
    places = find_places(table, queries, _is_telling)
    placed = [(story, place) for story, found in zip(stories, places, strict=False) for place in found]

    def is_informative(column: Column) -> bool:
        return column is not table.target and _goes_with(table, totals[column], table.target)

    complements = {story[0]: other for story in stories if (other := _complement(table, story[0], totals[story[0]]))}
    for columns, place in _by_place([(story, place) for story, place in placed if story[0] not in complements]):
        follows = place.column if place.is_switch else None
        yield _flaw(table, columns, place, follows, is_informative(columns[0]))
    for story in stories:
        first = story[0]
        matters = first.role in (ColumnRole.TARGET, ColumnRole.ATTRIBUTE) or is_informative(first)
        is_often = _blank_share(first) >= (LIMITS.seldom_blank if matters else LIMITS.often_blank)
        if other := complements.get(first):
            if complements.get(other) is not first or other.known > first.known:  # one of a pair is enough
                yield _flaw(table, story, None, other, False)
        elif is_often and all(story is not placed_story for placed_story, _ in placed):
            yield _flaw(table, story, None, None, is_informative(first))
