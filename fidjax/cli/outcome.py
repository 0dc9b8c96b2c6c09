"""What a command found. On the command line it is printed, and a batch keeps it."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console, RenderableType

from fidjax.errors import InputError
from fidjax.results.views import printable


def tell(text: str) -> None:
    Console(stderr=True, soft_wrap=True).print(printable(text))


@dataclass(frozen=True)
class CommandResult:
    shown: RenderableType | str
    """Text is JSON, and is printed as it is."""
    headline: str
    table: pd.DataFrame
    """The leads, the changes, or the leads' verdicts."""
    written: list[Path]
    """In one folder. A page comes first."""
    alarm: str | None = None
    """Why a flag that fails the job does so."""
    error: str | None = None
    """Why such a flag cannot judge."""

    def show(self) -> int:
        """Returns the exit status."""
        if isinstance(self.shown, str):
            print(self.shown)
        else:
            console = Console()
            console.width = console.width if console.is_terminal else max(console.width, 120)
            console.print(self.shown)
        *names, last = (path.name for path in self.written)
        tell(f"Wrote {', '.join(names)}{' and ' if names else ''}{last} to {self.written[0].parent}")
        if self.error:
            raise InputError(self.error)
        if self.alarm:
            tell(self.alarm)
        return int(self.alarm is not None)
