"""Importances as a pure JAX function of an array of rows."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from fidjax.engine.attribution import Model as JaxModel
from fidjax.engine.attribution import gradients, integrated_gradients, permutation_shap
from fidjax.engine.ranks import rank_codes
from fidjax.engine.treeleaves import Progress, add_leaves
from fidjax.engine.treeshap import tree_shap
from fidjax.errors import InputError
from fidjax.explainers.exact import by_trees
from fidjax.explainers.quadrature import quadrature
from fidjax.explainers.trees.leaves import ByLeaves
from fidjax.explainers.trees.paths import Paths
from fidjax.explainers.trees.plan import is_walkable
from fidjax.explainers.trees.values import Walker, centred, exact_nodes
from fidjax.models.model import Batch, Model
from fidjax.models.trees import Forest, Trees

Explain = Callable[[Float[ArrayLike, "rows features"]], Float[Array, "rows features"]]
Codes = Int[Array, "rows columns"]
_BLOCK = 512
_USE_EXPLAIN = "Use fidjax.explain, which takes any model."


def _rounded_down(cuts: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """A value of that dtype passes the rounded cut just when it passes the cut."""
    with np.errstate(over="ignore"):
        near = cuts.astype(dtype)
    near, tiny = np.where(near > cuts, np.nextafter(near, -np.inf, dtype=dtype), near), np.finfo(dtype).tiny
    return np.where((near < 0) & (near > -tiny), -tiny, near)  # XLA would take it for 0


def _codes(rows: Float[Array, "rows columns"], forest: Forest, seen_as: np.dtype) -> Codes:
    values = rows.astype(jax.dtypes.canonicalize_dtype(seen_as)).astype(float)
    cuts = jnp.asarray(_rounded_down(forest.padded_cuts, values.dtype))
    return jax.jit(rank_codes, static_argnames="dtype")(values.T, cuts, forest.categorical, dtype=np.dtype(np.int32)).T


def _walking(paths: Paths) -> Callable[[Codes], Array]:
    walker = Walker(paths, exact_nodes(paths), np.float32)
    segments, nodes = np.int32(walker.schedule.segments), quadrature(walker.nodes, walker.dtype)
    walk = jax.jit(partial(tree_shap, slots=walker.schedule.slots))
    return lambda codes: walk(codes, walker.walk.arrays, segments, walker.sets.arrays, *nodes)


def _by_leaves(paths: Paths, background: np.ndarray) -> Callable[[Codes], Array]:
    leaves = ByLeaves(paths, background, np.float32)

    def values(codes: Codes) -> Array:
        phi = jnp.zeros(codes.shape)
        for group in (resident.arrays._replace(laps_in_a_turn=resident.arrays.lap_count) for resident in leaves.groups):
            progress = Progress(jnp.zeros(1, jnp.int32), phi)
            phi = jax.jit(add_leaves)(progress, codes, group, leaves.edges.arrays, leaves.background.arrays).phi
        return phi

    return values


def _seen_as(model: Model, trees: Trees, probe: pd.DataFrame) -> np.dtype:
    """The dtype in which the model compares a value. All else that it does to its inputs happens on the host."""
    seen, given = trees.values(model.inputs(probe)), probe.to_numpy(float)
    for dtype in (np.float64, np.float32):
        if trees.credit is None and not model.steps and np.array_equal(seen, given.astype(dtype), equal_nan=True):
            return np.dtype(dtype)
    raise InputError(f"{model.adapter.name} recodes its columns before it splits them. {_USE_EXPLAIN}")


def of_trees(model: Model, probe: pd.DataFrame, background: pd.DataFrame | None) -> Explain:
    """Exact SHAP values. On the `probe`, the trees must give what the model does."""
    trees = model.adapter.trees(model.selection.column) if by_trees(Batch(model, probe), None, len(probe)) else None
    if trees is None or not is_walkable(trees.forest):
        raise InputError(f"The {model.selection.output} of {model.adapter.name} is no sum of trees. {_USE_EXPLAIN}")
    seen_as, paths = _seen_as(model, trees, probe), Paths(centred(trees.forest))
    of_codes = _walking(paths) if background is None else _by_leaves(paths, trees.codes(model.inputs(background)))

    def explain(rows: Float[ArrayLike, "rows features"]) -> Float[Array, "rows features"]:
        values = lax.stop_gradient(jnp.asarray(rows, float))
        if values.ndim != 2 or values.shape[1] != probe.shape[1]:
            raise InputError(f"The rows must have the shape (rows, {probe.shape[1]}), and not {values.shape}.")
        codes = jnp.pad(_codes(values, trees.forest, seen_as), ((0, -len(values) % _BLOCK), (0, 0)))
        with jax.default_matmul_precision("highest"):
            return lax.map(of_codes, codes.reshape(-1, _BLOCK, codes.shape[1])).reshape(codes.shape)[: len(values)]

    return explain


def of_function(
    function: JaxModel, notion: str, background: Float[ArrayLike, "background features"] | None, samples: int, seed: int
) -> Explain:
    """Integrated gradients start from the background's mean, or from 0. SHAP walks from each background row in turn."""

    def explain(rows: Float[ArrayLike, "rows features"]) -> Float[Array, "rows features"]:
        values = jnp.asarray(rows, float)
        starts = jnp.zeros_like(values[:1]) if background is None else jnp.asarray(background, float)
        if values.ndim != 2 or jax.eval_shape(function, values).shape not in (values.shape[:1], (len(values), 1)):
            raise InputError("The model must take an array of rows, and give one number for each. Choose one output.")

        def model(batch: Array) -> Array:
            return function(batch).reshape(len(batch))

        if notion == "grad":
            return gradients(values, model)
        if notion == "integrated":
            return integrated_gradients(
                values, model, starts.mean(0), *map(jnp.asarray, quadrature(samples, values.dtype))
            )
        walks, rng = -(-samples // len(starts)) * len(starts), np.random.default_rng(seed)
        ranks = jnp.asarray(rng.random((walks, values.shape[1])).argsort(1))
        picks = jnp.broadcast_to(jnp.arange(walks), (len(values), walks))
        return permutation_shap(values, picks, model, starts[np.arange(walks) % len(starts)], ranks)

    return explain
