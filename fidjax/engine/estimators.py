"""Any scikit-learn regressor or weighted classifier as an oracle. JAX calls back to the host to fit it."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, Bool, Float, Num

from fidjax.engine.arrays import AnyArray, Floats, as_floats, is_traced, namespace, shares_of
from fidjax.engine.oracle import Oracle, centred_costs, checked_profiles
from fidjax.errors import InputError, blaming
from fidjax.notices import note
from fidjax.types import Estimator

_REMEMBERED = 1024
"""Fits whose answers are kept: a game that has stopped asks the same again while its batch goes on."""
_MOST_REPEATS = 20_000

Fit = Callable[[Floats, Floats], np.ndarray]
"""(each cell's target, its weight) → each cell's prediction."""


def weight_keyword(estimator: Estimator) -> str | None:
    """The keyword by which an estimator, or a pipeline's last step, takes sample weights."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if not isinstance(estimator, Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    name, last = estimator.steps[-1]
    inner = weight_keyword(last)
    return inner and f"{name}__{inner}"


def _repeats(weights: np.ndarray) -> np.ndarray:
    """How often each cell must stand in a table, for an estimator that takes no weights."""
    if (weights % 1 == 0).all() and weights.sum() <= _MOST_REPEATS:
        return weights.astype(int)
    return np.ceil(weights * (_MOST_REPEATS / weights.sum())).astype(int)


def _fitter(estimator: Estimator, profiles: np.ndarray, seed: int) -> Fit:
    from sklearn.base import clone, is_classifier

    # An oracle must give the same answer to the same costs.
    parameters = estimator.get_params()
    unseeded = [name for name in parameters if name.endswith("random_state") and parameters[name] is None]
    template, keyword = clone(estimator).set_params(**dict.fromkeys(unseeded, seed)), weight_keyword(estimator)

    @functools.lru_cache(_REMEMBERED)
    def remembered(target_bytes: bytes, weight_bytes: bytes) -> np.ndarray:
        target, weights = (np.frombuffer(data, np.float32).astype(float) for data in (target_bytes, weight_bytes))
        if not (np.isfinite(target).all() and np.isfinite(weights).all()):
            return np.full(len(target), np.nan, np.float32)
        used = np.flatnonzero(weights > 0)
        if len(np.unique(target[used])) < 2:
            return np.full(len(target), target[used[0]] if len(used) else 0, np.float32)
        used = used if keyword else np.repeat(used, _repeats(weights[used]))
        labels = target[used].astype(int if is_classifier(template) else float)
        fitted = clone(template).fit(profiles[used], labels, **({keyword: weights[used]} if keyword else {}))
        return np.asarray(fitted.predict(profiles), np.float32).ravel()

    return lambda target, weights: remembered(np.asarray(target).tobytes(), np.asarray(weights).tobytes())


def _predictions(fit: Fit, target: Floats, weights: Floats) -> Floats:
    """In float32: a callback's thread does not inherit float64, and scikit-learn's trees use no more."""
    xp = namespace(target, weights)

    def one(own_target: Floats, own_weights: Floats) -> Floats:
        if xp is np:
            return fit(own_target, own_weights)
        shape = jax.ShapeDtypeStruct(own_target.shape, jnp.float32)
        return jax.pure_callback(fit, shape, *lax.stop_gradient((own_target, own_weights)), vmap_method="sequential")

    each = xp.vectorize(one, signature="(n),(n)->(n)")
    return each(xp.asarray(target, np.float32), xp.asarray(weights, np.float32)).astype(target.dtype)


@dataclass(frozen=True, eq=False)
class RegressorOracle:
    """A regressor of the costs less their mean, so a shift of all costs only shifts the fitted ones."""

    fit: Fit
    mass: Floats

    def fitted(self, costs: Num[ArrayLike, "*batch cells"] | Sequence) -> Float[AnyArray, "..."]:
        mean, deviations = centred_costs(costs, self.mass / self.mass.sum())
        return mean + _predictions(self.fit, deviations, self.mass)

    def __call__(self, outside: ArrayLike | Sequence, inside: ArrayLike | Sequence) -> Bool[AnyArray, "..."]:
        return self.fitted(as_floats("inside", inside) - as_floats("outside", outside)) < 0


@dataclass(frozen=True, eq=False)
class ClassifierOracle:
    """A cell's label is its cheaper side, and its weight is what the other side would cost more."""

    fit: Fit
    mass: Floats

    def __call__(self, outside: ArrayLike | Sequence, inside: ArrayLike | Sequence) -> Float[AnyArray, "..."]:
        share = self.mass / self.mass.sum()
        mean, deviations = centred_costs(as_floats("inside", inside) - as_floats("outside", outside), share)
        xp, costs = namespace(deviations), mean + deviations
        # The weights keep their total, so that the costs' unit does not change the regularisation.
        typical = (xp.abs(costs) * share).sum(-1, keepdims=True)
        weights = self.mass * xp.abs(costs) / xp.where(typical == 0, 1, typical)
        return _predictions(self.fit, (costs < 0).astype(costs.dtype), weights)


def estimator_oracle(
    estimator: Estimator,
    profiles: Num[ArrayLike, "cells columns"] | Sequence,
    mass: Num[ArrayLike, "cells"] | Sequence,
    *,
    seed: int = 0,
) -> Oracle:
    """Make a scikit-learn regressor or weighted classifier an oracle.

    A regressor is fitted to the cost of being inside, and takes the cells where that is below 0. One fit serves
    a whole game. A classifier learns each cell's cheaper side, weighted by the difference in cost. It is fitted
    twice a round, so give it few rounds. Both see one weighted row for each cell, so a setting such as
    ``min_samples_leaf`` counts cells. Both work under `jax.jit` and `jax.vmap`, and run on the CPU.

    Parameters
    ----------
    estimator : scikit-learn estimator or pipeline
        It is copied, not fitted. A classifier must take ``sample_weight``. A regressor that does not gets each
        cell repeated in proportion to its mass.
    profiles : array of shape (cells, columns)
        Each cell's sensitive attributes as numbers. It cannot be traced.
    mass : array of shape (cells,)
        Each cell's total weight.
    seed : int, default 0
        For an estimator that has no ``random_state`` of its own.

    Returns
    -------
    Oracle

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> oracle = estimator_oracle(DecisionTreeRegressor(max_depth=2), [[20], [30], [40]], mass=[5, 5, 5])
    >>> oracle([0, 0, 0], [1, -1, 1])
    array([False,  True, False])
    """
    from sklearn.base import BaseEstimator, is_classifier, is_regressor

    name = type(estimator).__name__
    if not isinstance(estimator, BaseEstimator) or not (is_classifier(estimator) or is_regressor(estimator)):
        raise InputError(f"estimator must be an instance of a scikit-learn regressor or classifier, not a {name}.")
    if is_traced(profiles):
        raise InputError("A scikit-learn oracle needs known profiles. Close over them; only the mass can be traced.")
    amounts = as_floats("mass", mass, "cells")
    share, valid = shares_of(amounts)
    known_share = np.ones(len(share)) if is_traced(share) else share
    fit = _fitter(estimator, np.asarray(checked_profiles(profiles, known_share)[0]), seed)
    if weight_keyword(estimator) is None and is_classifier(estimator):
        raise InputError(f"{name} takes no sample_weight, so it cannot weigh costs. Choose another, or a regressor.")
    if weight_keyword(estimator) is None:
        note(f"{name} takes no weights, so each cell is repeated in proportion to its mass, rounded up.")
    # An error inside a callback is hard to read, so the estimator is tried here first.
    with blaming(f"{name} could not be fitted to the profiles", "Mend its settings, or choose another."):
        trial_mass = np.ones(len(share)) if is_traced(amounts) else np.asarray(amounts)
        fit(((np.cumsum(trial_mass > 0) % 2).astype(np.float32)), trial_mass.astype(np.float32))
    kind = ClassifierOracle if is_classifier(estimator) else RegressorOracle
    return kind(fit, namespace(amounts).where(valid, amounts, np.nan))
