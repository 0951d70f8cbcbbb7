"""Checks on the options of a call."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, TypeAlias, get_args

from polars_mleval.inputs.errors import MlevalError, suggestion

Label: TypeAlias = bool | int | float | str
Average: TypeAlias = Literal["auto", "macro", "weighted", "micro", "per_class", "hand_till"]

MAX_BINS = 10_000


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise MlevalError(f"Unknown {name} {value!r}. {suggestion(value, known)}")


def check_number(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    closed: bool = False,
) -> None:
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (closed and number in (low, high)):
            return
    bounds = f"from {low:g} to {high:g}" if closed else f"above {low:g} and below {high:g}"
    raise MlevalError(f"{name} must be a number {bounds}, not {value!r}.")


def check_integer(name: str, value: object, low: int, high: int | None = None) -> None:
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if number >= low and (high is None or number <= high):
            return
    bounds = f"of at least {low:,}" if high is None else f"from {low:,} to {high:,}"
    raise MlevalError(f"{name} must be a whole number {bounds}, not {value!r}.")


def check_confidence(confidence: float) -> None:
    check_number("confidence", confidence, 0, 1)


def check_seed(seed: int) -> None:
    check_integer("seed", seed, 0, 2**64 - 1)


@dataclass(frozen=True)
class Options:
    """How a call reads classes."""

    positive: Label | None = None
    average: Average = "auto"
    threshold: float | None = None
    # Polars may hand an expression only some of the rows, so it cannot count the classes.
    sees_all_rows: bool = True

    def __post_init__(self) -> None:
        check_choice("average", self.average, get_args(Average))
        if self.threshold is not None:
            check_number("threshold", self.threshold, closed=True)
