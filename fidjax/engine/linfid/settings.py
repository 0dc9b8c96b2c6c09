"""LIN-FID's constants, and how a problem can end."""

from dataclasses import dataclass
from enum import IntEnum

from jaxtyping import Bool

from fidjax.engine.arrays import AnyArray, is_traced, require
from fidjax.engine.loop import traceable
from fidjax.errors import check_count


class LinearStatus(IntEnum):
    """How a LIN-FID problem ended. Only the first two have a FID.

    Attributes
    ----------
    CONVERGED
        The loss stopped falling.
    STEP_LIMIT
        Still moving at the last step. More steps may find more.
    FAILED
        No step had a finite loss inside the band. Raise the ridge, or widen the band.
    NO_SUBGROUP
        No cut of the optimised score lies in the band. Widen it.
    NOT_IDENTIFIED
        The feature is constant, or a sum of other columns, for everyone or in the subgroup; or, with the logit
        link, it separates the classes. Leave out one column of a full one-hot block.
    INVALID_INPUT
        A traced input held NaN, a negative weight, or a band or setting out of range. The same call on known
        arrays raises an error that says which.
    INVALID_SUBGROUP
        The subgroup function returned numbers outside 0 to 1. On known arrays, this is an error too.
    """

    CONVERGED = 0
    STEP_LIMIT = 1
    FAILED = 2
    NO_SUBGROUP = 3
    NOT_IDENTIFIED = 4
    INVALID_INPUT = 5
    INVALID_SUBGROUP = 6


@traceable("steps", "restarts", "crisp", "intercept")
@dataclass(frozen=True)
class LinearSettings:
    """How LIN-FID is optimised. `PAPER_LINEAR` holds the paper's constants.

    `rate`, `ridge` and `patience` may be traced, so one `jax.vmap` sweeps them, and a new value compiles nothing.

    Parameters
    ----------
    steps : int, default 120
        The most steps of the optimiser.
    rate : float, default 0.1
        Adam's learning rate, unless an `optimiser` is given.
    restarts : int, default 2
        Starts for each problem. The one with the lowest loss wins.
    ridge : float, default 5.0
        ε, in rows. If `crisp`, it pulls toward everyone's coefficients, on standardised columns, and only while
        searching. Otherwise it is the paper's, which pulls the raw coefficients toward 0.
    crisp : bool, default True
        Sharpen the subgroup step by step, place its cut inside the band, and end with memberships of 0 or 1.
        False gives the paper's loss, with its penalty on the size, and soft memberships.
    patience : int, default 10
        Stop after this many steps without progress, once the subgroup is sharp; 0 for never.
    intercept : bool, default True
        False gives the regression of the authors' code, in which one full one-hot block is identified. It needs
        ``crisp=False``. The logit link always has an intercept.

    Examples
    --------
    >>> LinearSettings(steps=300, restarts=4).steps
    300
    """

    steps: int = 120
    rate: float | AnyArray = 0.1
    restarts: int = 2
    ridge: float | AnyArray = 5.0
    crisp: bool = True
    patience: int | AnyArray = 10
    intercept: bool = True

    def __post_init__(self) -> None:
        check_count("steps", self.steps)
        check_count("restarts", self.restarts)
        if not is_traced(self.patience):
            check_count("patience", self.patience, 0)
        require(
            self.intercept or not self.crisp, "Only the paper's loss can do without an intercept. Give crisp=False."
        )
        require(in_range(self), "LIN-FID's rate and ridge must be above 0.")


def in_range(settings: LinearSettings) -> bool | Bool[AnyArray, "..."]:
    return (settings.rate > 0) & (settings.ridge > 0) & (settings.patience >= 0)


PAPER_LINEAR = LinearSettings(steps=1000, rate=0.05, restarts=1, ridge=1e-4, crisp=False, patience=0, intercept=False)
