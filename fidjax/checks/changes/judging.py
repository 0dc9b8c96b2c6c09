"""Any change that is large enough counts. What is left to judge is how to name it, and how to word it."""

from typing import NamedTuple

from fidjax.checks.changes.questions import Importance, NewLevels, OnlyCompared, TargetLevel
from fidjax.checks.leads.context import LeadContext
from fidjax.checks.leads.importances import Use
from fidjax.checks.leads.marks import Digits, Missing
from fidjax.checks.leads.question import Evidence, Figures, Group, Question, Verdict
from fidjax.checks.leads.slopes import Agreement, Reliability, Slope
from fidjax.checks.leads.values import Cap, Default, OfValues, Shifted
from fidjax.errors import listed
from fidjax.numerals import figure_pair, percent_pair


def judge_change(question: Question, group: Group) -> Verdict | None:
    """A verdict is open here if the question sees the change, but does not name its cause."""
    if isinstance(question, OnlyCompared):
        return question.accept(group)
    if isinstance(question, OfValues):
        named = question.accept(group)
        if named and isinstance(named.question, OfValues) and (group.is_rough or named.question.key == question.key):
            return Verdict(named.question, is_open=named.is_open and not isinstance(named.question, Default))
        return Verdict(question, is_open=True)
    if isinstance(question, Slope):
        in_group, rest = question.factors(group).differences
        is_shared = isinstance(question, Reliability) and rest.value / in_group.value >= 0.5 and abs(rest.z) >= 2
        return Verdict(question, is_open=True) if group.sign * in_group.z >= 2.5 and not is_shared else None
    return Verdict(question, is_open=isinstance(question, Digits) and question.accept(group) is None)


def change_figures(question: Question, evidence: Evidence) -> Figures:
    """The later figure, the earlier one, and the change."""
    if isinstance(question, Slope):
        factors = question.factors(evidence)
        return Figures(factors.usual.value + factors.differences[0].value, factors.usual.value, factors.differences[0])
    figures = question.figures(evidence)
    return figures._replace(effect=evidence.main.difference) if isinstance(question, Use) else figures


class _Words(NamedTuple):
    subject: str
    advice: str


def _words(question: Question, evidence: Evidence, context: LeadContext, is_paired: bool) -> _Words:
    name, target = question.name, context.target.name if context.target else "the target"
    source = "Find out what changed in the form, the export or the source of these rows."
    match question:
        case Missing():
            return _Words(f"the share of rows in which {name} is missing", source)
        case Default():
            return _Words(
                f"the share of rows in which {name} is {context.bins[question.feature].text(question.value)}", source
            )
        case Cap():
            way, value = "above" if question.side > 0 else "below", context.bins[question.feature].text(question.value)
            if not question.holds(evidence):
                return _Words(f"the share of rows in which {name} is {way} {value}", source)
            return _Words(f"{name} now stops at {value}: the share {way} that", f"Look for a new {question.kind}.")
        case NewLevels():
            such_as = f", such as {listed(question.examples)}," if question.examples else ""
            return _Words(
                f"the share of rows with a new level of {name}{such_as}", "Map new levels to the old, or fit again."
            )
        case Digits():
            return _Words(f"the share of {name}'s values that are {question.round_values}", source)
        case Agreement():
            return _Words(
                f"the slope of {name} on the other columns", f"Check whether {name} was joined to the wrong rows."
            )
        case Reliability():
            advice = (
                f"If it fell, check how {name} is recorded. If it rose, check whether {name} now gives {target} away."
            )
            return _Words(f"the factor on {name}'s usual effect on {target}", advice)
        case Slope():
            return _Words(f"the factor on all features' usual effect on {target}", f"Check how {target} is recorded.")
        case TargetLevel():
            return _Words(f"{target}, less what the features predict,", f"Check how {target} is recorded.")
        case Use():
            return _Words(
                f"the weight that the model gives {name}", "Decide whether that is intended, and fair to them."
            )
        case Importance():
            return _Words(
                f"the {question.measure} of {name} ({context.unit})",
                "Decide whether that is intended, and fair to them.",
            )
    if question.kind == "unit":
        return _Words(f"the typical {name}", "Check whether it has another unit.")
    if question.kind == "population":
        return _Words("their share of the rows", "Find out why other people are in the table.")
    if question.check == "model":
        advice = "Decide whether that is intended." if is_paired else "Look for a change in the model's inputs."
        whose = "with the later model, the" if is_paired else "the model's"
        return _Words(f"{whose} {question.measure}", advice)
    return _Words(f"the {question.measure} of {name}", source)


def describe_change(question: Question, evidence: Evidence, context: LeadContext, is_paired: bool) -> tuple[str, str]:
    """The statement, which completes 'Where <group>, ...'; and the advice."""
    (after, before, _), (subject, advice) = (
        change_figures(question, evidence),
        _words(question, evidence, context, is_paired),
    )
    way, shown = "rose" if after > before else "fell", (question.shown(before), question.shown(after))
    if shown[0] == shown[1]:
        shown = percent_pair(before, after) if shown[0].endswith("%") else figure_pair(before, after)
    if isinstance(question, Shifted):
        now, then = question.medians(evidence, context)
        middle = "" if now == then else f", and its median from about {then} to {now}"
        return f"{question.name} {way}: its mean rank went from {shown[0]} to {shown[1]}{middle}", advice
    return f"{subject} {way} from {shown[0]} to {shown[1]}", advice
