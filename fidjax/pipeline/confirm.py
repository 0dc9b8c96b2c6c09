"""The last stage: measure each subgroup on the held-out rows, test it, and give its verdict.

The check's estimates take one pass over those rows, or a few for LIN-FID. The permutation test takes two.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from fidjax.checks.cells import Tally, tally_rows
from fidjax.checks.protocol import Membership, Tests
from fidjax.engine.objective import impact_factor
from fidjax.inference.means import SubgroupMoments
from fidjax.inference.multiplicity import adjusted, by_holm, detectable, shortlist
from fidjax.inference.permutation import MAX_PERMUTED_ROWS, Dealer, largest_statistics
from fidjax.inference.verdicts import findings_of, ranked, with_impact, with_verdicts
from fidjax.notices import note, step
from fidjax.pipeline.passes import HeldOut
from fidjax.pipeline.tally import Tallied
from fidjax.searches.options import Options
from fidjax.searches.outcome import OK, Searched
from fidjax.searches.wording import plain_words
from fidjax.tables.parts import fold
from fidjax.tables.rows import Rows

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


def _labels(tallied: Tallied, columns: Int[np.ndarray, "n"]) -> pd.DataFrame:
    return pd.DataFrame(tallied.check.labels, dtype=object).take(columns).reset_index(drop=True)


def estimate(tallied: Tallied, held_out: HeldOut, tests: Tests) -> pd.DataFrame:
    """A row for each test, with the columns of `Estimates`."""
    return pd.DataFrame(tallied.check.estimate(tallied.training.baseline, held_out, tests)._asdict())


def _permutation_maxima(
    tallied: Tallied, tests: Tests, means: Float[np.ndarray, "tests"]
) -> Float[np.ndarray, "permutations"] | None:
    """None where Holm's method must serve: for what is no mean, with many rows, or where memory is short."""
    is_affordable = tallied.counts.held_out <= MAX_PERMUTED_ROWS and not tallied.is_sample
    if not (tallied.portrait.is_mean and is_affordable and tests.subgroups):
        return None
    held_out, kinds, values = tallied.held_out, tallied.held_out.kinds, tallied.portrait.values

    def census(rows: Rows) -> tuple[tuple[int, ...], Tally[None]]:
        return tuple(rows.positions[:1].tolist()), tally_rows(rows, kinds, lambda *_: None)

    first_rows, tallies = zip(*held_out.parts.results(census, only=()), strict=True)
    # A part is known by its first row. Its place is the number of held-out rows before it.
    places = dict(zip(first_rows, np.cumsum([0, *(one.rows for one in tallies)]), strict=False))
    cells = fold(tallies, Tally.__add__)
    deck = np.repeat(np.arange(len(cells.profiles), dtype=np.int32), cells.counts.rows.astype(int))
    members = np.array([subgroup.members(cells.profiles) for subgroup in tests.subgroups])
    dealer = Dealer(members, deck, held_out.parts.split.seed)

    def permuted(rows: Rows) -> SubgroupMoments:
        quantities = np.array([values(rows, column).quantity for column in tests.columns]) - means[:, None]
        return dealer.moments(places[tuple(rows.positions[:1].tolist())], quantities, rows.weights)

    features = {tallied.check.labels[column].feature for column in tests.columns}
    return largest_statistics(held_out.total(permuted, "Permuting", features))


def confirm(tallied: Tallied, searched: Searched, options: Options) -> Confirmed:
    columns = np.arange(len(searched.table)) // (2 * len(options.listed_bands))
    weights, space = tallied.portrait.weights[columns], tallied.training.space
    subgroups = {at: subgroup for at, subgroup in enumerate(searched.subgroups) if subgroup is not None}

    def tests(ids: pd.Index) -> Tests:
        return Tests([subgroups[at] for at in ids], columns[ids])

    table = _labels(tallied, columns).join(searched.table)
    with step("Confirming"):
        found = table.index[table["status"] == OK]
        table = with_impact(table.join(estimate(tallied, tallied.held_out, tests(found)).set_axis(found)), weights)
        training_impact = table["direction"] * table["train_fid"] * impact_factor(table["train_size"].to_numpy(float))
        promise = (training_impact - _OVERFIT * table["spread"] / tallied.training.cells.rows**0.5) * weights
        chosen = shortlist(table, promise)
        maxima = _permutation_maxima(tallied, tests(chosen), table.loc[chosen, "population"].to_numpy())
        table = table.assign(p_adjusted=adjusted(table, chosen, maxima), detectable=detectable(table, options.alpha))
    if table["p_adjusted"].isna().all():
        note(
            f"No candidate could be tested on the {tallied.counts.held_out:,} held-out rows. Hold out more, or allow "
            "larger subgroups."
        )
    table = with_verdicts(table, searched.subgroups, space, options.alpha, options.negligible)
    findings = findings_of(table).index
    words = pd.Series(plain_words([subgroups[at] for at in findings], space), findings, object)
    return Confirmed(
        table.assign(in_words=table["subgroup"].astype(object).mask(table.index.isin(findings), words)), columns
    )


def evaluate(tallied: Tallied, held_out: HeldOut, subgroup: Membership) -> pd.DataFrame:
    """Every column in one subgroup that was fixed in advance."""
    columns = np.arange(len(tallied.check.labels))
    estimates = estimate(tallied, held_out, Tests([subgroup] * len(columns), columns))
    table = with_impact(_labels(tallied, columns).join(estimates), tallied.portrait.weights)
    return ranked(table.assign(p_adjusted=by_holm(table))[_EVALUATED]).reset_index(drop=True).astype({"measure": str})
