"""Importances as a function, for use inside JAX programs."""

import jax
import numpy as np
import pandas as pd

from fidjax.errors import InputError, check_choice, check_count
from fidjax.explainers.gradients import STEPS
from fidjax.explainers.pure import Explain, of_function, of_trees
from fidjax.models.opening import open_model, recorded_inputs
from fidjax.runtime import Resident
from fidjax.tables.memory import as_frame
from fidjax.types import Estimator, TableLike

_PROBED_ROWS = 64


def _probe(model: Estimator, background: TableLike | None) -> pd.DataFrame:
    """Rows to open the model on. They need not be typical."""
    names, width = recorded_inputs(model)
    if background is None and not (names or width):
        raise InputError("The model does not say how many columns it has. Give some rows as background.")
    width = len(names) if names else width or as_frame(background, "background").shape[1]
    return pd.DataFrame(np.random.default_rng(0).gamma(2, size=(_PROBED_ROWS, width)), columns=names)


def _in_order(background: TableLike, columns: pd.Index) -> pd.DataFrame:
    table = as_frame(background, "background")
    if set(columns) <= set(table.columns):
        return table[columns]
    if table.shape[1] != len(columns):
        raise InputError(f"The background has {table.shape[1]} columns, and the model {len(columns)}. Give the same.")
    return table.set_axis(columns, axis=1)


def explainer(
    model: Estimator,
    notion: str | None = None,
    *,
    background: TableLike | None = None,
    output: str | None = None,
    target_class: object = None,
    samples: int = STEPS,
    seed: int = 0,
) -> Explain:
    """Make a pure JAX function from an array of rows to their importances.

    It can stand inside `jax.jit` and `jax.vmap`, before `engine.cell_sums` and a search. For a JAX model it is
    differentiable too, also in the parameters that the model closes over. It runs no checks on the rows.

    Parameters
    ----------
    model : estimator or function
        A fitted tree model, or scikit-learn's linear model or network, of numeric columns and in no pipeline; or a JAX
        function from an array of rows to one number for each.
    notion : {"shap", "grad", "integrated"}, optional
        By default, "shap" for trees, where it is exact; and "integrated" for any other model.
    background : table, optional
        The rows that importances are measured against. Without it, tree SHAP goes by the training cover, and the
        others start from 0.
    output : str, optional
        As for `explain`. A function has only one.
    target_class : label, optional
        As for `explain`.
    samples : int, default 128
        The steps of integrated gradients, or the walks by which SHAP is estimated for a model that has no trees.
    seed : int, default 0
        Seeds those walks.

    Returns
    -------
    function
        It takes an array of shape (rows, features), with the columns in the model's order, and gives one of that shape.

    Examples
    --------
    >>> import jax
    >>> explain = explainer(lambda x: 3 * x[:, 0] - x[:, 1] ** 2, "grad")
    >>> jax.jit(explain)(np.array([[1.0, 2.0]])).tolist()
    [[3.0, -4.0]]
    """
    check_choice("notion", notion or "shap", ("shap", "grad", "integrated"))
    check_count("samples", samples)
    if callable(model) and not hasattr(model, "predict"):
        if output is not None or target_class is not None:
            raise InputError("A function has one output. Leave out output and target_class, and choose inside it.")
        rows = background.to_numpy(float) if isinstance(background, pd.DataFrame) else background
        return of_function(model, notion or "integrated", rows, samples, seed)
    opened = open_model(model, probe := _probe(model, background), output, target_class)
    table = None if background is None else _in_order(background, probe.columns)
    if opened.adapter.tree_count and notion in (None, "shap"):
        return of_trees(opened, probe, table)
    function = None if opened.steps else opened.adapter.gradient(opened.selection, opened.inputs(probe))
    if function is None:
        raise InputError(f"JAX cannot compute {notion or 'importances'} of {opened.adapter.name}. Use fidjax.explain.")
    function = jax.tree.map(lambda leaf: leaf.arrays if isinstance(leaf, Resident) else leaf, function)
    return of_function(
        function, notion or "integrated", None if table is None else table.to_numpy(float), samples, seed
    )
