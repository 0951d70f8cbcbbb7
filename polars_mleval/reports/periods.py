"""A time column cut into a readable number of periods."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import polars as pl

from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.numbers import is_text
from polars_mleval.reports.scored import Scored

_MOST_PERIODS = 36
# A period with fewer rows than this has an interval too wide to say anything.
_FEWEST_ROWS = 20
# Each calendar period's name, length in days and label.
_CALENDAR = {
    "1m": ("minute", 1 / 1440, "%Y-%m-%d %H:%M"),
    "1h": ("hour", 1 / 24, "%Y-%m-%d %H:%M"),
    "1d": ("day", 1, "%Y-%m-%d"),
    "1w": ("week", 7, "%Y-%m-%d"),
    "1mo": ("month", 30.4, "%Y-%m"),
    "1q": ("quarter", 91.3, "%Y Q%q"),
    "1y": ("year", 365.25, "%Y"),
    "10y": ("decade", 3652.5, "%Y"),
}


@dataclass(frozen=True, eq=False)
class Periods:
    # What one period is called.
    unit: str
    # The time column's type. Text becomes an Enum, which has an order.
    dtype: pl.DataType
    # From the time to the start of its period, and from that start to the period's label.
    start: Callable[[pl.Expr], pl.Expr]
    label: Callable[[pl.Expr], pl.Expr] = lambda start: start.cast(pl.String)


def periods_of(scored: Scored) -> Periods:
    """The column's own values if they are few, and otherwise calendar periods or even ranges."""
    time = pl.col("time")
    few = scored.gathered(lambda rows: rows.select(time.drop_nulls().unique().head(1000)))
    values = few["time"].unique()
    _check_order(scored.names["time"], values)
    size = scored.counts.sum()
    ends = scored.gathered(lambda rows: rows.select(first=time.min(), last=time.max(), n=size))
    first, last, n = ends.select(pl.min("first"), pl.max("last"), pl.sum("n")).row(0)
    if values.dtype.is_float() and not _is_finite(scored):
        raise MlevalError(
            f"time={shown(scored.names['time'])} holds NaN or infinity. Make those rows null, for "
            "instance with `fill_nan(None)`."
        )
    most = min(_MOST_PERIODS, max(n // _FEWEST_ROWS, 4))
    if is_text(values.dtype) or len(values) <= most:
        return _own_values(values)
    if values.dtype.is_temporal():
        days = (last - first).total_seconds() / 86_400
        every = next((key for key, own in _CALENDAR.items() if days / own[1] < most), "10y")
        unit, _, pattern = _CALENDAR[every]
        return Periods(
            unit,
            values.dtype,
            lambda time: time.dt.truncate(every),
            lambda start: start.dt.to_string(pattern),
        )
    return _even_ranges(first, last, most, values.dtype)


def _is_finite(scored: Scored) -> bool:
    found = scored.gathered(lambda rows: rows.select(pl.col("time").is_finite().all()))
    return found["time"].all()


def _check_order(name: str, values: pl.Series) -> None:
    dtype = values.dtype
    if dtype in (pl.String, pl.Categorical):
        # "2026-01" sorts as time runs, but "January" and "2026-1" do not.
        texts = values.cast(pl.String)
        is_ordered = texts.str.contains(r"^\d{4}").all() and texts.str.len_chars().n_unique() < 2
    else:
        is_ordered = dtype in (pl.Date, pl.Datetime, pl.Enum) or dtype.is_numeric()
    if not is_ordered or (is_text(dtype) and len(values) >= 1000):
        raise MlevalError(
            f"time={shown(name)} must hold dates, numbers, an Enum in time order, or a few periods "
            'such as "2026-01". Convert text with `str.to_date` or `str.to_datetime`.'
        )


def _own_values(values: pl.Series) -> Periods:
    if values.dtype in (pl.String, pl.Categorical):
        return Periods("period", pl.Enum(values.cast(pl.String).sort()), lambda time: time)
    if values.dtype == pl.Date and (values.dt.day() == 1).all():
        return Periods(
            "period", values.dtype, lambda time: time, lambda start: start.dt.to_string("%Y-%m")
        )
    if values.dtype == pl.Datetime:
        return Periods(
            "period", values.dtype, lambda time: time, lambda start: start.dt.to_string("%F %T")
        )
    return Periods("period", values.dtype, lambda time: time)


def _even_ranges(first: Any, last: Any, most: float, dtype: pl.DataType) -> Periods:
    least_width = (float(last) - float(first)) / (most - 1)
    power = 10.0 ** math.floor(math.log10(least_width))
    width = next(step * power for step in (1, 2, 5, 10) if step * power >= least_width)

    def start(time: pl.Expr) -> pl.Expr:
        if dtype.is_integer():
            return time.cast(pl.Int64) // int(width) * int(width)
        return ((time.cast(pl.Float64) / width).floor() * width).round_sig_figs(12)

    return Periods("period", dtype, start, lambda start: "from " + start.cast(pl.String))
