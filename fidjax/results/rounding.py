"""Round a subgroup's figures to about their standard error.

The rounding of its total is then more than any one person adds to it, so no difference of two totals tells of a person.
"""

import numpy as np
import pandas as pd

from fidjax.engine.objective import impact_factor
from fidjax.numerals import figure, rough_percent
from fidjax.pipeline.details import Details
from fidjax.pipeline.leads.details import LeadDetails

ROUNDED = "These figures are rounded, since exact ones could give away fewer than five people."
_LEAST_P = 0.001


def _round_up(values: pd.Series) -> pd.Series:
    """To 1, 2 or 5 times a power of ten."""
    values = values.clip(lower=np.finfo(float).tiny)
    power = 10.0 ** np.floor(np.log10(values))
    return power * np.select([values <= power, values <= 2 * power, values <= 5 * power], [1, 2, 5], 10)


def _on_grid(values: pd.Series, step: pd.Series, way: np.ufunc = np.rint) -> pd.Series:
    return way(values / step) * step + 0.0


def _with_rounded_test(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """And the step. An interval only widens, and a p-value only grows, by less than a tenth."""
    step, p = _round_up((table["ci_high"] - table["ci_low"]) / 4), table["p_adjusted"].clip(lower=_LEAST_P)
    low, high = _on_grid(table["ci_low"], step, np.floor), _on_grid(table["ci_high"], step, np.ceil)
    return table.assign(ci_low=low, ci_high=high, p_adjusted=_on_grid(p, _round_up(p / 25), np.ceil)), step


def _held_out(exact: pd.DataFrame) -> pd.DataFrame:
    table, step = _with_rounded_test(exact)
    fid, values, factor = (
        _on_grid(table["fid"], step),
        _on_grid(table["fid_values"], step),
        impact_factor(table["size"].to_numpy()),
    )
    low = np.maximum(np.maximum(table["ci_low"], -table["ci_high"]), 0) * factor
    return table.assign(
        fid=fid,
        in_subgroup=table["population"] + fid,
        fid_values=values,
        fid_use=fid - values,
        impact=fid.abs() * factor,
        impact_low=low,
        share=low * (exact["share"] / exact["impact_low"]).fillna(0),
        detectable=_on_grid(table["detectable"], step),
        spread_inside=_on_grid(table["spread_inside"], step),
    )


def _training(table: pd.DataFrame, training_rows: int) -> pd.DataFrame:
    rows = (table["train_size"] * training_rows).clip(lower=1)
    step = _round_up(np.fmax(table["spread"] / rows**0.5, table["train_fid"].abs() / rows))
    bound = table["direction"] * _on_grid(table["direction"] * table["train_bound"], step, np.ceil)
    return table.assign(train_fid=_on_grid(table["train_fid"], step), train_bound=bound)


def rounded_candidates(table: pd.DataFrame, held_out: list[int], training: list[int], rows: int) -> pd.DataFrame:
    """`held_out` and `training` are the ids whose figures of those rows are rounded. `rows` are the training rows."""
    table = table.copy()
    table.update(_held_out(table.loc[held_out]).select_dtypes(float))
    table.update(_training(table.loc[training], rows).select_dtypes(float))
    return table


def rounded_leads(table: pd.DataFrame, ids: list[int]) -> pd.DataFrame:
    """Their sentences quote the exact figures, so they get plainer ones."""
    some, step = _with_rounded_test(table.loc[ids])
    # An effect may be the logarithm of the two figures' ratio.
    own_step = _round_up(step * ((some["in_subgroup"] - some["elsewhere"]) / some["effect"]).abs().clip(1, 1e12))
    figures = {name: _on_grid(some[name], own_step) for name in ("in_subgroup", "elsewhere")}
    some, table = some.assign(effect=_on_grid(some["effect"], step), **figures), table.copy()
    table.update(some.select_dtypes(float))
    for id, lead in some.iterrows():
        about = "" if lead["feature"] is None else f" for {lead['feature']}"
        table.at[id, "also"] = ROUNDED
        table.at[id, "summary"] = (
            f"Where {lead['subgroup']} ({rough_percent(lead['size'])} of rows), the {lead['measure']}{about} is about "
            f"{figure(lead['in_subgroup'])}, against {figure(lead['elsewhere'])} elsewhere."
        )
    return table


def without_pictures(details: Details | LeadDetails) -> Details | LeadDetails:
    """Their points would add up to the exact figure."""
    details = details._replace(distribution=details.distribution[:0], dependence=details.dependence[:0])
    return details._replace(carriers=details.carriers[:0]) if isinstance(details, LeadDetails) else details
