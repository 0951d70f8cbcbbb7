"""Metrics of predicted numbers that are formulas over means."""

import math
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.engine.means import MeanMetric
from polars_mleval.engine.metric import Parameter
from polars_mleval.inference.intervals import LOG, LOG_OF_SHORTFALL, Student
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.options import check_number
from polars_mleval.inputs.roles import VALUES


def error(inputs: Inputs) -> pl.Expr:
    return inputs["predicted"] - inputs["truth"]


def mean_loss(**description: Any) -> MeanMetric:
    """A metric that is not negative and is best at 0; by default, one of numbers in their units."""
    usual: dict[str, Any] = {
        "roles": VALUES,
        "source": "Hyndman and Koehler (2006)",
        "range": (0, math.inf),
        "ideal": 0,
        "has_units": True,
        "interval": Student(LOG),
    }
    return MeanMetric(**(usual | description))


def _squared(inputs: Inputs) -> list[pl.Expr]:
    return [error(inputs).pow(2)]


def _relative(inputs: Inputs) -> list[pl.Expr]:
    relative = (error(inputs) / inputs["truth"]).abs()
    return [pl.when(inputs["truth"] != 0).then(relative).otherwise(math.nan)]


def _pinball(inputs: Inputs, quantile: float) -> list[pl.Expr]:
    return [pl.max_horizontal(-quantile * error(inputs), (1 - quantile) * error(inputs))]


MSE = mean_loss(
    name="mse", label="mean squared error", terms=_squared, definition="mean((predicted - truth)²)"
)
RMSE = mean_loss(
    name="rmse",
    label="RMSE",
    terms=_squared,
    of_means=np.sqrt,
    definition="sqrt(mean((predicted - truth)²))",
)
MAE = mean_loss(
    name="mae",
    label="mean absolute error",
    terms=lambda inputs: [error(inputs).abs()],
    definition="mean(abs(predicted - truth))",
)
MAPE = mean_loss(
    name="mape",
    label="MAPE",
    terms=_relative,
    definition="mean(abs((predicted - truth) / truth)), as a fraction",
    undefined="the truth holds a 0",
    has_units=False,
)
BIAS = mean_loss(
    name="bias",
    label="bias",
    terms=lambda inputs: [error(inputs)],
    definition="mean(predicted - truth)",
    source="the mean error, positive where predictions run high",
    range=(-math.inf, math.inf),
    interval=Student(),
)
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
    interval=Student(LOG_OF_SHORTFALL),
)
PINBALL = mean_loss(
    name="pinball",
    label="pinball loss",
    terms=_pinball,
    parameters=(Parameter("quantile", 0.5, partial(check_number, low=0, high=1, closed=True)),),
    definition="mean(max(q (truth - predicted), (1 - q) (predicted - truth))) for q = `quantile`",
    source="Koenker and Bassett (1978)",
)
