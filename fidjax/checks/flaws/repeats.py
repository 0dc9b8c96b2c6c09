"""Rows that are not independent: a key that repeats, and rows that are copies of others.

A key is known by what it does, and never by its name. Two rows with one key agree on the attributes far more than by
chance, and two rows with neighbouring keys do not.

A key must fix two unrelated attributes, or most of them while its groups are small.
"""

import shlex
from functools import partial

import numpy as np
import pandas as pd
from jaxtyping import Int, UInt64

from fidjax.checks.flaws import pictures
from fidjax.checks.flaws.column import Column, ColumnRole
from fidjax.checks.flaws.flaw import EVERYWHERE, WEIGHTS, Flaw
from fidjax.checks.flaws.limits import LIMITS
from fidjax.checks.flaws.places import Place, Query, find_places
from fidjax.checks.flaws.table import BinnedTable
from fidjax.numerals import rough_percent
from fidjax.tables.frames import mix

Pairs = tuple[Int[np.ndarray, "pairs"], Int[np.ndarray, "pairs"]]
_FEWEST_KEYS, _FEWEST_PAIRS, _MOST_PAIRS = 20, 20, 3000
_LEAST_REPEATED = 0.02
_MOST_WITNESSES = 60
_NEIGHBOURLY = 0.8
_SHUFFLED = 5
_FEWEST_DISTINCT = 100


def _agreement(column: Column, pairs: Pairs) -> float:
    """1 if the two rows of each pair agree, and 0 if no more than by chance. A number counts by its rank, so that an
    age may grow between two visits. NaN if too few pairs could have shown a difference."""
    first, second = (column.index[rows] for rows in pairs)
    is_known = (first < len(column.values)) & (second < len(column.values))
    first, second = first[is_known], second[is_known]
    shares = np.bincount(np.append(first, second)) / max(2 * len(first), 1)
    if len(first) * (1 - shares @ shares) < _FEWEST_PAIRS / 2:
        return np.nan
    if column.is_ordered and len(column.values) > 2:
        ranks = column.ranks[np.array([first, second])]
        return float(1 - np.mean(np.diff(ranks, axis=0) ** 2) / (2 * ranks.var()))
    return float(1 - np.mean(first != second) / (1 - shares @ shares))


def _pairs(column: Column) -> tuple[Pairs, Pairs]:
    """Of rows with one value, and of rows with neighbouring values. A very common value may be a placeholder."""
    is_usual = column.counts <= max(LIMITS.small_group, 10 * np.median(column.counts))
    rows = np.flatnonzero(column.by_row(is_usual, False))
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(column.index[rows], kind="stable")]
    is_same = np.diff(column.index[rows]) == 0
    same, near = (np.flatnonzero(pairs) for pairs in (is_same, ~is_same))
    same, near = (pairs[:: len(pairs) // _MOST_PAIRS + 1] for pairs in (same, near))
    return (rows[same], rows[same + 1]), (rows[near], rows[near + 1])


def _unrelated(columns: list[Column]) -> int:
    """How many things these columns tell, counted up to two. One-hot columns and a region of a town are one."""

    def are_related(first: Column, second: Column) -> bool:
        rows, (ours, theirs) = len(first.index), (first.codes.astype(int), second.codes.astype(int))
        width = theirs.max() + 1
        met = np.bincount(ours * width + theirs, minlength=(ours.max() + 1) * width).reshape(-1, width)
        expected = np.outer(met.sum(1), met.sum(0)) / rows
        never = expected[met == 0].sum() / rows
        return bool(never > 0.3 or (met.shape == (2, 2) and never > 0))

    has_two = any(not are_related(first, second) for at, first in enumerate(columns[:12]) for second in columns[:at])
    return 2 if has_two else min(len(columns), 1)


def _key_strength(key: Column, witnesses: list[Column], are_attributes: bool, sampled: float) -> float:
    """0 for what is no key."""
    counts = key.counts
    is_candidate = (
        key.role in (ColumnRole.FEATURE, ColumnRole.OTHER) and not key.is_time and (key.is_whole or not key.is_ordered)
    )
    if (
        not is_candidate
        or len(counts) < _FEWEST_KEYS
        or key.known - len(counts) < max(_FEWEST_PAIRS, _LEAST_REPEATED * sampled * key.known)
    ):
        return 0.0
    (same, near), others = _pairs(key), [column for column in witnesses if column is not key]
    agreements = np.array([_agreement(column, same) for column in others])
    if not (is_fixed := agreements >= LIMITS.fixed).any():
        return 0.0
    fixed = [column for column, fixed in zip(others, is_fixed, strict=True) if fixed]
    # A measurement fixes its own bands, but then so do its neighbours. Keys that were dealt out in order do that too,
    # for the site, which is why one other attribute is enough.
    if key.is_ordered and not (fixed := [column for column in fixed if not _agreement(column, near) > _NEIGHBOURLY]):
        return 0.0
    typical = np.median(np.repeat(counts, counts))
    is_small, things = (typical - 1) / sampled + 1 <= LIMITS.small_group, _unrelated(fixed)
    fixes_most = 2 * is_fixed.sum() > np.isfinite(agreements).sum()
    is_key = (things > 1 or (fixes_most and is_small)) if are_attributes else (things > 1 and is_small)
    return is_key * (is_fixed.sum() + len(counts) / key.known)


def repeated_key(columns: list[Column], sampled: float) -> Column | None:
    """Of several, the one that fixes the most, and then the one with the most values. `sampled` is the share of the
    table that these rows are. Without attributes, any columns may show a key."""
    attributes = [column for column in columns if column.role is ColumnRole.ATTRIBUTE]
    witnesses = attributes or [column for column in columns[1:] if column.role is not ColumnRole.TARGET]
    witnesses = [column for column in witnesses if len(column.values) > 1][:_MOST_WITNESSES]
    strengths = [_key_strength(column, witnesses, bool(attributes), sampled) for column in columns]
    return columns[int(np.argmax(strengths))] if max(strengths) > 0 else None


def _repeated_share(repeats: int, rows: int, sampled: float) -> float:
    """Of the table's rows, those that repeat an earlier one. A sample holds a row's twin with the chance `sampled`, and
    the figure is exact if rows have as many twins as chance deals them."""
    twins = repeats / (rows - repeats) / sampled
    return twins / (1 + twins)


def _group_sizes(sizes: Int[np.ndarray, "groups"], across: str) -> pictures.FlawDetails:
    rows = np.bincount(np.searchsorted([1, 2, 3, 5, 10], sizes), sizes, 6)
    labels = ["1", "2", "3", "4 or 5", "6 to 10", "more"]
    return pictures.bars(labels, rows / rows.sum(), np.arange(6) > 0, across, "share of rows")


def key_flaw(key: Column, sampled: float, obstacle: str | None) -> Flaw:
    """`obstacle` says why the audit could not keep each key's rows together, if so."""
    share = _repeated_share(key.known - len(key.values), key.known, sampled)
    summary = (
        f"{key.name} is a key that repeats: {'about ' if sampled < 1 else ''}{rough_percent(share)} of the rows "
        "belong to somebody who has an earlier row."
    )
    flag = f"--groups {shlex.quote(key.name)}"
    advice = f"The audit kept each one's rows together, as {flag} does. Do so too when you split the table yourself."
    if obstacle:
        advice = f"Scores are too good and intervals too narrow, since {obstacle}. Split by it, and give {flag}."
    picture = partial(_group_sizes, key.counts, f"rows with one {key.name}")
    shown = key.by_row(key.counts > 1, False)
    gravity = (1.2 if obstacle else 0.8) / WEIGHTS[key.role]  # it harms the split, whether or not a model gets it
    return Flaw("repeats", [key], gravity, lambda _: summary, advice, picture, share=share, shown=shown)


def copied_share(words: UInt64[np.ndarray, "columns rows"], sampled: float) -> float:
    """Of the table's rows, those that repeat an earlier one; or 0 if chance could explain that. `words` are hashes.

    Rows with few possible values coincide by chance, and then they still do when one column is shuffled.
    """
    words = mix(words + np.arange(len(words), dtype=np.uint64)[:, None] * np.uint64(2**40))
    totals = words.sum(0)
    is_first, rng = ~pd.Index(totals).duplicated(), np.random.default_rng(0)
    repeats, distinct = len(totals) - is_first.sum(), words[:, is_first]
    if repeats < _FEWEST_PAIRS / 2 or is_first.sum() < _FEWEST_DISTINCT:
        return 0.0
    richest = np.argsort([-len(pd.unique(column)) for column in distinct], kind="stable")[:_SHUFFLED]
    shuffled = (totals[is_first] - distinct[at] + rng.permutation(distinct[at]) for at in richest)
    chance = max(len(rows) - len(pd.unique(rows)) for rows in shuffled)
    is_rare = chance <= min(repeats / 10, 0.01 * is_first.sum())
    return _repeated_share(repeats, len(totals), sampled) if is_rare else 0.0


def _is_telling(_: int, place: Place, earlier: list[Place]) -> bool:
    return not earlier and place.explained >= LIMITS.telling_place and place.other_rate <= place.rate / 10


def copied_rows_flaw(table: BinnedTable, sampled: float) -> Flaw | None:
    """An identifier is often given out after the copying, and so does not count. But then twins may be two people."""
    columns = [column for column in table.columns if not column.is_unique and len(column.values) > 1]
    words = np.array([column.index for column in columns], np.uint64)
    has_identifier = any(column.is_unique for column in table.columns[1:])
    if len(columns) < 2 or (share := copied_share(words, sampled)) < LIMITS.copied * (10 if has_identifier else 1):
        return None
    aside = ", but for their identifiers" if has_identifier else ""
    summary = f"{'About ' if sampled < 1 else ''}{rough_percent(share)} of the rows are copies of earlier ones{aside}."
    shown = pd.DataFrame(words.T).duplicated().to_numpy()
    (places,) = find_places(table, [Query(shown, table.where(lambda column: column.is_batch))], _is_telling)
    where = places[0].rule if places else EVERYWHERE
    summary += f" They are mostly rows with {where}." if places else ""
    advice = "Look for a join or an export that doubled them. A held-out row whose copy was trained on tests nothing."

    def picture() -> pictures.FlawDetails:
        return _group_sizes(pd.DataFrame(words.T).value_counts().to_numpy(), "rows that are the same")

    return Flaw(
        "repeats",
        columns,
        0.7,
        lambda _: summary,
        advice,
        picture,
        where=where,
        share=share,
        shown=shown,
        subject="rows",
    )
