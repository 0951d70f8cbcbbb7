"""Metrics of calibration that need no bins."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_mleval.docstrings import with_shared_parameters
from polars_mleval.engine.means import MeanMetric, Moments
from polars_mleval.engine.metric import Metric
from polars_mleval.engine.reduction import Reduction
from polars_mleval.inference.distributions import critical_value
from polars_mleval.inference.influence import Influence, Spread
from polars_mleval.inference.intervals import Bounds, Inflated, IntervalMethod
from polars_mleval.inputs.columns import IntoColumn
from polars_mleval.inputs.fields import IntoScores
from polars_mleval.inputs.options import Label
from polars_mleval.inputs.roles import PROBABILITIES
from polars_mleval.inputs.rows import Rows
from polars_mleval.inputs.stretches import per_row
from polars_mleval.kernels.isotonic import isotonic_runs
from polars_mleval.kernels.segments import Array, Segments
from polars_mleval.kernels.sorting import sorted_runs
from polars_mleval.metrics.calibration import forecast


@dataclass(frozen=True, eq=False)
class IsotonicFit:
    """The arrays hold the rows from each group's highest probability down."""

    order: Array
    probability: Array
    outcome: Array
    mass: Array
    # The rows of each step of the curve, and each row's fitted rate.
    steps: Segments
    fitted: Array
    # Each group's mean distance between the fitted rates and the probabilities.
    distance: Array


@dataclass(frozen=True)
class IsotonicReduction(Reduction[IsotonicFit]):
    def prepare(self, rows: Rows) -> Callable[[Array], IsotonicFit]:
        probability, outcome = per_row(rows, forecast)
        groups = rows.groups
        order, is_last = sorted_runs(probability, groups)
        probability, outcome = probability[order], outcome[order]

        def weigh(masses: Array) -> IsotonicFit:
            mass = masses.take(order, axis=-1)
            # A bootstrap's resamples are fitted as so many more groups.
            copies = math.prod(mass.shape[:-1])
            copied = Segments.of_sizes(np.tile(groups.sizes, copies))
            hits = (mass * outcome).ravel()
            steps = _steps(hits, mass.ravel(), np.tile(is_last, copies), copied)
            rates = steps.sum(hits) / steps.sum(mass.ravel())
            fitted = np.repeat(rates, steps.sizes).reshape(mass.shape)
            mean = groups.sum(mass * np.abs(fitted - probability)) / groups.sum(mass)
            return IsotonicFit(order, probability, outcome, mass, steps, fitted, mean)

        return weigh


def _steps(hits: Array, mass: Array, is_last: Array, groups: Segments) -> Segments:
    """The rows of each step. Tied rows stay together, and rows without mass join the next step."""
    ends = np.flatnonzero(is_last) + 1
    if len(ends) < len(mass):
        ties = Segments(np.append(0, ends))
        hits, mass = ties.sum(hits), ties.sum(mass)
    if not mass.all():
        hits, ends, mass = hits[mass > 0], ends[mass > 0], mass[mass > 0]
    runs = isotonic_runs(hits, mass, groups.keeping(ends - 1))
    return Segments(np.append(np.append(0, ends[runs.lasts])[:-1], len(is_last)))


class CalibrationIndex(Metric[IsotonicFit]):
    @property
    def reduction(self) -> IsotonicReduction:
        return IsotonicReduction()

    def formula(self, summary: IsotonicFit) -> Array:
        return summary.distance

    def influence(self, summary: IsotonicFit, rows: Rows) -> Influence:
        fit, groups = summary, rows.groups
        steps, gaps, total = fit.steps, fit.fitted - fit.probability, groups.sum(fit.mass)
        # A row adds its own gap, and it moves its step, which widens some gaps and narrows others.
        widening = steps.dot(fit.mass, np.sign(gaps.round(14))) / steps.sum(fit.mass)
        pulls = np.abs(gaps) + steps.spread(widening) * (fit.outcome - fit.fitted)
        values = np.empty(len(pulls))
        values[fit.order] = (pulls - groups.spread(fit.distance)) / groups.spread(total)
        squares = rows.mass_power(2)
        noise = fit.probability * (1 - fit.probability)
        variances = steps.sum(noise if squares is None else noise * squares[fit.order])
        own = Segments(np.searchsorted(steps.starts, groups.offsets))
        bias = own.sum(np.sqrt(2 / np.pi * variances)) / total
        nominal = own.sum(variances) / total**2
        # Chance inflates two models' indexes unequally. With this step, the gap between them
        # must exceed the larger bias to be clear.
        return Influence(values, step=bias / 2, nominal_variance=nominal, bias=bias)


@dataclass(frozen=True, eq=False)
class Gamma(IntervalMethod):
    """Fay and Feuer's interval for a weighted count of events, over the count that is expected."""

    mean_probability: Array | float = np.nan
    name = "gamma"

    def take(self, groups: Array) -> "Gamma":
        return Gamma(np.asarray(self.mean_probability)[groups])

    def bounds(self, estimate: Array, spread: Spread, confidence: float | Array) -> Bounds:
        from scipy.special import gammaincinv, ndtri

        tail = (1 - confidence) / 2
        widening = (critical_value(confidence, spread.df) / ndtri(tail)) ** 2
        # What one more event would add.
        step = widening / (spread.effective_rows * self.mean_probability)
        variance = widening * spread.variance

        def quantile(mean: Array, variance: Array, level: float | Array) -> Array:
            return np.asarray(gammaincinv(mean**2 / variance, level) * variance / mean)

        low = quantile(estimate, np.maximum(variance, step**2), tail)
        return np.where(estimate > 0, low, 0), quantile(
            estimate + step, variance + step**2, 1 - tail
        )


class EventRatio(MeanMetric):
    """The mean of a second term, which is mostly rare events, over its expectation, the first."""

    def interval_for(self, summary: Moments) -> IntervalMethod:
        return Gamma(summary.means[0])

    def influence(self, summary: Moments, rows: Rows) -> Influence:
        """It rests on the events, which a few clusters may hold.

        Where few came, their variance is tiny. The floor keeps such a shortfall from seeming
        clearer than having no event at all would be.
        """
        events, shortfall = self.reduction.parts(rows).means[1], np.fmax(1 - self.value(summary), 0)
        floor = shortfall**2 / summary.means[0]
        return replace(super().influence(summary, rows), leverage=events, unit_variance=floor)


ICI = CalibrationIndex(
    name="ici",
    label="integrated calibration index",
    roles=PROBABILITIES,
    definition="The mean distance between the probabilities and their isotonic calibration curve; "
    "without a positive class, for each row's likeliest class",
    source="Austin and Steyerberg (2019), with an isotonic curve in place of loess",
    ideal=0,
    interval=Inflated(),
    follows_prevalence=True,
)
OBSERVED_EXPECTED = EventRatio(
    name="observed_expected",
    label="ratio of observed to expected",
    roles=PROBABILITIES,
    terms=forecast,
    of_means=lambda expected, observed: observed / expected,
    definition="sum(outcome) / sum(probability); below 1, the probabilities run high",
    undefined="every probability is 0",
    source="Van Calster et al. (2019)",
    range=(0, math.inf),
    interval=Gamma(),
)


@with_shared_parameters
def ici(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The integrated calibration index: how far the probabilities lie from their isotonic curve.

    Chance alone keeps it above 0, the more so on few rows. The interval from `evaluate` allows for
    that.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability. Without
        a positive class, the probability of each row's likeliest class is judged.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.2, 0.6, 0.7]})
    >>> rows.select(ml.ici("y", "p").round(3)).item()
    0.2
    """
    return ICI(truth, probability, positive=positive, weight=weight, count=count)


@with_shared_parameters
def observed_expected(
    truth: IntoColumn,
    probability: IntoScores,
    *,
    positive: Label | None = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.Expr:
    """The number of positives divided by the number that the probabilities predict.

    Below 1 the probabilities run high, and above 1 they run low.

    Parameters
    ----------
    probability : str, Expr or a mapping of them
        The positive class's probability, or a mapping from each class to its probability. Without
        a positive class, the probability of each row's likeliest class is judged.
    truth, positive, weight, count
        Shared; see `help(ml)`.

    Returns
    -------
    Expr
        One Float64 per group.

    Examples
    --------
    >>> rows = pl.DataFrame({"y": [0, 1, 0, 1], "p": [0.1, 0.2, 0.6, 0.7]})
    >>> rows.select(ml.observed_expected("y", "p").round(3)).item()
    1.25
    """
    return OBSERVED_EXPECTED(truth, probability, positive=positive, weight=weight, count=count)
