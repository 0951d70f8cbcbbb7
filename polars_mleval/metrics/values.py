"""Metrics of predicted numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.rows import Rows
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import ordering
from polars_mleval.metrics.definition import Metric, Reduction
from polars_mleval.metrics.means import MeanLoss, counted, merged, total, total_mass


def error(inputs: Inputs) -> pl.Expr:
    return inputs["predicted"] - inputs["truth"]


def _pinball(inputs: Inputs) -> pl.Expr:
    quantile = inputs.options.quantile
    return pl.max_horizontal(-quantile * error(inputs), (1 - quantile) * error(inputs))


SQUARED = MeanLoss("squared", "values", lambda inputs: error(inputs).pow(2))
ABSOLUTE = MeanLoss("absolute", "values", lambda inputs: error(inputs).abs())


@dataclass(frozen=True, eq=False)
class Explained:
    """The mean squared error beside the truth's own variance."""

    mse: Array
    variance: Array

    @classmethod
    def of(cls, mse: Array, mean: Array, variance: Array) -> "Explained":
        # A constant varies about its computed mean by that mean's rounding error.
        return cls(mse, np.where(np.sqrt(variance) > 1e-14 * np.abs(mean), variance, 0))


class ExplainedReduction(Reduction[Explained]):
    kind = "values"

    def prepare(self, rows: Rows) -> Callable[[Array], Explained]:
        groups, truth, mean_squared = rows.groups, rows.values("truth"), SQUARED.prepare(rows)

        def weigh(mass: Array) -> Explained:
            whole = groups.sum(mass)
            mean = groups.sum(mass * truth) / whole
            centred = truth - groups.spread(mean)
            return Explained.of(mean_squared(mass), mean, groups.sum(mass * centred**2) / whole)

        return weigh

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        truth = counted(inputs, inputs["truth"])
        if inputs.mass is None:
            mean, variance = truth.mean(), truth.var(ddof=0)
        else:
            mean = total(inputs, inputs["truth"]) / total_mass(inputs)
            variance = total(inputs, (inputs["truth"] - mean) ** 2) / total_mass(inputs)
        return {**(SQUARED.aggregations(inputs) or {}), "mean": mean, "variance": variance}

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Explained:
        mass, whole = aggregates["mass"].to_numpy(), merged(aggregates, groups, "mass")
        means, variances = (
            np.where(mass > 0, aggregates[name].to_numpy(), 0) for name in ("mean", "variance")
        )
        mean = groups.sum(mass / groups.spread(whole) * means)
        pooled = groups.sum(mass * (variances + (means - groups.spread(mean)) ** 2)) / whole
        return Explained.of(SQUARED.merge(aggregates, groups, inputs), mean, pooled)


@dataclass(frozen=True, eq=False)
class Ordered:
    """Each group's values in order, with the running total of their masses."""

    groups: Segments
    values: Array
    running: Array

    def at(self, mass_below: Array, *, strictly: bool = False) -> Array:
        """The first value at which the running total reaches, or passes, this mass."""
        target = self.groups.spread(mass_below)
        reached = self.running > target if strictly else self.running >= target
        return self.groups.min(np.where(reached, self.values, np.inf))

    def quantile(self, share: float) -> Array:
        """Where the mass divides exactly between two values, their mean."""
        whole = self.groups.last(self.running)
        # Sums of fractional weights miss an exact division by a rounding error.
        lower = self.at(whole * share * (1 - 1e-13))
        upper = self.at(whole * share * (1 + 1e-13), strictly=True)
        return np.where(whole > 0, (lower + upper) / 2, np.nan)


def prepare_ordered(values: Array, groups: Segments) -> Callable[[Array], Ordered]:
    order, ordered = ordering(values, groups)
    return lambda mass: Ordered(groups, ordered, groups.cumsum(mass.take(order, axis=-1)))


class MedianReduction(Reduction[Array]):
    kind = "values"

    def prepare(self, rows: Rows) -> Callable[[Array], Array]:
        ordered = prepare_ordered(ABSOLUTE.losses(rows), rows.groups)
        return lambda mass: ordered(mass).quantile(0.5)

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        if inputs.mass is not None:
            return None
        return {"median": counted(inputs, ABSOLUTE.loss(inputs)).median(), **inputs.witnesses()}

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Array:
        assert len(aggregates) == len(groups), "medians of partitions do not merge"
        return aggregates["median"].to_numpy()


class MaximumReduction(Reduction[Array]):
    kind = "values"

    def prepare(self, rows: Rows) -> Callable[[Array], Array]:
        losses = ABSOLUTE.losses(rows)
        return lambda mass: rows.groups.max(np.where(mass > 0, losses, -np.inf))

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        largest = counted(inputs, ABSOLUTE.loss(inputs)).max().fill_null(-math.inf)
        return {"largest": largest, **inputs.witnesses()}

    def merge(self, aggregates: pl.DataFrame, groups: Segments, inputs: Inputs) -> Array:
        return groups.max(aggregates["largest"].to_numpy())


def loss_metric(
    name: str, label: str, reduction: Reduction[Array], definition: str, **more: Any
) -> Metric[Array]:
    """A metric that is its reduction's value, and of which 0 is the best."""
    settings: dict[str, Any] = {
        "formula": lambda mean: mean,
        "undefined": "there are no rows",
        "source": "Hyndman and Koehler (2006)",
        "range": (0, math.inf),
        "interval": "positive_mean",
    }
    return Metric(name, label, reduction, definition=definition, ideal=0, **(settings | more))


METRICS: list[Metric[Any]] = [
    loss_metric("mse", "Mean squared error", SQUARED, "mean((predicted - truth)²)"),
    loss_metric("rmse", "RMSE", SQUARED, "sqrt(mean((predicted - truth)²))", formula=np.sqrt),
    loss_metric("mae", "Mean absolute error", ABSOLUTE, "mean(abs(predicted - truth))"),
    loss_metric(
        "median_ae",
        "Median absolute error",
        MedianReduction(),
        "median(abs(predicted - truth))",
        interval="median",
    ),
    loss_metric(
        "max_error",
        "Largest error",
        MaximumReduction(),
        "max(abs(predicted - truth))",
        source="the Chebyshev distance",
        interval="none",
    ),
    loss_metric(
        "mape",
        "MAPE",
        MeanLoss("relative", "values", lambda inputs: (error(inputs) / inputs["truth"]).abs()),
        "mean(abs((predicted - truth) / truth)), as a fraction",
        undefined="the truth holds a 0",
    ),
    loss_metric(
        "bias",
        "Bias",
        MeanLoss("signed", "values", error),
        "mean(predicted - truth)",
        source="the mean error, positive where predictions run high",
        range=(-math.inf, math.inf),
        interval="mean",
    ),
    Metric(
        "r2",
        "R²",
        ExplainedReduction(),
        lambda explained: 1 - explained.mse / explained.variance,
        "1 - sum((predicted - truth)²) / sum((truth - mean(truth))²)",
        "the truth is constant",
        "Kvålseth (1985)",
        range=(-math.inf, 1),
        interval="r2",
    ),
    loss_metric(
        "pinball",
        "Pinball loss",
        MeanLoss("pinball", "values", _pinball),
        "mean(max(q (truth - predicted), (1 - q) (predicted - truth))) for q = `quantile`",
        source="Koenker and Bassett (1978)",
    ),
]
