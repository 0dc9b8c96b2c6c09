"""What to do about a finding: the paper's follow-up steps, one call each.

Each takes an audit that still has its rows.
"""

from fidjax.followup.comparisons import convergence, marginal, other_notions
from fidjax.followup.fairness import FalsePositives, fairness, false_positives
from fidjax.followup.interventions import drop_feature, separate_model
from fidjax.followup.recurrence import recurrence

__all__ = [
    "FalsePositives",
    "convergence",
    "drop_feature",
    "fairness",
    "false_positives",
    "marginal",
    "other_notions",
    "recurrence",
    "separate_model",
]
