"""Phrases that several checks share."""

from fidjax.checks.leads.readings import Study, Target
from fidjax.inference.plain_units import amount, in_plain_terms
from fidjax.numerals import figure, rough_percent
from fidjax.types import Name


def spoken(name: Name) -> str:
    """A bare number would read as a figure."""
    return name if isinstance(name, str) else f"column {name}"


def with_unit(difference: float, study: Study, of_prediction: float | None = None) -> str:
    """The size of a difference in the output, in the reader's terms and then in the model's.

    `of_prediction` is the difference that it makes to the prediction, if that was measured.
    """
    plain, own = study.plain_unit, f"{figure(abs(difference), digits=2)} in {study.unit}"
    if plain is None:
        return own
    if plain["link"] == "identity":
        return amount(difference, plain)
    is_measured = of_prediction is not None and of_prediction * difference > 0
    return f"{amount(of_prediction, plain) if is_measured else in_plain_terms(difference, plain)} ({own})"  # type: ignore[arg-type]


def target_label(target: Target) -> str:
    return f"share with {target.name} = {target.outcome.positive}" if target.is_class else f"mean {target.name}"


def observed_and_predicted(target: Target, observed: float, predicted: float) -> str:
    if not target.is_class:
        return f"its mean is {figure(observed)}, where {figure(predicted)} is predicted"
    expected = rough_percent(min(max(predicted, 0), 1))
    return f"it is {target.outcome.positive} in {rough_percent(observed)} of rows, where {expected} is predicted"
