"""What to do about a lead or a finding: one call each.

Each takes an audit that still has its rows. A subgroup is the id of a lead or a candidate, or a mask.
"""

from fidjax.followup.ceilings import ceiling
from fidjax.followup.comparisons import marginal, other_notions
from fidjax.followup.fairness import FalsePositives, fairness, false_positives
from fidjax.followup.interventions import blank_feature, drop_feature, drop_labels, separate_model
from fidjax.followup.recurrence import recurrence
from fidjax.followup.solvers import convergence, menu

__all__ = [
    "FalsePositives",
    "blank_feature",
    "ceiling",
    "convergence",
    "drop_feature",
    "drop_labels",
    "fairness",
    "false_positives",
    "marginal",
    "menu",
    "other_notions",
    "recurrence",
    "separate_model",
]
