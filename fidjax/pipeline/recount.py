"""Is a flaw still there, in another table? Its rows are counted again, and that table's own flaws are sought too."""

from typing import NamedTuple

import numpy as np

from fidjax.checks.flaws.flaw import EVERYWHERE, FlawCounts
from fidjax.encoding.columns import CATEGORY, CODE
from fidjax.encoding.subgroups import Levels
from fidjax.errors import listed
from fidjax.inference.estimates import MIN_ROWS
from fidjax.inference.persistence import CANNOT_TELL, GONE, MARKED_MISSING, PERSISTS, SHRANK
from fidjax.numerals import rough_percent
from fidjax.pipeline.flaws import FoundFlaw, count_in_table
from fidjax.pipeline.prepare import Prepared
from fidjax.pipeline.raw import RawSample
from fidjax.pipeline.soundness import soundness_in

_NEXT_TO_NONE, _MOST = 0.1, 0.7
"""Shares of a flaw that are left."""
_SURELY_SEEN = 3
"""Rows that a flaw would have had. With fewer, a table can have none by chance."""
OF_VALUES = "missing", "disguised", "capped", "impossible", "unit"
_NO_VALUES = "disguised", "impossible"
"""The kinds for which a blank is the right fix."""


class Recounted(NamedTuple):
    """A flaw that was counted again. The fields are columns of a recheck's table."""

    verdict: str
    summary: str
    rows: float = np.nan
    size: float = np.nan
    in_subgroup: float = np.nan
    elsewhere: float = np.nan
    effect: float = np.nan
    effect_before: float = np.nan
    share_left: float = np.nan


def is_counted(flaw: FoundFlaw) -> bool:
    """Some values are round in any table, so heaping is sought afresh."""
    return flaw.sighting.mark is not None and flaw.kind != "heaped"


def is_same_story(old: FoundFlaw, new: FoundFlaw) -> bool:
    """A leak or a key may have another name by now."""
    if old.kind == "repeats":
        return new.kind == old.kind and (old.subject == "rows") == (new.subject == "rows")
    shared = len(set(old.columns) & set(new.columns))
    is_related = old.kind == "leak" or shared >= (2 if old.kind == "copy" else 1)
    return new.kind == old.kind and is_related and is_counted(new) == is_counted(old)


def new_among(now: list[FoundFlaw], earlier: list[FoundFlaw]) -> list[FoundFlaw]:
    return [new for new in now if not any(is_same_story(old, new) for old in earlier)]


def _sought_again(flaw: FoundFlaw, earlier: list[FoundFlaw], now: list[FoundFlaw], prepared: Prepared) -> Recounted:
    if again := next((new for new in now if is_same_story(flaw, new)), None):
        if flaw.kind == "leak" and again.is_set_aside and not flaw.is_set_aside:
            return Recounted(GONE, f"The model no longer gets {listed(again.columns)}.")
        return Recounted(PERSISTS, again.summary)
    if flaw.kind == "leak" and prepared.request.roles.target is None:
        return Recounted(CANNOT_TELL, "A leak needs the target. Give y (--target).")
    if (rows := prepared.parts.count) < 10 * MIN_ROWS and rows < flaw.counts.rows + flaw.counts.other_rows:
        return Recounted(CANNOT_TELL, "This table has too few rows to show it.")
    assert prepared.scan.raw
    absent = [name for name in flaw.columns if str(name) not in prepared.scan.raw.layout]
    for new in new_among(now, earlier):
        if absent and new.kind == flaw.kind and not is_counted(new):
            return Recounted(CANNOT_TELL, f"The table lacks {listed(absent)}, which may be renamed: {new.summary}")
        if new.kind in OF_VALUES and new.share >= 0.5 and set(new.columns) & set(flaw.columns):
            return Recounted(CANNOT_TELL, f"Its column is not sound: {new.summary}")
    return Recounted(GONE, f"The table no longer has {listed(absent)}." if absent else "The table no longer shows it.")


def _successor(flaw: FoundFlaw, earlier: list[FoundFlaw], now: list[FoundFlaw]) -> FoundFlaw | None:
    """A new flaw in its column, as when a code for missing was replaced by a made-up value."""
    known = [(one.kind, one.sighting.mark, one.sighting.where) for one in earlier]
    for new in now:
        places = new.sighting.where, flaw.sighting.where
        is_there = places[0] == places[1] or EVERYWHERE in places
        is_new = (new.kind, new.sighting.mark, new.sighting.where) not in known
        if new.kind in OF_VALUES and flaw.columns[0] in new.columns and is_there and is_new:
            return new
    return None


def _only_replaces(new: FoundFlaw, flaw: FoundFlaw) -> bool:
    """Whether blanks now stand where no real values stood, and not much more widely."""
    is_blank = new.kind == "missing" and isinstance(mark := new.sighting.mark, Levels) and mark.levels == (None,)
    return is_blank and flaw.kind in _NO_VALUES and new.share <= 1.5 * flaw.share + 0.02


def _rate_elsewhere(counts: FlawCounts) -> float:
    return counts.other_marked / counts.other_rows if counts.other_rows else np.nan


def _counted_again(flaw: FoundFlaw, counts: FlawCounts, successor: FoundFlaw | None) -> Recounted:
    before, (mark, where, _) = flaw.counts, flaw.sighting
    if not counts.rows:
        return Recounted(GONE if flaw.kind == "selection" else CANNOT_TELL, f"The table has no rows with {where}.")
    usual_before, elsewhere = np.nan_to_num(_rate_elsewhere(before)), _rate_elsewhere(counts)
    # One unit for all is a mend, whichever it is. Blanks or codes that have spread to everyone are none.
    usual = elsewhere if flaw.kind in ("unit", "selection") and counts.other_rows else usual_before
    excess, earlier = counts.share - usual, before.share - usual_before
    left, shares = excess / earlier, (rough_percent(counts.share), rough_percent(before.share))
    among = f" with {where}" if where.conditions else ""
    summary = f"Now {mark} in {shares[0]} of the rows{among}; before, in {shares[1]}."
    verdict = GONE if left <= _NEXT_TO_NONE else SHRANK if left < _MOST else PERSISTS
    if verdict != PERSISTS and abs(earlier) * counts.rows < _SURELY_SEEN and counts.rows < before.rows:
        verdict, summary = CANNOT_TELL, f"{summary} So few rows could lack it by chance."
    elif verdict == GONE and successor and _only_replaces(successor, flaw):
        verdict, summary = MARKED_MISSING, f"{summary} Those values are {MARKED_MISSING}."
    elif verdict == GONE and successor:
        verdict, summary = PERSISTS, f"{summary} It has taken another form: {successor.summary}"
    size = counts.rows / (counts.rows + counts.other_rows)
    return Recounted(verdict, summary, counts.rows, size, counts.share, elsewhere, excess, earlier, left)


def lacking(flaw: FoundFlaw, kinds: dict[str, str]) -> list[str]:
    """The columns that it cannot be counted without."""
    levels = CATEGORY, CODE
    return [
        name for name, kind in flaw.kinds.items() if name not in kinds or (kind in levels) != (kinds[name] in levels)
    ]


def _unless_unsound(gone: Recounted, flaw: FoundFlaw, raw: RawSample) -> Recounted:
    """The place must now look like the rest. With two units, either side may have been the wrong one."""
    if flaw.kind not in OF_VALUES or not flaw.sighting.where.conditions:
        return gone
    inside = flaw.sighting.where.members(raw.profiles) > 0
    for side in (inside, ~inside) if flaw.kind == "unit" else (inside,):
        more_blank, blanks, other_form = soundness_in(raw.profiles, flaw.sighting.columns[0], side)
        if other_form:
            where = "" if side is inside else " Look at the other rows."
            return gone._replace(verdict=PERSISTS, summary=f"{gone.summary}{where} {other_form}")
        if blanks and flaw.kind != "missing":
            is_mended = flaw.kind in _NO_VALUES and more_blank <= flaw.counts.share + 0.25
            verdict = MARKED_MISSING if is_mended else CANNOT_TELL
            return gone._replace(verdict=verdict, summary=f"{gone.summary} {blanks}")
    return gone


def recount(prepared: Prepared, flaws: list[FoundFlaw], now: list[FoundFlaw]) -> list[Recounted]:
    """`now` are the flaws of the `prepared` table itself."""
    raw = prepared.scan.raw
    assert raw  # every recheck has a table
    counted = {at: flaw for at, flaw in enumerate(flaws) if is_counted(flaw) and not lacking(flaw, raw.kinds)}
    counts = dict(
        zip(counted, count_in_table(prepared, [one.sighting for one in counted.values()], raw.kinds), strict=True)
    )

    def result(at: int, flaw: FoundFlaw) -> Recounted:
        if not is_counted(flaw):
            return _sought_again(flaw, flaws, now, prepared)
        if at not in counts:
            return Recounted(CANNOT_TELL, f"The table lacks {listed(lacking(flaw, raw.kinds))}, as the audit read it.")
        counted = _counted_again(flaw, counts[at], _successor(flaw, flaws, now))
        return _unless_unsound(counted, flaw, raw) if counted.verdict == GONE else counted

    return [result(*one) for one in enumerate(flaws)]
