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
_SAMPLED = 5_000


def ranks(name: str, values: pl.Series) -> Array:
    """Each value's place among the sorted distinct values; -1 for a null."""
    if values.dtype.is_float() and values.is_nan().any():
        raise refuse_nan(name)
    whole = values.to_physical() if values.dtype.is_temporal() else values
    if (lowest := _lowest_of_few(whole)) is not None:
        return dense(whole.cast(pl.Int64).to_numpy() - lowest)[0]
    distinct, places = _distinct(values)
    return _in_order(distinct)[places]


def identities(name: str, values: pl.Series) -> Array:
    """`ranks` of IDs, which are the same whichever type holds their text."""
    if not is_text(values.dtype):
        return ranks(name, values)
    distinct, places = _distinct(values)
    check_spaces(name, distinct)
    return _in_order(distinct.cast(pl.String))[places]


def id_numbers(name: str, ids: pl.Series) -> pl.Series:
    """Small Int64 in the order of the IDs, which no later step has to hash or to sort as text."""
    # IDs that count from 0 or 1 are such numbers already.
    if _lowest_of_few(ids) in (0, 1):
        return ids.cast(pl.Int64)
    places = pl.Series(ids.name, identities(name, ids))
    return places.set(ids.is_null(), None) if ids.has_nulls() else places


def _lowest_of_few(values: pl.Series) -> int | None:
    """The lowest of some integers that lie close enough together to index a table."""
    if not values.dtype.is_integer() or values.has_nulls() or values.is_empty():
        return None
    low, high = cast(int, values.min()), cast(int, values.max())
    return low if high - low < 4 * len(values) and max(-low, high) < 2**63 else None


def _distinct(values: pl.Series) -> tuple[pl.Series, Array]:
    """The distinct values, and each row's place among them, by one pass of hashing."""
    rows = values.to_frame("value").with_row_index("row")
    first = rows.select(pl.first("row").over("value")).to_series().to_numpy()
    firsts, places = occurring(first.astype(np.intp))
    return values.gather(firsts), places


def _in_order(distinct: pl.Series) -> Array:
    places = np.empty(len(distinct), np.int64)
    places[distinct.arg_sort().to_numpy()] = np.arange(len(distinct)) - distinct.null_count()
    return places


def levels_of(text: pl.Series) -> tuple[list[str], Array]:
    """The values that occur, in order, and each row's place among them. A null comes after all."""
    if text.dtype == pl.String:
        # The first rows usually hold all the levels, which saves hashing the others twice.
        for seen in (text.head(_SAMPLED), text):
            coded = text.cast(pl.Enum(seen.unique().drop_nulls()), strict=False)
            if coded.null_count() == text.null_count():
                break
        text = coded
    physical = text.to_physical()
    null = cast(int, physical.max() or 0) + 1
    filled = physical.cast(pl.UInt32).fill_null(null) if physical.has_nulls() else physical
    codes = filled.to_numpy().astype(np.intp)
    occurs = np.zeros(null + 1, bool)
    occurs[codes] = True
    used = np.flatnonzero(occurs[:null])
    names = pl.Series(used, dtype=physical.dtype).cat.to(text.dtype).to_list()
    order = sorted(range(len(names)), key=names.__getitem__)
    places = np.full(null + 1, len(names), np.min_scalar_type(len(names)))
    places[used[order]] = np.arange(len(names))
    return sorted(names), places.take(codes)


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
