"""The usual metrics of predicted numbers."""

import math
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.means import MeanMetric
from polars_mleval.inference.intervals import LOG, LOG_OF_SHORTFALL, Student
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.roles import VALUES
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, where


def mean_loss(kind: type[MeanMetric] = MeanMetric, /, **description: Any) -> MeanMetric:
    """A metric that is not negative and is best at 0; by default, one of numbers in their units."""
    usual: dict[str, Any] = {
        "roles": VALUES,
        "source": "Hyndman and Koehler (2006)",
        "range": (0, math.inf),
        "ideal": 0,
        "has_units": True,
        "interval": Student(LOG),
    }
    return kind(**(usual | description))


def _squared(inputs: Values) -> list[Numbers]:
    return [inputs.error**2]


MSE = mean_loss(
    name="mse", label="mean squared error", terms=_squared, definition="mean((predicted - truth)²)"
)


@with_shared_parameters
def mse(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean squared error.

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
    >>> rows.select(ml.mse("y", "forecast")).item()
    7.5
    """
    return MSE(truth, predicted, weight=weight, count=count)


RMSE = mean_loss(
    name="rmse",
    label="RMSE",
    terms=_squared,
    of_means=np.sqrt,
    definition="sqrt(mean((predicted - truth)²))",
)


@with_shared_parameters
def rmse(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The square root of the mean squared error.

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
    >>> rows.select(ml.rmse("y", "forecast").round(3)).item()
    2.739
    """
    return RMSE(truth, predicted, weight=weight, count=count)


MAE = mean_loss(
    name="mae",
    label="mean absolute error",
    terms=lambda inputs: [abs(inputs.error)],
    definition="mean(abs(predicted - truth))",
)


@with_shared_parameters
def mae(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean absolute error.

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
    >>> rows.select(ml.mae("y", "forecast")).item()
    2.0
    """
    return MAE(truth, predicted, weight=weight, count=count)


def _relative(inputs: Values) -> list[Numbers]:
    truth = inputs["truth"]
    return [where(truth != 0, abs(inputs.error / truth), math.nan)]


MAPE = mean_loss(
    name="mape",
    label="MAPE",
    terms=_relative,
    definition="mean(abs((predicted - truth) / truth)), as a fraction",
    undefined="the truth holds a 0",
    has_units=False,
)


@with_shared_parameters
def mape(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean absolute error relative to the truth, as a fraction.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth holds a 0; `wape` allows that.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 4, 6, 8], "forecast": [3, 4, 4, 13]})
    >>> rows.select(ml.mape("y", "forecast").round(3)).item()
    0.365
    """
    return MAPE(truth, predicted, weight=weight, count=count)


BIAS = mean_loss(
    name="bias",
    label="bias",
    terms=lambda inputs: [inputs.error],
    definition="mean(predicted - truth)",
    source="the mean error, positive where predictions run high",
    range=(-math.inf, math.inf),
    interval=Student(),
)


@with_shared_parameters
def bias(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The mean of predicted - truth, which is positive where predictions run high.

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
    >>> rows.select(ml.bias("y", "forecast")).item()
    1.0
    """
    return BIAS(truth, predicted, weight=weight, count=count)


R2 = MeanMetric(
    name="r2",
    label="R²",
    roles=VALUES,
    terms=lambda inputs: [*_squared(inputs), inputs["truth"]],
    covariances=((1, 1),),
    of_means=lambda mse, _, variance: 1 - mse / variance,
    definition="1 - sum((predicted - truth)²) / sum((truth - mean(truth))²)",
    undefined="the truth is constant",
    source="Kvålseth (1985)",
    range=(-math.inf, 1),
    interval=Student(LOG_OF_SHORTFALL, usual_skewness=1.8),
)


@with_shared_parameters
def r2(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """R²: one less the squared error, as a share of that of predicting the truth's mean.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where the truth is constant.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 4, 6, 8], "forecast": [3, 4, 4, 13]})
    >>> rows.select(ml.r2("y", "forecast")).item()
    -0.5
    """
    return R2(truth, predicted, weight=weight, count=count)
