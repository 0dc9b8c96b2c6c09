"""Phrases that several checks share."""

from fidjax.checks.leads.readings import Target
from fidjax.numerals import figure, rough_percent
from fidjax.types import Name


def spoken(name: Name) -> str:
    """A bare number would read as a figure."""
    return name if isinstance(name, str) else f"column {name}"


def target_label(target: Target) -> str:
    return f"share with {target.name} = {target.outcome.positive}" if target.is_class else f"mean {target.name}"


def observed_and_predicted(target: Target, observed: float, predicted: float) -> str:
    if not target.is_class:
        return f"its mean is {figure(observed)}, where {figure(predicted)} is predicted"
    expected = rough_percent(min(max(predicted, 0), 1))
    return f"it is {target.outcome.positive} in {rough_percent(observed)} of rows, where {expected} is predicted"
