"""Columns that say which rows belong together: groups, clusters, strata and times."""

from typing import cast

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import WIDE_INTEGER, Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import is_text, refuse_nan
from polars_mleval.kernels.segments import Array, occurring

# The type of the column that `holdout` makes, which is no feature.
SPLITS = pl.Enum(["train", "validation", "test"])


def ranks(name: str, values: pl.Series) -> Array:
    """Each value's place among the sorted distinct values; -1 for a null."""
    if values.dtype.is_float() and values.is_nan().any():
        raise refuse_nan(name)
    if _are_small_integers(values):
        return dense(values.cast(pl.Int64).to_numpy())[0]
    # On many rows this is two to six times quicker than `rank("dense")`.
    distinct = values.unique().drop_nulls()
    places = distinct.sort().to_frame("value").with_row_index("rank")
    found = values.to_frame("value").join(places, "value", "left", maintain_order="left")
    return found["rank"].cast(pl.Int64).fill_null(-1).to_numpy()


def _are_small_integers(values: pl.Series) -> bool:
    if not values.dtype.is_integer() or values.has_nulls() or values.is_empty():
        return False
    return cast(int, values.min()) >= 0 and cast(int, values.max()) < 4 * len(values)


def identities(name: str, values: pl.Series) -> Array:
    """`ranks` of IDs, which are the same whichever type holds their text."""
    if is_text(values.dtype):
        values = values.cast(pl.String)
        check_spaces(name, values)
    return ranks(name, values)


def codes(name: str, values: pl.Series) -> Array:
    """Small numbers that tell IDs apart, in no set order. Text needs no sort for that."""
    if _are_small_integers(values):
        return values.to_numpy().astype(np.int64, copy=False)
    if not is_text(values.dtype) or values.has_nulls():
        return identities(name, values)
    coded = values.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    check_spaces(name, cast(pl.Categorical, coded.dtype).categories.to_series())
    return coded.to_physical().to_numpy().astype(np.int64)


def check_spaces(name: str, ids: pl.Series) -> None:
    """Letter case can tell two IDs apart, but a stray space only splits one in two."""
    distinct = ids.unique().drop_nulls().cast(pl.String)
    stripped = distinct.str.strip_chars()
    padded = stripped != distinct
    if padded.any() and len(odd := distinct.filter(padded & stripped.is_duplicated())):
        raise MlevalError(
            f"Column {shown(name)} holds {shown(odd.min())} beside the same text without its "
            "spaces. Mend it with `str.strip_chars()`."
        )


def common_type(name: str, fitted: pl.DataType, given: pl.DataType) -> pl.DataType:
    """The type in which a fit's keys or levels and another frame's keep their meaning."""
    if fitted == given or given == pl.Null:
        return fitted
    if fitted == pl.Null:
        return given
    if is_text(fitted) and is_text(given):
        return pl.String()
    if all(own.is_numeric() or own == pl.Boolean for own in (fitted, given)):
        return WIDE_INTEGER if fitted.is_integer() and given.is_integer() else pl.Float64()
    if fitted == pl.Duration and given == pl.Duration:
        return pl.Duration("ns")
    if (
        isinstance(fitted, pl.Datetime)
        and isinstance(given, pl.Datetime)
        and (fitted.time_zone is None) == (given.time_zone is None)
    ):
        finer = min(fitted.time_unit, given.time_unit, key=["ns", "us", "ms"].index)
        return pl.Datetime(finer, fitted.time_zone)
    raise MlevalError(f"{shown(name)} is {given}, but was {fitted} in the fit.")


def comparable(name: str, fitted: pl.Series, given: pl.Series) -> tuple[pl.Series, pl.Series]:
    common = common_type(name, fitted.dtype, given.dtype)
    return fitted.cast(common), given.cast(common)


def check_time(column: Column) -> None:
    dtype = column.dtype
    if not (dtype.is_temporal() or dtype.is_numeric() or isinstance(dtype, pl.Enum)):
        raise MlevalError(
            f"Column {shown(column.name)} is {dtype.base_type()}, which has no order in time. "
            "Parse it with `str.to_date()` or `str.to_datetime()`."
        )


def dense(numbers: Array) -> tuple[Array, int]:
    """Non-negative numbers renumbered without gaps, in the same order, and how many there are."""
    distinct, renumbered = occurring(numbers)
    return renumbered, len(distinct)
