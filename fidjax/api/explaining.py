"""Importances alone: as a DataFrame, or as a file."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float

from fidjax.api.deployment import deployed
from fidjax.api.inputs import named_classes, reading_for, table_roles
from fidjax.api.parameters import public_call
from fidjax.encoding.blocks import FeatureGroups, GivenGroups
from fidjax.errors import InputError
from fidjax.explainers.settings import Description, Notion, explain_settings
from fidjax.files import check_harmless
from fidjax.models.fitting import needs_fitting
from fidjax.pipeline.explain import by_notion
from fidjax.pipeline.prepare import prepare
from fidjax.pipeline.request import Request, Seeks
from fidjax.pipeline.stored import write_parts
from fidjax.runtime import current, in_threads, running
from fidjax.tables.checkpoints import shared_folder
from fidjax.tables.markers import Markers, check_markers
from fidjax.tables.opening import is_path, open_source
from fidjax.tables.roles import Sampling, as_names, split_of
from fidjax.types import Column, Estimator, Name, TableLike

if TYPE_CHECKING:
    from distributed import Client

_NO_ROW_VALUES = "LIN-FID has no importance for each row. Use fidjax.audit with notion='linear'."


def _joined(parts: list[Float[np.ndarray, "part columns"]]) -> Float[np.ndarray, "rows columns"]:
    """A column at a time, in threads: the first writing of so much new memory is slow."""
    values = np.empty((sum(map(len, parts)), parts[0].shape[1]), order="F")

    def fill(column: int) -> None:
        np.concatenate([part[:, column] for part in parts], out=values[:, column])

    list(in_threads(fill, range(values.shape[1]), current().cores))
    return values


@public_call(
    model="""estimator or function
        A fitted model or pipeline, or a function of a batch of rows.""",
    y="""column name, or a value for each row, optional
        The target, for a custom notion that takes it.""",
    seed="""int, default 0
        Seeds the background and the sampling explainers.""",
)
def explain(
    model: Estimator,
    X: TableLike,
    notion: Notion = "shap",
    *,
    y: Column | None = None,
    background: TableLike | None = None,
    output: str | None = None,
    seed: int = 0,
    target_class: object = None,
    threshold: float | None = None,
    offset: Column | None = None,
    feature_groups: GivenGroups | None = None,
    categorical: Collection[Name] = (),
    samples: int | None = None,
    package: bool = False,
    encoding: str | None = None,
    chunk_rows: int | None = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Give each row's importance of each column.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    DataFrame
        With X's index and columns, or a custom notion's own columns. ``attrs["fidjax"]`` names the `notion`, the
        `explainer`, the `model`, its explained `output`, and the `unit`.

    Examples
    --------
    >>> explain(lambda x: 3 * x[:, 0] + x[:, 1] ** 2, [[1.0, 2.0]], "grad")
         0    1
    0  3.0  4.0
    """
    if needs_fitting(model):
        raise InputError("explain needs a fitted model or a function. Fit it first, or let fidjax.audit do so.")
    if notion == "linear":
        raise InputError(_NO_ROW_VALUES)
    with running(device, memory, progress):
        table = open_source(X, "X", reading_for(encoding, categorical))
        roles, deployment = deployed(X, table_roles(table, y, Sampling(), ()), model, threshold, offset)
        request = Request(
            name=table.name,
            roles=roles,
            deployment=deployment,
            feature_groups=FeatureGroups.of(feature_groups),
            split=split_of(0.0, seed),
            categorical=as_names(categorical),
            settings=explain_settings(notion, background, output, target_class, samples, package, seed),
            estimator=model,
            least_rows=1,
            chunk_rows=chunk_rows,
        )
        explained = by_notion(prepare(request))
        values = _joined(list(explained.parts.results(lambda rows: rows.importances.to_numpy(), only=())))
    columns = table.empty.columns if explained.importances == list(table.empty.columns) else explained.importances
    result = pd.DataFrame(values, table.row_labels(), columns, copy=False)
    result.attrs["fidjax"] = explained.description
    return result


@public_call(
    path="""path
        The Parquet file to write.""",
    y="""column name, or a value for each row, optional
        The target. It is needed to fit a model, and for a custom notion that takes it.""",
    holdout="""float, column name or boolean mask, default 0.2
        The share of rows that nothing is fitted to, or which rows those are. The file records them.""",
)
def write_importances(
    path: str | Path,
    X: TableLike,
    y: Column | None = None,
    *,
    model: Estimator | None = None,
    notion: Notion = "shap",
    holdout: float | Column = 0.2,
    seed: int = 0,
    weights: Column | None = None,
    groups: Column | None = None,
    ignore: Collection[Name] = (),
    categorical: Collection[Name] = (),
    missing: Markers = (),
    background: TableLike | None = None,
    output: str | None = None,
    target_class: object = None,
    threshold: float | None = None,
    offset: Column | None = None,
    feature_groups: GivenGroups | None = None,
    samples: int | None = None,
    package: bool = False,
    fit_rows: int | None = None,
    encoding: str | None = None,
    chunk_rows: int | None = None,
    client: "Client | None" = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    worker_device: str | None = None,
) -> Description:
    """Write to Parquet the importances that `audit` would compute, for many searches.

    Finished parts wait in a folder beside `path`, so the same call resumes a run that was interrupted.

    Parameters
    ----------
    {parameters}

    Returns
    -------
    dict
        The `notion`, the `explainer`, the `model`, its explained `output`, the `unit`, and LIME's `noise`.

    Examples
    --------
    >>> table = {"a": range(50), "b": range(50, 100)}
    >>> write_importances("values.parquet", table, model=lambda x: x[:, 0] * x[:, 1], notion="grad")["explainer"]
    'input gradients'
    """
    if notion == "linear":
        raise InputError(_NO_ROW_VALUES)
    path = Path(path)
    tables = X, y, holdout, weights, groups, background, offset
    check_harmless([path], [Path(table) for table in tables if is_path(table)])  # type: ignore[arg-type]
    parts_folder = path.with_name(f".{path.name}.parts")
    with running(device, memory, progress, worker_device), shared_folder(parts_folder) as own_parts:
        reading = reading_for(encoding, categorical, ignore, groups, named_classes(y, model), missing)
        table = open_source(X, "X", reading)
        check_markers(missing, table.empty.columns)
        roles = table_roles(table, y, Sampling(holdout, weights, groups), ignore)
        roles, deployment = deployed(X, roles, model, threshold, offset)
        request = Request(
            name=table.name,
            roles=roles,
            deployment=deployment,
            feature_groups=FeatureGroups.of(feature_groups),
            split=split_of(holdout, seed),
            categorical=as_names(categorical),
            settings=explain_settings(notion, background, output, target_class, samples, package, seed),
            estimator=model,
            fit_rows=fit_rows,
            chunk_rows=chunk_rows,
            client=client,
            resume=parts_folder,
            seeks=Seeks.KEY if needs_fitting(model) else Seeks.NOTHING,
        )
        fitted = (prepared := prepare(request)).fitted
        explained = by_notion(prepared)
        write_parts(
            path,
            explained.parts,
            explained.importances,
            explained.description,
            fitted.model,
            fitted.settings,
            model,
            prepared.request.key,
        )
        own_parts.append(explained.checkpoints)
    return explained.description
