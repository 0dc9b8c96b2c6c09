"""What is audited. To add a check, write a `Check` and the function that makes it, and list that here."""

from collections.abc import Callable

from fidjax.checks.importances import importance_check
from fidjax.checks.linear.check import linear_check
from fidjax.checks.protocol import Check, Subject
from fidjax.searches.options import Options

CHECKS: dict[str, Callable[[Subject, Options], Check]] = {
    "importances": importance_check,
    "linear": linear_check,
}
