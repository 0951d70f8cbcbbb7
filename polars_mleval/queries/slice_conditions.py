"""The conditions that a slice may put on one column, each with its SQL."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.columns import Column
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.keys import levels_of
from polars_mleval.inputs.numbers import NumbersAsText, are_mostly_numbers, is_text, refuse_nan
from polars_mleval.kernels.segments import Array

_DAY = 86_400_000_000
# The units of time, in microseconds.
_UNITS = {
    "days": _DAY,
    "hours": 3_600_000_000,
    "minutes": 60_000_000,
    "seconds": 1_000_000,
    "milliseconds": 1_000,
    "microseconds": 1,
}
# Whole numbers with no more values than this are more likely codes than measurements.
_MOST_CODES = 12
_FEWEST_IDS = 50
_SAMPLED = 5_000


@dataclass(frozen=True, eq=False)
class Conditions:
    """Each row's bin, and conditions that each hold in the bins from `start` to before `stop`."""

    codes: Array
    bins: int
    start: Array
    stop: Array
    # Each condition's claim on the search's allowance of false alarms. Simple ones get more.
    priority: Array
    sql: Callable[[int, int], str]
    # The bins before this one are in order.
    ordered: int = 0

    def rows(self, index: int) -> Array:
        return np.asarray((self.codes >= self.start[index]) & (self.codes < self.stop[index]))

    def text(self, index: int) -> str:
        return self.sql(int(self.start[index]), int(self.stop[index]))

    def touch(self, index: int, other: "Conditions", other_index: int) -> bool:
        """Whether two conditions on one column share rows, or are neighbouring ranges."""
        covered = other.codes[self.rows(index)]
        reach = int(other.stop[other_index] <= other.ordered and self.stop[index] <= self.ordered)
        start, stop = other.start[other_index] - reach, other.stop[other_index] + reach
        return bool(np.any((covered >= start) & (covered < stop)))


def check_sliceable(column: Column) -> None:
    dtype = column.dtype
    if not (_has_levels(dtype) or dtype.is_numeric() or dtype.is_temporal()):
        raise MlevalError(
            f"Column {shown(column.name)} is {dtype.base_type()}, which has no levels or ranges "
            "to search. Leave it out, or make a column such as its length."
        )


def check_not_id(name: str, values: pl.Series, counts: Array | None, min_rows: int) -> None:
    # If no level has `min_rows` rows, these first rows already hold many levels.
    if not is_text(values.dtype) or values.head(_FEWEST_IDS * min_rows).n_unique() < _FEWEST_IDS:
        return
    rows = pl.DataFrame({"level": values}).with_columns(count=1 if counts is None else counts)
    sizes = rows.drop_nulls().group_by("level").sum()["count"]
    if not (sizes >= min_rows).any():
        raise MlevalError(
            f"Column {shown(name)} has {len(sizes):,} levels, and none has {min_rows:,} rows. If "
            "it is an ID, leave it out of `columns`, and pass it as `cluster=` if its values "
            "repeat. If it holds numbers or dates as text, convert it."
        )


def check_not_numbers(name: str, values: pl.Series) -> None:
    """As levels, many numbers would hide the ranges among them."""
    if values.dtype != pl.String:
        return
    levels = values.head(_SAMPLED).unique().drop_nulls()
    # Nothing but digits would have been read as integers, so such text is meant as codes.
    are_codes = len(levels) <= _MOST_CODES or levels.str.contains(r"^\d+$").all()
    if not are_codes and are_mostly_numbers(levels):
        error = NumbersAsText.of(Column(name, pl.lit(None), values.dtype), values)
        raise MlevalError(f"{error} If they are codes, `cast(pl.Categorical)`.")


def conditions_of(
    name: str, values: pl.Series, counts: Array | None, min_rows: int, bins: Sequence[int]
) -> list[Conditions]:
    """The column's conditions for each of these numbers of bins."""
    if _has_levels(values.dtype) or values.null_count() == len(values):
        return [_of_levels(name, values, counts, min_rows)] * len(bins)
    scale, known = _Scale.of(name, values), values.is_not_null().to_numpy()
    distinct, place = np.unique(scale.numbers, return_inverse=True)
    sizes = np.bincount(place, None if counts is None else counts[known])
    return [_of_ranges(scale, distinct, sizes, known, place, count) for count in bins]


def _has_levels(dtype: pl.DataType) -> bool:
    return is_text(dtype) or dtype in (pl.Boolean, pl.Null)


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace(mark, 2 * mark) + mark


def _of_levels(name: str, values: pl.Series, counts: Array | None, min_rows: int) -> Conditions:
    """One condition for each level that has enough rows, and one for null."""
    is_boolean = values.dtype == pl.Boolean
    distinct, codes = levels_of(values if is_text(values.dtype) else values.cast(pl.String))
    is_common = np.bincount(codes, counts, len(distinct) + 1) >= min_rows
    common = np.flatnonzero(is_common)
    renumbered = np.where(is_common, np.cumsum(is_common) - 1, len(common))
    column = _quoted(name, '"')

    def sql(start: int, _: int) -> str:
        if common[start] == len(distinct):
            return f"{column} IS NULL"
        level = distinct[int(common[start])]
        return f"{column} = " + (level.upper() if is_boolean else _quoted(level, "'"))

    start = np.arange(len(common))
    # Where no level is rare, each keeps its number.
    if not is_common[:-1].all():
        codes = renumbered.astype(np.min_scalar_type(len(common))).take(codes)
    return Conditions(codes, len(common) + 1, start, start + 1, np.ones(len(common)), sql)


def _of_ranges(
    scale: "_Scale", distinct: Array, sizes: Array, known: Array, place: Array, bins: int
) -> Conditions:
    """Every range between round numbers that lie near the quantiles, and null.

    `sizes` counts the rows of each distinct value, and `place` is each known row's among them.
    """
    found = {scale.round_number(*distinct[[low, high]]) for low, high in _gaps(sizes, bins)}
    edges = np.array(sorted(edge for edge in found if np.isfinite(edge)), distinct.dtype)
    # Of several edges with no value between them, one is enough.
    firsts, kept = np.unique(np.searchsorted(distinct, edges), return_index=True)
    edges, size = edges[kept], len(kept) + 1
    bounds = np.concatenate([[0], firsts, [len(distinct)]])
    codes = np.full(len(known), size, np.uint8)
    codes[known] = np.repeat(np.arange(size), np.diff(bounds))[place]

    def sql(start: int, stop: int) -> str:
        if start == size:
            return f"{scale.column} IS NULL"
        if stop - start == size:
            return f"{scale.column} IS NOT NULL"
        first = distinct[bounds[start]]
        if bounds[stop] - bounds[start] == 1 and scale.is_exact and np.isfinite(first):
            return f"{scale.column} = {scale.literal(first)}"
        limits = [(">=", start - 1), ("<", stop - 1)]
        return " AND ".join(
            f"{scale.column} {sign} {scale.literal(edges[edge])}"
            for sign, edge in limits
            if 0 <= edge < len(edges)
        )

    start, stop = np.triu_indices(size + 1, 1)
    is_whole = stop - start == size
    is_simple = (start == 0) | (stop == size)
    weight = len(start) / size
    if len(distinct) <= _MOST_CODES and not scale.is_time and np.all(distinct == distinct.round()):
        is_simple, weight = stop - start == 1, 10 * weight
    priority = np.where(is_simple | is_whole, weight, 1.0)
    if known.all():
        start, stop, priority = start[~is_whole], stop[~is_whole], priority[~is_whole]
    else:
        start, stop = np.append(start, size), np.append(stop, size + 1)
        priority = np.append(priority, weight)
    return Conditions(codes, size + 1, start, stop, priority, sql, size)


def _gaps(sizes: Array, bins: int) -> Iterator[tuple[int, int]]:
    """Pairs of distinct values, by their places, between which an edge should lie."""
    if len(sizes) <= max(bins, _MOST_CODES):
        yield from zip(range(len(sizes) - 1), range(1, len(sizes)), strict=True)
        return
    running = np.cumsum(sizes) / sizes.sum()
    around = (np.arange(1, bins)[:, None] + [-0.5, 0.5]) / bins
    for low, high in np.searchsorted(running, around).tolist():
        if low < high:
            yield low, high
            continue
        # A value that spans the quantile gets an edge on either side.
        if low > 0:
            yield low - 1, low
        if low + 1 < len(sizes):
            yield low, low + 1


@dataclass(frozen=True, eq=False)
class _Scale:
    """A column's known values as numbers, and how SQL writes the column and such a number."""

    column: str
    numbers: Array
    literal: Callable[[Any], str] = str
    is_time: bool = False
    is_exact: bool = True

    @classmethod
    def of(cls, name: str, values: pl.Series) -> "_Scale":
        column, dtype, values = _quoted(name, '"'), values.dtype, values.drop_nulls()
        if dtype.is_float() and values.is_nan().any():
            raise refuse_nan(name)
        if dtype.is_decimal() or dtype in (pl.Int128, pl.UInt128):
            return cls(column, values.cast(pl.Float64).to_numpy(), is_exact=False)
        if dtype.is_numeric():
            return cls(column, values.to_numpy())
        if dtype == pl.Duration:
            return cls(column, values.dt.total_microseconds().to_numpy(), _interval, True, False)
        if dtype == pl.Time:
            return cls(column, values.to_physical().to_numpy() // 1000, _time, True, False)
        numbers = values.dt.epoch("us").to_numpy()
        if dtype == pl.Date:
            return cls(column, numbers, _date, True)
        if isinstance(dtype, pl.Datetime) and dtype.time_zone is not None:
            # SQL has no literal with a time zone, so the comparison is in UTC.
            column = f"CAST({column} AS TIMESTAMP)"
        return cls(column, numbers, _timestamp, True, False)

    def round_number(self, low: Any, high: Any) -> Any:
        """The roundest number above `low` and no higher than `high`."""
        kind, low, high = type(low), low.item(), high.item()
        if not math.isfinite(high - low):
            return kind(high)
        middle = (low + high + 1) // 2 if isinstance(low, int) else low + (high - low) / 2
        if self.is_time:
            candidates = [(middle + unit // 2) // unit * unit for unit in _UNITS.values()]
        else:
            first = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
            candidates = [round(middle, digits) for digits in range(first, first + 18)]
        inside = (kind(number) for number in candidates if low < number <= high)
        return next((number for number in inside if number > low), kind(high))


def _moment(microseconds: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(microseconds=int(microseconds))


def _date(microseconds: int) -> str:
    return f"DATE '{_moment(microseconds).date()}'"


def _time(microseconds: int) -> str:
    return f"TIME '{_moment(microseconds).time()}'"


def _timestamp(microseconds: int) -> str:
    return f"TIMESTAMP '{_moment(microseconds)}'"


def _interval(microseconds: int) -> str:
    name, unit = next(item for item in _UNITS.items() if microseconds % item[1] == 0)
    size = f"INTERVAL '{abs(microseconds) // unit} {name}'"
    return size if microseconds >= 0 else f"-1 * {size}"
