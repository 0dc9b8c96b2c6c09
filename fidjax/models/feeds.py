"""The forms in which a model can be handed the table's rows."""

from collections.abc import Callable
from functools import partial

import pandas as pd
from scipy import sparse

from fidjax.models.adapter import Inputs
from fidjax.models.arrays import as_array
from fidjax.types import ModelInput

Feed = Callable[[pd.DataFrame], ModelInput]


def as_given(frame: pd.DataFrame) -> pd.DataFrame:
    return frame


def _named(names: list[str], frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(names, axis=1)


def _numbered(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.set_axis(range(frame.shape[1]), axis=1)


def _sparse(frame: pd.DataFrame) -> sparse.csr_matrix:
    return sparse.csr_matrix(as_array(frame))


def feeds_for(recorded: Inputs, table: pd.DataFrame, has_steps: bool, is_sparse: bool) -> list[Feed]:
    """The likeliest first."""
    if recorded.names is not None:
        return [partial(_named, recorded.names)]
    is_numeric = all(map(pd.api.types.is_numeric_dtype, table.dtypes))
    plain: list[Feed] = [as_array, _numbered] if is_numeric else [_numbered, pd.DataFrame.to_numpy]
    has_names = list(table.columns) != list(range(table.shape[1]))
    if not has_names and all(map(pd.api.types.is_integer_dtype, table.dtypes)):
        plain.insert(0, pd.DataFrame.to_numpy)  # the user's own array, which a library may round otherwise than floats
    if recorded.width is None and has_names:
        return [as_given, *plain]  # a step or a model of the user's own, which may look for its columns by name
    # A table keeps each column's dtype on its way through a pipeline.
    return [*([_sparse] if is_sparse else []), *([_numbered] if has_steps else []), *plain, as_given]


def own_feed(recorded: Inputs, table: pd.DataFrame, is_sparse: bool) -> Feed:
    """As the user would hand the table to the model."""
    return feeds_for(recorded._replace(width=None), table, False, is_sparse)[0]
