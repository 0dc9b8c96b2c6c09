"""The error and the warning that fidjax gives, and helpers that word them."""

import difflib
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import SupportsIndex, TypeGuard


class InputError(ValueError):
    """A mistake in the data or the arguments. The message names the cause and the remedy."""


class FidjaxWarning(UserWarning):
    """Something was sampled, set aside or read in a way that the user should know of."""


def is_out_of_memory(error: Exception) -> bool:
    """JAX and PyTorch tell of a full device in a RuntimeError's text."""
    return isinstance(error, RuntimeError) and bool(re.search("RESOURCE_EXHAUSTED|[Oo]ut of memory", str(error)))


@contextmanager
def telling_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise MemoryError("Out of memory. Lower memory (--memory), or free the device of other programs.") from error


def listed(items: Iterable[object], most: int = 6) -> str:
    """Quote the first few items, and count the rest."""
    plain = [item.item() if hasattr(item, "item") else item for item in items]
    text = ", ".join(_shortened(repr(item)) for item in plain[:most])
    return text if len(plain) <= most else f"{text} and {len(plain) - most:,} more"


def _shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def name_of(thing: object) -> str:
    """What to call a choice that may be a user's own function or estimator."""
    return thing if isinstance(thing, str) else getattr(thing, "__name__", type(thing).__name__)


def suggestion(name: object, known: Iterable[object]) -> str:
    """Point at the closest known name, or list the names."""
    known = list(known)
    folded = {str(item).casefold(): item for item in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f"Did you mean {folded[close[0]]!r}?" if close else f"Choose from {listed(known, 12)}."


def check_columns(names: Iterable[object], columns: Iterable[object], role: str) -> None:
    known = list(columns)
    for name in names:
        if name not in known:
            raise InputError(f"The {role} column {name!r} is not in the table. {suggestion(name, known)}")


def check_choice(argument: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {argument} {value!r}. {suggestion(value, choices)}")


def _is_whole(value: object) -> TypeGuard[SupportsIndex]:
    """A Python, NumPy or JAX integer. Every array has `__index__`, so its dtype and shape must tell."""
    dtype = getattr(value, "dtype", None)
    return isinstance(value, int) if dtype is None else dtype.kind in "iu" and getattr(value, "shape", None) == ()


def check_count(argument: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not _is_whole(value) or operator.index(value) < least:
        raise InputError(f"{argument} must be a whole number of at least {least}, not {value!r}.")


@contextmanager
def blaming(action: str, remedy: str) -> Iterator[None]:
    """Users' models fail in every way; tell it as a fault of the input, with the original as its cause."""
    try:
        with telling_lack_of_memory():
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = (str(error).strip().splitlines() or [""])[0][:200]
        raise InputError(f"{action} ({type(error).__name__}: {reason}). {remedy}") from error
