"""Search any per-row statistics for the subgroups in which they stand out."""

from collections.abc import Collection
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import pandas as pd

from fidjax.api.audit_result import Audit
from fidjax.api.from_run import audit_of
from fidjax.api.inputs import reading_for
from fidjax.api.parameters import public_call
from fidjax.api.requests import table_request
from fidjax.api.statistics import FromColumns, Nominal, levels_of, matched
from fidjax.errors import InputError
from fidjax.pipeline.run import run_audits
from fidjax.results.known import Known, entries_of
from fidjax.runtime import running
from fidjax.searches.options import Options
from fidjax.tables.opening import open_source
from fidjax.tables.roles import Sampling, as_names, names_columns
from fidjax.tables.rows import Role, check_aligned
from fidjax.tables.sources import FrameSource, Source, whole
from fidjax.types import Column, Name, TableLike

if TYPE_CHECKING:
    from distributed import Client


def _with_information(table: Source, information: TableLike, names: list[Name]) -> tuple[Source, dict[Name, Name]]:
    """One table that has both, in memory."""
    given = open_source(information, "information")
    check_aligned([("statistics", Role(table, [])), ("information", Role(given, []))])
    frame, shares = whole(table), matched(whole(given), names)
    columns: dict[Name, Name] = {f"(information of {name})": name for name in shares}
    both = pd.concat([frame, shares.set_axis(list(columns), axis=1).set_axis(frame.index)], axis=1)
    return FrameSource(both, table.name, table.index is not None), columns


@public_call(
    statistics="""table
        A number for each row and statistic, such as whether a prediction was wrong. NaN means that the row does not
        count for that one. A column that another argument names is no statistic.""",
    sensitive="""table, or column names
        The attributes that define subgroups.""",
    information="""table, optional
        The denominators of some statistics, under their names. A group's figure is then Σ statistic / Σ information,
        as for claims per year insured. By default, 1 for each row that counts.""",
    nominal="""float or dict, optional
        The level that a statistic should have, such as 0.9 for a coverage. Groups, and everyone, are then held against
        that. By default, a group is held against everyone else.""",
    alpha="""float, default 0.05
        The chance of any false lead, over all statistics and groups.""",
    negligible="""float, default 0.1
        The least difference that is a lead, in standard deviations of its own statistic.""",
)
def scan(
    statistics: TableLike,
    sensitive: TableLike,
    *,
    information: TableLike | None = None,
    nominal: Nominal = None,
    holdout: float | Column = 0.2,
    seed: int = 0,
    weights: Column | None = None,
    groups: Column | None = None,
    categorical: Collection[Name] = (),
    alpha: float = 0.05,
    negligible: float = 0.1,
    known: Known = None,
    chunk_rows: int | None = None,
    client: "Client | None" = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
) -> Audit:
    """Find and confirm the subgroups in which any per-row statistic stands out.

    Each statistic has its own scale and its own rows. Groups are chosen on training rows, and tested on held-out rows.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Audit
        Its `leads` are the confirmed subgroups. Their `feature` is the statistic's name.

    Examples
    --------
    >>> import numpy as np
    >>> age, chance = np.arange(4000) % 50 + 20, np.random.default_rng(0).random(4000)
    >>> covered = chance < np.where(age > 60, 0.6, 0.9)
    >>> scan({"covered": covered}, {"age": age}, nominal=0.9).leads["subgroup"].tolist()
    ['age > 60']
    """
    options, entries = Options(alpha=alpha, seed=seed), entries_of(known)
    if not (isinstance(negligible, Real) and negligible >= 0):
        raise InputError(f"negligible must be a magnitude of 0 or more, not {negligible!r}.")
    with running(device, memory, progress, None) as notes:
        table = open_source(statistics, "statistics", reading_for(None, categorical, (), groups))
        attributes = as_names(sensitive) if names_columns(sensitive, table) else []
        others = [*attributes, *(one for one in (weights, groups, holdout) if isinstance(one, str))]
        if not (names := [name for name in table.empty.columns if name not in others]):
            raise InputError("statistics has no column but those of other roles. Give at least one statistic.")
        table, denominators = (table, {}) if information is None else _with_information(table, information, names)
        request = table_request(
            statistics,
            None,
            sensitive,
            Sampling(holdout, weights, groups),
            seed,
            ignore=attributes,
            categorical=categorical,
            feature_groups=None,
            opened=table,
        )
        from_columns = FromColumns(names, denominators, levels_of(nominal, names))
        request = replace(request, checks=(), statistics=(from_columns,), least_magnitude=negligible)
        audit = audit_of(
            run_audits(replace(request, chunk_rows=chunk_rows, client=client), options), notes, alpha, entries
        )
        audit.info["features"], audit.info["checks_left_out"] = len(names), {}
        audit.info["options"]["negligible"] = negligible
        return audit
