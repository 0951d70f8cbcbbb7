"""Numbers as text."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

DASH = "\N{EN DASH}"
SIGNIFICANCE_CODES = "Signif. codes: 0 ‘***’ 0.001 ‘**’ 0.01 ‘*’ 0.05 ‘.’ 0.1 ‘ ’ 1"  # noqa: RUF001

Format: TypeAlias = Callable[[float | None], str]


def number(value: float | None, digits: int = 4) -> str:
    """At least this many significant digits, and all those before the point."""
    if value is None:
        return DASH
    if value == 0 or not math.isfinite(value):
        return f"{value + 0:g}"
    exponent = int(f"{value:.{digits - 1}e}".partition("e")[2])
    if not -5 < exponent < 12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def fixed(value: float | None, decimals: int = 4) -> str:
    return DASH if value is None else f"{value:z,.{decimals}f}"


def count(value: float | None) -> str:
    return fixed(value, 0) if value is None or value == round(value) else number(value)


def percent(value: float | None) -> str:
    """With one decimal, or as many more as keep it from reading as none or all."""
    if value is None:
        return DASH
    distance = min(value, 1 - value)
    return f"{value:.{1 if distance <= 0 else max(1, -math.floor(math.log10(distance)) - 2)}%}"


def level(confidence: float) -> str:
    return f"{confidence * 100:g}%"


def aligned(values: Sequence[float | None], digits: int = 4) -> Format:
    """A format for these values that lines up their points, if their sizes are near enough."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    least, most = (math.floor(math.log10(size)) for size in (min(sizes), max(sizes)))
    if least < -4 or most - least > 5 or most > 11:
        return lambda value: number(value, digits)
    return lambda value: fixed(value, max(digits - 1 - least, 0))


def suiting_largest(values: Iterable[float | None], digits: int = 4) -> Format:
    """A format that gives the largest of these values so many digits."""
    return aligned([max((abs(value) for value in values if value), default=None)], digits)


def interval(low: float | None, high: float | None, format_one: Format = fixed) -> str:
    return DASH if low is None or high is None else f"{format_one(low)} to {format_one(high)}"


def p_value(value: float | None, digits: int = 3) -> str:
    if value is None:
        return DASH
    if value == 1:
        return "1"
    if value < 2.2e-16:
        return "< 2.2e-16"
    return f"{value:.5f}" if value >= 1e-4 else f"{value:.{digits}g}"


def p_phrase(value: float) -> str:
    """For a sentence."""
    return ("p < 0.001" if value < 0.001 else f"p = {value:.3f}").replace(" ", "\N{NO-BREAK SPACE}")


def stars(value: float | None) -> str:
    codes = [(0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, ".")]
    return next((code for limit, code in codes if value is not None and value <= limit), "")


def counted(n: float, noun: str, plural: str | None = None) -> str:
    return f"{count(n)} {noun if n == 1 else plural or noun + 's'}"


def quoted(name: str) -> str:
    return f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"


def series(items: Sequence[str], most: int = 4, last: str = "and") -> str:
    """As in "a, b and c", or the first few and how many more."""
    words = (
        list(items)
        if len(items) <= most
        else [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    )
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
