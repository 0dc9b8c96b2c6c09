"""Compare how fast oracles, step rules and subgroup functions converge, on data of your own.

`games` and `linear` give tidy tables with the same columns, which can be concatenated. `summary` and `plot` take
such a table.
"""

from fidjax.benchmark.results import plot, summary
from fidjax.benchmark.solvers import games, linear

__all__ = ["games", "linear", "plot", "summary"]
