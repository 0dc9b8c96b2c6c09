"""The options of a search, checked once."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from fidjax.engine.game import GameSettings
from fidjax.engine.linfid import LinearSettings
from fidjax.engine.sweep import PAPER_BANDS
from fidjax.errors import InputError, check_choice, check_count, suggestion
from fidjax.searches.rules import MAX_RULES

METHODS = "best", "game", "threshold", "rule", "marginal"
AUTO_BAND = 0.01, 0.5


def _band(size: Any) -> tuple[float, float, float]:
    if isinstance(size, str) and size == "auto":
        return *AUTO_BAND, 1.0
    pair = tuple(size) if isinstance(size, list | tuple | np.ndarray) else ()
    if (
        len(pair) != 2
        or not all(isinstance(edge, Real) for edge in pair)
        or not 0 <= pair[0] <= pair[1] <= 1
        or pair[1] == 0
    ):
        raise InputError(
            f"sizes must be 'auto', 'paper' or a list of (low, high) shares such as [(0.05, 0.1)], but has {size!r}."
        )
    return float(pair[0]), float(pair[1]), 0.0


@dataclass(frozen=True)
class Options:
    method: str = "best"
    measure: str = "both"
    sizes: Any = None
    part: str = "all"
    alpha: float = 0.05
    negligible: float = 0.01
    max_rules: int = MAX_RULES
    game: GameSettings = GameSettings()  # noqa: RUF009 (it is frozen)
    linear: LinearSettings = LinearSettings()  # noqa: RUF009
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("measure", self.measure, ("both", "signed", "magnitude"))
        check_choice("part", self.part, ("all", "use"))
        check_count("max_rules", self.max_rules)
        check_count("seed", self.seed, 0)
        for name, value in (("alpha", self.alpha), ("negligible", self.negligible)):
            if not isinstance(value, Real) or not 0 <= value < 1 or self.alpha == 0:
                raise InputError(f"{name} must be a share between 0 and 1, not {value!r}.")
        if not isinstance(self.game, GameSettings) or not isinstance(self.linear, LinearSettings):
            raise InputError("game takes a fidjax.engine.GameSettings, and linear a LinearSettings.")
        if not len(self.bands):
            raise InputError("sizes is empty. Give at least one band, or None.")

    @property
    def bands(self) -> Float[np.ndarray, "bands 3"]:
        """Rows of (low, high, size-free)."""
        sizes = [*PAPER_BANDS, "auto"] if self.sizes is None else self.sizes
        if isinstance(sizes, str | Real):
            sizes = PAPER_BANDS if sizes == "paper" else [sizes]
        return np.array(list(dict.fromkeys(map(_band, sizes))))

    @property
    def measures(self) -> list[int]:
        """Places in `MEASURES`."""
        return {"signed": [0], "magnitude": [1], "both": [0, 1]}[self.measure]


def search_options(**options: Any) -> Options:
    known = [field.name for field in fields(Options)]
    for name in options:
        if name not in known:
            raise InputError(f"Unknown option {name!r}. {suggestion(name, known)}")
    return Options(**options)
