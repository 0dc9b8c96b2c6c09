"""The levels that a fitted model knows for each of the table's columns, wherever it records them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder

from fidjax.models.fitting import PlainColumns
from fidjax.models.model import Model
from fidjax.tables.frames import label
from fidjax.types import Estimator, Name


class _Known(NamedTuple):
    column: Name
    levels: Sequence[object]


def _keeps_levels(step: Estimator, width: int) -> bool:
    """Whether each column comes out in its place, with the levels that went in."""
    if isinstance(step, SimpleImputer):
        return len(step.get_feature_names_out()) == width
    is_identity = isinstance(step, FunctionTransformer) and step.func is None
    return is_identity or step is None or isinstance(step, str | PlainColumns)


def _of_steps(steps: list[Estimator], columns: list[Name]) -> Iterator[_Known]:
    """Past a step that may change a level, such as a user's own function, nothing is known."""
    step = next((step for step in steps if not _keeps_levels(step, len(columns))), None)
    if isinstance(step, OneHotEncoder | OrdinalEncoder | TargetEncoder):
        yield from map(_Known, columns, step.categories_)
    elif isinstance(step, Pipeline):
        yield from _of_steps([inner for _, inner in step.steps], columns)
    elif isinstance(step, ColumnTransformer):
        for name, inner, _ in step.transformers_:
            if taken := [columns[at] for at in step._transformer_to_input_indices[name]]:
                yield from _of_steps([inner], taken)


def levels_of(model: Model) -> dict[Name, Sequence[object]]:
    columns = model.input_columns
    known = list(_of_steps(model.steps, columns))
    if all(_keeps_levels(step, len(columns)) for step in model.steps):
        known += [_Known(columns[at], levels) for at, levels in model.adapter.levels().items()]
    return dict(known)


def _categorical(column: pd.Series, known: Sequence[object]) -> pd.Categorical:
    """Levels are matched by name, as for predictions, so "7" is the level 7. New ones follow the known."""
    by_name = {label(level): level for level in known if pd.notna(level)}
    found = column.dropna().unique()
    by_name |= {label(value): value for value in found if label(value) not in by_name}
    return pd.Categorical(column.map({value: by_name[label(value)] for value in found}), list(by_name.values()))


def with_categoricals(model: Model, inputs: pd.DataFrame) -> pd.DataFrame:
    """The inputs for fitting a copy. A booster tells its categories by their pandas dtype, which a file lacks."""
    if model.steps:
        return inputs
    inputs = inputs.copy(deep=False)
    for at, known in model.adapter.levels().items():
        if not isinstance(inputs.dtypes.iloc[at], pd.CategoricalDtype):
            inputs.isetitem(at, _categorical(inputs.iloc[:, at], known))
    return inputs


def known_levels(model: Model) -> dict[Name, frozenset[str]]:
    """By their names in the table."""
    known = {name: frozenset(map(label, levels)) for name, levels in levels_of(model).items()}
    return known | {name: known[name] | set(spelling.levels) for name, spelling in model.spellings.items()}
