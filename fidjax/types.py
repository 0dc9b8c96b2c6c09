"""Names for what users hand in. These are duck-typed, so a type checker cannot say more of them."""

from collections.abc import Hashable
from typing import Any, TypeAlias

Name: TypeAlias = Hashable
"""A column's name: text, or its number in a table without names."""

TableLike: TypeAlias = Any
"""A pandas, Polars, Arrow or Dask table, an array, a dict of columns, or a path."""

Column: TypeAlias = Any
"""A column's name, or a value for each row."""

Estimator: TypeAlias = Any
"""A model of any library, a step of a pipeline, or a function."""

ModelInput: TypeAlias = Any
"""Rows as an estimator takes them: a DataFrame, an array or a sparse matrix."""

Json: TypeAlias = Any
"""Numbers, text and None, in lists and dicts."""
