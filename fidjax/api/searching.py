"""Search importances that are already computed."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from fidjax.api.inputs import Parting, as_names, is_file, names_columns, remaining, role_of, split_roles, table_name
from fidjax.api.live import Live, running
from fidjax.api.setup import training_sample
from fidjax.api.stored import check_fresh, description
from fidjax.api.studies import ImportanceStudy
from fidjax.encoding.profiles import attribute_kinds
from fidjax.errors import InputError, check_columns, listed
from fidjax.notices import note
from fidjax.results.audit import Audit
from fidjax.searches.options import search_options
from fidjax.tables.parts import Role
from fidjax.tables.sources import FrameSource, Source, open_source

UNKNOWN = {
    "notion": "importance",
    "explainer": "given by the user",
    "output": "not stated",
    "unit": "the importances' unit",
}


def open_importances(importances: Any) -> tuple[Source, Any]:
    """The source and, for a shap.Explanation, the features' values that it carries."""
    explanation = hasattr(importances, "base_values")
    values = importances.values if explanation else importances
    if (isinstance(values, list) and values and np.ndim(values[0]) == 2) or len(getattr(values, "shape", ())) == 3:
        raise InputError("The importances have an axis of classes. Choose one, as in importances[..., 1].")
    if not explanation:
        return open_source(values, "importances"), None
    names = importances.feature_names
    frame = pd.DataFrame(values, columns=names)
    frame.attrs["fidjax"] = {"notion": "shap", "explainer": "a shap.Explanation"}
    data = (
        None if importances.data is None else pd.DataFrame(np.asarray(importances.data), columns=names).infer_objects()
    )
    return FrameSource(frame, "importances"), None if data is None else FrameSource(data, "features")


def check_numeric(role: Role) -> None:
    empty = role.source.empty
    if text := [name for name in role.columns if not pd.api.types.is_numeric_dtype(empty[name])]:
        raise InputError(f"Importances must be numbers, but {listed(text)} are not. Leave those columns out.")


def search(
    importances: Any,
    sensitive: Any,
    *,
    method: str = "best",
    measure: str = "both",
    sizes: Any = None,
    holdout: Any = 0.2,
    seed: int = 0,
    features: Any = None,
    weights: Any = None,
    categorical: Collection[Any] = (),
    ignore: Collection[Any] = (),
    chunk_rows: int | None = None,
    client: Any = None,
    device: str | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> Audit:
    """Find and confirm the subgroups in which a column of `importances` is unusual.

    With `features`, the features' own values, each disparity is also split into values and use.
    docs/reference.md has the arguments.

    >>> age = np.arange(1000) % 50 + 20
    >>> noise = np.random.default_rng(0).normal(size=1000)
    >>> found = search({"income": noise + 3 * (age > 60)}, {"age": age}, measure="signed")
    >>> found.findings["subgroup"].tolist()
    ['age > 60']
    """
    settings = search_options(method=method, measure=measure, sizes=sizes, seed=seed, **options)
    with running(device, memory, progress) as notes:
        source, carried = open_importances(importances)
        data = carried if features is None else open_source(features, "features")
        table, info, categorical = data or source, description(source), as_names(categorical)
        # Beside a file's importances, named columns are the attributes. In memory, they are likelier a mistake.
        in_memory = isinstance(source, FrameSource) and not is_file(importances)
        if data is None and names_columns(sensitive, source) and (info or in_memory):
            raise InputError(
                f"sensitive is {sensitive!r}, but there is no table to find it in. Give a table or a file of its "
                "own, or the data as features (--data)."
            )
        roles = {"sensitive": role_of(sensitive, table, "sensitive"), **split_roles(table, holdout, weights)}
        roles["importances"] = remaining(source, roles, as_names(ignore))
        check_numeric(roles["importances"])
        names = roles["importances"].columns
        if data is not None and (absent := [name for name in names if name not in data.empty.columns]):
            note(f"The features lack {listed(absent, 3)}, so no disparity is split into values and use.")
        elif data is not None:
            roles["features"] = Role(data, names)
        check_columns(categorical, [name for role in roles.values() for name in role.columns], "categorical")
        kinds = attribute_kinds(roles["sensitive"].source.empty[roles["sensitive"].columns], categorical)
        parts = Parting(holdout, seed, chunk_rows, client).parts(roles)
        check_fresh(source, parts)
        sample = training_sample(parts) if "features" in roles else None
        study = ImportanceStudy(parts, kinds, settings, names, info, sample, categorical)
        return Live(study).audit({"data": table_name(source, importances), **UNKNOWN, **info}, notes)
