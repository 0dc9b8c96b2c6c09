"""What a run tells its user along the way: notes and progress."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fidjax.errors import FidjaxWarning

_notes: ContextVar[list[str] | None] = ContextVar("notes", default=None)
_bars: ContextVar[Progress | None] = ContextVar("bars", default=None)


def _outside() -> int:
    """The stack level of the user's own call."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("fidjax", "contextlib"):
        frame, level = frame.f_back, level + 1
    return level


class ExactNote(str):
    """A note that quotes single rows. Only the live audit shows it, and files get its `general` form."""

    general: str


def general_notes(notes: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(text.general if isinstance(text, ExactNote) else text for text in notes))


def note(text: str, first: bool = False, exact: str | None = None) -> None:
    """Record a note with the audit under way. Outside an audit, warn. `exact` says the same with cells or rows."""
    if exact is not None:
        general, text = text, ExactNote(exact)
        text.general = general
    notes = _notes.get()
    if notes is None:
        warnings.warn(text, FidjaxWarning, stacklevel=_outside())
    elif text not in notes:
        notes.insert(0 if first else len(notes), text)


@contextmanager
def collect_notes() -> Iterator[list[str]]:
    """Gather notes. A nested call shares its caller's list, so that notes on a file reach its audit."""
    outer = _notes.get()
    notes = [] if outer is None else outer
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


@contextmanager
def show_progress(show: bool) -> Iterator[None]:
    """Draw progress bars on stderr while the block runs."""
    if not show or _bars.get() is not None:
        yield
        return
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        token = _bars.set(bars)
        try:
            yield
        finally:
            _bars.reset(token)


@contextmanager
def step(label: str | None, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """One bar. Yields the function that advances it. Where stderr is a log, prints the label once."""
    bars = _bars.get()
    if bars is None or label is None:
        yield lambda _: None
        return
    if bars.disable and all(task.description != label for task in bars.tasks):
        bars.console.print(f"{label}...", markup=False, highlight=False)
    task = bars.add_task(label, total=total)
    try:
        yield lambda done: bars.advance(task, done)
    finally:
        bars.update(task, visible=False)
