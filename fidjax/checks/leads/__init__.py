"""The checks that give leads. To add one, write its `Probe`s and the function that makes them, and list that here."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from fidjax.checks.leads.direct import direct_probes
from fidjax.checks.leads.outcome import outcome_probes
from fidjax.checks.leads.probe import Probe
from fidjax.checks.leads.proxy import proxy_probes
from fidjax.checks.leads.readings import Readings
from fidjax.checks.leads.recording import recording_probes
from fidjax.checks.leads.reliability import reliability_probes
from fidjax.checks.leads.use import use_probes
from fidjax.errors import InputError, check_choice


class LeadCheck(NamedTuple):
    """All need the features' values."""

    probes: Callable[[Readings], Iterable[Probe]]
    needs_target: bool = False
    needs_importances: bool = False
    """Importances that add up to the model's output."""


LEAD_CHECKS = {
    "recording": LeadCheck(recording_probes),
    "reliability": LeadCheck(reliability_probes, needs_target=True),
    "outcome": LeadCheck(outcome_probes, needs_target=True),
    "use": LeadCheck(use_probes, needs_target=True, needs_importances=True),
    "proxy": LeadCheck(proxy_probes, needs_importances=True),
    "direct": LeadCheck(direct_probes, needs_target=True, needs_importances=True),
}


def named_checks(given: str | Iterable[str] | None) -> tuple[str, ...] | None:
    """In the order in which they run. None stands for all that the inputs allow."""
    if given is None:
        return None
    if not isinstance(given, Iterable):
        raise InputError(f"checks must be a list of names, or () for none, not {given!r}.")
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        check_choice("check", name, list(LEAD_CHECKS))
    return tuple(name for name in LEAD_CHECKS if name in names)


def _lack(check: LeadCheck, has_features: bool, has_target: bool, has_importances: bool) -> tuple[str, str] | None:
    """What it needs and does not have, and the remedy."""
    if not has_features:
        return "the features' values", "Give them as features (--data)"
    if check.needs_target and not has_target:
        return "a target", "Use fidjax.audit with y (--target)"
    if check.needs_importances and not has_importances:
        return "an importance for each feature that adds up to the output", "Use the notion 'shap' or 'integrated'"
    return None


def checks_left_out(
    run: Collection[str], has_features: bool, has_target: bool, has_importances: bool
) -> dict[str, str]:
    """Why each of the others did not run."""
    lacks = {name: _lack(check, has_features, has_target, has_importances) for name, check in LEAD_CHECKS.items()}
    return {
        name: f"that needs {lack[0]}" if lack else "not asked for" for name, lack in lacks.items() if name not in run
    }


def allowed_checks(
    asked: tuple[str, ...] | None, has_features: bool, has_target: bool, has_importances: bool
) -> tuple[str, ...]:
    """A check that was asked for by name, and cannot run, is an error."""
    lacks = {name: _lack(check, has_features, has_target, has_importances) for name, check in LEAD_CHECKS.items()}
    for name in asked or ():
        if lack := lacks[name]:
            needed, remedy = lack
            raise InputError(f"The check {name!r} needs {needed}. {remedy}, or leave it out of checks.")
    return tuple(name for name, lack in lacks.items() if not lack) if asked is None else asked
