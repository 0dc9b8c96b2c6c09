"""The first stage: scan the table, decide the columns' kinds, fit the model, and cut the table into parts."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from fidjax import runtime
from fidjax.encoding.profiles import Kinds, attribute_kinds
from fidjax.errors import InputError, check_columns
from fidjax.explainers.settings import ExplainSettings
from fidjax.models.fitting import needs_fitting
from fidjax.models.model import Model
from fidjax.notices import note
from fidjax.pipeline.census import Census, check_census
from fidjax.pipeline.classes import with_classes
from fidjax.pipeline.keys import scan_with_key
from fidjax.pipeline.modelling import Features, features_of, make_model, scores_model
from fidjax.pipeline.request import Request, Seeks
from fidjax.pipeline.sampling import fit_share
from fidjax.pipeline.scan import Scan
from fidjax.pipeline.splits import check_stored_groups, with_stored_key, with_stored_split
from fidjax.pipeline.stored import check_fresh, record_of
from fidjax.tables.cutting import PART_ROWS, cut, part_rows
from fidjax.tables.dates import date_orders
from fidjax.tables.parts import TableParts
from fidjax.tables.rows import Roles, Rows, Tidying, check_aligned
from fidjax.tables.schema import Kind, schema_of, usable_columns, with_empty_columns

_CHECKPOINT_ROWS = 2**15
"""A part is also what an interrupted run can lose."""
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
    scan: Scan
    key_obstacle: str | None = None
    """Why the rows of a key that repeats were not kept together."""
    classes: tuple[object, ...] = ()
    """If there are more than two and none was named: those to audit. The model is opened for the first."""

    @property
    def census(self) -> Census | None:
        return self.scan.census

    @property
    def fitted(self) -> Fitted:
        """What explaining needs."""
        if (
            self.features is None
            or self.model is None
            or self.request.settings is None
            or self.request.prediction is not None
        ):
            raise InputError("This needs the model. Use fidjax.audit, with a model or a target to fit one to.")
        return Fitted(self.features, self.model, self.request.settings)

    @property
    def is_fitted_here(self) -> bool:
        return self.model is not None and needs_fitting(self.request.estimator) and self.request.prediction is None

    @property
    def has_seen_rows(self) -> bool:
        """Whether the model was fitted on the training rows, as far as the call says. A mask names those it was not."""
        return self.is_fitted_here or (self.model is not None and self.request.roles.holdout is not None)


def _parts(request: Request, roles: Roles) -> TableParts:
    most = PART_ROWS
    if request.resume is not None and not roles.importances and not request.is_linear:
        most = min(_CHECKPOINT_ROWS, runtime.power_of_two(roles.count // _CHECKPOINTS, 4096))
    size = part_rows(roles, most) if request.chunk_rows is None else request.chunk_rows
    return cut(roles, request.split, size, request.client)


def check_enough(training_rows: int, least: int) -> None:
    if training_rows < least:
        raise InputError(
            f"Too few rows: {training_rows} for training, where {least} are needed. Give more rows, or hold out fewer."
        )


def _fitting_sample(request: Request, drawn: Rows) -> Rows:
    share = fit_share(request.fit_rows, len(request.roles.feature_names), request.roles.count)
    sample = request.split.drawn(drawn, share)
    check_enough(len(sample), request.least_rows)
    if share < 1:
        note(f"Whatever is fitted here (a model, a background, bins) uses a sample of {len(sample):,} training rows.")
    if sample.has_target and sample.target.equals(sample.features.get(sample.target.name)):
        raise InputError(f"The target {sample.target.name!r} is also a column of X. Give its name as y, or drop it.")
    return sample


def _model(request: Request, features: Features, settings: ExplainSettings) -> Model | None:
    """LIN-FID and given importances need no model, and use one only for their metrics."""
    if request.prediction is not None:
        return scores_model(request, features, settings)
    if (given := request.roles.importances) is None:
        has_nothing_to_fit = request.seeks is Seeks.FLAWS and not features.sample.has_target
        needs_none = request.estimator is None and (request.is_linear or has_nothing_to_fit)
        return None if needs_none else make_model(request, features, settings)
    record = record_of(given.source)
    if request.estimator is None and not (record and record["default_model"] and features.sample.has_target):
        note("The importances came without their model, so there is no score and no fairness metric.")
        return None
    output = settings.output or (record["settings"]["output"] if record else None)
    return make_model(request, features, replace(settings, output=output))


def _with_codes_and_dates(request: Request) -> Request:
    """What the dtypes do not show: numbers that a file saved as categories, and attributes that spell out dates."""
    roles, sources = request.roles, [role.source for role in request.roles.given.values()]
    check_columns(request.categorical, [name for source in sources for name in source.empty.columns], "categorical")
    codes = list(dict.fromkeys([*request.categorical, *(name for source in sources for name in source.codes)]))
    if attributes := roles.sensitive:
        orders = date_orders(attributes.source, [name for name in attributes.columns if name not in codes])
        roles = replace(roles, sensitive=attributes._replace(tidying=Tidying(orders)))
    return replace(request, roles=roles, categorical=codes)


def _features(request: Request, drawn: Rows, kinds: Kinds) -> Features:
    """Where the model is ours to fit, it gets only the columns that it can learn from."""
    sample, settings = _fitting_sample(request, drawn), request.settings
    has_own_model = not needs_fitting(request.estimator) or request.roles.importances is not None
    is_ours_to_choose = settings is not None and not has_own_model
    schema = schema_of(sample.features, request.categorical, by_values=is_ours_to_choose)
    if is_ours_to_choose:
        schema = with_empty_columns(schema, sample.features) if request.estimator is None else schema
        scores = {} if request.prediction is None else {request.prediction: Kind.NUMBER}
        usable = usable_columns(replace(schema, kinds={**schema.kinds, **scores}), kinds)
        sample = replace(sample, features=sample.features[usable])
    return replace(features_of(sample, schema, request.feature_groups), prediction=request.prediction)


def prepare(request: Request) -> Prepared:
    request = _with_codes_and_dates(request)
    roles = request.roles
    kinds = attribute_kinds(schema_of(roles.sensitive.empty, request.categorical)) if roles.sensitive else {}
    check_aligned(roles.given.items())
    if not roles.count:
        raise InputError("Too few rows: the table is empty.")
    record = record_of(roles.importances.source) if roles.importances else None
    request, scanned, obstacle = scan_with_key(with_stored_split(with_stored_key(request, record)), record)
    request = replace(request, roles=(roles := scanned.merging.of_roles(request.roles)))
    if record and scanned.stamp:
        check_stored_groups(request, record, scanned.stamp)
    if scanned.census:
        check_census(scanned.census)
    features, model, classes = None, None, tuple[object, ...]()
    if roles.features and scanned.sample:
        features = _features(request, scanned.sample.rows, kinds)
        roles = replace(roles, features=roles.features._replace(columns=list(features.given.columns)))
        if request.settings is not None:
            request, fitted, classes = with_classes(request, features)
            model = _model(replace(request, estimator=fitted), features, request.settings)  # type: ignore[arg-type]
    if roles.importances and record and scanned.stamp:
        check_fresh(roles.importances.source.name, record, scanned.stamp, model, request.settings)
    return Prepared(request, _parts(request, roles), kinds, features, model, scanned, obstacle, classes)


def for_class(prepared: Prepared, name: object) -> Prepared:
    """The same rows and the same fit, for another of its classes."""
    request, features = prepared.request, prepared.features
    assert request.settings and features
    settings = replace(request.settings, target_class=name)
    request = replace(request, settings=settings)
    model = prepared.model and make_model(replace(request, estimator=prepared.model.raw), features, settings)
    return replace(prepared, request=request, model=model)
