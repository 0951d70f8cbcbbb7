"""A forecast's errors, relative to those of a simpler forecast."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import ColumnParameter
from polars_mleval.inputs import numbers
from polars_mleval.inputs.columns import Column, IntoColumn, as_expr, once_typed
from polars_mleval.inputs.errors import MlevalError, shown
from polars_mleval.inputs.fields import (
    Inputs,
    number_field,
    shared_fields,
)
from polars_mleval.inputs.keys import ranks
from polars_mleval.inputs.options import (
    check_integer,
)
from polars_mleval.inputs.rows import Rows, bundled
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, where
from polars_mleval.kernels.segments import Array
from polars_mleval.metrics.values import mean_loss

RELATIVE_MAE = mean_loss(
    name="relative_mae",
    label="relative MAE",
    terms=lambda inputs: [abs(inputs.error), abs(inputs["baseline"] - inputs["truth"])],
    of_means=np.divide,
    columns=(ColumnParameter("baseline", partial(number_field, rule=numbers.FINITE)),),
    definition="mean(abs(predicted - truth)) / mean(abs(`baseline` - truth))",
    undefined="the baseline makes no error",
    has_units=False,
)


@with_shared_parameters
def relative_mae(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    baseline: IntoColumn,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean absolute error over that of a baseline forecast. Below 1 beats the baseline.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    baseline : str or Expr
        The other forecast of the same rows.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the baseline makes no error.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 4], "forecast": [3, 4], "last_year": [1, 7]})
    >>> rows.select(ml.relative_mae("y", "forecast", baseline="last_year")).item()
    0.25
    """
    return RELATIVE_MAE.using(baseline=baseline)(truth, predicted, weight=weight, count=count)


def _scaled(inputs: Values) -> list[Numbers]:
    scaled = abs(inputs.error) / inputs["scale"]
    return [where(inputs["scale"] != 0, scaled, math.nan)]


_SCALE = numbers.at_least(0, "A scale must be finite and not negative: `naive_mae` gives one.")
MASE = mean_loss(
    name="mase",
    label="MASE",
    terms=_scaled,
    columns=(ColumnParameter("scale", partial(number_field, rule=_SCALE)),),
    definition="mean(abs(predicted - truth) / `scale`)",
    undefined="a scale is 0, as that of a constant series is",
    has_units=False,
)


@with_shared_parameters
def mase(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    scale: IntoColumn,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean absolute scaled error, which can be averaged over series of any size.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    scale : str or Expr
        The scale of each row's series, as `naive_mae` gives it on the training rows.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where a scale is 0.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 400], "forecast": [3, 500], "scale": [2, 100]})
    >>> rows.select(ml.mase("y", "forecast", scale="scale")).item()
    0.75
    """
    return MASE.using(scale=scale)(truth, predicted, weight=weight, count=count)


@with_shared_parameters
def naive_mae(truth: IntoColumn, *, time: IntoColumn, season: int = 1) -> pl.Expr:
    """The mean absolute error of repeating the value from one season before: the scale of `mase`.

    Compute it on the training rows of each series.

    Parameters
    ----------
    time : str or Expr
        The rows' dates or positions in time. They may come in any order, but not twice.
    season : int, default 1
        How many rows a season has, such as 7 for daily data with a weekly pattern. A row with a
        null truth keeps its place.
    truth
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where no two values are a season apart.

    Examples
    --------
    >>> rows = pl.DataFrame({"day": [3, 1, 2], "y": [7, 10, 11]})
    >>> rows.select(ml.naive_mae("y", time="day")).item()
    2.5
    """
    check_integer("season", season, 1)

    def build(columns: list[Column]) -> pl.Expr:
        if len(columns) != 2:
            raise MlevalError("Each argument of naive_mae must be one column.")
        values = replace(number_field(columns[0], numbers.FINITE), may_be_null=True)
        inputs = Inputs({"truth": values, **shared_fields(time=columns[1])})

        def finish(bundles: pl.Series) -> pl.Series:
            return _seasonal_change(Rows.unbundle(bundles, inputs), season)

        return bundled(inputs).map_batches(finish, pl.Float64, is_elementwise=True)

    return once_typed([as_expr(truth, "truth"), as_expr(time, "time")], build).alias("naive_mae")


def _seasonal_change(rows: Rows, season: int) -> pl.Series:
    values, series = rows.values("truth")[_in_time_order(rows)], rows.groups.ids
    changes = np.abs(values[season:] - values[:-season])
    known = (series[season:] == series[:-season]) & ~np.isnan(changes)
    pairs = rows.groups.keeping(np.flatnonzero(known))
    with np.errstate(invalid="ignore"):
        return pl.Series(pairs.sum(changes[known]) / pairs.sizes, nan_to_null=True)


def _in_time_order(rows: Rows) -> Array | slice:
    times, name = rows.frame["time"], rows.inputs.fields["time"].column.name
    falls = (times[1:] <= times[:-1]).arg_true().to_numpy()
    if np.isin(falls, rows.groups.lasts).all():
        return slice(None)
    keys = rows.groups.ids * len(times) + ranks(name, times)
    order = np.argsort(keys)
    repeated = order[1:][np.diff(keys[order]) == 0]
    if len(repeated):
        raise MlevalError(
            f"Column {shown(name)} holds {times[int(repeated[0])]} more than once in a series, so "
            "the rows have no one order. Compute naive_mae for each series, with `group_by` or "
            "`over`, after adding up the rows of each time."
        )
    return order
