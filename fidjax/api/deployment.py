"""Give a model the columns that it needs beyond the features, and record how it is used."""

from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fidjax.errors import InputError
from fidjax.models.adapter import library_of
from fidjax.models.deployment import Deployment
from fidjax.models.families.mitigators import takes_attributes
from fidjax.models.fitting import needs_fitting
from fidjax.models.opening import by_recorded_name, recorded_inputs
from fidjax.tables.roles import names_columns, role_of
from fidjax.tables.rows import Role, Roles, check_aligned
from fidjax.tables.sources import FrameSource, whole
from fidjax.types import Column, Estimator, Name, TableLike


class Deployed(NamedTuple):
    roles: Roles
    deployment: Deployment


def _joined(roles: Roles, other: Role, what: str) -> Roles:
    """With the other's columns after the features' own."""
    assert roles.features
    features = roles.features
    source, columns = features.source, features.columns
    added = [name for name in other.columns if name not in columns]
    if not added or other.source is source:
        return replace(roles, features=features._replace(columns=[*columns, *added]))
    if not isinstance(source, FrameSource) or set(added) & set(source.empty.columns):
        raise InputError(f"The model needs {what} with each row. Put that in X, and give the column's name.")
    check_aligned([("X", features), (what, other)])
    frame = pd.concat([source.frame, whole(other.source)[added].set_axis(source.frame.index)], axis=1)
    wider = FrameSource(frame, source.name, source.index is not None)
    # Or else the target would count twice: as itself, and as a column of the wider table.
    moved = {name: role._replace(source=wider) for name, role in roles.given.items() if role.source is source}
    return replace(roles, **(moved | {"features": Role(wider, [*columns, *added])}))


def with_column(roles: Roles, given: Column, what: str) -> tuple[Roles, Name]:
    """With an offset or a prediction among the features; and its name there, which is `what` if it is no column."""
    assert roles.features
    role = role_of(given, table := roles.features.source, what, single=True)
    if not (isinstance(given, str | int) and names_columns(given, table)):
        frame = whole(role.source).set_axis([what], axis=1)  # a Series may have a feature's name, as its logarithm does
        role = Role(FrameSource(frame, what, role.source.index is not None), [what])
    return _joined(roles, role, f"the {what}"), role.columns[0]


def _with_own_inputs(features: Role, roles: Roles, model: Estimator) -> Role:
    """A column of weights or groups is left out of the model, unless it was fitted on it."""
    table, named = features.source, (role for role in (roles.weights, roles.groups) if role)
    others = [name for role in named if role.source is table for name in role.columns]
    recorded = recorded_inputs(model) if others else None
    if recorded and recorded.names is not None:
        others = [name for text, name in by_recorded_name(others).items() if text in recorded.names]
    elif not recorded or recorded.width != len(features.columns) + len(others):
        return features
    return features._replace(columns=[name for name in table.empty.columns if name in {*features.columns, *others}])


def _check_stored_zeros(X: TableLike, model: Estimator) -> None:
    if library_of(model, "xgboost") and X.count_nonzero() < X.nnz:
        raise InputError(
            "X stores some zeros, which XGBoost takes as numbers, and leaves out others, which it takes as missing. "
            "Give a dense table with NaN for those that are left out."
        )


def deployed(
    X: TableLike, roles: Roles, model: Estimator | None, threshold: float | None = None, offset: Column | None = None
) -> Deployed:
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise InputError(f"threshold must be one number, not {threshold!r}.")
    assert roles.features  # every call with a model has them
    features, table, is_fitted = roles.features, roles.features.source, not needs_fitting(model)
    deployment = Deployment(
        threshold, is_sparse=is_fitted and sparse.issparse(X), is_from_text=is_fitted and table.is_text
    )
    if deployment.is_sparse:
        _check_stored_zeros(X, model)
    if is_fitted:
        features = _with_own_inputs(features, roles, model)
    roles = replace(roles, features=features)
    if roles.sensitive and takes_attributes(model):
        deployment = deployment._replace(attributes=tuple(roles.sensitive.columns))
        roles = _joined(roles, roles.sensitive, "its sensitive features")
    if offset is not None:
        roles, name = with_column(roles, offset, "offset")
        deployment = deployment._replace(offset=name)
    return Deployed(roles, deployment)
