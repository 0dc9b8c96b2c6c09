"""The error and the warning that fidjax gives, and helpers that word them."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any


class InputError(ValueError):
    """A mistake in the data or the arguments. The message names the cause and the remedy."""


class FidjaxWarning(UserWarning):
    """Something was sampled, set aside or read in a way that the user should know of."""


def listed(items: Iterable[Any], most: int = 6) -> str:
    """Quote the first few items, and count the rest."""
    plain = [item.item() if hasattr(item, "item") else item for item in items]
    text = ", ".join(_shortened(repr(item)) for item in plain[:most])
    return text if len(plain) <= most else f"{text} and {len(plain) - most:,} more"


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """Point at the closest known name, or list the names."""
    known = list(known)
    folded = {str(item).casefold(): item for item in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else f"Choose from {listed(known, 12)}."


def check_columns(names: Iterable[Any], columns: Iterable[Any], role: str) -> None:
    known = list(columns)
    for name in names:
        if name not in known:
            raise InputError(f"The {role} column {name!r} is not in the table. {suggestion(name, known)}")


def check_choice(argument: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {argument} {value!r}. {suggestion(value, choices)}")


def check_count(argument: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InputError(f"{argument} must be a whole number of at least {least}, not {value!r}.")
