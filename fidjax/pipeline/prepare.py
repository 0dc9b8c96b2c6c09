"""The first stage: cut the table into parts, draw the training sample, decide the columns' kinds, and fit the model.

It makes one pass, for the sample. Weights, groups or a mask cost one more, and a stored importances file two.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from fidjax import runtime
from fidjax.encoding.profiles import Kinds, attribute_kinds
from fidjax.errors import InputError, check_columns, check_count
from fidjax.explainers.settings import ExplainSettings
from fidjax.models.fitting import needs_fitting
from fidjax.models.model import Model
from fidjax.notices import note
from fidjax.pipeline.census import Census, take_census
from fidjax.pipeline.modelling import Features, features_of, make_model
from fidjax.pipeline.request import Request
from fidjax.pipeline.splits import check_stored_groups, with_stored_split
from fidjax.pipeline.stored import check_fresh, record_of
from fidjax.tables.dates import date_orders
from fidjax.tables.local import LocalParts
from fidjax.tables.parquet import ParquetSource
from fidjax.tables.parts import TableParts
from fidjax.tables.rows import Roles, Rows, check_aligned
from fidjax.tables.schema import schema_of, usable_columns
from fidjax.tables.sources import FrameSource

SAMPLE_ROWS = 250_000
SAMPLE_CELLS = 50_000_000
PART_ROWS = 2**17
EXPLAINED_PART_ROWS = 2**15
"""Smaller, since a part is also what an interrupted run can lose."""
_CHECKPOINTS = 16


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

    @property
    def is_fitted_here(self) -> bool:
        return self.model is not None and needs_fitting(self.request.estimator)

    @property
    def has_seen_rows(self) -> bool:
        """Whether the model was fitted on the training rows, as far as the call says. A mask names those it was not."""
        return self.is_fitted_here or (self.model is not None and self.request.roles.holdout is not None)


def _part_size(request: Request, roles: Roles) -> int:
    if request.chunk_rows is not None:
        check_count("chunk_rows", request.chunk_rows)
        return request.chunk_rows
    most = PART_ROWS if roles.importances else EXPLAINED_PART_ROWS
    if request.resume is not None and not roles.importances and not request.is_linear:
        most = min(most, runtime.power_of_two(roles.count // _CHECKPOINTS, 4096))
    width = sum(len(role.columns) for role in roles.given.values())
    fits = min(runtime.current().budget, runtime.CPU_MEMORY) // (96 * width)
    # One of `runtime.row_bucket`'s sizes, so that a whole part needs no padding.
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


def _with_codes_and_dates(request: Request) -> Request:
    """What the dtypes do not show: numbers that a file saved as categories, and attributes that spell out dates."""
    roles, sources = request.roles, [role.source for role in request.roles.given.values()]
    check_columns(request.categorical, [name for own in sources for name in own.empty.columns], "categorical")
    codes = list(dict.fromkeys([*request.categorical, *(name for own in sources for name in own.codes)]))
    if attributes := roles.sensitive:
        orders = date_orders(attributes.source, [name for name in attributes.columns if name not in codes])
        roles = replace(roles, sensitive=attributes._replace(date_orders=orders))
    return replace(request, roles=roles, categorical=codes)


def prepare(request: Request) -> Prepared:
    request = _with_codes_and_dates(request)
    roles, settings = request.roles, request.settings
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
        if is_ours_to_choose and (usable := usable_columns(schema, kinds)) != roles.features.columns:
            parts = cut(request, replace(roles, features=roles.features._replace(columns=usable)))
            sample = replace(sample, features=sample.features[usable])
        features = features_of(sample, schema, request.feature_groups)
        model = None if settings is None else _model(request, features, settings)
    if roles.importances:
        check_fresh(roles.importances.source, parts, model, settings)
    return Prepared(request, parts, kinds, features, model, census)
