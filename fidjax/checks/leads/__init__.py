"""The checks that give leads. To add a kind of fault, write its `Question` in one file, and list it in `QUESTIONS`."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from fidjax.checks.leads import importances, marks, outcome, slopes, statistics, values
from fidjax.checks.leads.context import RowCache
from fidjax.checks.leads.question import Question, Value
from fidjax.errors import InputError, check_choice

QUESTIONS: list[type[Question]] = [
    *(marks.Missing, marks.Misspelt, marks.UnseenLevels, marks.OwnCodes, marks.Digits),
    *(values.Default, values.Cap, values.Floor, values.Unit, values.Shifted, values.Scattered),
    *(slopes.Reliability, slopes.Agreement, slopes.AllEffects),
    *(outcome.MissingTarget, outcome.Level, outcome.Step, outcome.LogLevel, outcome.Bias, outcome.Errors),
    *(importances.Use, importances.Proxy, importances.Direct),
    *(statistics.StatisticQuestion, statistics.AgainstNominal),
]


class Definition(NamedTuple):
    """What a lead measured, as plain values that can be saved."""

    kind: str
    """As docs/format.md lists them."""
    value: Value = None

    @property
    def question(self) -> type[Question]:
        return {one.kind: one for one in QUESTIONS}[self.kind]


class LeadCheck(NamedTuple):
    """All need the features' values."""

    needs_target: bool = False
    needs_importances: bool = False
    """Importances that add up to the model's output."""


LEAD_CHECKS = {
    "recording": LeadCheck(),
    "reliability": LeadCheck(needs_target=True),
    "outcome": LeadCheck(needs_target=True),
    "use": LeadCheck(needs_target=True, needs_importances=True),
    "proxy": LeadCheck(needs_importances=True),
    "direct": LeadCheck(needs_target=True, needs_importances=True),
}


def needs_of(check: str) -> LeadCheck:
    """A user's own statistics get whatever there is."""
    return LEAD_CHECKS.get(check, LeadCheck())


CONTEXT_CHECKS = "proxy", "direct"
"""Their leads are no faults."""


def check_of(question: Question | type[Question], checks: Collection[str]) -> str:
    """A column's agreement with the others needs no target, so it is of the recording check where there is none."""
    is_handed_over = question.kind == slopes.Agreement.kind and question.check not in checks
    return "recording" if is_handed_over else question.check


def proposed(sample: RowCache) -> list[Question]:
    checks = sample.context.checks
    return [question for kind in QUESTIONS if check_of(kind, checks) in checks for question in kind.propose(sample)]


def named_checks(given: str | Iterable[object] | None) -> tuple[str, ...] | None:
    """In the order in which they run. None stands for all that the inputs allow."""
    if given is None:
        return None
    if not isinstance(given, Iterable):
        raise InputError(f"checks must be a list of names, or () for none, not {given!r}.")
    names = [given] if isinstance(given, str) else [name for name in given if not callable(name)]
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
