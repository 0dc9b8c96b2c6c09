"""From the arguments that say what is audited to a `Request`."""

from collections.abc import Collection
from dataclasses import replace

from fidjax.api.deployment import deployed, with_column
from fidjax.api.inputs import named_classes, open_importances, reading_for, table_roles, with_given
from fidjax.encoding.blocks import FeatureGroups, GivenGroups
from fidjax.errors import InputError
from fidjax.explainers.settings import ExplainSettings
from fidjax.pipeline.request import Request
from fidjax.tables.markers import Markers, check_markers
from fidjax.tables.opening import open_source
from fidjax.tables.roles import Sampling, as_names, role_of, split_of, table_name
from fidjax.tables.rows import Role
from fidjax.tables.sources import Source
from fidjax.types import Column, Estimator, Name, TableLike


def table_request(
    X: TableLike,
    y: Column | None,
    sensitive: TableLike | None,
    sampling: Sampling,
    seed: int,
    *,
    ignore: Collection[Name],
    categorical: Collection[Name],
    feature_groups: GivenGroups | None,
    settings: ExplainSettings | None = None,
    model: Estimator | None = None,
    importances: TableLike | None = None,
    threshold: float | None = None,
    offset: Column | None = None,
    prediction: Column | None = None,
    missing: Markers = (),
    encoding: str | None = None,
    opened: Source | None = None,
) -> Request:
    """Without `settings`, no model is opened or fitted. `opened` is `X`, if the caller has opened it already."""
    reading = reading_for(encoding, categorical, ignore, sampling.groups, named_classes(y, model), missing)
    table = opened or open_source(X, "X", reading)
    attributes = Role(table, []) if sensitive is None else role_of(sensitive, table, "sensitive")
    roles = replace(table_roles(table, y, sampling, ignore), sensitive=attributes)
    check_markers(missing, [name for role in roles.given.values() for name in role.source.empty.columns])
    grouping = FeatureGroups.of(feature_groups)
    roles, deployment = deployed(X, roles, model, threshold, offset)
    scores = None
    if prediction is not None:
        if (
            model is not None
            or importances is not None
            or offset is not None
            or (settings and settings.notion != "shap")
        ):
            raise InputError("prediction stands in for a model. Leave out model, importances, notion and offset.")
        roles, scores = with_column(roles, prediction, "prediction")
    return Request(
        prediction=scores,
        name=table_name(table, X),
        roles=roles if importances is None else with_given(roles, open_importances(importances).source, grouping),
        split=split_of(sampling.holdout, seed),
        categorical=as_names(categorical),
        settings=settings,
        estimator=model,
        deployment=deployment,
        feature_groups=grouping,
    )
