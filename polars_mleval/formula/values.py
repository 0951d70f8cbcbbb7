"""The columns that a formula takes as numbers, beyond the plain numeric ones."""

import polars as pl

from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import FINITE, as_float, is_text

_PER_DAY = {"ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def kind_of(dtype: pl.DataType) -> str:
    """Two columns of one kind mean the same in a model."""
    if is_text(dtype):
        return "text"
    if isinstance(dtype, pl.Array):
        return f"arrays of {dtype.size}"
    if isinstance(dtype, pl.Date | pl.Datetime):
        return "dates"
    return "durations" if dtype.is_temporal() else "numbers"


def as_numbers(column: Column) -> pl.Expr:
    """Float64, or an Array of it. Time is counted in days, and dates from 1970."""
    values, dtype = column.expr, column.dtype
    if dtype.is_temporal():
        per_day = 1 if dtype == pl.Date else _PER_DAY[getattr(dtype, "time_unit", "ns")]
        return values.to_physical().cast(pl.Float64) / per_day
    if isinstance(dtype, pl.Array) and (dtype.inner.is_numeric() or dtype.inner == pl.Boolean):
        numbers = values.cast(pl.Array(pl.Float64, dtype.size))
        return pl.when(~numbers.arr.contains(None)).then(numbers)
    if isinstance(dtype, pl.List | pl.Struct):
        remedy = (
            "Give its fields columns of their own with `unnest`"
            if isinstance(dtype, pl.Struct)
            else "If each list holds n numbers, convert it with `list.to_array(n)`"
        )
        raise MlevalError(f"Column {shown(column.name)} is {dtype}, not numbers. {remedy}.")
    return as_float(column)


def verify_finite(name: str, values: pl.Series) -> None:
    if isinstance(values.dtype, pl.Array):
        values = values.explode(empty_as_null=False)
    if values.dtype.is_float():
        FINITE.verify(name, values)
