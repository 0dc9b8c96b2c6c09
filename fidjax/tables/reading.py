"""What a user can say about a file where it is ambiguous."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from fidjax.errors import InputError, check_choice, listed

DAY_FIRST, MONTH_FIRST = DATE_ORDERS = "day-first", "month-first"


@dataclass(frozen=True)
class Reading:
    decimal: str | None = None
    missing: Collection[str] = ()
    """Each is a value, for all columns; or `column=value`."""
    codes: Collection[str] = ()
    """Columns that stay text, unless numbers would spell every cell just as the file does."""
    ignored: Collection[str] = ()
    """Columns that stay text, unless every cell is a number."""
    sheet: str | None = None
    encoding: str | None = None
    columns: Sequence[str] | None = None
    """The names, for a file without a header."""
    dates: str | None = None
    """One of `DATE_ORDERS`."""

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal mark", self.decimal, (".", ","))
        if self.dates is not None:
            check_choice("order of dates", self.dates, DATE_ORDERS)
        if repeated := [name for name, count in Counter(self.columns or ()).items() if count > 1]:
            raise InputError(f"columns (--columns) repeats {listed(repeated)}. Give each column a name of its own.")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(
                f"Unknown encoding {self.encoding!r}. Give one of Python's, such as utf-8, cp1250 or shift_jis."
            ) from None

    def missing_in(self, name: object) -> list[str]:
        for_column = [text.removeprefix(f"{name}=") for text in self.missing if text.startswith(f"{name}=")]
        return [*self.missing, *for_column]

    def for_other_table(self) -> "Reading":
        """Without what can only be true of one file."""
        return replace(self, sheet=None, columns=None)
