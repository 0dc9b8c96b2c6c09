"""A user's own notion of importance."""

import inspect
from collections.abc import Callable

import numpy as np
import pandas as pd

from fidjax.errors import InputError, listed
from fidjax.tables.frames import numbers
from fidjax.tables.memory import as_frame
from fidjax.types import Estimator, Name, TableLike


def target_parameter(notion: Callable[..., TableLike]) -> inspect.Parameter | None:
    """After the model and the rows: one that is named y, or a third that has no default."""
    try:
        further = list(inspect.signature(notion).parameters.values())[2:]
    except (TypeError, ValueError):  # some compiled functions have no signature
        return None
    named = [one for one in further if one.name == "y"]
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    required = [one for one in further[:1] if one.kind in positional and one.default is one.empty]
    return next(iter(named + required), None)


def _called(
    notion: Callable[..., TableLike], model: Estimator, frame: pd.DataFrame, target: pd.Series | None
) -> TableLike:
    parameter = target_parameter(notion)
    if parameter is None or (target is None and parameter.default is not parameter.empty):
        return notion(model, frame)
    if target is None:
        raise InputError(f"The notion takes the target as {parameter.name!r}, but there is none. Give y (--target).")
    by_position = parameter.kind is parameter.POSITIONAL_ONLY
    return notion(model, frame, target) if by_position else notion(model, frame, **{parameter.name: target})


def _own_name(name: Name) -> str:
    return " × ".join(map(str, name)) if isinstance(name, tuple) else str(name)


def custom_importances(
    notion: Callable[..., TableLike], model: Estimator, frame: pd.DataFrame, target: pd.Series | None
) -> pd.DataFrame:
    """Under the frame's own column names, unless the notion returns a table with other names."""
    result = _called(notion, model, frame, target)
    if isinstance(result, pd.Series | dict):
        result = pd.DataFrame(result)
    names: list[Name] = list(frame.columns)
    if isinstance(result, pd.DataFrame):
        if result.index.is_unique and set(result.index) == set(frame.index):
            result = result.loc[frame.index]
        if result.columns.is_unique and set(result.columns) == set(names):
            result = result[names]
        elif list(result.columns) != list(range(result.shape[1])):
            names = [name if name in frame.columns else _own_name(name) for name in result.columns]
    if len(set(map(str, names))) < len(names):
        raise InputError(f"The notion repeats a name among its columns {listed(names)}. Name each once.")
    result = result.values if hasattr(result, "values") else result  # a DataFrame or a shap.Explanation
    if np.shape(result) != (len(frame), len(names)):
        raise InputError(
            f"The notion returned the shape {np.shape(result)} for a table of {frame.shape}. It must give one number "
            "for each row and column, of one class; or a DataFrame with a row for each, and columns of its own."
        )
    return pd.DataFrame(numbers(as_frame(result, "The notion's result"), "The notion's result"), frame.index, names)
