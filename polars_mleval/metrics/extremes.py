"""Metrics of predicted numbers that pick one error: the median and the largest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.distributions import critical_value
from polars_mleval.inference.influence import Influence, Spread
from polars_mleval.inference.intervals import Bounds, IntervalMethod, Student
from polars_mleval.inputs.cells import counted
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import Inputs
from polars_mleval.inputs.roles import VALUES
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.stretches import per_row
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import gathered, sorted_runs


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

    def take(self, groups: Array) -> "Ordered":
        chosen = Segments.of_sizes(self.groups.sizes[groups])
        shifts = np.repeat(self.groups.starts[groups] - chosen.starts, chosen.sizes)
        places = np.arange(len(shifts)) + shifts
        return Ordered(chosen, self.values[places], self.running[places])

    def quantile(self, share: float | Array) -> Array:
        """Where the mass divides exactly between two values, their mean."""
        whole = self.groups.last(self.running)
        # Sums of fractional weights miss an exact division by a rounding error.
        lower = self.at(whole * share * (1 - 1e-13))
        upper = self.at(whole * share * (1 + 1e-13), strictly=True)
        return np.where(whole > 0, (lower + upper) / 2, np.nan)


def _sizes(rows: Rows) -> Array:
    return per_row(rows, lambda block: [abs(block.error)])[0]


def prepare_ordered(values: Array, groups: Segments) -> Callable[[Array], Ordered]:
    order, _ = sorted_runs(-values, groups)
    ordered = gathered(values, order)
    return lambda mass: Ordered(groups, ordered, groups.cumsum(mass.take(order, axis=-1)))


@dataclass(frozen=True, eq=False)
class Median:
    value: Array
    # None in an expression, which has only the value.
    ordered: Ordered | None = None


class MedianReduction(Reduction[Median]):
    def prepare(self, rows: Rows) -> Callable[[Array], Median]:
        weigh = prepare_ordered(_sizes(rows), rows.groups)

        def median(mass: Array) -> Median:
            ordered = weigh(mass)
            return Median(ordered.quantile(0.5), ordered)

        return median

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        if inputs.mass is not None:
            return None
        return {"median": counted(inputs, abs(inputs.error)).median(), **inputs.witnesses()}

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Median:
        return Median(aggregates["median"].to_numpy())


@dataclass(frozen=True, eq=False)
class OrderStatistics(IntervalMethod):
    """The binomial interval for a median, on the effective number of rows (Woodruff, 1952)."""

    ordered: Ordered
    name = "order statistics"

    def take(self, groups: Array) -> IntervalMethod:
        return replace(self, ordered=self.ordered.take(groups))

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        from scipy.stats import binom

        df = np.where(spread.is_plain, np.inf, spread.df)
        widening = critical_value(confidence, df) / critical_value(
            confidence, np.full(len(df), np.inf)
        )
        n = np.round(spread.effective_rows / spread.design_effect / widening**2)
        rank, whole = (
            binom.ppf((1 - confidence) / 2, n, 0.5),
            self.ordered.groups.last(self.ordered.running),
        )
        low, high = (self.ordered.at((at - 0.499) / n * whole) for at in (rank, n + 1 - rank))
        return np.where(rank > 0, low, np.nan), np.where(rank > 0, high, np.nan)


_MEDIANS = MedianReduction()


class MedianError(Metric[Median]):
    @property
    def reduction(self) -> Reduction[Median]:
        return _MEDIANS

    def formula(self, summary: Median) -> Array:
        return summary.value

    def interval_for(self, summary: Median) -> IntervalMethod | None:
        assert summary.ordered is not None
        return OrderStatistics(summary.ordered)

    def influence(self, summary: Median, rows: Rows) -> Influence:
        """A row moves the share below the median, and so the median by that over the density."""
        assert summary.ordered is not None
        groups, whole, squares = rows.groups, rows.groups.sum(rows.mass), rows.mass_power(2)
        effective = whole if squares is None else whole**2 / groups.sum(squares)
        # Hall and Sheather's bandwidth.
        reach = np.minimum(0.97 * effective ** (-1 / 3), 0.4)
        width = summary.ordered.quantile(0.5 + reach) - summary.ordered.quantile(0.5 - reach)
        sides = np.sign(_sizes(rows) - groups.spread(summary.value)) / 2
        sides -= groups.spread(groups.dot(sides, rows.mass) / whole)
        sparsity = width / (2 * reach)
        values = sides * groups.spread(sparsity / whole)
        return Influence(values, nominal_variance=sparsity**2 / 4 / effective)


class MaximumReduction(Reduction[Array]):
    merges = True

    def prepare(self, rows: Rows) -> Callable[[Array], Array]:
        losses = rows.values("largest") if rows.are_cells else _sizes(rows)
        return lambda mass: rows.groups.max(np.where(mass > 0, losses, -np.inf))

    def cell_sums(self, inputs: Inputs) -> dict[str, pl.Expr]:
        return {"largest": counted(inputs, abs(inputs.error)).max()}

    def aggregations(self, inputs: Inputs) -> dict[str, pl.Expr] | None:
        return self.cell_sums(inputs) | inputs.witnesses()

    def of_aggregates(self, aggregates: pl.DataFrame, inputs: Inputs) -> Array:
        return aggregates["largest"].to_numpy()


_MAXIMA = MaximumReduction()


class LargestError(Metric[Array]):
    @property
    def reduction(self) -> Reduction[Array]:
        return _MAXIMA

    def formula(self, summary: Array) -> Array:
        return summary


MEDIAN_AE = MedianError(
    name="median_ae",
    label="median absolute error",
    roles=VALUES,
    definition="median(abs(predicted - truth))",
    source="Hyndman and Koehler (2006)",
    range=(0, math.inf),
    ideal=0,
    has_units=True,
    interval=Student(),
)


@with_shared_parameters
def median_ae(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The median absolute error.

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
    >>> rows.select(ml.median_ae("y", "forecast")).item()
    1.5
    """
    return MEDIAN_AE(truth, predicted, weight=weight, count=count)


MAX_ERROR = LargestError(
    name="max_error",
    label="largest error",
    roles=VALUES,
    definition="max(abs(predicted - truth))",
    source="the Chebyshev distance",
    range=(0, math.inf),
    ideal=0,
    has_units=True,
    interval=None,
    no_interval="a sample's largest error does not bound those to come",
)


@with_shared_parameters
def max_error(
    truth: IntoColumn,
    predicted: IntoColumn,
    *,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The largest absolute error.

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
    >>> rows.select(ml.max_error("y", "forecast")).item()
    5.0
    """
    return MAX_ERROR(truth, predicted, weight=weight, count=count)
