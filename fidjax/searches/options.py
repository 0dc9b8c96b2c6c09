"""The options of a search, checked once."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Literal, TypeAlias

import jax
import numpy as np

from fidjax.engine.game import GameSettings
from fidjax.engine.linfid import LinearSettings
from fidjax.engine.linfid.regression import LINKS
from fidjax.engine.objective import PAPER_BANDS, Band
from fidjax.engine.oracle import Oracle
from fidjax.errors import InputError, check_choice, check_count, name_of
from fidjax.searches.custom import Search
from fidjax.searches.rules import MAX_RULES
from fidjax.types import Estimator, Json

METHODS = "best", "game", "threshold", "rule", "marginal"
MEASURES = "signed", "magnitude"
AUTO_BAND = 0.01, 0.5

Sizes: TypeAlias = Literal["auto", "paper"] | Sequence[Literal["auto"] | tuple[float, float]] | None
OracleMaker: TypeAlias = Callable[[np.ndarray, np.ndarray], Oracle] | Estimator
"""(profiles, mass) → an oracle; or a scikit-learn estimator."""


def _band(size: object) -> tuple[float, float, bool]:
    if isinstance(size, str) and size == "auto":
        return *AUTO_BAND, True
    pair = tuple(size) if isinstance(size, list | tuple | np.ndarray) else ()
    is_pair = len(pair) == 2 and all(isinstance(edge, Real) for edge in pair)
    if not is_pair or not 0 <= pair[0] <= pair[1] <= 1 or pair[1] == 0:
        raise InputError(
            f"sizes must be 'auto', 'paper' or a list of (low, high) shares such as [(0.05, 0.1)], but has {size!r}."
        )
    return float(pair[0]), float(pair[1]), False


@dataclass(frozen=True)
class Options:
    method: str | Search = "best"
    oracle: OracleMaker | None = None
    measure: str = "both"
    sizes: Sizes = None
    part: str = "all"
    link: str = "linear"
    alpha: float = 0.05
    negligible: float = 0.01
    max_rules: int = MAX_RULES
    game: GameSettings = GameSettings()  # noqa: RUF009 (it is frozen)
    linear: LinearSettings = LinearSettings()  # noqa: RUF009
    seed: int = 0

    def __post_init__(self) -> None:
        if not callable(self.method):
            check_choice("method", self.method, METHODS)
        check_choice("measure", self.measure, ("both", *MEASURES))
        check_choice("part", self.part, ("all", "use"))
        check_choice("link", self.link, LINKS)
        check_count("max_rules", self.max_rules)
        check_count("seed", self.seed, 0)
        for name, value in (("alpha", self.alpha), ("negligible", self.negligible)):
            if not isinstance(value, Real) or not 0 <= value < 1 or self.alpha == 0:
                raise InputError(f"{name} must be a share between 0 and 1, not {value!r}.")
        if not isinstance(self.game, GameSettings) or not isinstance(self.linear, LinearSettings):
            raise InputError("game takes a fidjax.engine.GameSettings, and linear a LinearSettings.")
        if self.oracle is not None and self.method not in ("best", "game"):
            raise InputError("An oracle chooses the subgroups itself. Leave out method, or make it 'game'.")
        if not self.listed_bands:
            raise InputError("sizes is empty. Give at least one band, or None.")

    def check_suits(self, is_linear: bool) -> None:
        """Refuse what the notion would ignore, before any work."""
        if self.link != "linear" and not is_linear:
            raise InputError("link belongs to LIN-FID. Leave it out, or choose the notion 'linear'.")
        is_default_or_own = self.method == "best" or callable(self.method)
        is_signed = self.measure != "magnitude" and self.part == "all"
        if is_linear and not (is_default_or_own and is_signed and self.oracle is None):
            raise InputError(
                "LIN-FID has its own search, of signed coefficients. Leave out method, oracle, measure and part."
            )

    @property
    def listed_bands(self) -> list[tuple[float, float, bool]]:
        sizes: Sequence[object] = [*PAPER_BANDS, "auto"] if self.sizes is None else self.sizes
        if isinstance(sizes, str | Real):
            sizes = PAPER_BANDS if sizes == "paper" else [sizes]
        return list(dict.fromkeys(map(_band, sizes)))

    @property
    def bands(self) -> Band:
        return Band(*map(np.array, zip(*self.listed_bands, strict=True)))

    @property
    def measures(self) -> tuple[str, ...]:
        return MEASURES if self.measure == "both" else (self.measure,)

    def record(self) -> dict[str, Json]:
        """As an audit saves them. A user's function is recorded by its name."""
        game, linear = (jax.tree.map(lambda x: np.asarray(x).item(), asdict(one)) for one in (self.game, self.linear))
        return vars(self) | {
            "method": name_of(self.method),
            "oracle": None if self.oracle is None else name_of(self.oracle),
            "sizes": np.array(self.listed_bands, float).tolist(),
            "game": game,
            "linear": linear,
            "seed": int(self.seed),
        }
