"""Open a call's tables, and sort their columns into roles."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fidjax.encoding.blocks import FeatureGroups
from fidjax.errors import InputError, check_columns, listed
from fidjax.notices import note
from fidjax.pipeline.stored import description_of, record_of
from fidjax.tables.frames import dense
from fidjax.tables.markers import Markers, marker_texts
from fidjax.tables.memory import as_frame
from fidjax.tables.opening import open_source
from fidjax.tables.reading import Reading
from fidjax.tables.roles import Sampling, as_names, is_file, names_columns, remaining, role_of, split_roles
from fidjax.tables.rows import Role, Roles
from fidjax.tables.sources import FrameSource, Source
from fidjax.types import Column, Estimator, Name, TableLike


def named_classes(y: Column | None, model: Estimator | None) -> list[str]:
    """The target's name, if the model's classes are text, which may look like numbers."""
    classes = getattr(model, "classes_", None)
    has_text = classes is not None and all(isinstance(one, str) for one in classes)
    return [y] if isinstance(y, str) and has_text else []


def reading_for(
    encoding: str | None,
    categorical: Collection[Name],
    ignore: Collection[Name] = (),
    groups: Column | None = None,
    classes: Collection[str] = (),
    missing: Markers = (),
) -> Reading:
    """What a call's arguments say about its files."""
    codes = [*as_names(categorical), *([groups] if isinstance(groups, str) else []), *classes]
    ignored = list(map(str, as_names(ignore)))
    return Reading(missing=marker_texts(missing), codes=list(map(str, codes)), ignored=ignored, encoding=encoding)


def table_roles(table: Source, y: Column | None, sampling: Sampling, ignore: Collection[Name]) -> Roles:
    """What has no other role is a feature."""
    roles = split_roles(table, sampling, y)
    return replace(roles, features=remaining(table, roles, as_names(ignore)))


class GivenImportances(NamedTuple):
    source: Source
    features: Source | None = None
    """The values that a shap.Explanation carries."""


def open_importances(importances: TableLike, reading: Reading = Reading()) -> GivenImportances:  # noqa: B008 (it is frozen)
    is_explanation = hasattr(importances, "base_values")
    values = importances.values if is_explanation else importances
    if (isinstance(values, list) and values and np.ndim(values[0]) == 2) or len(getattr(values, "shape", ())) == 3:
        raise InputError("The importances have an axis of classes. Choose one, as in importances[..., 1].")
    if not is_explanation:
        return GivenImportances(open_source(values, "importances", reading))
    names = importances.feature_names
    if np.ndim(values) == 1 and not isinstance(names, str):
        raise InputError("The importances are of a single row. Give those of all rows.")

    def table(array: TableLike) -> pd.DataFrame:
        columns = [names] if isinstance(names, str) else names
        return as_frame(pd.DataFrame(dense(array, None).copy(), columns=columns).infer_objects(), "importances")

    frame = table(values)
    frame.attrs["fidjax"] = {"notion": "shap", "explainer": "a shap.Explanation"}
    if importances.data is None:
        return GivenImportances(FrameSource(frame, "importances"))
    return GivenImportances(FrameSource(frame, "importances"), FrameSource(table(importances.data), "features"))


def _numeric(role: Role) -> Role:
    if text := [name for name, dtype in role.empty.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise InputError(f"Importances must be numbers, but {listed(text)} are not. Leave those columns out.")
    return role


def with_given(roles: Roles, source: Source, groups: FeatureGroups) -> Roles:
    """Given importances say which columns are features. Unnamed ones follow the table's order."""
    names, available, record = list(source.empty.columns), roles.feature_names, record_of(source)
    if isinstance(source, FrameSource) and names == list(range(len(available))):
        names = available
        source = FrameSource(source.frame.set_axis(names, axis=1), source.name, source.index is not None)
    # A file of a notion's own columns records the features that they were made from.
    features: list[Name] = groups.columns(names) if record is None else list(record["columns"])
    check_columns(features, available, "importances'")
    assert roles.features
    return replace(roles, importances=_numeric(Role(source, names)), features=Role(roles.features.source, features))


def search_roles(
    given: TableLike,
    source: Source,
    data: Source | None,
    sensitive: TableLike,
    sampling: Sampling,
    ignore: Collection[Name],
    groups: FeatureGroups,
) -> Roles:
    """`source` is the `given` importances, opened. Names refer to `data` or, without it, to `source`."""
    # Beside a file's importances, named columns are the attributes. In memory, they are likelier a mistake.
    in_memory = isinstance(source, FrameSource) and not is_file(given)
    if data is None and names_columns(sensitive, source) and (description_of(source) or in_memory):
        raise InputError(
            f"sensitive is {sensitive!r}, but there is no table to find it in. Give a table or a file of its "
            "own, or the data as features (--data)."
        )
    table = data or source
    roles = replace(split_roles(table, sampling), sensitive=role_of(sensitive, table, "sensitive"))
    importances = _numeric(remaining(source, roles, as_names(ignore)))
    columns = groups.columns(importances.columns)
    if data is not None and (absent := [name for name in columns if name not in data.empty.columns]):
        note(f"The features lack {listed(absent, 3)}, so no disparity is split into values and use.")
        data = None
    return replace(roles, importances=importances, features=Role(data, columns) if data else None)
