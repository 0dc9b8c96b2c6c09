"""The fifth stage: measure each subgroup on the held-out rows, test it, and give its verdict.

The check's estimates take one pass over those rows, or a few for LIN-FID.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax import runtime
from fidjax.checks.protocol import Tests, Training
from fidjax.encoding.memberships import Membership, Subgroups
from fidjax.encoding.subgroups import Subgroup
from fidjax.encoding.table import Part
from fidjax.engine.objective import impact_factor
from fidjax.inference.disclosure import FEWEST_PEOPLE
from fidjax.inference.multiplicity import adjusted, by_holm, detectable, shortlist
from fidjax.inference.permutation import MAX_PERMUTED_ROWS, largest_statistics
from fidjax.inference.verdicts import BASE_RATE, findings_of, is_significant, ranked, with_impact, with_verdicts
from fidjax.notices import note, step
from fidjax.pipeline.headcount import training_people
from fidjax.pipeline.tally import SummedTable
from fidjax.searches.options import Options
from fidjax.searches.outcome import OK, Searched
from fidjax.searches.wording import plain_words
from fidjax.tables.parts import Parts

_OVERFIT = 3.0
"""Standard errors that a search gains on training rows from noise alone, roughly."""
_EVALUATED = [
    "feature", "measure", "rows", "size", "population", "in_subgroup", "fid", "ci_low", "ci_high", "p_adjusted",
    "fid_values", "fid_use", "kind", "impact", "impact_low", "share",
]  # fmt: skip


@dataclass(frozen=True)
class Confirmed:
    candidates: pd.DataFrame
    columns: Int[np.ndarray, "candidates"]
    """Each one's place among the check's labels."""


def tests_of(searched: Searched, confirmed: Confirmed, ids: Collection[int]) -> Tests:
    """The tests of some candidates, which must have subgroups."""
    return Tests([searched.subgroups[id] for id in ids], confirmed.columns[list(ids)])  # type: ignore[misc]


def _labels(tallied: SummedTable, columns: Int[np.ndarray, "n"]) -> pd.DataFrame:
    return pd.DataFrame(tallied.check.labels, dtype=object).take(columns).reset_index(drop=True)


def estimate(tallied: SummedTable, held_out: Parts[Part], tests: Tests) -> pd.DataFrame:
    """A row for each test, with the columns of `Estimates`."""
    return pd.DataFrame(tallied.check.estimate(tallied.training.baseline, held_out, tests)._asdict())


def _permutation_maxima(
    tallied: SummedTable, tests: Tests, means: Float[np.ndarray, "tests"]
) -> Float[np.ndarray, "permutations"] | None:
    """None where Holm's method must serve: for what is no mean, for groups, for many rows, or with little memory."""
    rows, display = tallied.held_out_sample, tallied.display
    is_affordable = len(rows) == tallied.counts.held_out <= MAX_PERMUTED_ROWS and tallied.cell_share == 1
    if rows.is_grouped or not (display.is_mean and is_affordable and tests.subgroups):
        return None
    part = tallied.encoder(rows)
    members = Subgroups(tests.subgroups).members(part.profiles)
    values = np.asarray(display.pictured(part, tests.columns).quantity) - means[:, None]
    return largest_statistics(members, part.table.cell, values, rows.weights, tallied.parts.split.seed)


def _with_base_rates_told(
    table: pd.DataFrame, tallied: SummedTable, held_out: Parts[Part], tests: Callable[[pd.Index], Tests], alpha: float
) -> pd.DataFrame:
    """A significant disparity is another use only if it remains once the base rates are allowed for."""
    measure = tallied.display.beyond_base_rate
    doubted = table.index[table["kind"].isin(["use", "both"]) & (table["p_adjusted"] <= alpha)]
    if measure is None or doubted.empty:
        return table
    with step("Allowing for base rates"):
        again = pd.DataFrame(measure(held_out, tests(doubted))._asdict(), doubted)
    # Candidates that repeat each other have one estimate, and are one test.
    p = by_holm(again.drop_duplicates()).groupby(again["fid"]).first()
    agrees = (again["fid"].map(p) <= alpha) & (again["fid"] * table.loc[doubted, "fid"] > 0)
    return table.assign(kind=table["kind"].mask(table.index.isin(doubted[~agrees]), BASE_RATE))


def _is_memorised(table: pd.DataFrame, copy: SummedTable, tests: Tests, chosen: pd.Index, alpha: float) -> pd.Series:
    """Whether the same test fails for the out-of-fold copy of the model. `tests` are of all the subgroups."""
    figures = estimate(copy, copy.held_out, tests).set_axis(table.index[table["status"] == OK])
    again = table.drop(columns=figures.columns).join(figures)
    p = adjusted(again, chosen[again.loc[chosen, "error"].notna()], None)
    return ~is_significant(again.assign(p_adjusted=p), alpha)


def _without_figures_of_a_few(table: pd.DataFrame, subgroups: dict[int, Subgroup], training: Training) -> pd.DataFrame:
    """In a small table, the narrowest band's subgroup can be one or two people."""
    people, profiles = training_people(training), training.cells.profiles
    untested = table.index[(table["status"] == OK) & table["fid"].isna()]
    of_a_few = [id for id in untested if subgroups[id].members(profiles) @ people < FEWEST_PEOPLE]
    table = table.assign(train_fid=table["train_fid"].mask(table.index.isin(of_a_few)))
    if "train_bound" in table:
        table["train_bound"] = table["train_bound"].mask(table["band_low"] * people.sum() < FEWEST_PEOPLE)
    return table


def confirm(tallied: SummedTable, searched: Searched, options: Options, copy: SummedTable | None = None) -> Confirmed:
    """`copy` is of a model that was fitted without the held-out rows, where the audited one was not."""
    if not searched.subgroups:
        return Confirmed(pd.DataFrame(columns=[*_EVALUATED, "train_fid", "verdict"]), np.zeros(0, int))
    columns = np.arange(len(searched.table)) // (2 * len(options.listed_bands))
    weights, space = tallied.display.weights[columns], tallied.training.space
    subgroups = {at: subgroup for at, subgroup in enumerate(searched.subgroups) if subgroup is not None}

    def tests(ids: pd.Index) -> Tests:
        return Tests([subgroups[at] for at in ids], columns[ids])

    table = _labels(tallied, columns).join(searched.table)
    with step("Confirming"):
        found = table.index[table["status"] == OK]
        with runtime.several_parts_at_once():
            estimates = estimate(tallied, tallied.held_out, tests(found))
        table = with_impact(table.join(estimates.set_axis(found)), weights)
        training_impact = table["direction"] * table["train_fid"] * impact_factor(table["train_size"].to_numpy(float))
        promise = (training_impact - _OVERFIT * table["spread"] / tallied.training.cells.rows**0.5) * weights
        chosen = shortlist(table, promise)
        maxima = _permutation_maxima(tallied, tests(chosen), table.loc[chosen, "population"].to_numpy())
        table = table.assign(p_adjusted=adjusted(table, chosen, maxima), detectable=detectable(table, options.alpha))
        is_memorised = pd.Series(False, table.index)
        if copy is not None and copy.check.labels == tallied.check.labels:
            is_memorised = _is_memorised(table, copy, tests(found), chosen, options.alpha)
    table = _with_base_rates_told(table, tallied, tallied.held_out, tests, options.alpha)
    if table["p_adjusted"].isna().all():
        note(f"No candidate could be tested on the {tallied.independent}. Hold out more, or allow larger subgroups.")
    table = with_verdicts(table, searched.subgroups, space, options, is_memorised)
    table = _without_figures_of_a_few(table, subgroups, tallied.training)
    findings = findings_of(table).index
    words = pd.Series(plain_words([subgroups[at] for at in findings], space), findings, object)
    return Confirmed(
        table.assign(in_words=table["subgroup"].astype(object).mask(table.index.isin(findings), words)), columns
    )


def evaluate(tallied: SummedTable, held_out: Parts[Part], subgroup: Membership, alpha: float) -> pd.DataFrame:
    """Every column in one subgroup that was fixed in advance."""
    labels = _labels(tallied, np.arange(len(tallied.check.labels)))

    def tests(columns: pd.Index) -> Tests:
        return Tests([subgroup] * len(columns), columns.to_numpy())

    table = with_impact(labels.join(estimate(tallied, held_out, tests(labels.index))), tallied.display.weights)
    table = _with_base_rates_told(table.assign(p_adjusted=by_holm(table)), tallied, held_out, tests, alpha)
    return ranked(table[_EVALUATED]).reset_index(drop=True).astype({"measure": str})
