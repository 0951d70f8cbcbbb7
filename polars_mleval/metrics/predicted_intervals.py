"""Metrics of forecasts that are a quantile or a range of values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.means import MeanMetric, Moments
from polars_mleval.engine.metric import Parameter
from polars_mleval.inference.influence import Influence
from polars_mleval.inference.intervals import Exact
from polars_mleval.inference.paired import McNemar
from polars_mleval.inputs.columns import Column, IntoColumn
from polars_mleval.inputs.errors import MlevalError
from polars_mleval.inputs.fields import (
    Inputs,
)
from polars_mleval.inputs.options import (
    Options,
    check_number,
)
from polars_mleval.inputs.roles import (
    INTERVALS,
    Prediction,
)
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.stretches import Values
from polars_mleval.kernels.elementwise import Numbers, as_number, largest, where
from polars_mleval.metrics.bounded import BoundedMean
from polars_mleval.metrics.values import mean_loss


def _pinball(inputs: Values, quantile: float) -> list[Numbers]:
    return [largest(-quantile * inputs.error, (1 - quantile) * inputs.error)]


PINBALL = mean_loss(
    name="pinball",
    label="pinball loss",
    terms=_pinball,
    parameters=(Parameter("quantile", 0.5, partial(check_number, low=0, high=1, closed=True)),),
    definition="mean(max(q (truth - predicted), (1 - q) (predicted - truth))) for q = `quantile`",
    source="Koenker and Bassett (1978)",
)


@with_shared_parameters
def pinball(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    quantile: float = 0.5,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The pinball loss of a predicted quantile.

    Parameters
    ----------
    predicted : str or Expr
        The predicted numbers.
    quantile : float, default 0.5
        Which quantile is predicted. Each unit too low costs this, and each unit too high costs `1 -
        quantile`.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 4, 6, 8], "forecast": [3, 4, 4, 13]})
    >>> rows.select(ml.pinball("y", "forecast", quantile=0.9).round(3)).item()
    0.6
    """
    return PINBALL.using(quantile=quantile)(truth, predicted, weight=weight, count=count)


def _holds_truth(inputs: Values) -> list[Numbers]:
    return [as_number((inputs["low"] <= inputs["truth"]) & (inputs["truth"] <= inputs["high"]))]


COVERAGE = BoundedMean(
    name="coverage",
    label="coverage",
    roles=INTERVALS,
    terms=_holds_truth,
    definition="The share of rows with low <= truth <= high",
    source="Christoffersen (1998)",
    ideal=None,
    interval=Exact(),
    paired_test=McNemar(),
)


@with_shared_parameters
def coverage(
    truth: IntoColumn,
    low: IntoColumn,
    high: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The share of rows whose predicted interval holds the truth, bounds included.

    It should be near the level that the intervals claim. Wider ones always cover more, so choose
    between models by `interval_score`.

    Parameters
    ----------
    low, high : str or Expr
        The predicted bounds. `evaluate` takes them as `interval=(low, high)`.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 7], "low": [1, 4], "high": [3, 6]})
    >>> rows.select(ml.coverage("y", "low", "high")).item()
    0.5
    """
    return COVERAGE(truth, (low, high), weight=weight, count=count)


def _penalised_width(inputs: Values, level: float) -> list[Numbers]:
    truth, low, high = inputs["truth"], inputs["low"], inputs["high"]
    miss = largest(low - truth, truth - high, 0.0)
    score = high - low + 2 / (1 - level) * miss
    return [where((abs(low) < math.inf) & (abs(high) < math.inf), score, math.nan)]


# As a share of the score. Normal errors miss an 80% interval by 0.13 of it on average.
_TYPICAL_MISS = 0.15


class IntervalScore(MeanMetric):
    def inputs_of(
        self, truth: Column, prediction: Prediction, options: Options, further: Mapping[str, Column]
    ) -> Inputs:
        if self.settings["level"] is None:
            raise MlevalError(
                f"{self.name} needs the level that the intervals claim, such as `level=0.8`."
            )
        return super().inputs_of(truth, prediction, options, further)

    def influence(self, summary: Moments, rows: Rows) -> Influence:
        """Misses are rare and costly, so allow for one more than the rows show."""
        squares, whole = rows.mass_power(2), rows.groups.sum(rows.mass)
        share = 1 / whole if squares is None else rows.groups.sum(squares) / whole**2
        penalty = 2 / (1 - self.settings["level"]) * _TYPICAL_MISS * self.formula(summary)
        return replace(super().influence(summary, rows), step=penalty * share)


INTERVAL_SCORE = mean_loss(
    IntervalScore,
    name="interval_score",
    label="interval score",
    roles=INTERVALS,
    terms=_penalised_width,
    parameters=(Parameter("level", None, partial(check_number, low=0, high=1)),),
    definition="mean(high - low + 2 / (1 - `level`) times the truth's distance from the interval)",
    undefined="a bound is infinite",
    source="Winkler (1972); Gneiting and Raftery (2007)",
)


@with_shared_parameters
def interval_score(
    truth: IntoColumn,
    low: IntoColumn,
    high: IntoColumn,
    *,
    level: float,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """Winkler's score: an interval's width, plus a penalty where it misses. Lower is better.

    The penalty is 2 / (1 - level) times the distance from the truth to the nearer bound.

    Parameters
    ----------
    low, high : str or Expr
        The predicted bounds. `evaluate` takes them as `interval=(low, high)`.
    level : float
        The coverage that the intervals claim, such as 0.8 for the 10% to the 90% quantile.
    truth, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group. It is null where a bound is infinite.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [2, 7], "low": [1, 4], "high": [3, 6]})
    >>> rows.select(ml.interval_score("y", "low", "high", level=0.5)).item()
    4.0
    """
    return INTERVAL_SCORE.using(level=level)(truth, (low, high), weight=weight, count=count)
