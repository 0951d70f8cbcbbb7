"""Errors of predicted numbers, relative to the size of the truth."""

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.inputs import numbers
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.roles import (
    ValueRoles,
)
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, log1p, where
from polars_mleval.metrics.values import mean_loss

WAPE = mean_loss(
    name="wape",
    label="WAPE",
    terms=lambda inputs: [abs(inputs.error), abs(inputs["truth"])],
    of_means=np.divide,
    definition="sum(abs(predicted - truth)) / sum(abs(truth))",
    undefined="the truth is 0 in every row",
    source="Kolassa and Schütz (2007)",
    has_units=False,
)


@with_shared_parameters
def wape(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The total absolute error as a fraction of the total absolute truth.

    Unlike `mape`, it allows zeros, and large values count for more.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth is 0 in every row.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 4, 6, 8], "forecast": [3, 4, 4, 13]})
    >>> rows.select(ml.wape("y", "forecast")).item()
    0.4
    """
    return WAPE(truth, predicted, weight=weight, count=count)


def _symmetric(inputs: Values) -> list[Numbers]:
    size = abs(inputs["truth"]) + abs(inputs["predicted"])
    return [where(size != 0, 2 * abs(inputs.error) / size, 0.0)]


SMAPE = mean_loss(
    name="smape",
    label="symmetric MAPE",
    terms=_symmetric,
    definition="mean(2 abs(predicted - truth) / (abs(truth) + abs(predicted))), where 0 / 0 is 0",
    range=(0, 2),
    has_units=False,
)


@with_shared_parameters
def smape(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean of 2 abs(predicted - truth) / (abs(truth) + abs(predicted)), from 0 to 2.

    A row in which both are 0 has no error.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 4, 6, 8], "forecast": [3, 4, 4, 13]})
    >>> rows.select(ml.smape("y", "forecast").round(3)).item()
    0.319
    """
    return SMAPE(truth, predicted, weight=weight, count=count)


_ABOVE_MINUS_ONE = numbers.above(
    -1, "rmsle needs finite values above -1: use `clip(0)` on negative ones, or use `rmse`."
)
RMSLE = mean_loss(
    name="rmsle",
    label="RMSLE",
    roles=ValueRoles(_ABOVE_MINUS_ONE, _ABOVE_MINUS_ONE),
    terms=lambda inputs: [(log1p(inputs["predicted"]) - log1p(inputs["truth"])) ** 2],
    of_means=np.sqrt,
    definition="sqrt(mean((log(1 + predicted) - log(1 + truth))²))",
    source="the RMSE of logarithms",
    has_units=False,
)


@with_shared_parameters
def rmsle(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The RMSE of log(1 + value). Values must be above -1.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 3], "forecast": [1, 1]})
    >>> rows.select(ml.rmsle("y", "forecast").round(3)).item()
    0.693
    """
    return RMSLE(truth, predicted, weight=weight, count=count)
