"""The game's constants, and how a game can end."""

from dataclasses import dataclass
from enum import IntEnum

from jaxtyping import Bool

from fidjax.engine.arrays import AnyArray, is_traced, require
from fidjax.engine.loop import traceable
from fidjax.errors import check_count


class GameStatus(IntEnum):
    """How a game ended.

    Attributes
    ----------
    CONVERGED
        The gap closed, and an iterate lies in the band. That is an equilibrium for this oracle, and no optimum:
        `solve_rules` or `solve_thresholds` may find far more.
    ROUND_LIMIT
        An iterate lies in the band, but the gap is open. Allow more rounds, or use `sweep`, which is exact.
    NO_SUBGROUP
        No iterate lies in the band. Widen it.
    INVALID_INPUT
        A traced input held NaN, a negative mass, or a band or setting out of range. The same call on known
        arrays raises an error that says which.
    INVALID_ORACLE
        The oracle returned NaN, or numbers outside 0 to 1. On known arrays, this is an error too.
    """

    CONVERGED = 0
    ROUND_LIMIT = 1
    NO_SUBGROUP = 2
    INVALID_INPUT = 3
    INVALID_ORACLE = 4


@traceable("rounds", "fitted_bound", "centred")
@dataclass(frozen=True)
class GameSettings:
    """The game's constants. `PAPER_GAME` holds the paper's.

    `bound`, `rate`, `decay`, `restart` and `tolerance` may be traced, so one `jax.vmap` sweeps them, and a new
    value compiles nothing.

    Parameters
    ----------
    rounds : int, default 5000
        The most rounds to play.
    bound : float, default 1.2
        B, the most that the multipliers may add up to, as a multiple of what `fitted_bound` chooses.
    fitted_bound : bool, default True
        Measure B by the largest fitted cost: the price past which the oracle's answer no longer changes.
        Otherwise by μ, the feature's mean absolute importance.
    rate : float, default 20.0
        Round t, counted from 1, steps by ``rate / t**decay``, unless a `player` is given.
    decay : float, default 0.5
        See `rate`.
    restart : int, default 100
        Begin the running means afresh after this many rounds, each time; 0 for never.
    tolerance : float, default 0.05
        Stop at a duality gap of tolerance·μ·α_L, where α_L is the band's lower edge.
    centred : bool, default True
        Play on the importances less their mean. No FID depends on that mean, and then no iterate does either.

    Examples
    --------
    >>> GameSettings(rounds=200, rate=2.0, decay=0.0).rate
    2.0
    """

    rounds: int = 5000
    bound: float | AnyArray = 1.2
    fitted_bound: bool = True
    rate: float | AnyArray = 20.0
    decay: float | AnyArray = 0.5
    restart: int | AnyArray = 100
    tolerance: float | AnyArray = 0.05
    centred: bool = True

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds)
        if not is_traced(self.restart):
            check_count("restart", self.restart, 0)
        require(in_range(self), "The game's bound and rate must be above 0, and its decay and tolerance 0 or more.")


def in_range(settings: GameSettings) -> bool | Bool[AnyArray, "..."]:
    positive = (settings.bound > 0) & (settings.rate > 0)
    return positive & (settings.decay >= 0) & (settings.tolerance >= 0) & (settings.restart >= 0)


PAPER_GAME = GameSettings(bound=1e4, fitted_bound=False, rate=1e-5, decay=0.0, restart=0, centred=False)
