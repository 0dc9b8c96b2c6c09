"""Every figure that decides what is a flaw. docs/flaws.md gives them in words."""

from typing import NamedTuple


class Limits(NamedTuple):
    products: int = 60_000_000_000
    """Multiplications that the Gram matrix may take: a second or two on a CPU."""
    bin_rows: int = 10
    most_codes: int = 64
    """Whole numbers with more values than this are amounts, and not codes."""
    place_rows: int = 10
    """In a place, and outside it."""
    evidence: float = 10.0
    """The log-likelihood ratio that a place needs, beyond the price of choosing it. Chance gives e⁻¹⁰ of them."""
    places: int = 3
    """For one mark."""
    telling_place: float = 0.25
    """The share of a mark's deviance that a place must explain."""
    same_rows: float = 0.7
    """Two marks or places with this Jaccard overlap are one story."""
    often_blank: float = 0.05
    seldom_blank: float = 0.005
    """Between the two, blanks count in the target or an attribute, or if the target differs. Fewer need a place."""
    leak: float = 0.75
    """The share of a class's variation that a column explains. It is about an AUC of 0.98."""
    leak_of_number: float = 0.95
    """One honest feature often explains 0.9 of a number."""
    leak_relative: float = 0.4
    """Once there is a leak, so much is enough for another column to be named with it."""
    proxy: float = 0.4
    proxy_of_number: float = 0.7
    near_copy: float = 0.98
    """A correlation, of the values and of their ranks."""
    clashes: float = 0.002
    """The share of the rows that may break a rule which still counts as exact."""
    fixed: float = 0.92
    """How far beyond chance two rows of one key agree on an attribute that it fixes."""
    small_group: float = 30.0
    """The rows that share a typical row's key. A code that fixes one thing, as a town its region, has more."""
    copied: float = 0.005
    pile: float = 3.0
    """A pile has so many times the rows of any neighbour. It stands apart if its gap is so many times theirs."""
    heaped: float = 0.25
    """The share of the values that were moved to a round one."""
    rarity: float = 1000.0
    """A value is far out if the tail would reach it in one of so many tables."""
    unit_apart: float = 2.5
    """Standard deviations of the logarithm that lie between two units."""
    other_mix: float = 4.0
    """The odds ratio at which a group's share of the rows has changed."""


LIMITS = Limits()
