"""Profiles as the columns of a linear threshold, and the way back from coefficients to a readable one."""

import numpy as np
from jaxtyping import Bool, Float

from fidjax.encoding.profiles import Profiles
from fidjax.encoding.subgroups import Levels, Term, Threshold, shortest_decimal, term_values
from fidjax.notices import note

MAX_TERMS = 100
"""Levels of one attribute that get a coefficient of their own."""
_DIGITS = 1, 2, 3, 4, 6, 9, 15


def _rounded(values: Float[np.ndarray, "*n"], digits: int | None) -> Float[np.ndarray, "*n"]:
    """To so many significant digits, or else to whole numbers."""
    rounded = values.round()
    if digits is not None:
        rounded[values != 0] = [float(f"{value:.{digits}g}") for value in values[values != 0].tolist()]
    return rounded


class Design:
    def __init__(self, profiles: Profiles, share: Float[np.ndarray, "cells"]) -> None:
        self.terms: list[Term] = []
        self.blocks: list[slice] = []
        """The runs of columns that add up to 1."""
        self.dates = profiles.dates
        self.gaps = {name for name in profiles.columns if profiles.missing(name).any()}
        for name, column in profiles.columns.items():
            if name not in profiles.levels:
                self.terms += [name, *[Levels(name, (None,))] * (name in self.gaps)]
                continue
            levels = (None, *profiles.levels[name])
            mass = np.bincount(column + 1, share, len(levels))
            kept = np.sort(np.argsort(-mass, kind="stable")[: min(MAX_TERMS, np.count_nonzero(mass))])
            if len(kept) < np.count_nonzero(mass):
                note(f"Thresholds tell apart the {MAX_TERMS} commonest levels of {name!r}, and pool the rest.")
            else:
                self.blocks.append(slice(len(self.terms), len(self.terms) + len(kept)))
            self.terms += [Levels(name, (levels[at],)) for at in kept]
        self.matrix = np.stack([term_values(term, profiles) for term in self.terms], 1)
        self.means = share @ self.matrix
        self.spread = np.sqrt(share @ (self.matrix - self.means) ** 2)
        self.numeric = np.array([isinstance(term, str) for term in self.terms])

    def rebased(self, theta: Float[np.ndarray, "problems columns"]) -> Float[np.ndarray, "problems columns"]:
        """The same directions, with each attribute's median level at 0, so that the others can be too."""
        theta = theta.copy()
        for block in self.blocks:
            order = np.argsort(theta[:, block], axis=1)
            median = (self.means[block][order].cumsum(1) >= 0.5 - 1e-9).argmax(1)[:, None]
            theta[:, block] -= np.take_along_axis(theta[:, block], np.take_along_axis(order, median, 1), 1)
        return theta

    def threshold(self, theta: Float[np.ndarray, "columns"], cut: float, soft: bool = False) -> Threshold:
        order = sorted(np.flatnonzero(theta), key=lambda at: not self.numeric[at])
        terms = tuple((float(theta[at]), self.terms[at]) for at in order)
        gaps = tuple(term for _, term in terms if isinstance(term, str) and term in self.gaps)
        dates = tuple(term for _, term in terms if isinstance(term, str) and term in self.dates)
        return Threshold(terms, float(cut), soft, gaps, dates)

    def readable(
        self, theta: Float[np.ndarray, "thresholds columns"], inside: Bool[np.ndarray, "thresholds cells"]
    ) -> list[Threshold]:
        """Along each direction, the threshold with the roundest numbers that selects exactly `inside`."""
        weight = np.abs(theta) * self.spread
        theta = np.where(weight > 1e-13 * weight.max(1, keepdims=True), theta, 0)
        has_number = (theta * self.numeric).any(1, keepdims=True)
        lead = np.where(has_number, weight * self.numeric, np.abs(theta)).argmax(1, keepdims=True)
        theta = theta / np.abs(np.take_along_axis(theta, lead, 1))
        rounded, (below, above), pending = theta.copy(), np.zeros((2, len(theta))), np.arange(len(theta))
        for digits in (None, *_DIGITS):
            rounded[pending] = _rounded(theta[pending], digits)
            scores, is_inside = rounded[pending] @ self.matrix.T, inside[pending]
            below[pending] = np.where(is_inside, -np.inf, scores).max(1)
            above[pending] = np.where(is_inside, scores, np.inf).min(1)
            lowest, highest = scores.min(1), scores.max(1)
            # The margin keeps the order of addition from moving anyone.
            least = 1e-13 * np.maximum(-lowest, highest) + 1e-11 * (highest - lowest)
            pending = pending[~(above[pending] - below[pending] > least)]
        margins = (above - below) / 10
        cuts = map(shortest_decimal, below + margins, above - margins, (below + above) / 2)
        return list(map(self.threshold, rounded, cuts))
