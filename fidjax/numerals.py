"""Numbers as a reader is shown them."""

import pandas as pd


def figure(value: float, signed: bool = False, digits: int = 3) -> str:
    if pd.isna(value):
        return "n/a"
    text = f"{value:+,.0f}" if 10**digits - 0.5 <= abs(value) < 1e9 else f"{value:+,.{digits}g}"
    return (text if signed else text.removeprefix("+")).replace("-", "−")


def percent(share: float) -> str:
    return "n/a" if pd.isna(share) else f"{share:.1%}"


def rough_percent(share: float) -> str:
    """In whole points, except where that would hide how near it is to none or all."""
    is_near_an_end = 0.0005 <= abs(share) < 0.095 or 0.99 < share < 0.9995
    return "n/a" if pd.isna(share) else f"{share:z.{int(is_near_an_end)}%}".replace("-", "−")


def multiple(factor: float) -> str:
    """A factor, without the digits that only say how near it is to 0."""
    return figure(round(factor, 2))


def interval(factor: float, half_width: float) -> str:
    return f"{multiple(factor - half_width)} to {multiple(factor + half_width)}"


def p_value(p: float) -> str:
    return "n/a" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def figure_pair(first: float, second: float, digits: int = 3) -> tuple[str, str]:
    """With enough digits to differ, if they do."""
    pairs = ((figure(first, digits=count), figure(second, digits=count)) for count in range(digits, 16))
    return next((pair for pair in pairs if pair[0] != pair[1]), (figure(first), figure(second)))


def percent_pair(first: float, second: float) -> tuple[str, str]:
    """With enough digits to differ, if they do."""
    rough = rough_percent(first), rough_percent(second)
    pairs = (rough, *((f"{first:z.{count}%}", f"{second:z.{count}%}") for count in (1, 2, 3)))
    return next((pair for pair in pairs if pair[0] != pair[1]), rough)
