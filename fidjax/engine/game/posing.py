"""From a user's arrays to games."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Num

from fidjax.engine.arrays import (
    AnyArray,
    CellMeans,
    Fixed,
    Flags,
    Floats,
    as_floats,
    cell_means,
    namespace,
    require,
    run,
)
from fidjax.engine.game.responses import Response, response_of
from fidjax.engine.game.settings import GameSettings, in_range
from fidjax.engine.objective import Band, as_bands, as_sign
from fidjax.engine.oracle import Oracle, as_argument
from fidjax.errors import InputError

Player: TypeAlias = Callable[[Int[Array, ""]], ArrayLike] | optax.GradientTransformation
"""A schedule from the round's number, counted from 0, to its step size; or an optax transformation."""


class GameProblem(NamedTuple):
    """One game: a feature, a band and a sign. `problem` makes one. It is a pytree.

    Attributes
    ----------
    response : pytree
        The oracle, bound to this game's costs.
    band : pytree
        The size's limits, `low` and `high`.
    sign : float
        +1 seeks a high mean, and -1 a low one. The cost is the importance times minus this.
    everyone : float
        Everyone's mean cost, which is 0 if the game is centred.
    bound : float
        B.
    tolerance : float
        The gap at which the game stops.
    valid : bool
        False if a traced input was invalid.
    settings : GameSettings
        The constants.
    player : pytree or None
        The rule that moves the multipliers, if it is not that of `settings`.
    """

    response: Response
    band: Band
    sign: Float[AnyArray, ""]
    everyone: Float[AnyArray, ""]
    bound: Float[AnyArray, ""]
    tolerance: Float[AnyArray, ""]
    valid: Bool[AnyArray, ""]
    settings: GameSettings
    player: Fixed[Player] | None


class GameRules(NamedTuple):
    """What all games of a batch share."""

    oracle: Oracle | Fixed[Oracle]
    share: Float[AnyArray, "cells"]
    settings: GameSettings
    player: Fixed[Player] | None


class Feature(NamedTuple):
    """What all games of one feature share. In a batch, each field has a first axis of features."""

    deviations: Float[AnyArray, "*features cells"]
    everyone: Float[AnyArray, "*features"]
    scale: Float[AnyArray, "*features"]
    """μ."""
    valid: Bool[AnyArray, "*features"]


def set_up(
    oracle: Oracle, mass: object, sums: object, scale: object, settings: GameSettings, player: Player | None
) -> tuple[GameRules, Feature]:
    """Check a user's arguments."""
    if not isinstance(settings, GameSettings):
        raise InputError(f"settings must be a GameSettings, not a {type(settings).__name__}.")
    if not (player is None or callable(player) or isinstance(player, optax.GradientTransformation)):
        raise InputError("player must be a schedule, such as lambda t: 2.0, or an optax transformation.")
    means = cell_means(mass, sums)
    scales, sound_scales = _scales(means, scale, settings)
    rules = GameRules(as_argument(oracle), means.share, settings, None if player is None else Fixed(player))
    return rules, Feature(means.deviations, means.everyone, scales, means.valid & sound_scales)


def _scales(means: CellMeans, given: object, settings: GameSettings) -> tuple[Floats, Flags]:
    if given is None:
        costs = means.deviations if settings.centred else means.deviations + means.everyone[:, None]
        return (namespace(costs).abs(costs) * means.share).sum(1), means.valid
    scales = as_floats("scale", given, "features")
    if scales.shape != jnp.shape(means.everyone):
        raise InputError(f"scale must have one number for each feature, but its shape is {scales.shape}.")
    return scales, require((scales >= 0) & (scales < float("inf")), "scale must be finite, and 0 or more.")


def pose(rules: GameRules, feature: Feature, sign: Float[AnyArray, ""], band: Band) -> GameProblem:
    """Under a vmap over bands alone, they share one fit and one sort."""
    settings, share = rules.settings, jnp.asarray(rules.share)
    everyone = jnp.zeros_like(feature.everyone) if settings.centred else -sign * feature.everyone
    response = response_of(rules.oracle, jnp.asarray(everyone - sign * feature.deviations), share)
    bound = settings.bound * (response.reach if settings.fitted_bound else feature.scale)
    tolerance = settings.tolerance * feature.scale * band.low
    valid = feature.valid & in_range(settings) & jnp.isfinite(bound)
    return GameProblem(response, band, sign, everyone, bound, tolerance, valid, settings, rules.player)


@jax.jit
def _problem(rules: GameRules, features: Feature, sign: Array, bands: Band) -> GameProblem:
    return pose(rules, jax.tree.map(lambda field: field[0], features), sign, bands.take(0))


def problem(
    oracle: Oracle,
    mass: Num[ArrayLike, "cells"] | Sequence,
    sums: Num[ArrayLike, "cells"] | Sequence,
    band: Num[ArrayLike, "2"] | Sequence,
    sign: Num[ArrayLike, ""] = 1,
    *,
    scale: Num[ArrayLike, ""] | None = None,
    settings: GameSettings = GameSettings(),
    player: Player | None = None,
) -> GameProblem:
    """Pose one game, for `init` and `step`.

    Parameters
    ----------
    oracle : Oracle
        A JAX function from each cell's costs outside and inside to its membership, from 0 to 1.
    mass : array of shape (cells,)
        Each cell's total weight.
    sums : array of shape (cells,)
        Each cell's weighted sum of one feature's importances.
    band : pair of floats
        The least and the largest share of the mass that the subgroup may have.
    sign : {1, -1}, default 1
        Seek the highest mean, or the lowest.
    scale : float, optional
        μ, as in `solve_games`.
    settings : GameSettings, optional
        The game's constants. The caller of `step` chooses the number of rounds.
    player : schedule or optax transformation, optional
        The multipliers' player, as in `solve_games`.

    Returns
    -------
    GameProblem

    Examples
    --------
    >>> game = problem(jnp.greater, mass=[1, 1, 8], sums=[5, 1, 0], band=(0.05, 0.15))
    >>> float(game.bound.round(2))
    5.28
    """
    scales = None if scale is None else as_floats("scale", scale)[None]
    rules, features = set_up(oracle, mass, as_floats("sums", sums, "cells")[:, None], scales, settings, player)
    bands, sound_band = as_bands(as_floats("band", band, "2")[None])
    direction, sound_sign = as_sign(sign)
    return run(_problem, rules, features._replace(valid=features.valid & sound_band & sound_sign), direction, bands)
