"""The first stage: cut the table into parts, draw the training sample, decide the columns' kinds, and fit the model.

It makes one pass, for the sample. Weights, groups or a mask cost one more, and a stored importances file two.
"""

import io
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from fidjax import runtime
from fidjax.encoding.profiles import Kinds, attribute_kinds
from fidjax.errors import InputError, check_columns, check_count
from fidjax.explainers.settings import ExplainSettings
from fidjax.models.fitting import fit_again, fit_model, needs_fitting
from fidjax.models.model import Model, open_model
from fidjax.notices import note
from fidjax.pipeline.census import Census, take_census
from fidjax.pipeline.request import Request
from fidjax.pipeline.splits import check_stored_groups, with_stored_split
from fidjax.pipeline.stored import check_fresh, record_of
from fidjax.tables.frames import factorise, label
from fidjax.tables.local import LocalParts
from fidjax.tables.parquet import ParquetSource
from fidjax.tables.parts import TableParts
from fidjax.tables.rows import Roles, Rows, check_aligned
from fidjax.tables.schema import Schema, schema_of, usable_columns
from fidjax.tables.sources import FrameSource

SAMPLE_ROWS = 250_000
SAMPLE_CELLS = 50_000_000
PART_ROWS = 2**17
EXPLAINED_PART_ROWS = 2**15
"""Smaller, since a part is also what an interrupted run can lose."""
_CHECKPOINTS = 16


@dataclass(frozen=True)
class Features:
    """What is known of the features before any is explained."""

    sample: Rows
    """The rows that models, backgrounds and bins come from: the training rows that have weight, or some of them."""
    schema: Schema


class Fitted(NamedTuple):
    features: Features
    model: Model
    settings: ExplainSettings


@dataclass(frozen=True)
class Prepared:
    request: Request
    parts: TableParts
    kinds: Kinds
    """Of the sensitive attributes."""
    features: Features | None
    model: Model | None
    census: Census | None

    @property
    def fitted(self) -> Fitted:
        """What explaining needs."""
        if self.features is None or self.model is None or self.request.settings is None:
            raise InputError("This needs the model. Use fidjax.audit, with a model or a target to fit one to.")
        return Fitted(self.features, self.model, self.request.settings)


def _part_size(request: Request, roles: Roles) -> int:
    if request.chunk_rows is not None:
        check_count("chunk_rows", request.chunk_rows)
        return request.chunk_rows
    most = PART_ROWS if roles.importances else EXPLAINED_PART_ROWS
    if request.resume is not None and not roles.importances and not request.is_linear:
        most = min(most, runtime.power_of_two(roles.count // _CHECKPOINTS, 4096))
    width = sum(len(role.columns) for role in roles.given.values())
    fits = min(runtime.current().budget, runtime.CPU_MEMORY) // (96 * width)
    # Just under a power of two: such a stride between columns would thrash a CPU's cache.
    return min(most, runtime.power_of_two(fits, 512) // 2) * 125 // 128


def cut(request: Request, roles: Roles) -> TableParts:
    size, sources = _part_size(request, roles), [role.source for role in roles.given.values()]
    if request.client is None and all(isinstance(source, FrameSource | ParquetSource) for source in sources):
        return LocalParts(roles, request.split, size)
    from fidjax.tables.cluster import ClusterParts

    return ClusterParts.of(roles, request.split, size, request.client)


def check_enough(training_rows: int, least: int) -> None:
    if training_rows < least:
        raise InputError(
            f"Too few rows: {training_rows} for training, where {least} are needed. Give more rows, or hold out fewer."
        )


def _draw_sample(request: Request, parts: TableParts) -> Rows:
    size = (
        min(SAMPLE_ROWS, SAMPLE_CELLS // len(parts.roles.feature_names))
        if request.fit_rows is None
        else request.fit_rows
    )
    check_count("fit_rows", size)
    sample = parts.reduce(parts.split.drawn(size / parts.count), Rows.__add__)
    check_enough(len(sample), request.least_rows)
    if size < parts.count:
        note(f"Whatever is fitted here (a model, a background, bins) uses a sample of {len(sample):,} training rows.")
    if sample.has_target and sample.target.equals(sample.features.get(sample.target.name)):
        raise InputError(f"The target {sample.target.name!r} is also a column of X. Give its name as y, or drop it.")
    return sample


def make_model(request: Request, features: Features, settings: ExplainSettings) -> Model:
    """The user's own model, or one fitted to the sample."""
    fitted, sample = request.estimator, features.sample
    if needs_fitting(fitted):
        if not sample.has_target:
            raise InputError(
                "There is no fitted model and no target to fit one to. Give y (--target), or a fitted model."
            )
        smooth = settings.needs_gradients
        fitted = fit_model(fitted, sample, features.schema, settings.target_class, smooth, settings.seed)
    return open_model(fitted, sample.features, settings.output, settings.target_class)


def refit_model(model: Model, features: Features, rows: Rows) -> Model:
    """The same kind of model with the same output, fitted to other rows."""
    if model.classes is not None and not set(factorise(rows.target)[1]) <= set(map(label, model.classes)):
        # The model's classes number the target's levels, as in `outcome_of`.
        places = pd.Index(factorise(features.sample.target)[1]).get_indexer(rows.target.map(label))
        rows = rows.with_target(pd.Series(places, rows.target.index).where(rows.target.notna()))
    rows = replace(rows, features=rows.features[model.columns])
    wanted = None if model.classes is None else model.classes[model.selection.column]
    # The user did not ask for this fit's log, which would also spoil the command line's JSON.
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = fit_again(model.raw, rows)
    return open_model(fitted, rows.features, model.selection.output, wanted)


def _model(request: Request, features: Features, settings: ExplainSettings) -> Model | None:
    """LIN-FID and given importances need no model, and use one only for their metrics."""
    given = request.roles.importances
    if given is None:
        return None if request.is_linear and request.estimator is None else make_model(request, features, settings)
    record = record_of(given.source)
    if request.estimator is None and not (record and record["default_model"] and features.sample.has_target):
        note("The importances came without their model, so there is no score and no fairness metric.")
        return None
    output = settings.output or (record["settings"]["output"] if record else None)
    return make_model(request, features, replace(settings, output=output))


def prepare(request: Request) -> Prepared:
    roles, settings = request.roles, request.settings
    known = [name for role in roles.given.values() for name in role.source.empty.columns]
    check_columns(request.categorical, known, "categorical")
    kinds = attribute_kinds(schema_of(roles.sensitive.empty, request.categorical)) if roles.sensitive else {}
    check_aligned(roles.given.items())
    if not roles.count:
        raise InputError("Too few rows: the table is empty.")
    request = with_stored_split(request)
    roles = request.roles
    parts, features, model = cut(request, roles), None, None
    check_stored_groups(request, parts)
    census = take_census(parts) if roles.sensitive else None
    if roles.features:
        sample = _draw_sample(request, parts)
        is_ours_to_choose = settings is not None and not roles.importances and needs_fitting(request.estimator)
        schema = schema_of(sample.features, request.categorical, by_values=is_ours_to_choose)
        if is_ours_to_choose and (usable := usable_columns(schema)) != roles.features.columns:
            parts = cut(request, replace(roles, features=roles.features._replace(columns=usable)))
            sample = replace(sample, features=sample.features[usable])
        features = Features(sample, schema)
        model = None if settings is None else _model(request, features, settings)
    if roles.importances:
        check_fresh(roles.importances.source, parts, model, settings)
    return Prepared(request, parts, kinds, features, model, census)
