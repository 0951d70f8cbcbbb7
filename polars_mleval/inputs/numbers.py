"""Numeric columns: their conversion to Float64, and the values that each kind may hold."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.kernels.threads import for_blocks

_LARGEST = sys.float_info.max
# From here on, Float64 gives two whole numbers the same value.
LARGEST_EXACT = 2**53 - 1
_ROUNDING = 1e-4
_WORTH_THREADS = 2_000_000
_LIKE_A_NUMBER = r"^\s*[-+−(]?\s*[$€£]?\s*[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£)]?\s*$"  # noqa: RUF001


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


class NumbersAsText(MlevalError):
    """A text column where numbers are needed."""

    column: Column

    @classmethod
    def of(cls, column: Column, values: pl.Series | None = None) -> "NumbersAsText":
        if values is None and column.origin is not None:
            values = column.origin.select(column.expr).head(1_000_000).collect().to_series()
        example = None if values is None else telling_text(values)
        name = shown(column.name)
        if values is not None and example is None:
            error = cls(
                f"Column {name} has no values, and so was read as text. If that is expected, "
                "`cast(pl.Float64)`."
            )
        else:
            such_as = "" if example is None else f" such as {shown(example)}"
            error = cls(
                f"Column {name} holds text{such_as}, but numbers are needed. {TEXT_TO_NUMBERS}"
            )
        error.column = column
        return error

    def __reduce__(self) -> tuple[type[MlevalError], tuple[str]]:
        return MlevalError, (str(self),)


TEXT_TO_NUMBERS = (
    "Read the file with `decimal_comma=True` if it writes 0,35, or with `null_values=` if it "
    "marks missing values; or clean the column and `cast(pl.Float64)`."
)


def are_mostly_numbers(levels: pl.Series) -> bool:
    """Whether these distinct texts look like a column of numbers that was read as text."""
    numbers = levels.str.contains(_LIKE_A_NUMBER).sum()
    return numbers > 1 and 2 * numbers >= len(levels)


def telling_text(values: pl.Series) -> str | None:
    """The value most likely to explain why a column was read as text."""
    text = values.cast(pl.String).drop_nulls()
    unreadable = text.filter(text.cast(pl.Float64, strict=False).is_null())
    return next(iter(unreadable.head(1).extend(text.head(1))), None)


def as_float(column: Column) -> pl.Expr:
    dtype = column.dtype
    if is_text(dtype):
        raise NumbersAsText.of(column)
    if isinstance(dtype, pl.Array) and dtype.shape == (1,):
        return as_float(Column(column.name, column.expr.arr.first(), dtype.inner))  # type: ignore[arg-type]
    if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
        raise MlevalError(
            f"Column {shown(column.name)} is {dtype}, but numbers are needed. {conversion(column)}"
        )
    return column.expr if dtype == pl.Float64 else column.expr.cast(pl.Float64)


def conversion(column: Column) -> str:
    """A sentence that shows how to get plain values from a column of another type."""
    name, dtype = f"pl.col({shown(column.name)})", column.dtype
    if isinstance(dtype, pl.Array | pl.List):
        item = f"{name}.{'arr' if isinstance(dtype, pl.Array) else 'list'}"
        return (
            f"If it holds a score for each class, pass one of them as `{item}.get(1)`, several as "
            f"a mapping from class to such an expression, or the class as `{item}.arg_max()`."
        )
    if isinstance(dtype, pl.Struct):
        return f"Pass one of its fields, as `{name}.struct.field(...)`."
    if dtype == pl.Duration:
        return f"Choose a unit, as in `{name}.dt.total_days(fractional=True)`."
    if dtype in (pl.Date, pl.Datetime):
        return f'Choose a unit, as in `{name}.dt.epoch("d")` for days.'
    return f"Convert it, for instance with `{name}.cast(pl.Float64)`."


def in_own_type(value: float, dtype: pl.DataType) -> float:
    """The value as a column of this type would hold it: a Float32 0.7 is not below 0.7."""
    if isinstance(dtype, pl.Array):
        dtype = dtype.inner  # type: ignore[assignment]
    if dtype.is_float() and dtype != pl.Float64:
        return float(pl.Series([float(value)]).cast(dtype).item())
    return float(value)


def refuse_nan(name: str, *, or_infinite: bool = False) -> MlevalError:
    found = "NaN (or both inf and -inf)" if or_infinite else "NaN"
    return MlevalError(
        f"Column {shown(name)} holds {found}. If it marks a missing value, use `fill_nan(None)` "
        "to leave those rows out."
    )


class Span(NamedTuple):
    """A column's lowest and highest value. Both are NaN if any is, and inf and -inf if none is."""

    low: float
    high: float

    @classmethod
    def of(cls, values: pl.Series) -> "Span":
        if values.null_count() == len(values):
            return cls(math.inf, -math.inf)
        if len(values) == 1:
            return cls(*[float(values.item())] * 2)
        if values.dtype == pl.Boolean:
            return cls(float(values.all()), float(values.any()))
        if len(values) > _WORTH_THREADS and (values.n_chunks() > 1 or values.has_nulls()):
            # NumPy would need a copy. A sum is NaN if any value is, and so is inf less inf.
            has_nan = math.isnan(values.sum()) and values.is_nan().any()
            ends = (math.nan, math.nan) if has_nan else (values.min(), values.max())
            return cls(*cast(tuple[float, float], ends))
        numbers = (values.drop_nulls() if values.has_nulls() else values).to_numpy()
        if len(numbers) > _WORTH_THREADS:
            ends_of_blocks = for_blocks(
                lambda at: (numbers[at].min(), numbers[at].max()), len(numbers)
            )
            numbers = np.array(ends_of_blocks)
        return cls(float(numbers.min()), float(numbers.max()))


@dataclass(frozen=True)
class Rule:
    """The values that a kind of column may hold."""

    low: float
    high: float
    demand: str
    whole: bool = False
    # A value outside these two but within the rule is rounding error, and counts as the nearer.
    ends: tuple[float, float] | None = None
    # Words the error in place of `demand`, from the offending value.
    complaint: Callable[[float], str] | None = field(default=None, compare=False)
    # A quicker `witness`, where there is one.
    aggregate: Callable[[pl.Expr], pl.Expr] | None = None

    def witness(self, values: pl.Expr) -> pl.Expr:
        """An aggregate that breaks the rule if any row does, so a reduction is checked alone."""
        if self.aggregate is not None:
            return self.aggregate(values)
        # Polars counts NaN as above every number.
        offends = ~values.is_between(self.low, self.high)
        return (
            pl.when(offends | (values != values.floor()) if self.whole else offends)
            .then(values)
            .max()
        )

    def verify(self, name: str, values: pl.Series, *, summed: bool = False) -> Span:
        low, high = span = Span.of(values)
        if low > high:
            return span
        if low != low:
            raise refuse_nan(name, or_infinite=summed and self is FINITE)
        offenders = [value for value in (low, high) if not self.low <= value <= self.high]
        if self.whole and not offenders:
            offenders = values.filter(values != values.floor()).head(1).to_list()
        if offenders and self.complaint is not None:
            raise MlevalError(self.complaint(offenders[0]))
        if offenders:
            raise MlevalError(f"Column {shown(name)} holds {offenders[0]!r}. {self.demand}")
        return span

    def for_type(self, dtype: pl.DataType) -> "Rule":
        """The rule for a column that may hold more digits than the Float64 that it becomes."""
        is_wide = dtype in (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128) or dtype.is_decimal()
        if not is_wide or max(-self.low, self.high) <= LARGEST_EXACT + 1:
            return self
        demand = (
            f"{self.demand} Whole numbers of 2^53 or more cannot all be told apart here: subtract "
            "a constant, or for scores use `rank()`."
        )
        low, high = max(self.low, -LARGEST_EXACT), min(self.high, LARGEST_EXACT)
        return Rule(low, high, demand.strip())


SCORE = Rule(-float("inf"), float("inf"), "")
FINITE = Rule(
    -_LARGEST,
    _LARGEST,
    "Values must be finite: filter those rows out or set them null.",
    # The quickest aggregate that no NaN or infinity leaves finite.
    aggregate=pl.Expr.sum,
)
PROBABILITY = Rule(
    -_ROUNDING,
    1 + _ROUNDING,
    "Probabilities must lie in [0, 1]: divide percentages by 100, and turn logits or other "
    "scores into probabilities.",
    ends=(0, 1),
)


def at_least(low: float, demand: str) -> Rule:
    return Rule(low, _LARGEST, demand)


def above(low: float, demand: str) -> Rule:
    return at_least(math.nextafter(low, math.inf), demand)


WEIGHT = Rule(0, _LARGEST, "Weights must be finite and not negative.")
COUNT = Rule(
    0,
    2**53,
    "Counts must be whole numbers and not negative; for fractions use `weight=`.",
    whole=True,
)
