"""Columns that say which rows belong together: groups, clusters, strata and times."""

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import WIDE_INTEGER, Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import is_text, refuse_nan
from polars_mleval.inputs.segments import Array


def ranks(name: str, values: pl.Series) -> Array:
    """Each value's place among the sorted distinct values; -1 for a null."""
    if values.dtype.is_float() and values.is_nan().any():
        raise refuse_nan(name)
    # On many rows this is two to six times quicker than `rank("dense")`.
    distinct = values.unique().drop_nulls()
    places = distinct.sort().to_frame("value").with_row_index("rank")
    found = values.to_frame("value").join(places, "value", "left", maintain_order="left")
    return found["rank"].cast(pl.Int64).fill_null(-1).to_numpy()


def identities(name: str, values: pl.Series) -> Array:
    """`ranks` of IDs, which are the same whichever type holds their text."""
    if is_text(values.dtype):
        values = values.cast(pl.String)
        check_spaces(name, values)
    return ranks(name, values)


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


def comparable(name: str, fitted: pl.Series, given: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A fit's keys or levels, and another frame's, in one type that keeps their meaning."""
    old, new = fitted.dtype, given.dtype
    common: pl.DataType
    if old == new or new == pl.Null:
        common = old
    elif is_text(old) and is_text(new):
        common = pl.String()
    elif all(one.is_numeric() or one == pl.Boolean for one in (old, new)):
        common = WIDE_INTEGER if old.is_integer() and new.is_integer() else pl.Float64()
    elif old == pl.Duration and new == pl.Duration:
        common = pl.Duration("ns")
    elif (
        isinstance(old, pl.Datetime)
        and isinstance(new, pl.Datetime)
        and (old.time_zone is None) == (new.time_zone is None)
    ):
        finer = min(old.time_unit, new.time_unit, key=["ns", "us", "ms"].index)
        common = pl.Datetime(finer, old.time_zone)
    else:
        raise MlevalError(f"{shown(name)} is {new}, but was {old} in the fit.")
    return fitted.cast(common), given.cast(common)


def check_time(column: Column) -> None:
    dtype = column.dtype
    if not (dtype.is_temporal() or dtype.is_numeric() or isinstance(dtype, pl.Enum)):
        raise MlevalError(
            f"Column {shown(column.name)} is {dtype.base_type()}, which has no order in time. "
            "Parse it with `str.to_date()` or `str.to_datetime()`."
        )


def dense(codes: Array) -> tuple[Array, int]:
    """Non-negative codes renumbered without gaps, in the same order, and how many there are."""
    if len(codes) and codes.max() < 4 * len(codes):
        places = np.cumsum(np.bincount(codes) > 0)
        return places[codes] - 1, int(places[-1])
    distinct, renumbered = np.unique(codes, return_inverse=True)
    return renumbered, len(distinct)
