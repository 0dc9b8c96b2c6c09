"""Flaws, leads and changes that a person has looked into. They are set apart, unless they have grown since."""

import json
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.errors import InputError, listed, suggestion
from fidjax.notices import note
from fidjax.numerals import counted
from fidjax.tables.opening import is_path
from fidjax.types import Json

Known = str | Path | Mapping[str, object] | None
GROWN = 1.5
"""A factor. Another month, or another split, moves an extent by less."""
_FORM = 'Write a line "key" = "comment", with both in double quotes, for each.'
_HEAD = """\
# A start for a file of known flaws and leads. Each audit writes this one anew, so work on a copy.
# Keep the entries that you have looked into, say what you found, and give the copy as --known.
# An entry no longer counts once its extent has grown by half. One without an extent always counts.
"""


class Entry(NamedTuple):
    comment: str
    extent: float | None = None
    """A flaw's share of the rows; or a lead's size times its effect."""
    magnitude: float | None = None
    """A change's."""


Entries = dict[str, Entry]


def _entry(key: str, given: Json) -> Entry:
    fields = dict(given) if isinstance(given, Mapping) else {"comment": given}
    for name in fields.keys() - set(Entry._fields):
        raise InputError(f"The known key {key!r} has the field {name!r}. {suggestion(name, Entry._fields)} {_FORM}")
    if not isinstance(fields.get("comment"), str):
        raise InputError(f"The known key {key!r} needs a comment in text. {_FORM}")
    for name in fields.keys() - {"comment"}:
        if isinstance(fields[name], bool) or not (isinstance(fields[name], int | float) and fields[name] >= 0):
            raise InputError(f"The {name} of the known key {key!r} must be a number of 0 or more.")
    return Entry(**fields)


def entries_of(known: Known) -> Entries:
    if is_path(known):
        if not (path := Path(str(known)).expanduser()).is_file():
            raise InputError(f"{path} is not a file. Name a TOML file of known keys.")
        try:
            known = tomllib.loads(path.read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{path} is not TOML in UTF-8 ({error}). {_FORM}") from None
    if known is not None and not isinstance(known, Mapping):
        raise InputError("known must be the path of a TOML file, or a dict from each key to its comment.")
    return {str(key).strip(): _entry(key, given) for key, given in (known or {}).items()}


def extents(table: pd.DataFrame, rows: int = 0) -> pd.DataFrame:
    """Of flaws or of leads: each one's `extent`, and the `least` that chance allows it to be."""
    if "where" in table:
        return pd.DataFrame({"extent": table["share"], "least": table["share"] - 2 * np.sqrt(table["share"] / rows)})
    gap, half_width = (table["in_subgroup"] - table["elsewhere"]).abs(), table["ci_high"] - table["effect"]
    gap = gap.mask(table["kind"] == "unit", table["effect"].abs())  # in logarithms, so that prices may rise
    return pd.DataFrame({"extent": table["size"] * gap, "least": table["size"] * (gap - half_width)})


def _comment(key: str, comment: str, has_grown: bool) -> str | None:
    if has_grown:
        note(f"{key!r} is known, but has grown. So it is listed, and counts for a gate.")
    return None if has_grown else comment


def comments(table: pd.DataFrame, entries: Entries, rows: int = 0) -> pd.Series:
    """The column `known` of some flaws or leads."""

    def of(key: str, least: float) -> str | None:
        entry = entries[key]
        return _comment(key, entry.comment, entry.extent is not None and least > GROWN * entry.extent)

    items = zip(table["key"], extents(table, rows)["least"], strict=True)
    return pd.Series([of(key, least) if key in entries else None for key, least in items], table.index, object)


def comments_on_changes(changes: pd.DataFrame, entries: Entries) -> pd.Series:
    """A lead's entry has the key of a change in the same column and group. It covers only a change for the better."""

    def of(change: pd.Series) -> str | None:
        entry = entries[change["key"]]
        if entry.magnitude is not None:
            return _comment(change["key"], entry.comment, change["magnitude"] > GROWN * entry.magnitude)
        now, then = abs(change["in_subgroup"] - change["elsewhere"]), abs(change["before"] - change["elsewhere_before"])
        return _comment(change["key"], entry.comment, entry.extent is not None and not now < then)

    return pd.Series(
        [of(one) if one["key"] in entries else None for _, one in changes.iterrows()], changes.index, object
    )


def comments_on_verdicts(verdicts: pd.DataFrame, tables: list[pd.DataFrame], entries: Entries, rows: int) -> pd.Series:
    """`tables` are the audit's leads and flaws, of so many `rows`."""
    note_unmatched([key for key, entry in entries.items() if entry.magnitude is None], verdicts["key"].tolist())
    earlier = {id: text for table in tables for id, text in table["known"].dropna().items()}
    earlier |= {id: text for table in tables for id, text in comments(table, entries, rows).dropna().items()}
    least_left = verdicts["share_left"] - (
        (verdicts["ci_high"] - verdicts["effect"]) / verdicts["effect_before"]
    ).abs().fillna(0)
    known = [
        _comment(key, earlier[id], least_left[id] > GROWN) if id in earlier else None
        for id, key in verdicts["key"].items()
    ]
    return pd.Series(known, verdicts.index, object)


def note_unmatched(known: Collection[str], keys: Collection[str]) -> None:
    if unmatched := [key for key in known if key not in set(keys)]:
        note(f"Known, but not found here: {listed(unmatched, len(unmatched))}. That may be mended, or mistyped.")


def open_items(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["known"].isna()]


def counted_open(table: pd.DataFrame, noun: str) -> str:
    count, known = len(open_items(table)), table["known"].count()
    return f"{counted(count, f'new {noun}')} and {known:,} known" if known else counted(count, noun)


def known_items(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table.loc[table["known"].notna(), ["key", "summary", "known"]] for table in tables])


def _toml_text(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def starter(tables: list[pd.DataFrame], rows: int) -> str:
    """TOML text, with an entry for each of these flaws and leads."""
    blocks = [_HEAD]
    for table in tables:
        for (_, item), extent in zip(table.iterrows(), extents(table, rows)["extent"], strict=True):
            summary = re.sub(r"[\x00-\x1f\x7f]", " ", item["summary"])
            comment = _toml_text("Not looked into yet." if item["known"] is None else item["known"])
            blocks.append(f"# {summary}\n[{_toml_text(item['key'])}]\ncomment = {comment}\nextent = {extent:.2g}\n")
    return "\n".join(blocks)
