"""Pictures of an audit. Each function draws on the Axes `ax`, or on new ones, and returns them."""

from fidjax.plots.finding import composition, dependence, distribution
from fidjax.plots.lead import evidence
from fidjax.plots.overview import convergence, features, findings, generalisation, marginal, sizes

__all__ = [
    "composition",
    "convergence",
    "dependence",
    "distribution",
    "evidence",
    "features",
    "findings",
    "generalisation",
    "marginal",
    "sizes",
]
