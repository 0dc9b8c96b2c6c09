"""Search importances that are already computed."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from fidjax.api.audit_result import Audit
from fidjax.api.from_run import audit_of
from fidjax.api.inputs import open_importances, reading_for, search_roles
from fidjax.api.parameters import public_call
from fidjax.api.statistics import Check, own_checks
from fidjax.checks.leads import named_checks
from fidjax.encoding.blocks import FeatureGroups, GivenGroups
from fidjax.engine import GameSettings
from fidjax.pipeline.request import Request, Seeks
from fidjax.pipeline.run import run_audits
from fidjax.results.known import Known, entries_of
from fidjax.runtime import running
from fidjax.searches.custom import Search
from fidjax.searches.options import Options, OracleMaker, Sizes
from fidjax.searches.rules import MAX_RULES
from fidjax.tables.opening import open_source
from fidjax.tables.roles import Sampling, as_names, split_of, table_name
from fidjax.types import Column, Name, TableLike

if TYPE_CHECKING:
    from distributed import Client


@public_call(
    importances="""table or shap.Explanation
        A number for each row and feature, such as `explain` gives, or the path of a file of them.""",
    sensitive="""table, or column names
        The attributes that define subgroups. Names refer to `features`, or without it to the importances' file.""",
    features="""table, optional
        The features' own values. With them, each disparity is also split into values and use, and the checks
        "recording" and "proxy" can run.""",
    ignore="""list of column names, optional
        Columns of `importances` to leave out.""",
)
def search(
    importances: TableLike,
    sensitive: TableLike,
    *,
    checks: Collection[Check] | None = None,
    known: Known = None,
    method: str | Search = "best",
    oracle: OracleMaker | None = None,
    measure: str = "both",
    sizes: Sizes = None,
    part: str = "all",
    alpha: float = 0.05,
    negligible: float = 0.01,
    max_rules: int = MAX_RULES,
    game: GameSettings = GameSettings(),
    holdout: float | Column = 0.2,
    seed: int = 0,
    features: TableLike | None = None,
    weights: Column | None = None,
    groups: Column | None = None,
    categorical: Collection[Name] = (),
    ignore: Collection[Name] = (),
    feature_groups: GivenGroups | None = None,
    encoding: str | None = None,
    chunk_rows: int | None = None,
    client: "Client | None" = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    worker_device: str | None = None,
) -> Audit:
    """Find and confirm the subgroups in which a column of `importances` is unusual.

    It is `audit` without the model: there is no score, and no fairness metric.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    Audit
        Its `leads` say what to look into, and its `findings` are the confirmed disparities, best first.

    Examples
    --------
    >>> import numpy as np
    >>> age = np.arange(1000) % 50 + 20
    >>> noise = np.random.default_rng(0).normal(size=1000)
    >>> found = search({"income": noise + 3 * (age > 60)}, {"age": age}, measure="signed")
    >>> found.findings["subgroup"].tolist()
    ['age > 60']
    """
    options = Options(method, oracle, measure, sizes, part, "linear", alpha, negligible, max_rules, game, seed=seed)
    entries = entries_of(known)
    with running(device, memory, progress, worker_device) as notes:
        reading = reading_for(encoding, categorical, ignore, groups)
        source, carried = open_importances(importances, reading)
        data = carried if features is None else open_source(features, "features", reading)
        sampling, grouping = Sampling(holdout, weights, groups), FeatureGroups.of(feature_groups)
        request = Request(
            name=table_name(source, importances),
            roles=search_roles(importances, source, data, sensitive, sampling, ignore, grouping),
            split=split_of(holdout, seed),
            categorical=as_names(categorical),
            chunk_rows=chunk_rows,
            client=client,
            checks=named_checks(checks),
            statistics=own_checks(checks),
            feature_groups=grouping,
            seeks=Seeks.FLAWS,
        )
        return audit_of(run_audits(request, options), notes, alpha, entries)
