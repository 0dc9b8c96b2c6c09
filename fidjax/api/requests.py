"""From the arguments that say what is audited to a `Request`."""

from collections.abc import Collection
from dataclasses import replace

from fidjax.api.deployment import deployed
from fidjax.api.inputs import named_classes, open_importances, reading_for, table_roles, with_given
from fidjax.encoding.blocks import FeatureGroups, GivenGroups
from fidjax.explainers.settings import ExplainSettings
from fidjax.pipeline.request import Request
from fidjax.tables.opening import open_source
from fidjax.tables.roles import Sampling, as_names, role_of, split_of, table_name
from fidjax.tables.sources import Source
from fidjax.types import Column, Estimator, Name, TableLike


def table_request(
    X: TableLike,
    y: Column | None,
    sensitive: TableLike,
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
    encoding: str | None = None,
    opened: Source | None = None,
) -> Request:
    """Without `settings`, no model is opened or fitted. `opened` is `X`, if the caller has opened it already."""
    reading = reading_for(encoding, categorical, ignore, sampling.groups, named_classes(y, model))
    table = opened or open_source(X, "X", reading)
    roles = replace(table_roles(table, y, sampling, ignore), sensitive=role_of(sensitive, table, "sensitive"))
    grouping = FeatureGroups.of(feature_groups)
    roles, deployment = deployed(X, roles, model, threshold, offset)
    return Request(
        name=table_name(table, X),
        roles=roles if importances is None else with_given(roles, open_importances(importances).source, grouping),
        split=split_of(sampling.holdout, seed),
        categorical=as_names(categorical),
        settings=settings,
        estimator=model,
        deployment=deployment,
        feature_groups=grouping,
    )
